"""``metaclean dynamic``: at which time scales, and when, are people identifiable?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.dynamic import decoding
from metaclean.connectome.dynamic.icc import nodal_strength
from metaclean.connectome.dynamic.timescales import Timescale, analyse_timescale, peak_windows
from metaclean.connectome.dynamic.transients import MAX_TIME_POINTS
from metaclean.connectome.dynamic.transients import transients as find_transients
from metaclean.connectome.pairing import (
    RunPair,
    pair_up,
    repeated_rows,
    run_slots,
    some,
    usable_regions,
)
from metaclean.core.errors import InputError, StrPath, refuse_negative
from metaclean.core.runtime import limit_threads, log, progress
from metaclean.io.connectome.atlas import VolumeAtlas, load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.neurosynth import read_neurosynth
from metaclean.io.connectome.outputs import output_folder, write_summary
from metaclean.io.connectome.regions import cohort_regions
from metaclean.report.connectome import dynamic as report

PAPER_WINDOWS = (7.2, 36.0, 72.0, 144.0, 288.0, 576.0)
MAX_WINDOWS = 200
MAX_PERMUTATIONS = 100_000

NamedPairs = Sequence[Sequence[str | int]]


def dynamic_fingerprint(
    table: StrPath,
    out: StrPath,
    *,
    windows: Sequence[float] | None = None,
    step: float = 7.2,
    pairs: NamedPairs | None = None,
    transients: bool = False,
    permutations: int = 100,
    regions: StrPath | None = None,
    atlas: str | None = None,
    atlas_file: StrPath | None = None,
    neurosynth: StrPath | None = None,
    seed: int = 0,
    nthreads: int | None = None,
) -> dict[str, Any]:
    """Run the sliding-window analysis, write it to ``out``, and return the summary.

    ``windows`` and ``step`` are in seconds. ``pairs`` names test and retest runs, such as
    ``[(1, 3), (2, 4)]``; by default the first half of the runs is tested against the second.
    docs/dynamic-fingerprints.md describes the other options.
    """
    _check_options(step, permutations, seed, bool(neurosynth and not atlas_file))
    listed = read_cohort(table, atlas)
    cohort, run_pairs = _test_and_retest(listed, pairs)
    cohort = usable_regions(cohort)
    lengths = _window_lengths(cohort, windows)
    volume = _volume_atlas(atlas_file) if atlas_file else None
    in_atlas = volume.regions.find(listed.regions, cohort.regions) if volume else []
    nodes = cohort_regions(listed, cohort.regions, regions, volume.regions if volume else None)
    literature = read_neurosynth(neurosynth) if neurosynth else None
    with (
        limit_threads(nthreads),
        output_folder(out, [*listed.files, regions, atlas_file]) as folder,
    ):
        cohort = _deconvolved(cohort) if transients else cohort
        scales = [
            analyse_timescale(cohort, run_pairs, window, step, permutations, seed=seed)
            for window in progress(lengths, "window lengths")
        ]
        by_window = report.write_identifiability(folder, scales, run_pairs)
        summary = {
            "best_window": max(by_window, key=lambda row: row["didiff"])["window"],
            "by_window": by_window,
            "by_network": report.write_reliability(folder, scales, nodes),
            "signal": "transients" if transients else "series",
            "step": step,
            "run_pairs": [pair.names for pair in run_pairs],
            "permutations": permutations,
            "seed": seed,
            "n_participants": len(cohort.participants),
            "n_regions": len(cohort.regions),
            "excluded_participants": sorted(set(listed.participants) - set(cohort.participants)),
            "excluded_regions": sorted(set(listed.regions) - set(cohort.regions)),
            "source": str(table),
        }
        if volume:
            summary |= _write_maps(folder, scales, volume, in_atlas, literature)
        summary = write_summary(folder, summary)
    log.info("dIdiff is highest with %g s windows", summary["best_window"])
    return summary


def _check_options(step: float, permutations: int, seed: int, lacks_atlas: bool) -> None:
    if not 0 < step < np.inf:
        raise InputError("--step", f"got {step:g}", "Give a length in seconds")
    if not 1 <= permutations <= MAX_PERMUTATIONS:
        raise InputError("--permutations", f"got {permutations}", f"Give 1 to {MAX_PERMUTATIONS:,}")
    refuse_negative("--seed", seed)
    if lacks_atlas:
        raise InputError("--neurosynth", "decoding needs the regions' voxels", "Add --atlas-file")


def _test_and_retest(listed: Cohort, named: NamedPairs | None) -> tuple[Cohort, list[RunPair]]:
    """The pairs of runs, and the cohort of just those runs, in the people who have them all."""
    wanted = [[str(run) for run in pair] for pair in named or ()]
    if any(len(pair) != 2 or pair[0] == pair[1] for pair in wanted):
        raise InputError("--pair", f"got {wanted}", "Name two different runs in each")
    cohort = listed.select(repeated_rows(listed, [run for pair in wanted for run in pair]))
    slots = run_slots(cohort, by_name=bool(wanted))
    if not wanted:
        full = [name for name, own in slots.items() if len(own) == len(cohort.participants)]
        half = len(full) // 2
        wanted = [[full[index], full[index + half]] for index in range(half)]
    names = list(dict.fromkeys(run for pair in wanted for run in pair))
    people = [p for p in cohort.participants if all(p in slots.get(name, ()) for name in names)]
    if len(people) < 2:
        cause = f"only {len(people)} participants have all of the runs {', '.join(names)}"
        raise InputError(listed.source, cause, "Name fewer with --pair")
    if lacking := [person for person in cohort.participants if person not in people]:
        log.warning("left out, without one of the runs: %s", some(lacking))
    rows = {
        name: {p: i * len(people) + j for j, p in enumerate(people)} for i, name in enumerate(names)
    }
    used = cohort.select(slots[name][person] for name in names for person in people)
    return used, [pair_up(rows, *pair) for pair in wanted]


def _window_lengths(cohort: Cohort, given: Sequence[float] | None) -> list[float]:
    """The lengths asked for, which must all fit, or else those of the paper's that do."""
    if given:
        if len(given) > MAX_WINDOWS:
            raise InputError("--windows", f"got {len(given)}", f"Give at most {MAX_WINDOWS}")
        for window in given:
            cohort.frames_in(window, "--windows")
        return sorted({float(window) for window in given})
    fitting = []
    for window in PAPER_WINDOWS:
        with suppress(InputError):
            cohort.frames_in(window, "--windows")
            fitting.append(window)
    if not fitting:
        raise InputError(cohort.source, "no default window fits these runs", "Give --windows")
    if skipped := [f"{window:g}" for window in PAPER_WINDOWS if window not in fitting]:
        log.warning("skipped the %s s windows, which do not fit every run", ", ".join(skipped))
    return fitting


