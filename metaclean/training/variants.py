"""More labelled components: a labelled run, processed and decomposed in other ways, or a
simulated one. A label carries over only to a component that clearly matches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from metaclean.clean.regressors import cosine_drifts, standardise
from metaclean.core.masking import tissue_level
from metaclean.core.structures import Decomposition, Grid, Mask, Run
from metaclean.ica.pica import probabilistic_ica
from metaclean.simulate.run import simulate_run
from metaclean.training.entries import NOISE, SIGNAL, UNLABELLED

_MIN_MAP_MATCH, _MIN_COURSE_MATCH, _MIN_CLASS_SHARE = 0.45, 0.4, 0.85
_FWHM_PER_SD = 2.355


@dataclass(frozen=True, eq=False)
class Reference:
    """Labelled sources on a run's own voxels and volumes."""

    maps: np.ndarray
    courses: np.ndarray
    targets: np.ndarray


def _resample(values: np.ndarray, mask: Mask, rng: np.random.Generator) -> tuple[np.ndarray, Grid]:
    """Tilt and enlarge onto an isotropic grid, as registration to a template does."""
    voxel_mm, growth = rng.choice([3.0, 3.0, 4.0]), rng.uniform(1.0, 1.14)
    turn = Rotation.from_euler("xyz", rng.normal(0, [8, 3, 3]), degrees=True).as_matrix()
    shape = tuple(int(mm / voxel_mm) for mm in (168, 208, 168))
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2) * voxel_mm / growth
    indices = offsets @ turn / mask.grid.voxel_mm + np.argwhere(mask.volume).mean(axis=0)
    points = torch.tensor(
        (2 * indices / (np.array(mask.grid.shape) - 1) - 1)[None, ..., ::-1].copy()
    )
    moved = torch.nn.functional.grid_sample(
        torch.from_numpy(values)[None], points.float(), align_corners=True
    )
    directions = mask.grid.affine[:3, :3] / mask.grid.voxel_mm * voxel_mm
    return moved[0].numpy(), Grid(shape, np.block([[directions, np.zeros((3, 1))], [0, 0, 0, 1]]))


def _vary_space(
    values: np.ndarray, mask: Mask, rng: np.random.Generator
) -> tuple[np.ndarray, Mask]:
    """Resample, smooth and re-mask (images, voxels), whose first image is the mean."""
    volumes, grid = mask.place(np.vstack([values, np.ones_like(values[:1])])), mask.grid
    if rng.random() < 0.45:
        volumes, grid = _resample(volumes, mask, rng)
    inside = volumes[-1] > 0.5
    if rng.random() < 0.4:  # a tight mask
        bright = volumes[0] > rng.uniform(0.35, 0.6) * tissue_level(volumes[0][inside])
        inside = ndimage.binary_opening(ndimage.binary_fill_holes(bright & inside))
    fwhm = rng.choice([0, 0, 0, 4, 6, 8])
    volumes = ndimage.gaussian_filter(
        volumes, [0, *(fwhm / _FWHM_PER_SD / grid.voxel_mm)], truncate=3
    )
    varied = Mask(grid, inside)
    return np.stack([varied.pick(volume) for volume in volumes[:-1]]), varied


def _vary_time(
    values: np.ndarray, t_r: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Shorten, thin out and filter (volumes, columns)."""
    if rng.random() < 0.4 and len(values) > 100:
        length = rng.integers(max(80, len(values) // 2), len(values))
        values = values[rng.integers(len(values) - length + 1) :][:length]
    elif rng.random() < 0.3 and t_r < 1.6 and len(values) > 150:
        values, t_r = values[rng.integers(2) :: 2], 2 * t_r
    if rng.random() < 0.5:
        drifts = standardise(cosine_drifts(len(values), t_r, rng.uniform(80, 200))).astype("f4")
        values = values - drifts @ (drifts.T @ values / len(values))
    return values, t_r


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(standardise(first).T @ standardise(second)) / len(first)


def carry_labels(found: Decomposition, reference: Reference) -> np.ndarray:
    """A component takes the class that it matches in map and time, with little of any other."""
    by_map = _correlations(found.maps.T, reference.maps.T)
    by_course = _correlations(found.mixing, reference.courses)
    evidence = (by_map * by_course) ** 2
    matches = (by_map >= _MIN_MAP_MATCH) & (by_course >= _MIN_COURSE_MATCH)
    targets = np.full(len(found), UNLABELLED, np.int8)
    for target in (SIGNAL, NOISE):
        own = reference.targets == target
        share = evidence[:, own].sum(axis=1) / evidence.sum(axis=1)
        targets[matches[:, own].any(axis=1) & (share >= _MIN_CLASS_SHARE)] = target
    return targets


def _vary_mix(
    found: Decomposition, targets: np.ndarray, rng: np.random.Generator
) -> tuple[Decomposition, np.ndarray]:
    """Drop much of the noise, or of the signal, as in a clean scan or a ruined one.

    Otherwise the measures that are relative to the run teach that most of any run is noise.
    """
    thinned = (targets != SIGNAL, targets == SIGNAL, False)[rng.choice(3, p=(0.25, 0.08, 0.67))]
    kept = rng.random(len(targets)) >= thinned * rng.uniform(0.5, 1)
    if not kept.any():
        return found, targets
    return replace(found, maps=found.maps[kept], mixing=found.mixing[:, kept]), targets[kept]


def decompose_variant(
    run: Run, reference: Reference, rng: np.random.Generator
) -> tuple[Decomposition, np.ndarray]:
    n_sources = len(reference.maps)
    timed, t_r = _vary_time(np.hstack([reference.courses, run.series]), run.t_r, rng)
    courses, series = timed[:, :n_sources], timed[:, n_sources:]
    images, mask = _vary_space(
        np.vstack([series.mean(axis=0), reference.maps, series]), run.mask, rng
    )
    varied = Run(images[1 + n_sources :], mask, t_r)
    # A wider range of orders trains a worse model.
    dim = min(int(rng.integers(20, 70)), len(series) // 2) if rng.random() < 0.4 else -70
    found = probabilistic_ica(varied, dim, int(rng.integers(2**31))).decomposition
    maps = images[1 : 1 + n_sources, mask.pick(found.mask.volume)]
    return found, carry_labels(found, replace(reference, maps=maps, courses=courses))


def labelled_reference(run: Run, labelled: Sequence[tuple[Decomposition, np.ndarray]]) -> Reference:
    maps = [run.mask.pick(found.mask.place(z)) for found, _ in labelled for z in found.maps]
    courses = np.hstack([found.mixing for found, _ in labelled])
    return Reference(np.array(maps), courses, np.concatenate([targets for _, targets in labelled]))


def decompose_simulation(rng: np.random.Generator) -> tuple[Decomposition, np.ndarray]:
    simulation = simulate_run(
        int(rng.integers(1000, 2**31)),  # small seeds are left for the demo and for tests
        n_volumes=int(rng.integers(120, 260)),
        t_r=float(rng.uniform(0.6, 3.0)),
        voxel_mm=float(rng.uniform(2.8, 3.8)),
        n_networks=int(rng.integers(8, 16)),
        n_artefacts=int(rng.integers(16, 28)),
    )
    targets = np.where(simulation.is_signal, SIGNAL, NOISE)
    reference = Reference(simulation.maps, simulation.courses, targets)
    return _vary_mix(*decompose_variant(simulation.run, reference, rng), rng)
