"""Network inputs on disk. Maps stay there and are read one at a time, so memory stays small."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from metaclean.classify.inputs import GRID_SHAPE, Inputs, component_inputs, network_inputs
from metaclean.core.runtime import progress
from metaclean.core.structures import Decomposition, Run, mixing_checksum
from metaclean.io.atomic import staged_files
from metaclean.io.bold import load_run
from metaclean.io.melodic import find_image, read_decomposition
from metaclean.training.entries import Entry, Origin
from metaclean.training.manifest import SIMULATED, Manifest
from metaclean.training.variants import (
    Reference,
    decompose_simulation,
    decompose_variant,
    labelled_reference,
)

CACHE_VERSION = 2
MAP_STEPS, ANATOMY_STEPS = 16, 60  # int8 steps per unit
_MAP_SHAPE = (2, *GRID_SHAPE)

Labelled = tuple[Decomposition, np.ndarray]


@dataclass(frozen=True, eq=False)
class CachedRun:
    """``is_derived`` runs are variants or simulations: trained on, but never scored."""

    origin: Origin
    key: str
    targets: np.ndarray
    series: np.ndarray
    measures: np.ndarray
    anatomy: np.ndarray | None = None
    maps_file: Path | None = None
    is_derived: bool = False
    checksum: str = ""

    def stored_maps(self, first: int, count: int) -> np.ndarray:
        assert self.maps_file
        size = math.prod(_MAP_SHAPE)
        values = np.fromfile(self.maps_file, np.int8, count * size, offset=int(first) * size)
        return values.reshape(count, *_MAP_SHAPE)

    def inputs(self) -> Inputs:
        series = self.series.astype(np.float32)
        if self.anatomy is None:
            return Inputs(None, None, series, self.measures)
        maps = self.stored_maps(0, len(series)) / np.float32(MAP_STEPS)
        return Inputs(self.anatomy / np.float32(ANATOMY_STEPS), maps, series, self.measures)


def digest(*parts: object) -> str:
    hashed = hashlib.sha256(bytes([CACHE_VERSION]))
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()[:20]


def _quantised(values: np.ndarray | None, steps: int) -> np.ndarray:
    assert values is not None
    return np.ascontiguousarray(np.clip(np.rint(values * steps), -127, 127), np.int8)


def _cached(
    folder: Path, origin: Origin, key: str, is_derived: bool, make: Callable[[], Labelled]
) -> CachedRun:
    maps_file, rest_file = folder / f"{key}.maps", folder / f"{key}.npz"
    if not (maps_file.is_file() and rest_file.is_file()):
        decomposition, targets = make()
        inputs = network_inputs(decomposition)
        kept = (targets >= 0) | (not is_derived)
        with staged_files(folder) as staging:
            _quantised(inputs.maps, MAP_STEPS)[kept].tofile(staging / maps_file.name)
            np.savez(
                staging / rest_file.name,
                targets=targets[kept],
                series=inputs.series[kept].astype(np.float16),
                measures=inputs.measures[kept],
                anatomy=_quantised(inputs.anatomy, ANATOMY_STEPS),
            )
    with np.load(rest_file) as arrays:
        return CachedRun(origin, key, maps_file=maps_file, is_derived=is_derived, **arrays)


def _entry_key(entry: Entry) -> str:
    images = [entry.bold] if entry.bold else []
    if entry.ica_dir:
        images += filter(
            None, (find_image(entry.ica_dir, n) for n in ("melodic_IC", "mean", "mask"))
        )
    return digest(entry.mixing, entry.t_r, entry.targets, [path.stat().st_size for path in images])


def _read(entry: Entry) -> Labelled:
    assert entry.ica_dir
    return read_decomposition(entry.ica_dir, entry.t_r), entry.targets


def _variant_jobs(
    folder: Path, entries: list[Entry], count: int
) -> Iterator[Callable[[], CachedRun]]:
    """``entries`` are the labelled decompositions of one BOLD run."""
    first = entries[0]

    @cache
    def source() -> tuple[Run, Reference]:
        assert first.bold and first.ica_dir
        run = load_run(first.bold, find_image(first.ica_dir, "mask"), first.t_r, 0).run
        return run, labelled_reference(run, [_read(entry) for entry in entries])

    def make(key: str) -> Labelled:
        return decompose_variant(*source(), np.random.default_rng(int(key, 16)))

    entry_keys = [_entry_key(entry) for entry in entries]
    for index in range(count):
        key = digest(entry_keys, index)
        origin = replace(first.origin, name=f"{first.origin.name} variant {index + 1}")
        yield partial(_cached, folder, origin, key, True, partial(make, key))


def _entry_run(folder: Path, entry: Entry) -> CachedRun:
    key = _entry_key(entry)
    if entry.ica_dir:
        run = _cached(folder, entry.origin, key, False, partial(_read, entry))
    else:
        inputs = component_inputs(entry.mixing, entry.t_r)
        series = inputs.series.astype(np.float16)
        run = CachedRun(entry.origin, key, entry.targets, series, inputs.measures)
    return replace(run, checksum=mixing_checksum(entry.mixing))


def _jobs(manifest: Manifest, folder: Path) -> Iterator[Callable[[], CachedRun]]:
    by_bold: dict[Path, list[Entry]] = {}
    for entry in manifest.entries:
        yield partial(_entry_run, folder, entry)
        if entry.bold:
            by_bold.setdefault(entry.bold, []).append(entry)
    for entries in by_bold.values():
        yield from _variant_jobs(
            folder, entries, manifest.variants.get(entries[0].origin.dataset, 0)
        )
    for index in range(manifest.simulated):
        origin = Origin(SIMULATED, SIMULATED, str(index + 1), f"simulation {index + 1}")
        make = partial(decompose_simulation, np.random.default_rng(index))
        yield partial(_cached, folder, origin, digest(SIMULATED, index), True, make)


def cache_runs(manifest: Manifest, folder: Path) -> list[CachedRun]:
    """Prepare every run of ``manifest`` in ``folder``, or find it there from an earlier call."""
    total = sum(1 for _ in _jobs(manifest, folder))
    runs = [job() for job in progress(_jobs(manifest, folder), "Preparing runs", total)]
    return [run for run in runs if len(run.targets)]
