"""Numbers that describe a component, alone and beside the others of its run.

The convolutions see one component at a time, so they cannot tell a map that is sharp from a
scanner that is. Many of these measures are relative to the run, which takes the scanner out.
"""

from functools import lru_cache

import numpy as np

from metaclean.classify.peaks import N_PEAK_MEASURES, peak_measures
from metaclean.clean.temporal import mirrored_spectrum
from metaclean.core.parallel import map_ordered

N_TEMPORAL, N_WITHOUT_PEAKS = 68, 172
N_MEASURES = N_WITHOUT_PEAKS + 2 * N_PEAK_MEASURES
_BAND_EDGES_HZ = (0.001, 0.012, 0.025, 0.045, 0.07, 0.1, 0.14, 0.19, np.inf)
_FAST_BANDS = slice(5, 8)
_SHELLS = (0, 1, 2, 3, 5, 8)  # depths below the brain's surface, in voxels
_NOTABLE_Z, _STRONG_Z = 2.0, 2.5


def _z_scores(columns: np.ndarray, floor: float = 1e-9) -> np.ndarray:
    return (columns - columns.mean(axis=0)) / np.hypot(columns.std(axis=0), floor)


def _moments(columns: np.ndarray) -> list[np.ndarray]:
    """Skewness and kurtosis, with their long tails drawn in."""
    z = _z_scores(columns)
    cubes = z * z * z
    return [np.arcsinh(cubes.mean(axis=0)), np.log((cubes * z).mean(axis=0) + 0.1)]


def _waveform(columns: np.ndarray, t_r: float) -> np.ndarray:
    """The log share of power in each band, then how rough, lopsided and spiky each column is."""
    courses = _z_scores(columns)
    power = np.abs(mirrored_spectrum(courses)) ** 2
    band = np.digitize(np.fft.rfftfreq(2 * len(courses), t_r), _BAND_EDGES_HZ)
    in_bands = (band == np.arange(1, len(_BAND_EDGES_HZ))[:, None]) @ power
    shares, steps = in_bands / (power.sum(axis=0) + 1e-9), np.diff(courses, axis=0)
    roughness = np.log(steps.var(axis=0) + 1e-3)
    return np.column_stack(
        [*np.log(shares + 3e-3), roughness, *_moments(courses), *_moments(steps)]
    )


def _cross_correlations(columns: np.ndarray) -> np.ndarray:
    """With zeros on the diagonal."""
    z = _z_scores(columns)
    return z.T @ z / len(z) * (1 - np.eye(z.shape[1]))


def _kinship(r: np.ndarray) -> np.ndarray:
    """From cross-correlations: how closely each follows the others, and how much they explain."""
    inflation = np.diag(np.linalg.inv(r + 1.02 * np.eye(len(r))))
    return np.column_stack(
        [np.abs(r).max(axis=1), r.std(axis=1), r.mean(axis=1), np.log(inflation)]
    )


def temporal_measures(mixing: np.ndarray, t_r: float) -> np.ndarray:
    """(components, N_TEMPORAL). Spatial ICA leaves time courses correlated: networks with
    networks, and each kind of artefact with its own."""
    courses = _z_scores(mixing.astype(float))
    r, own = _cross_correlations(courses), _waveform(courses, t_r)
    companions = courses @ (r * np.abs(r))
    unshared = courses @ np.linalg.inv(r + 1.1 * np.eye(len(r)))
    kinship = np.hstack([_kinship(r), _kinship(_cross_correlations(np.diff(courses, axis=0)))])
    parts = [
        own,
        own - np.median(own, axis=0),
        _waveform(companions, t_r),
        _waveform(unshared, t_r),
    ]
    return np.hstack([*parts, kinship, _z_scores(kinship, 0.02)]).astype(np.float32)


