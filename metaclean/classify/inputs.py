"""What the network sees: maps at one size of brain, and time courses in seconds.

Nothing here depends on voxel size, brain size, axis order, TR, intensity units or a map's sign.
"""

from dataclasses import dataclass, replace

import numpy as np
from nibabel.orientations import io_orientation

from metaclean.classify import ARCHITECTURE, FIRST_ARCHITECTURE
from metaclean.classify.measures import blurred, measure
from metaclean.clean.temporal import mirrored_spectrum
from metaclean.core.masking import has_anatomy, tissue_level
from metaclean.core.parallel import map_ordered
from metaclean.core.structures import Decomposition, Grid, Mask

GRID_SHAPE = (44, 52, 40)
GRID_MM = 4.0
SAMPLE_SECONDS = 1.0
SERIES_LENGTH = 1024
_PEAK_Z = 2.5
_ADULT_SPREAD_MM = 36.0
_SHADING_SPREADS = 0.6  # the scale of a receive coil's shading
_DARK, _BRIGHT = 0.15, 0.45  # shares of the tissue's intensity that bound the brain's edge


@dataclass(frozen=True, eq=False)
class Inputs:
    """One run's components. The maps and their anatomy may be missing.

    anatomy: (2, x, y, z), the brain mask and the mean image.
    maps: (components, 2, x, y, z), each map and its peaks.
    series: (components, 2, seconds), each time course and the run's jumps.
    measures: (components, N_MEASURES).
    cell_mm: the width of the grid's cells in this brain.
    """

    anatomy: np.ndarray | None
    maps: np.ndarray | None
    series: np.ndarray
    measures: np.ndarray
    cell_mm: float = GRID_MM

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        maps = None if self.maps is None else self.maps[rows]
        return replace(self, maps=maps, series=self.series[rows], measures=self.measures[rows])


class Resampler:
    """From a run's grid to the network's, which is RAS, centred on the brain and anti-aliased.

    Axes follow the nearest voxel axes rather than the scanner's, so slices stay planes.
    """

    def __init__(self, grid: Grid, brain: np.ndarray, cell_mm: float = GRID_MM) -> None:
        self.cell_mm, self._weights = cell_mm, []
        orientation = io_orientation(grid.affine)
        self._world_axes = orientation[:, 0].astype(int)
        for axis, (size, voxel_mm) in enumerate(zip(grid.shape, grid.voxel_mm, strict=True)):
            profile = brain.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float)
            centre = profile @ np.arange(size) / profile.sum()
            n_target = GRID_SHAPE[self._world_axes[axis]]
            target = (np.arange(n_target) - (n_target - 1) / 2) * cell_mm * orientation[axis, 1]
            reach = max(cell_mm, voxel_mm)
            pad = int(reach / voxel_mm) + 1
            source = (np.arange(-pad, size + pad) - centre) * voxel_mm
            tent = np.maximum(1 - np.abs(target[:, None] - source) / reach, 0)
            tent /= np.maximum(tent.sum(axis=1, keepdims=True), 1e-6)
            self._weights.append(tent[:, pad:-pad].astype(np.float32))

    def to_network(self, volume: np.ndarray) -> np.ndarray:
        return _apply(self._weights, volume).transpose(np.argsort(self._world_axes))

    def to_run(self, volume: np.ndarray) -> np.ndarray:
        back = [w.T / np.maximum(w.sum(axis=0)[:, None], 1e-6) for w in self._weights]
        return _apply(back, volume.transpose(self._world_axes))


def _apply(weights: list[np.ndarray], volume: np.ndarray) -> np.ndarray:
    along_x, along_y, along_z = weights
    planes = volume.T  # masked arrays unpack with x fastest, so this is contiguous
    planes = (along_z @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])
    return (along_y @ planes @ along_x.T).T


def _spread_mm(brain: np.ndarray, grid: Grid) -> float:
    """The brain's SD along its two longest axes, which a slab leaves much as they are."""
    spreads = []
    for axis, voxel_mm in enumerate(grid.voxel_mm):
        profile = brain.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float)
        variance = np.cov(np.arange(len(profile)), aweights=profile, ddof=0)
        spreads.append(voxel_mm * np.sqrt(variance + 1 / 12))
    return float(np.sqrt(np.sort(spreads)[1:].prod()))


def _without_shading(relative: np.ndarray, mask: Mask) -> np.ndarray:
    """Otherwise the dim centre of a head in many small coils would pass for its edge."""
    tissue = mask.place(np.clip(relative / _DARK - 1, 0, 1))
    sigma = _SHADING_SPREADS * _spread_mm(tissue, mask.grid) / mask.grid.voxel_mm
    level, weight = (mask.pick(blurred(v, sigma)) for v in (tissue * mask.place(relative), tissue))
    flattened = relative * (weight + 0.01) / (level + 0.01)
    return flattened / tissue_level(flattened)


