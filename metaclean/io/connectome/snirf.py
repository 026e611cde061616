"""The continuous-wave light of a SNIRF recording, as version 1.1 of its specification lays it out.

MNE's reader is not used: it ignores offsets and all data blocks but the first.
"""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metaclean.connectome.fnirs.preprocessing import Recording
from metaclean.core.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_GAP_SECONDS = 1.0
_CONTINUOUS_WAVE = 1
_FIELDS = ("sourceIndex", "detectorIndex", "wavelengthIndex", "dataType")
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "unknown": 1.0}


class _Block(NamedTuple):
    times: np.ndarray
    light: np.ndarray  # time x measurement
    measurements: np.ndarray  # each one's source, detector and wavelength, counted from 1


def read_snirf(path: Path) -> Recording:
    try:
        import h5py
        import mne  # noqa: F401  (the Beer-Lambert law will need it)
    except ImportError as error:
        remedy = "Install it with: pip install 'metaclean-fmri[fnirs]'"
        raise InputError("fnirs", f"needs {error.name}", remedy) from error
    if not path.is_file():
        raise InputError(path, "no such file", "Check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, "over the 4 GB limit for recordings", "Crop or resample it")
    try:
        with h5py.File(path, "r") as file:
            return _read_recording(path, _numbered(file, "nirs"))
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
        cause = f"not a readable SNIRF file ({error})"
        raise InputError(path, cause, "Export the raw light intensities again") from error


def _numbered(group: Any, name: str) -> list[Any]:
    """The members ``name1``, ``name2``... in order. A single one may lack its number."""
    keys = [key for key in group if re.fullmatch(rf"{name}\d*", key)]
    if not keys:
        raise ValueError(f"it has no {name} group")
    return [group[key] for key in sorted(keys, key=lambda key: int(key[len(name) :] or 0))]


def _unit(nirs: Any, tag: str, scales: dict[str, float]) -> float:
    unit = np.ravel(nirs["metaDataTags"][tag][()])[0].decode().strip()
    if unit not in scales:
        raise ValueError(f"its {tag} is {unit!r}, not one of {', '.join(scales)}")
    return scales[unit]


def _read_recording(path: Path, recordings: list[Any]) -> Recording:
    if len(recordings) > 1:
        cause = f"holds {len(recordings)} recordings (/nirs1, /nirs2...)"
        raise InputError(path, cause, "Export each run to a file of its own")
    nirs, probe = recordings[0], recordings[0]["probe"]
    if "useLocalIndex" in probe and np.any(probe["useLocalIndex"]):
        cause = "its optodes are numbered within modules (useLocalIndex)"
        raise InputError(path, cause, "Export it with one numbering for the whole probe")
    block = _join(path, [_read_block(data) for data in _numbered(nirs, "data")])
    light, rate = _evenly_sampled(
        path, block.times * _unit(nirs, "TimeUnit", _SECONDS), block.light
    )
    columns = {tuple(own): column for column, own in enumerate(block.measurements.tolist())}
    pairs = list(dict.fromkeys(own[:2] for own in columns))
    nanometres = np.ravel(probe["wavelengths"])
    colours = sorted({own[2] for own in columns}, key=lambda index: nanometres[index - 1])
    if len(colours) < 2 or not len(pairs) * len(colours) == len(columns) == light.shape[1]:
        cause = "not every channel has the same two or more wavelengths, once each"
        raise InputError(path, cause, "Export all the wavelengths of every channel")
    sources, detectors = (
        _positions(probe, kind)[indices - 1] * _unit(nirs, "LengthUnit", _METRES)
        for kind, indices in zip(("source", "detector"), np.transpose(pairs), strict=True)
    )
    if not np.all(np.linalg.norm(sources - detectors, axis=1) > 0):
        raise InputError(path, "a source or detector has no position", "Export it with its probe")
    return Recording(
        [f"S{source}_D{detector}" for source, detector in pairs],
        light[:, [[columns[*pair, colour] for colour in colours] for pair in pairs]],
        rate,
        [int(nanometres[colour - 1]) for colour in colours],
        sources,
        detectors,
    )


def _read_block(data: Any) -> _Block:
    light = np.array(data["dataTimeSeries"], float)
    if "measurementLists" in data:
        fields = np.transpose([np.ravel(data["measurementLists"][name]) for name in _FIELDS])
    else:
        entries = _numbered(data, "measurementList")
        fields = np.array([[np.ravel(own.get(name, 0))[0] for name in _FIELDS] for own in entries])
    times = np.ravel(data["time"]).astype(float)
    if len(times) == 2 < len(light):  # the start and the spacing
        times = times[0] + times[1] * np.arange(len(light))
    if light.shape != (len(times), len(fields)):
        raise ValueError(f"{data.name} does not have a row per time and a column per measurement")
    if "dataOffset" in data:
        light += np.ravel(data["dataOffset"])
    is_raw = fields[:, 3] == _CONTINUOUS_WAVE
    if np.any(fields[is_raw] < 1):
        raise ValueError("its sources, detectors and wavelengths are not counted from 1")
    return _Block(times, light[:, is_raw], fields[is_raw, :3].astype(int))


def _join(path: Path, blocks: list[_Block]) -> _Block:
    """Blocks may hold different measurements of one time, or the same ones one after another."""
    blocks = [block for block in blocks if len(block.measurements)]
    if not blocks:
        cause = "holds only processed data, or light that is not continuous-wave"
        raise InputError(path, cause, "Export the raw continuous-wave intensities")
    times, lights, measurements = zip(*blocks, strict=True)
    if all(np.array_equal(own, measurements[0]) for own in measurements):
        if all(own[0] > earlier[-1] for earlier, own in pairwise(times)):
            return _Block(np.concatenate(times), np.vstack(lights), measurements[0])
    elif all(own.shape == times[0].shape and np.allclose(own, times[0]) for own in times):
        return _Block(times[0], np.hstack(lights), np.vstack(measurements))
    cause = f"its {len(blocks)} data blocks neither follow each other nor share their times"
    raise InputError(path, cause, "Export each run to a file of its own, with one data block")


def _evenly_sampled(path: Path, times: np.ndarray, light: np.ndarray) -> tuple[np.ndarray, float]:
    """The light and its rate in Hz. Straight lines stand in for a few dropped samples."""
    steps, even = np.diff(times), np.linspace(times[0], times[-1], len(times))
    if not (len(steps) and steps.min() >= 0 < steps.max()):
        raise ValueError("its times do not increase")
    if steps.max() > max(MAX_GAP_SECONDS, 2 * np.median(steps)):
        cause = f"it stops for {steps.max():.3g} s at {times[steps.argmax()]:.4g} s"
        raise InputError(path, cause, "Export each stretch or data block as a run of its own")
    if np.abs(times - even).max() > steps.mean() / 2:
        light = np.transpose([np.interp(even, times, column) for column in light.T])
    return light, float(1 / steps.mean())


def _positions(probe: Any, kind: str) -> np.ndarray:
    is_solid = all(np.size(probe.get(f"{own}Pos3D", ())) for own in ("source", "detector"))
    points = np.array(probe[f"{kind}Pos{3 if is_solid else 2}D"], float, ndmin=2)
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
