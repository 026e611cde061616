"""Did cleaning help? Weak activations are planted in a part of the run, and looked for again.

Lost degrees of freedom raise tSNR and t. They cannot raise these figures: the effects are known,
and t is judged against that of voxels where nothing was planted.
"""

from typing import Any

import numpy as np

from metaclean.clean.cleaner import Cleaner
from metaclean.clean.regressors import expand_motion, orthonormal_basis, standardise
from metaclean.clean.task import drifts, response, without
from metaclean.core.structures import Mask, Run

_PATCH_VOXELS, _PATCH_HALF_MM = 10_000, 10
_N_SOURCES, _SOURCE_SD_MM, _AMPLITUDE = 12, 5, 0.5  # the peak, in SDs of a typical voxel
_STIMULUS_S = (1, 3, 8, 16)
_NULL_QUANTILE = 0.995
_N_COMPCOR, _COMPCOR_SHARE = 5, 0.02
_LEAST_VOLUMES, _LEAST_VOXELS = 30, 500


def compare_cleanings(
    run: Run, tissue: Mask, kept: np.ndarray, cleaner: Cleaner, motion: np.ndarray | None
) -> dict[str, dict[str, float]]:
    """Figures for each method; none for a run that is too small to tell."""
    patch = _patch(tissue)
    if kept.sum() < _LEAST_VOLUMES or len(patch) < _LEAST_VOXELS:
        return {}
    slow = drifts(kept, run.t_r, max(100, 3 * run.t_r))
    if run.steps:
        slow = np.hstack([slow, np.greater_equal.outer(np.flatnonzero(kept), run.steps)])
    series = run.series.compress(run.mask.pick(patch.volume), axis=1)
    designs, maps = _sources(patch, len(series), run.t_r)
    maps *= _AMPLITUDE * np.median(without(series[kept, ::10], slow).std(axis=0))
    series += designs @ maps

    regression, lost = cleaner.fit(series, patch)
    plain = series[kept] - series[kept].mean(axis=0)
    cleaned = {"none": (plain, 0.0)}
    usual = {} if motion is None else {"motion24": expand_motion(motion)[kept]}
    for name, regressors in {**usual, "compcor": _compcor(run, kept, slow)}.items():
        basis = orthonormal_basis(standardise(regressors))
        cleaned[name] = without(plain, basis * np.sqrt(len(basis))), basis.shape[1]
    spent = (
        cleaner.model.n_confounds - cleaner.model.lost.get("censored volumes", 0) - len(run.steps)
    )
    cleaned["metaclean"] = regression.cleaned_at(series)[kept], lost.mean() + spent

    found = {name: _look_for(own, designs[kept], maps, slow) for name, (own, _) in cleaned.items()}
    return {
        name: {
            "dof_lost": float(dof),
            "effect_kept": found[name][0] / found["none"][0],
            "detection": found[name][1] / found["none"][1],
            "spikiness": _spikiness(own),
        }
        for name, (own, dof) in cleaned.items()
    }


def _places_mm(mask: Mask) -> np.ndarray:
    return mask.voxel_indices() * mask.grid.voxel_mm


def _patch(tissue: Mask) -> Mask:
    """A slab through the middle, or as much of one side of it as the limit allows."""
    x, _, z = _places_mm(tissue).T
    depth = np.maximum(abs(z - np.median(z)), _PATCH_HALF_MM) if len(z) else z
    return tissue.subset(np.lexsort([x, depth]).argsort() < _PATCH_VOXELS)


def _sources(patch: Mask, n_volumes: int, t_r: float) -> tuple[np.ndarray, np.ndarray]:
    """Time courses of events and blocks at random times, and a blob for each."""
    rng, places, designs = np.random.default_rng(0), _places_mm(patch), []
    for length in np.resize(_STIMULUS_S, _N_SOURCES):
        count = int(n_volumes * t_r / length) + 2
        onsets = np.cumsum(length + max(length, 4) * rng.uniform(0.5, 1.5, count)) - 2 * length
        events = np.column_stack(np.broadcast_arrays(onsets, length, 1))
        designs.append(response(events[onsets < n_volumes * t_r], n_volumes, t_r))
    centres = rng.choice(places, _N_SOURCES, replace=False)
    width = min(_SOURCE_SD_MM, np.ptp(places, axis=0).max() / 25)  # narrower in an animal
    maps = np.exp(-((places - centres[:, None]) ** 2).sum(axis=2) / (2 * width**2))
    return standardise(np.column_stack(designs)).astype("f4"), np.where(
        maps < 0.05, 0, maps
    ).astype("f4")


def _compcor(run: Run, kept: np.ndarray, slow: np.ndarray) -> np.ndarray:
    """tCompCor (Behzadi et al., 2007): the principal components of the most variable voxels."""
    sample = run.series[:, :: max(1, run.series.shape[1] // _PATCH_VOXELS)][kept]
    sample = without(sample - sample[0], slow)
    noisiest = np.argsort(-sample.std(axis=0))[
        : max(_N_COMPCOR, int(_COMPCOR_SHARE * sample.shape[1]))
    ]
    return np.linalg.svd(standardise(sample[:, noisiest]), full_matrices=False)[0][:, :_N_COMPCOR]


def _look_for(
    series: np.ndarray, designs: np.ndarray, maps: np.ndarray, slow: np.ndarray
) -> tuple[float, float]:
    """The sources' effect, and their t over the highest t elsewhere, in a GLM with AR(1) noise."""
    series = without(series - series[0], slow)
    rho = np.vdot(series[1:, ::10], series[:-1, ::10]) / max(np.vdot(*[series[:, ::10]] * 2), 1e-12)
    white, regressors = (
        own[1:] - np.float32(rho) * own[:-1] for own in (series, without(designs, slow))
    )
    norms = np.maximum((regressors**2).sum(axis=0), 1e-12)[:, None]
    effects = regressors.T @ white / norms
    unexplained = np.einsum("ij,ij->j", white, white) - effects**2 * norms
    t, core = effects * np.sqrt(norms / np.maximum(unexplained, 1e-12)), maps > maps.max() / 2
    chance = np.quantile(abs(t[:, ~maps.any(axis=0)] if not maps.all() else t), _NULL_QUANTILE)
    return float(effects[core].sum()) or 1e-12, float(t[core].mean() / max(chance, 1e-12)) or 1e-12


def _spikiness(series: np.ndarray) -> float:
    """The SD of DVARS over its mean. Motion raises it; less noise overall does not lower it."""
    steps = np.diff(series, axis=0)
    dvars: Any = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    return float(dvars.std() / max(dvars.mean(), 1e-12))
