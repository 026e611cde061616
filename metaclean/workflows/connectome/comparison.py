"""``metaclean compare``: did cleaning help?"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metaclean.connectome import quality
from metaclean.connectome.cohort import Cohort
from metaclean.connectome.estimators import edges, pearson
from metaclean.connectome.matching import Features, Method
from metaclean.connectome.pairing import (
    all_pairs,
    chance_rate,
    repeated_rows,
    same_runs,
    usable_regions,
)
from metaclean.connectome.quality import Change
from metaclean.connectome.scoring import iself_and_iothers, score_cohort
from metaclean.core.errors import InputError
from metaclean.core.options.connectome import CompareOptions
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import limit_threads, log
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.outputs import output_folder, write_rows, write_summary
from metaclean.io.connectome.regions import cohort_regions
from metaclean.io.tables import column_key
from metaclean.report.connectome import comparison as report
from metaclean.report.connectome import comparison_page

MOTION_COLUMN = "mean_fd"
MIN_PEOPLE_FOR_MOTION = 10


class Measure(NamedTuple):
    change: Change
    higher_is_better: bool | None
    chance: float | None


Measures = dict[str, Measure]


@with_options(CompareOptions)
def compare_cleaning(options: CompareOptions) -> dict[str, Any]:
    """Compare the same runs before and after cleaning, and write a page and tables to ``out``.

    Each is a table as for ``fingerprint``, or a ``bids`` output folder. Motion comes from a
    ``mean_fd`` column in either, and distance from the x, y and z of ``regions``.

    Returns
    -------
    dict
        What ``summary.json`` holds. Each of its ``measures`` has ``before``, ``after``, the 95%
        interval of the change from ``low`` to ``high``, and a ``verdict``. ``chance`` gives their
        chance levels, and ``skipped`` says what the other measures need.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> before = metaclean.example_cohort(f"{folder}/before", noise=2)
    >>> after = metaclean.example_cohort(f"{folder}/after")
    >>> summary = metaclean.compare_cleaning(before, after, f"{folder}/out")
    >>> summary["measures"]["qcfc_median_absolute"]["verdict"]
    'better'
    """
    before, after, regions = options.before, options.after, options.regions
    listed = same_runs([read_cohort(source, options.atlas) for source in (before, after)])
    cohorts = _same_regions(listed)
    centres = cohort_regions(listed[1], cohorts[1].regions, regions).centres
    distances = edges(np.linalg.norm(centres[:, None] - centres, axis=-1))
    inputs = [regions, *listed[0].files, *listed[1].files]
    skipped: dict[str, str] = {}
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        measures = _identifiability(folder, cohorts, skipped)
        measures |= _motion_and_distance(folder, cohorts, distances, skipped, options.seed)
        if not measures:
            raise InputError(after, "nothing can be compared", "; ".join(skipped.values()))
        results = {
            name: {**asdict(change), "verdict": change.verdict(higher_is_better)}
            for name, (change, higher_is_better, _) in measures.items()
        }
        write_rows(
            folder / "comparison.tsv", [{"measure": name, **own} for name, own in results.items()]
        )
        summary = {
            "measures": results,
            "chance": {name: own.chance for name, own in measures.items()},
            "skipped": skipped,
            "n_participants": len(cohorts[0].participants),
            "n_regions": len(cohorts[0].regions),
            "sources": {"before": str(before), "after": str(after)},
        }
        comparison_page.write_page(folder, summary)
        summary = write_summary(folder, summary)
    for part, remedy in skipped.items():
        log.warning("skipped %s. %s", part, remedy)
    for name, own in results.items():
        log.info(
            "%-32s %7.3f -> %7.3f  %s", name, own["before"], own["after"], own["verdict"] or ""
        )
    log.info("See %s", Path(options.out, comparison_page.PAGE_NAME))
    return summary


def _same_regions(cohorts: Sequence[Cohort]) -> list[Cohort]:
    """Both over the regions that have signal in every run of both."""
    first, second = ([column_key(name) for name in cohort.regions] for cohort in cohorts)
    if sorted(first) != sorted(second):
        cause = f"its {len(second)} regions are not the {len(first)} of {cohorts[0].source}"
        raise InputError(cohorts[1].source, cause, "Parcellate both with the same atlas")
    order = range(len(first)) if first == second else map(second.index, first)
    aligned = [cohorts[0], cohorts[1].select_regions(order)]
    series = aligned[0].series + aligned[1].series
    together = replace(aligned[0], series=series, source=cohorts[1].source)
    kept = set(usable_regions(together).regions)
    columns = [column for column, name in enumerate(cohorts[0].regions) if name in kept]
    return [cohort.select_regions(columns) for cohort in aligned]


def _identifiability(folder: Path, cohorts: Sequence[Cohort], skipped: dict[str, str]) -> Measures:
    try:
        rows = repeated_rows(cohorts[0])
    except InputError:
        skipped["identifiability"] = "Give two runs of at least two participants"
        return {}
    cohorts = [cohort.select(rows) for cohort in cohorts]
    people, pairs = cohorts[0].participants, all_pairs(cohorts[0])
    values: dict[str, list[np.ndarray]] = {}
    for kind in report.KINDS:
        for cohort in cohorts:
            features = Features([Method(kind).edges(cohort.series)])
            scores = score_cohort(features, features.correlation, pairs, people)
            iself, iothers = iself_and_iothers(scores.matrix)
            values.setdefault(f"{kind}_identification_rate", []).append(scores.rate_by_person)
            values.setdefault(f"{kind}_idiff", []).append(100 * (iself - iothers))
    report.write_participants(folder, people, values)
    return {
        name: Measure(
            quality.paired_change(*both), True, chance_rate(pairs) * name.endswith("rate")
        )
        for name, both in values.items()
    }


def _person_means(cohort: Cohort, rows: Sequence[Sequence[int]]) -> np.ndarray:
    """People x edges. A person's runs are not independent, so they count once."""
    means = (np.mean([pearson(cohort.series[row]) for row in own], axis=0) for own in rows)
    return np.array([edges(matrix) for matrix in means])


