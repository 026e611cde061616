"""VarCoNet (Lamprou et al. 2025): connectomes learned by contrasting segments of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.estimators import edges, flat_regions, pearson, standardize
from metaclean.connectome.spd import map_eigenvalues, to_tangent
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_parameters
from metaclean.core.options.encoders import VarCoNetSettings
from metaclean.encoders.base import Encoder
from metaclean.encoders.losses import simclr_loss
from metaclean.encoders.segments import check_frames, pad, random_segment, resample
from metaclean.encoders.varconet_network import VarCoNetNetwork, cosine_connectome, upper_triangle

_FIXED_CROP_SHARE = 0.9
_REFERENCE_RIDGE = 0.01  # global signal regression leaves the mean correlation matrix singular
_TANGENT_SHRINKAGE = 0.2  # towards the reference


@with_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class VarCoNet(VarCoNetSettings, Encoder):
    """A scikit-learn transformer that learns connectomes by contrasting segments of runs.

    ``fit`` and ``transform`` take a sequence of time x region arrays. ``transform`` returns runs x
    edges: each connectome's entries above the diagonal, row by row.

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
    >>> metaclean.VarCoNet(t_r=2.0, steps=3).fit_transform(runs).shape
    (6, 10)
    """

    method: ClassVar[str] = "varconet"
    gives_connectome: ClassVar[bool] = True

    def build_network(self, n_regions: int) -> VarCoNetNetwork:
        if n_regions % self.heads:
            divisors = [str(heads) for heads in range(1, 17) if n_regions % heads == 0]
            cause = f"{self.heads} heads cannot share {n_regions} regions equally"
            raise InputError("--heads", cause, f"Choose from {', '.join(divisors)}")
        if not self._least_frames <= self.min_frames <= self.max_frames:
            remedy = f"Give from {self._least_frames} (three tokens) to --max-frames"
            raise InputError("--min-frames", f"got {self.min_frames}", remedy)
        return VarCoNetNetwork(n_regions, self)

    @property
    def _least_frames(self) -> int:
        return self.kernel + 2 * self.stride

    def _prepare(self, cohort: Cohort) -> list[np.ndarray]:
        if not (cohort.trs > 0).all():
            raise InputError("t_r", "the repetition time is not known", "Give it in seconds")
        check_frames(cohort, np.ceil(self._least_frames * self.common_tr / cohort.trs))
        prepared = tuple(
            resample(standardize(series).astype(np.float32), tr, self.common_tr, cohort.kept(row))
            for row, (series, tr) in enumerate(zip(cohort.series, cohort.trs, strict=True))
        )
        check_frames(replace(cohort, series=prepared), self._least_frames)
        return list(prepared)

    def _objective(self, prepared: list[np.ndarray]) -> nn.Module:
        mean = sum(map(pearson, prepared)) / len(prepared)
        reference = (1 - _REFERENCE_RIDGE) * mean + _REFERENCE_RIDGE * np.eye(prepared[0].shape[1])
        share = self.whitening
        whitener = map_eigenvalues(lambda values: (1 - share + share * values) ** -0.5, reference)
        self.network_.reference.copy_(torch.as_tensor(reference))
        self.network_.whitener.copy_(torch.as_tensor(whitener))
        return _Contrast(self.network_, self)

    def _embed(self, prepared: list[np.ndarray]) -> Tensor:
        # A run that is longer than any training segment goes in pieces, whose tokens are pooled.
        pieces = [np.array_split(run, -(-len(run) // self.max_frames)) for run in prepared]
        series, lengths = _batch([piece for run in pieces for piece in run], self.network_)
        grams = self.network_.gram(series, lengths).split([len(run) for run in pieces])
        pooled = torch.stack([gram.sum(0) for gram in grams])
        # The Transformer would make up connections for a region without signal.
        live = pooled.new_tensor(np.array([~flat_regions(run) for run in prepared]))
        return upper_triangle(cosine_connectome(pooled) * live[:, :, None] * live[:, None, :])

    def _features(self, prepared: list[np.ndarray]) -> np.ndarray:
        learned = self._network_features(prepared)
        if not self.tangent_share:
            return learned
        reference = self.network_.reference.cpu().numpy().astype(float)
        tangent = np.array([_tangent_edges(run, reference) for run in prepared])
        return blend(learned, tangent, self.tangent_share)


def blend(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """A weighted mean of two sets of connectomes, each scaled to unit root mean square."""
    first, second = (
        rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True)).clip(1e-12)
        for rows in (first, second)
    )
    return ((1 - share) * first + share * second).astype(np.float32)


def _tangent_edges(series: np.ndarray, reference: np.ndarray) -> np.ndarray:
    shrunk = (1 - _TANGENT_SHRINKAGE) * pearson(series) + _TANGENT_SHRINKAGE * reference
    live = ~flat_regions(series)
    return edges(next(to_tangent([shrunk], reference)) * np.outer(live, live))


def _batch(segments: Sequence[np.ndarray], network: VarCoNetNetwork) -> list[Tensor]:
    device = network.whitener.device
    return [torch.as_tensor(array, device=device) for array in pad(segments)]


def segment_pair(
    runs: Sequence[np.ndarray], settings: VarCoNetSettings, rng: np.random.Generator
) -> list[np.ndarray]:
    """Two views of one person."""
    first, second = (runs[row] for row in np.resize(rng.permutation(len(runs)), 2).tolist())
    if settings.ablation == "fixed-crops":
        run = first[: settings.max_frames]
        length = round(_FIXED_CROP_SHARE * len(run))
        return [run[:length], run[-length:]]
    sources = (first, second if settings.pairs == "person" else first)
    return [random_segment(run, settings.min_frames, settings.max_frames, rng) for run in sources]


class _Contrast(nn.Module):
    def __init__(self, network: VarCoNetNetwork, settings: VarCoNetSettings) -> None:
        super().__init__()
        self.network, self.settings = network, settings

    def forward(self, people: list[list[np.ndarray]], rng: np.random.Generator) -> Tensor:
        segments = [view for runs in people for view in segment_pair(runs, self.settings, rng)]
        views = self.network(*_batch(segments, self.network))
        return simclr_loss(views[0::2], views[1::2], self.settings.temperature)
