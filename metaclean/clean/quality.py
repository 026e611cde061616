"""How a run looks before and after cleaning. Series are (volumes, voxels)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metaclean.core.masking import has_anatomy, tissue_level
from metaclean.core.structures import Decomposition, Mask, Run

MAX_SAMPLED_VOXELS = 20_000
_DARKEST_TISSUE = 0.35


@dataclass(frozen=True, eq=False)
class Quality:
    """``dvars`` has one value per volume, NaN where it is undefined.

    It is in percent of the median intensity, or in the image's units for demeaned data, which has
    no ``tsnr``. ``dvars_fd`` is its correlation with framewise displacement.
    """

    tsnr: float | None
    dvars: np.ndarray
    dvars_fd: float | None

    @property
    def figures(self) -> dict[str, float | None]:
        return {
            "tsnr": self.tsnr,
            "dvars": float(np.nanmean(self.dvars)),
            "dvars_fd": self.dvars_fd,
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """The ``voxels`` of a run before and after cleaning, judged on the ``fitted`` volumes."""

    voxels: Mask
    fitted: np.ndarray
    series: tuple[np.ndarray, np.ndarray]
    before: Quality
    after: Quality

    @property
    def variance_removed(self) -> float:
        before, after = (series[self.fitted].var(axis=0).sum() for series in self.series)
        return float(1 - after / before) if before else 0.0


def brain_tissue(decomposition: Decomposition | Run) -> Mask:
    """The mask without the dark voxels that a loose one lets in."""
    mean, mask = decomposition.mean, decomposition.mask
    return mask.subset(mean > _DARKEST_TISSUE * tissue_level(mean)) if has_anatomy(mean) else mask


def sample_tissue(decomposition: Decomposition | Run) -> Mask:
    """The voxels that quality is measured on: the same ones every time."""
    tissue = brain_tissue(decomposition)
    return tissue.subset(np.random.default_rng(0).permutation(len(tissue)) < MAX_SAMPLED_VOXELS)


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Pearson's r where both are defined, or None if either is flat."""
    pair = np.stack([first, second])[:, np.isfinite(first + second)]
    return float(np.corrcoef(pair)[0, 1]) if pair.size and np.ptp(pair, axis=1).all() else None


def measure(series: np.ndarray, fitted: np.ndarray, fd: np.ndarray | None = None) -> Quality:
    """Median tSNR, and DVARS (Power et al., 2012) between fitted neighbours."""
    kept = series if fitted.all() else series[fitted]
    mean, sd = kept.mean(axis=0, dtype=float), kept.std(axis=0)
    steps = np.diff(series, axis=0)
    dvars = np.sqrt(np.einsum("ij,ij->i", steps, steps) / series.shape[1]).astype(float)
    dvars = np.append(np.nan, np.where(fitted[1:] & fitted[:-1], dvars, np.nan))
    tsnr = None
    if has_anatomy(mean) and np.median(mean) > 0 and sd.any():
        tsnr = float(np.median(mean[sd > 0] / sd[sd > 0]))
        dvars *= 100 / np.median(mean)
    return Quality(tsnr, dvars, None if fd is None else correlation(dvars, fd))


def compare(
    voxels: Mask, before: np.ndarray, after: np.ndarray, fitted: np.ndarray, fd: np.ndarray | None
) -> Comparison:
    qualities = (measure(series, fitted, fd) for series in (before, after))
    return Comparison(voxels, fitted, (before, after), *qualities)


def quality_figures(
    comparison: Comparison | None, fd: np.ndarray | None, steady: np.ndarray
) -> dict[str, Any]:
    """The numbers that a run's record keeps."""
    figures: dict[str, Any] = {"mean_fd": None if fd is None else float(fd[steady][1:].mean())}
    if comparison:
        for when, quality in (("before", comparison.before), ("after", comparison.after)):
            figures |= {f"{name}_{when}": value for name, value in quality.figures.items()}
    return figures


def variance_shares(mixing: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each component's share of the variance, from a joint fit of all of them."""
    courses, centred = mixing - mixing.mean(axis=0), series - series.mean(axis=0)
    weights = np.linalg.pinv(courses) @ centred
    return (courses**2).sum(axis=0) * (weights**2).sum(axis=1) / max((centred**2).sum(), 1e-12)