def _volume_atlas(path: StrPath) -> VolumeAtlas:
    atlas = load_atlas(path)
    if not isinstance(atlas, VolumeAtlas):
        raise InputError(path, "this atlas is on a surface", "Give a NIfTI atlas in MNI space")
    return atlas


def _deconvolved(cohort: Cohort) -> Cohort:
    if (longest := max(map(len, cohort.series))) > MAX_TIME_POINTS:
        cause = f"a run has {longest} time points"
        raise InputError("--transients", cause, f"Resample to at most {MAX_TIME_POINTS}")
    runs = progress(zip(cohort.series, cohort.trs, strict=True), "deconvolving", len(cohort))
    return replace(cohort, series=tuple(find_transients(series, tr) for series, tr in runs))


def _write_maps(
    folder: Path,
    scales: Sequence[Timescale],
    atlas: VolumeAtlas,
    in_atlas: Sequence[int],
    literature: decoding.Literature | None,
) -> dict[str, Any]:
    """What needs the regions' voxels: the map of peak time scales, and its topics."""
    windows = [scale.window for scale in scales]
    strengths = np.array([nodal_strength(scale.reliability.icc) for scale in scales])
    peaks = np.zeros(len(atlas.regions))
    peaks[in_atlas] = np.nan_to_num(peak_windows(windows, strengths))
    atlas.paint(peaks).to_filename(folder / "peak_timescale.nii.gz")
    if not literature:
        return {}
    active = decoding.active_voxels(literature, atlas.indices, atlas.affine, len(atlas.regions))
    z = decoding.topic_z(active[:, in_atlas], literature.weights, decoding.top_regions(strengths))
    return {"topics_fast_to_slow": report.write_topics(folder, literature.topics, z, windows)}
