"""HFMCA: graph embeddings learned by maximal correlation between views of a connectome."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_parameters
from metaclean.core.options.encoders import HFMCASettings
from metaclean.encoders.base import Encoder, passes
from metaclean.encoders.graphs import Graph, connectivity_graph
from metaclean.encoders.segments import check_frames, spread_sample

_LEAST_FRAMES = 5
_NORM_RUNS = 256


@with_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class HFMCA(HFMCASettings, Encoder):
    """A scikit-learn transformer that embeds connectivity graphs. It needs the ``graph`` extra.

    ``fit`` and ``transform`` take a sequence of time x region arrays. ``transform`` returns runs x
    features: ``width`` values for each region in turn, or by default their mean over regions.

    Parameters
    ----------
    t_r : float, optional
        The repetition time of the runs, in seconds.
    seed : int
        The random seed.
    device : str
        ``"cpu"`` or ``"cuda"``.

    Attributes
    ----------
    network_ : torch.nn.Module
        The trained network, after ``fit``.

    Examples
    --------
    >>> import metaclean, numpy as np
    >>> runs = np.random.default_rng(0).normal(size=(6, 100, 5))  # runs x time x regions
    >>> metaclean.HFMCA(steps=2, width=8).fit_transform(runs).shape
    (6, 8)
    """

    method: ClassVar[str] = "hfmca"
    gives_connectome: ClassVar[bool] = False
    weight_decay: ClassVar[float] = 1e-6

    def build_network(self, n_regions: int) -> nn.Module:
        if find_spec("torch_geometric") is None:
            remedy = "Run: pip install 'metaclean-fmri[graph]'"
            raise InputError("hfmca", "needs torch-geometric", remedy)
        from metaclean.encoders.hfmca_network import GraphTransformer

        if self.width % self.heads or self.width <= self.position_width:
            remedy = "Give a multiple of --heads that is above --position-width"
            raise InputError("--width", f"got {self.width}", remedy)
        return GraphTransformer(n_regions, self)

    def _prepare(self, cohort: Cohort) -> list[Graph]:
        check_frames(cohort, _LEAST_FRAMES)
        return [connectivity_graph(series, self.walk_steps) for series in cohort.series]

    def _prepare_training(self, cohort: Cohort) -> list[list[Graph]]:
        check_frames(cohort, self.parts * _LEAST_FRAMES)
        return [
            [connectivity_graph(part, self.walk_steps) for part in np.array_split(run, self.parts)]
            for run in cohort.series
        ]

    def _objective(self, prepared: list[list[Graph]]) -> nn.Module:
        from metaclean.encoders.hfmca_network import Pretraining

        return Pretraining(self.network_, self)

    def _embed(self, prepared: list[Graph]) -> Tensor:
        return self.network_(prepared)

    def _finish(self, cohort: Cohort) -> None:
        # Batch norm has only met augmented graphs, or none at all if there were no steps.
        batches = ([graphs] for graphs in passes(self._prepare(spread_sample(cohort, _NORM_RUNS))))
        torch.optim.swa_utils.update_bn(batches, self.network_)
