"""``metaclean dynamic``: at which time scales, and when, are people identifiable?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome import pairing
from metaclean.connectome.cohort import Cohort
from metaclean.connectome.dynamic import decoding
from metaclean.connectome.dynamic.icc import nodal_strength
from metaclean.connectome.dynamic.timescales import Timescale, analyse_timescale, peak_windows
from metaclean.connectome.dynamic.transients import MAX_TIME_POINTS
from metaclean.connectome.dynamic.transients import transients as find_transients
from metaclean.connectome.filtering import bridge
from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.connectome import DynamicOptions
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import limit_threads, log, progress
from metaclean.io.connectome.atlas import VolumeAtlas, load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.neurosynth import read_neurosynth
from metaclean.io.connectome.outputs import output_folder, write_summary
from metaclean.io.connectome.regions import cohort_regions
from metaclean.report.connectome import dynamic as report
from metaclean.report.connectome import dynamic_page

PAPER_WINDOWS = (7.2, 36.0, 72.0, 144.0, 288.0, 576.0)


@with_options(DynamicOptions)
def dynamic_fingerprint(options: DynamicOptions) -> dict[str, Any]:
    """Score identification in sliding windows, and write a page and tables to ``out``.

    ``windows`` and ``step`` are in seconds. ``pairs`` names test and retest runs, such as
    ``[(1, 3), (2, 4)]``; by default the first half of the runs is tested against the second.

    Returns
    -------
    dict
        What ``summary.json`` holds: the scores ``by_window``, the ``best_window`` in seconds,
        each network's peak in ``by_network``, and the settings.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> summary = metaclean.dynamic_fingerprint(table, f"{folder}/out", windows=[60], step=30)
    >>> summary["by_window"][0]["didiff"] > 10
    True
    """
    step, permutations, seed = options.step, options.permutations, options.seed
    listed = read_cohort(options.table, options.atlas)
    cohort, run_pairs = _test_and_retest(listed, options.pairs or ())
    cohort = pairing.usable_regions(cohort)
    lengths = _window_lengths(cohort, options.windows)
    volume = _volume_atlas(options.atlas_file) if options.atlas_file else None
    in_atlas = volume.regions.find(listed.regions, cohort.regions) if volume else []
    known = volume.regions if volume else None
    nodes = cohort_regions(listed, cohort.regions, options.regions, known)
    literature = read_neurosynth(options.neurosynth) if options.neurosynth else None
    inputs = [*listed.files, options.regions, options.atlas_file]
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        cohort = _deconvolved(cohort) if options.transients else cohort
        scales = [
            analyse_timescale(cohort, run_pairs, window, step, permutations, seed=seed)
            for window in progress(lengths, "window lengths")
        ]
        by_window = report.write_identifiability(folder, scales, run_pairs)
        summary = {
            "best_window": max(by_window, key=lambda row: row["didiff"])["window"],
            "by_window": by_window,
            "by_network": report.write_reliability(folder, scales, nodes),
            "signal": "transients" if options.transients else "series",
            "step": step,
            "run_pairs": [pair.names for pair in run_pairs],
            "permutations": permutations,
            "seed": seed,
            "n_participants": len(cohort.participants),
            "n_regions": len(cohort.regions),
            "excluded_participants": sorted(set(listed.participants) - set(cohort.participants)),
            "excluded_regions": sorted(set(listed.regions) - set(cohort.regions)),
            "source": str(options.table),
        }
        if volume:
            summary |= _write_maps(folder, scales, volume, in_atlas, literature)
        dynamic_page.write_page(folder, summary)
        summary = write_summary(folder, summary)
    page = Path(options.out, dynamic_page.PAGE_NAME)
    log.info("dIdiff is highest with %g s windows. See %s", summary["best_window"], page)
    return summary


def _test_and_retest(listed: Cohort, named: Sequence) -> tuple[Cohort, list[pairing.RunPair]]:
    """The pairs of runs, and the cohort of just those runs, in the people who have them all."""
    wanted = [[str(run) for run in pair] for pair in named]
    cohort = listed.select(pairing.repeated_rows(listed, [run for pair in wanted for run in pair]))
    slots = pairing.run_slots(cohort, by_name=bool(wanted))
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
        log.warning("left out, without one of the runs: %s", pairing.some(lacking))
    rows = {
        name: {p: i * len(people) + j for j, p in enumerate(people)} for i, name in enumerate(names)
    }
    used = cohort.select(slots[name][person] for name in names for person in people)
    return used, [pairing.pair_up(rows, *pair) for pair in wanted]


def _window_lengths(cohort: Cohort, given: Sequence[float] | None) -> list[float]:
    """The lengths asked for, which must all fit, or else those of the paper's that do."""
    if given:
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
    series = []
    for row in progress(range(len(cohort)), "deconvolving"):
        kept = cohort.kept(row)
        series.append(find_transients(bridge(cohort.series[row], kept), cohort.trs[row])[kept])
    return replace(cohort, series=tuple(series))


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