def _soft_brain(decomposition: Decomposition, architecture: int) -> tuple[np.ndarray, np.ndarray]:
    """Per voxel: how surely it is brain, and its intensity relative to tissue.

    Taking the edge from the intensity makes a loose mask look like a tight one.
    """
    mean = decomposition.mean
    if not has_anatomy(mean):  # demeaned data shows no anatomy
        return np.ones_like(mean), np.ones_like(mean)
    relative = np.maximum(mean / tissue_level(mean), 0)
    if architecture != FIRST_ARCHITECTURE:
        relative = _without_shading(relative, decomposition.mask)
    relative = np.minimum(relative, 2)
    return np.clip((relative - _DARK) / (_BRIGHT - _DARK), 0, 1), relative


def _resampler(mask: Mask, brain: np.ndarray, architecture: int) -> Resampler:
    volume = mask.place(brain)
    if architecture == FIRST_ARCHITECTURE:
        return Resampler(mask.grid, volume)
    return Resampler(mask.grid, volume, GRID_MM * _spread_mm(volume, mask.grid) / _ADULT_SPREAD_MM)


def resampler_for(decomposition: Decomposition, architecture: int) -> Resampler:
    return _resampler(decomposition.mask, _soft_brain(decomposition, architecture)[0], architecture)


def _spatial_inputs(
    decomposition: Decomposition, resampler: Resampler, brain: np.ndarray, relative: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The anatomy, the maps, and the sign that made each map's heavier tail positive."""
    mask = decomposition.mask

    def resampled(values: np.ndarray) -> np.ndarray:
        return resampler.to_network(mask.place(values))

    anatomy = np.stack([resampled(brain), resampled(relative)])
    inside = anatomy[0] >= 0.8 * anatomy[0].max()
    visible = np.clip(relative / _DARK, 0, 1)  # air and skull that a loose mask lets in fade out
    maps = np.empty((len(decomposition), 2, *GRID_SHAPE), np.float32)
    signs = np.ones(len(decomposition), np.float32)

    def fill(index: int) -> None:
        z = decomposition.maps[index] * visible
        smooth, peaks = resampled(z), resampled(np.maximum(np.abs(z) - _PEAK_Z, 0))
        values = smooth[inside]
        signs[index] = 1 if (values * values) @ values >= 0 else -1
        # Averaging shrinks the background of unsmoothed maps most; restoring it evens them out.
        background = 1.4826 * np.median(np.abs(values[::3]))
        scale = signs[index] / (max(background, 0.25) if background > 0.05 else 1)
        maps[index] = np.arcsinh(smooth * np.float32(scale / 3)), np.arcsinh(peaks)

    list(map_ordered(fill, range(len(decomposition))))
    return anatomy, maps, signs


def _to_seconds(columns: np.ndarray, t_r: float) -> np.ndarray:
    """Fourier resampling. Power too fast for the new rate moves into its top octave."""
    n_in, n_out = len(columns), max(4, round(len(columns) * t_r / SAMPLE_SECONDS))
    spectrum = mirrored_spectrum(columns)
    if n_out < n_in:
        power = np.abs(spectrum) ** 2
        top = slice(n_out // 2, n_out)
        spectrum[top] *= np.sqrt(power[top.start :].sum(axis=0) / (power[top].sum(axis=0) + 1e-12))
    return np.fft.irfft(spectrum, 2 * n_out, axis=0)[:n_out] * (n_out / n_in)


def temporal_inputs(mixing: np.ndarray, t_r: float) -> np.ndarray:
    """Each standardised time course, beside how much all of them jump at each moment.

    The jumps stand in for head motion, which a MELODIC folder does not hold.
    """
    courses = (mixing - mixing.mean(axis=0)) / np.maximum(mixing.std(axis=0), 1e-12)
    steps = np.diff(courses, axis=0, prepend=courses[1:2]) ** 2
    jumps = (steps / np.maximum(steps.mean(axis=0), 1e-12)).mean(axis=1)
    resampled = _to_seconds(np.column_stack([courses, np.log(jumps + 0.1)]), t_r).T
    return np.stack(np.broadcast_arrays(resampled[:-1], resampled[-1]), axis=1).astype(np.float32)


def window(length: int, start: int = 0) -> np.ndarray:
    """``SERIES_LENGTH`` indices into ``length`` samples, which run back and forth to fill it."""
    phase = (np.arange(SERIES_LENGTH) + start) % (2 * length)
    return np.minimum(phase, 2 * length - 1 - phase)


def component_inputs(
    mixing: np.ndarray,
    t_r: float,
    anatomy: np.ndarray | None = None,
    maps: np.ndarray | None = None,
) -> Inputs:
    return Inputs(anatomy, maps, temporal_inputs(mixing, t_r), measure(mixing, t_r, anatomy, maps))


def network_inputs(decomposition: Decomposition, architecture: int = ARCHITECTURE) -> Inputs:
    """For a model of ``architecture``."""
    brain, relative = _soft_brain(decomposition, architecture)
    resampler = _resampler(decomposition.mask, brain, architecture)
    anatomy, maps, signs = _spatial_inputs(decomposition, resampler, brain, relative)
    inputs = component_inputs(decomposition.steady_mixing * signs, decomposition.t_r, anatomy, maps)
    return replace(inputs, cell_mm=resampler.cell_mm)
