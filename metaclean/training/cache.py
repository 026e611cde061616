"""Network inputs on disk. Maps stay there and are read one at a time, so memory stays small."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from metaclean.classify import ARCHITECTURE
from metaclean.classify.inputs import GRID_SHAPE, Inputs, component_inputs, network_inputs
from metaclean.core.runtime import progress
from metaclean.core.structures import Run, mixing_checksum
from metaclean.io.atomic import staged_files
from metaclean.io.bold import load_run
from metaclean.io.melodic import find_image, read_decomposition
from metaclean.simulate.fit import fit_head
from metaclean.simulate.head import Head
from metaclean.training.entries import Entry, Origin
from metaclean.training.manifest import SIMULATED, Manifest
from metaclean.training.variants import (
    AS_GIVEN,
    Reference,
    Variant,
    decompose_simulation,
    decompose_variant,
    labelled_reference,
)

CACHE_VERSION = 3
MAP_STEPS, ANATOMY_STEPS = 16, 60  # int8 steps per unit
_MAP_SHAPE = (2, *GRID_SHAPE)


@dataclass(frozen=True, eq=False)
class CachedRun:
    """``is_derived`` runs are variants or simulations: trained on, but never scored.

    ``pipeline``, ``carried`` and ``planted`` are as in ``Variant``.
    """

    origin: Origin
    key: str
    targets: np.ndarray
    series: np.ndarray
    measures: np.ndarray
    anatomy: np.ndarray | None = None
    maps_file: Path | None = None
    is_derived: bool = False
    checksum: str = ""
    pipeline: str = AS_GIVEN
    carried: np.ndarray | None = None
    planted: np.ndarray | None = None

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
    folder: Path,
    origin: Origin,
    key: str,
    is_derived: bool,
    make: Callable[[], Variant],
    architecture: int = ARCHITECTURE,
) -> CachedRun:
    maps_file, rest_file = (folder / f"{key}-{architecture}.{end}" for end in ("maps", "npz"))
    if not (maps_file.is_file() and rest_file.is_file()):
        made = make()
        inputs = network_inputs(made.decomposition, architecture)
        with staged_files(folder) as staging:
            _quantised(inputs.maps, MAP_STEPS).tofile(staging / maps_file.name)
            np.savez(
                staging / rest_file.name,
                targets=made.targets,
                series=inputs.series.astype(np.float16),
                measures=inputs.measures,
                anatomy=_quantised(inputs.anatomy, ANATOMY_STEPS),
                pipeline=made.pipeline,
                carried=made.carried,
                planted=made.planted,
            )
    with np.load(rest_file) as arrays:
        stored = {**arrays, "pipeline": str(arrays["pipeline"])}
    return CachedRun(origin, key, maps_file=maps_file, is_derived=is_derived, **stored)


def _entry_key(entry: Entry) -> str:
    images = [entry.bold] if entry.bold else []
    if entry.ica_dir:
        images += filter(
            None, (find_image(entry.ica_dir, n) for n in ("melodic_IC", "mean", "mask"))
        )
    return digest(entry.mixing, entry.t_r, entry.targets, [path.stat().st_size for path in images])


def _read(entry: Entry) -> Variant:
    assert entry.ica_dir
    return Variant(read_decomposition(entry.ica_dir, entry.t_r), entry.targets)


def _variant_jobs(
    folder: Path, entries: list[Entry], count: int
) -> Iterator[Callable[[], CachedRun]]:
    """``entries`` are the labelled decompositions of one BOLD run."""
    first = entries[0]
    assert first.bold
    name = first.bold.parent.name.encode()

    @cache
    def source() -> tuple[Run, Reference, Head | None]:
        assert first.bold and first.ica_dir
        run = load_run(first.bold, find_image(first.ica_dir, "mask"), first.t_r, 0).run
        labelled = [(_read(entry).decomposition, entry.targets) for entry in entries]
        return run, labelled_reference(run, labelled), fit_head(run.series.mean(axis=0), run.mask)

    def make(index: int) -> Variant:
        return decompose_variant(*source(), np.random.default_rng([index, *name]))

    entry_keys = [_entry_key(entry) for entry in entries]
    for index in range(count):
        origin = replace(first.origin, name=f"{first.origin.name} variant {index + 1}")
        key = digest(entry_keys, name, index)
        yield partial(_cached, folder, origin, key, True, partial(make, index))


def _entry_run(folder: Path, entry: Entry, architecture: int) -> CachedRun:
    key = _entry_key(entry)
    if entry.ica_dir:
        run = _cached(folder, entry.origin, key, False, partial(_read, entry), architecture)
    else:
        inputs = component_inputs(entry.mixing, entry.t_r)
        series = inputs.series.astype(np.float16)
        run = CachedRun(entry.origin, key, entry.targets, series, inputs.measures)
    return replace(run, checksum=mixing_checksum(entry.mixing))


def _jobs(manifest: Manifest, folder: Path, architecture: int) -> Iterator[Callable[[], CachedRun]]:
    by_bold: dict[Path, list[Entry]] = {}
    for entry in manifest.entries:
        yield partial(_entry_run, folder, entry, architecture)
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


def cache_runs(
    manifest: Manifest, folder: Path, architecture: int = ARCHITECTURE
) -> list[CachedRun]:
    """Prepare every run of ``manifest`` in ``folder``, or find it there from an earlier call.

    Variants and simulations are only trained on, so ``architecture`` does not apply to them.
    """
    jobs = partial(_jobs, manifest, folder, architecture)
    return [job() for job in progress(jobs(), "Preparing runs", sum(1 for _ in jobs()))]
