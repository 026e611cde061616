"""One joint model of noise components and confounds, so that no step undoes another."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from metaclean.clean.regressors import orthonormal_basis, significant_svd, standardise
from metaclean.core.errors import InputError
from metaclean.core.parallel import for_voxels

MODES = ("soft", "aggressive")
_BATCH_VALUES = 2**23

Block = tuple[slice, np.ndarray]


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Cleaning is ``Y - regressors @ (estimator @ Y)``, with Y as (volumes, voxels).

    Both are zero outside ``fitted``, so those volumes pass through unchanged.
    ``lost`` counts the degrees of freedom by cause.
    """

    regressors: np.ndarray
    estimator: np.ndarray
    fitted: np.ndarray
    lost: dict[str, int]
    mode: str

    @property
    def n_confounds(self) -> int:
        """The regressors that come before the components."""
        return sum(self.lost.values()) - self.lost["noise components"]

    def without_confounds(self, columns: np.ndarray) -> np.ndarray:
        count = self.n_confounds
        return columns - self.regressors[:, :count] @ (self.estimator[:count] @ columns)

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.fitted.sum()) - sum(self.lost.values())


def _pseudo_inverse(columns: np.ndarray) -> np.ndarray:
    left, singular, right = significant_svd(columns)
    return right.T / singular @ left.T


def build_noise_model(
    mixing: np.ndarray,
    noise: np.ndarray,
    mode: str = "soft",
    confounds: Mapping[str, np.ndarray] | None = None,
    fitted: np.ndarray | None = None,
) -> NoiseModel:
    """Model the ``noise`` columns of ``mixing`` and the ``confounds``, on the ``fitted`` rows.

    Confounds are removed whole, from the data and from the time courses A. Then soft cleaning is
    Y - A_n (A⁺Y)_n and aggressive cleaning Y - A_n A_n⁺ Y. Voxel means are kept.
    """
    if mode not in MODES:
        raise InputError("--mode", f"got {mode!r}", "Give soft or aggressive")
    fitted = np.ones(len(mixing), bool) if fitted is None else fitted
    n_fitted = int(fitted.sum())
    basis, lost = np.empty((n_fitted, 0)), {}
    for name, columns in (confounds or {}).items():
        group = standardise(columns[fitted].astype(float))
        added = orthonormal_basis(group - basis @ (basis.T @ group))
        basis, lost[name] = np.hstack([basis, added]), added.shape[1]
    lost["noise components"] = int(noise.sum())

    courses = standardise(mixing[fitted].astype(float))
    courses -= basis @ (basis.T @ courses)
    kept = int((~noise).sum()) if mode == "soft" and noise.any() else 0
    if sum(lost.values()) + kept + 1 >= n_fitted:
        counts = {**lost, "signal components": kept, "mean": 1}
        parts = ", ".join(f"{name}: {count}" for name, count in counts.items() if count)
        cause = f"{sum(counts.values())} regressors ({parts}) for {n_fitted} volumes"
        remedy = "Use fewer confounds or components (--dim), or less filtering"
        raise InputError("the regression", f"{cause} leave no degrees of freedom", remedy)
    if mode == "soft":
        ranks = [
            orthonormal_basis(part).shape[1]
            for part in (courses[:, noise], courses[:, ~noise], courses)
        ]
        if ranks[0] + ranks[1] > ranks[2]:
            cause = "some noise time courses only repeat signal ones, so the two cannot be split"
            raise InputError("the regression", cause, "Check the time courses and the labels")
        unmixing = _pseudo_inverse(courses)[noise]
    else:
        unmixing = _pseudo_inverse(courses[:, noise])

    regressors = np.zeros((len(mixing), basis.shape[1] + len(unmixing)), np.float32)
    estimator = np.zeros(regressors.shape[::-1], np.float32)
    regressors[fitted] = np.hstack([basis, courses[:, noise]])
    estimator[:, fitted] = np.vstack([basis.T, unmixing])
    return NoiseModel(regressors, estimator, fitted, lost, mode)


