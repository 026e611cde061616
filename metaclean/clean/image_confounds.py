"""The confounds that fMRIPrep takes from an image, for a series of (volumes, voxels)."""

import numpy as np

from metaclean.clean.regressors import cosine_drifts, standardise
from metaclean.core.structures import Grid, SampleMask

COMPCOR_CUTOFF_SECONDS = 128
COMPCOR_VARIANCE = 0.5
MIN_COMPCOR_COMPONENTS = 6  # the usual strategies ask for the first five or six by name
_IQR_PER_SD = 1.349
_VOXELS_AT_ONCE = 4096


def expansions(name: str, signal: np.ndarray) -> dict[str, np.ndarray]:
    """The signal, its backward difference, and their squares, under fMRIPrep's names."""
    change = np.diff(signal, prepend=np.nan)
    kinds = {"": signal, "_derivative1": change}
    kinds |= {f"{ending}_power2": values**2 for ending, values in kinds.items()}
    return {name + ending: values for ending, values in kinds.items()}


def dvars(series: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """DVARS at a median intensity of 1000, and as a multiple of its expected value (Nichols 2013).

    Both are NaN in the first volume. What is expected comes from the ``kept`` volumes alone.
    """
    squares, expected, medians = np.zeros(len(series) - 1), [], []
    for first in range(0, series.shape[1], _VOXELS_AT_ONCE):
        block = series[:, first : first + _VOXELS_AT_ONCE].astype(float)
        low, median, high = np.percentile(block[kept], [25, 50, 75], axis=0, method="lower")
        block = block[:, varies := high > low]
        centred = (block - block[kept].mean(axis=0)) * kept[:, None]
        lag_one = (centred[1:] * centred[:-1]).sum(axis=0) / (centred**2).sum(axis=0)
        expected.append(np.sqrt(2 * (1 - lag_one)) * (high - low)[varies] / _IQR_PER_SD)
        medians.append(median)
        squares += (np.diff(block, axis=0) ** 2).sum(axis=1)
    spread, level = np.concatenate(expected), abs(np.median(np.concatenate(medians)))
    if not len(spread):
        return np.full(len(series), np.nan), np.full(len(series), np.nan)
    change = np.append(np.nan, np.sqrt(squares / len(spread)))
    return change * (1000 / level if level else 1), change / spread.mean()


def compcor(series: np.ndarray, volumes: SampleMask, t_r: float) -> tuple[np.ndarray, np.ndarray]:
    """CompCor's time courses (Behzadi 2007), and the share of the variance that each explains.

    The voxels are high-passed and standardised first. Volumes that are left out get 0.
    """
    n_steady = volumes.n_volumes - volumes.dummy_scans
    drifts = cosine_drifts(n_steady, t_r, COMPCOR_CUTOFF_SECONDS)[:, :-1]  # fMRIPrep's cosineNN
    drifts = standardise(drifts[volumes.kept[volumes.steady]])
    unmixing, covariance = np.linalg.pinv(drifts), np.zeros((len(drifts), len(drifts)))
    for first in range(0, series.shape[1], _VOXELS_AT_ONCE):
        block = standardise(series[volumes.kept, first : first + _VOXELS_AT_ONCE].astype(float))
        block = standardise(block - drifts @ (unmixing @ block))
        covariance += block @ block.T
    variances, vectors = np.linalg.eigh(covariance)
    shares = variances[::-1] / (variances.sum() or 1)
    enough = int(np.searchsorted(shares.cumsum(), COMPCOR_VARIANCE)) + 1
    count = min(max(enough, MIN_COMPCOR_COMPONENTS), int((shares > 1e-9).sum()))
    courses = np.zeros((volumes.n_volumes, count))
    courses[volumes.kept] = vectors[:, ::-1][:, :count]
    return courses, shares[:count]


def tissue_shares(probability: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """How much of each of ``target``'s voxels is the tissue, from 27 points inside it."""
    from scipy.ndimage import affine_transform

    to_source, total = np.linalg.solve(source.affine, target.affine), np.zeros(target.shape)
    is_finer = (source.voxel_mm < 0.9 * target.voxel_mm.max()).all()
    steps = (np.array(list(np.ndindex(3, 3, 3))) - 1) / 3 if is_finer else np.zeros((1, 3))
    for step in steps:
        shifted = to_source.copy()
        shifted[:3, 3] += to_source[:3, :3] @ step
        total += affine_transform(
            probability, shifted, output_shape=target.shape, order=1, mode="grid-constant"
        )
    return total / len(steps)