@lru_cache(32)
def _gaussian(size: int, sigma: float) -> np.ndarray:
    offsets = np.subtract.outer(*[np.arange(size, dtype=np.float32)] * 2) / sigma
    kernel = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= 3)
    return kernel / kernel[size // 2].sum()


def blurred(volume: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """As scipy's Gaussian filter, which takes a third of a second to import."""
    for size, along_axis in zip(volume.shape, np.broadcast_to(sigma, 3), strict=True):
        # Each product moves the first axis to the end.
        volume = np.tensordot(volume, _gaussian(size, float(along_axis)), (0, 0))
    return volume


def _depth(brain: np.ndarray) -> np.ndarray:
    """How many times each voxel survives the peeling of the surface, counting the surface as 1."""
    depth, core = np.zeros(brain.shape, np.int8), np.pad(brain, 1)
    for _ in range(_SHELLS[-1]):
        depth += core[1:-1, 1:-1, 1:-1]
        core = np.all([np.roll(core, step, axis) for axis in range(3) for step in (-1, 0, 1)], 0)
    return depth


def _regions(anatomy: np.ndarray) -> np.ndarray:
    """(regions, x, y, z): places where one kind of component or another tends to lie."""
    brain, mean = anatomy
    depth, tissue = _depth(brain > 0.5), mean / np.maximum(brain, 0.05)
    contrast = tissue - blurred(mean, 2) / np.maximum(blurred(brain, 2), 0.05)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in brain.shape), indexing="ij")
    shells = [np.digitize(depth, _SHELLS) == index + 1 for index in range(len(_SHELLS))]
    midline, sinus, base = np.abs(x) < 0.08, (np.abs(x) < 0.12) & (depth < 3), z < -0.33
    intensity = [tissue, tissue < 0.6, tissue > 1.25, contrast, np.abs(contrast)]
    return np.array([*shells, midline, sinus, base, np.abs(x), y, z, *intensity], np.float32)


def _log_energy(values: np.ndarray) -> float:
    return float(np.log1p(np.vdot(values, values)))


def _form(z: np.ndarray, peaks: np.ndarray, inside: np.ndarray) -> list[float]:
    """How strong, smooth, one-sided, symmetric and compact one map is."""
    excess, smooth = z - np.clip(z, -_NOTABLE_Z, _NOTABLE_Z), blurred(z, 1)
    strength, active = _log_energy(excess), (z > 3).astype(np.float32)
    crowding = blurred(active, 1)[active > 0]
    shares = [
        *(np.diff(excess, axis=axis) for axis in range(3)),
        np.minimum(excess, 0),
        np.maximum(smooth - _NOTABLE_Z, 0),
        peaks,
    ]
    return [
        strength,
        *(_log_energy(part) - strength for part in shares),
        _log_energy(smooth) - _log_energy(z),
        float(np.vdot(excess, excess[::-1]) / np.exp(strength)),
        *(float(moment) for moment in _moments(z[inside])),
        np.log1p(z.max()),
        z[inside].mean(),
        *(np.log1p((crowding > level).sum()) for level in (0, 0.25, 0.5)),
    ]


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum(axis=-1, keepdims=True) + 1e-3)


def spatial_measures(anatomy: np.ndarray, maps: np.ndarray, temporal: np.ndarray) -> np.ndarray:
    """Each map's form, its place, and its overlap with the others."""
    inside = anatomy[0] > 0.05 * anatomy[0].max()
    regions = _regions(anatomy)[:, inside]
    # Where the run's fast components lie is its map of vessels; the slow ones mark grey matter.
    speed = np.exp(temporal[:, _FAST_BANDS]).sum(axis=1)
    rank = (speed[:, None] >= speed).mean(axis=1, dtype=np.float32)
    pace = np.stack([rank, 1 - rank]) ** 2
    activity = np.maximum(3 * np.sinh(np.abs(maps[:, 0, inside])) - _NOTABLE_Z, 0) ** 2
    territories = pace @ activity

    def describe(index: int) -> np.ndarray:
        z, peaks = 3 * np.sinh(maps[index, 0]), np.sinh(maps[index, 1])
        weights = _shares(np.stack([np.maximum(z[inside] - _STRONG_Z, 0), peaks[inside]]) ** 2)
        of_others = np.log1p(np.maximum(territories - pace[:, [index]] * activity[index], 0))
        overlaps = weights @ _z_scores(of_others.T, 0.01)
        return np.concatenate([_form(z, peaks, inside), *(weights @ regions.T), *overlaps])

    own = np.array(list(map_ordered(describe, range(len(maps)))))
    n_form = own.shape[1] - 2 * len(regions) - 4
    form, place = own[:, :n_form], own[:, n_form:-4]
    return np.hstack([own, _z_scores(form, 0.05), place - place.mean(axis=0)]).astype(np.float32)


def measure(
    mixing: np.ndarray, t_r: float, anatomy: np.ndarray | None, maps: np.ndarray | None
) -> np.ndarray:
    """(components, N_MEASURES): the temporal ones, then the spatial ones or zeros."""
    temporal = temporal_measures(mixing, t_r)
    if anatomy is None or maps is None:
        return np.pad(temporal, ((0, 0), (0, N_MEASURES - N_TEMPORAL)))
    spatial, peaks = spatial_measures(anatomy, maps, temporal), peak_measures(anatomy, maps)
    return np.hstack([temporal, spatial, peaks, peaks - peaks.mean(axis=0)])