class Regression:
    """Applies a model in two passes over blocks of volumes, so that a run need not be in memory.

    Voxels with a non-finite value come out as 0. Unless it ``fits_noise``, the noise components'
    weights are left to ``replace_noise_weights``.
    """

    def __init__(self, model: NoiseModel, blocks: Iterable[Block], fits_noise: bool = True) -> None:
        self.model = model
        self._fitted_rows = slice(None if fits_noise else model.n_confounds)
        for volumes, block in _batched(blocks):
            if volumes.start == 0:
                # Offsets from one volume keep float32 exact where the mean is large.
                self._origin = block[0].copy()
                self._weights = np.zeros((len(model.estimator), block.shape[1]), np.float32)
                self._broken = np.zeros(block.shape[1], bool)
                self._before, self._after = np.zeros((2, 2, block.shape[1]))
            for_voxels(partial(self._fit, volumes, block), block.shape[1])
        self._weights[:, self._broken] = self._origin[self._broken] = 0

    @property
    def n_voxels(self) -> int:
        return len(self._broken)

    @property
    def non_finite_voxels(self) -> int:
        return int(self._broken.sum())

    @property
    def noise_weights(self) -> np.ndarray:
        """(noise components, voxels). Changing them changes the cleaning."""
        return self._weights[self.model.n_confounds :]

    def replace_noise_weights(self, weights: np.ndarray, voxels: np.ndarray | slice) -> None:
        self._weights[self.model.n_confounds :, voxels] = weights

    def cleaned_at(
        self, series: np.ndarray, voxels: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Clean the whole ``series`` of some of the fitted voxels."""
        return series - self.model.regressors @ self._weights[:, voxels]

    def clean(self, blocks: Iterable[Block]) -> Iterator[np.ndarray]:
        for volumes, block in _batched(blocks):
            cleaned = np.empty(block.shape, np.float32)
            for_voxels(partial(self._subtract, volumes, block, cleaned), block.shape[1])
            yield cleaned

    def variance_removed(self, voxels: np.ndarray | slice = slice(None)) -> float:
        """The share of the variance in ``voxels`` that ``clean``, once run, took out."""
        before, after = (
            np.where(self._broken, 0, squares - sums**2 / self.model.fitted.sum())[voxels].sum()
            for sums, squares in (self._before, self._after)
        )
        return float(1 - after / before) if before > 0 else 0.0

    @np.errstate(invalid="ignore")
    def _fit(self, volumes: slice, block: np.ndarray, voxels: slice) -> None:
        offsets = block[:, voxels] - self._origin[voxels]
        rows = self._fitted_rows
        self._weights[rows, voxels] += self.model.estimator[rows, volumes] @ offsets
        self._broken[voxels] |= ~np.isfinite(offsets.sum(axis=0))
        self._add_moments(self._before[:, voxels], volumes, offsets)

    def _subtract(self, volumes: slice, block: np.ndarray, out: np.ndarray, voxels: slice) -> None:
        cleaned = block[:, voxels] - self.model.regressors[volumes] @ self._weights[:, voxels]
        cleaned[:, self._broken[voxels]] = 0
        out[:, voxels] = cleaned
        self._add_moments(self._after[:, voxels], volumes, cleaned - self._origin[voxels])

    def _add_moments(self, moments: np.ndarray, volumes: slice, offsets: np.ndarray) -> None:
        fitted = self.model.fitted[volumes]
        rows = offsets if fitted.all() else offsets[fitted]
        moments[0] += rows.sum(axis=0)
        moments[1] += np.einsum("ij,ij->j", rows, rows)


def _batched(blocks: Iterable[Block]) -> Iterator[Block]:
    """Regroup blocks into about 48 volumes, or fewer of a large grid: enough for BLAS."""
    pending: list[np.ndarray] = []
    start = stop = 0
    for _, block in blocks:
        n_rows = min(48, _BATCH_VALUES // max(1, block.shape[1]) + 4)
        for first in range(0, len(block), n_rows):
            pending.append(block[first : first + n_rows])
            stop += len(pending[-1])
            if stop - start >= n_rows:
                yield slice(start, stop), pending[0] if len(pending) == 1 else np.vstack(pending)
                pending, start = [], stop
    if pending:
        yield slice(start, stop), np.vstack(pending)


def remove_noise(model: NoiseModel, series: np.ndarray) -> np.ndarray:
    """Clean a (volumes, voxels) array."""
    blocks = [(slice(0, len(series)), series.astype(np.float32, copy=False))]
    return np.vstack(list(Regression(model, blocks).clean(blocks)))