def _motion_and_distance(
    folder: Path,
    cohorts: Sequence[Cohort],
    distances: np.ndarray,
    skipped: dict[str, str],
    seed: int,
) -> Measures:
    rows = list(cohorts[0].runs_by_participant().values())
    connectivity = [_person_means(cohort, rows) for cohort in cohorts]
    by_edge = {"connectivity": [own.mean(axis=0) for own in connectivity]}
    measures: Measures = {}
    motion = _person_motion(cohorts, rows)
    known = np.isfinite(motion)
    if known.sum() >= MIN_PEOPLE_FOR_MOTION and np.ptp(motion[known]):
        first, second = (own[known] for own in connectivity)
        by_edge["qcfc"] = [quality.qc_fc(own, motion[known]) for own in (first, second)]
        change = quality.motion_change(first, second, motion[known], np.random.default_rng(seed))
        shares = (quality.significant_share(own, int(known.sum())) for own in by_edge["qcfc"])
        measures["qcfc_median_absolute"] = Measure(
            change, False, quality.chance_correlation(known.sum(), 0.5)
        )
        measures["qcfc_significant_share"] = Measure(Change(*shares), None, 0.05)
    else:
        skipped["motion"] = f"Give {MOTION_COLUMN} for {MIN_PEOPLE_FOR_MOTION} or more participants"
    if np.isfinite(distances).all():
        for name, both in by_edge.items():
            slopes = (quality.distance_dependence(own, distances) for own in both)
            chance = 0.0 if name == "qcfc" else None
            measures[f"{name}_distance_dependence"] = Measure(Change(*slopes), None, chance)
    else:
        skipped["distance"] = "Give --regions with the columns name, x, y and z"
    if measures:
        report.write_edges(folder, cohorts[0].regions, distances, by_edge)
    return measures


def _person_motion(cohorts: Sequence[Cohort], rows: Sequence[Sequence[int]]) -> np.ndarray:
    """Each person's mean displacement; NaN unless all their runs have one."""
    motion = np.full(len(cohorts[0]), np.nan)
    for cohort in cohorts:
        if MOTION_COLUMN in cohort.columns:
            motion = np.where(np.isfinite(motion), motion, cohort.numbers(MOTION_COLUMN))
    return np.array([motion[list(own)].mean() for own in rows])
