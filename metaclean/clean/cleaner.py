"""One run's cleaning in any mode, for the run in any space."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from metaclean.clean.local import LocalModel, build_local_model, fit_locally
from metaclean.clean.regression import Block, NoiseModel, Regression, build_noise_model
from metaclean.clean.regressors import standardise
from metaclean.core.structures import Mask


@dataclass(frozen=True, eq=False)
class Cleaner:
    """In local mode, ``model`` is soft cleaning, which serves for what lies outside the brain."""

    model: NoiseModel
    local: LocalModel | None

    def fit(
        self, series: np.ndarray, mask: Mask | None, whole: Iterable[Block] | None = None
    ) -> tuple[Regression, np.ndarray]:
        """The regression of a brain's (volumes, voxels), and the degrees of freedom each loses.

        ``mask`` is None on a surface. ``whole`` gives every voxel of the grid, to clean those too.
        """
        weights, lost = None, np.full(series.shape[1], self.model.lost["noise components"], "f4")
        if self.local and series.size:
            weights, lost = fit_locally(self.local, series, mask)
        blocks = whole or [(slice(0, len(series)), series)]
        regression = Regression(self.model, blocks, fits_noise=bool(whole) or weights is None)
        if weights is not None:
            regression.replace_noise_weights(weights, mask.index if whole and mask else slice(None))
        return regression, lost


def build_cleaner(
    mixing: np.ndarray,
    shares: np.ndarray,
    mode: str,
    confounds: Mapping[str, np.ndarray],
    fitted: np.ndarray,
    t_r: float | None,
    task: np.ndarray | None = None,
) -> Cleaner:
    """``shares`` says how much of each component to remove, from 0 to 1."""
    if mode != "local" or not shares.any():
        plain_mode = "soft" if mode == "local" else mode
        return Cleaner(build_noise_model(mixing, shares > 0, plain_mode, confounds, fitted), None)
    model = build_noise_model(mixing, shares > 0, "soft", confounds, fitted)
    model.estimator[model.n_confounds :] *= shares[shares > 0, None]
    courses = np.zeros(mixing.shape)
    courses[fitted] = standardise(mixing[fitted].astype(float))
    basis = model.regressors[:, : model.n_confounds]
    return Cleaner(model, build_local_model(courses, shares, basis, fitted, t_r, task))
