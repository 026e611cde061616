"""``metaclean fingerprint``: can people be told apart by their connectomes?"""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.matching import Features, Matcher, Method
from metaclean.connectome.pairing import (
    MIN_REGIONS,
    all_pairs,
    repeated_rows,
    same_runs,
    usable_regions,
)
from metaclean.connectome.scoring import score_cohort
from metaclean.core.errors import InputError, StrPath, refuse_negative
from metaclean.core.runtime import limit_threads, log
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.outputs import output_folder, write_summary
from metaclean.report.connectome import fingerprints as report

MAX_DRAWS = 10_000
MAX_MATRIX_ENTRIES = 10**9  # runs x regions^2; 8 GB for each copy in memory


def fingerprint(
    table: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    kind: str | None = None,
    match: str = "correlation",
    shrinkage: str = "cohort",
    runs: Sequence[str | int] | None = None,
    window: float | None = None,
    missing: str = "auto",
    draws: int = 0,
    region_counts: Sequence[int] | None = None,
    atlas: str | None = None,
    model: StrPath | None = None,
    device: str = "cpu",
    seed: int = 0,
    nthreads: int | None = None,
) -> dict[str, Any]:
    """Identify people across runs, write tables and figures to ``out``, and return the summary.

    ``table`` lists participant_id, run, path and tr, or is a ``bids`` output folder. Several
    tables of the same runs, such as HbR and HbT, are combined. ``kind`` defaults to tangent,
    or to pearson for geodesic matching. docs/fingerprints.md describes the other options.
    """
    method = Method(kind or ("pearson" if match == "geodesic" else "tangent"), match, shrinkage)
    _check_options(draws, seed, region_counts, model, bool(kind) or match == "geodesic")
    sources = [table] if isinstance(table, str | PathLike) else table
    listed = same_runs([read_cohort(source, atlas) for source in sources])
    rows = repeated_rows(listed[0], [str(run) for run in runs or ()])
    cohorts = [cohort.select(rows) for cohort in listed]
    if window is not None:
        cohorts = [cohort.first_seconds(window) for cohort in cohorts]
    if not model:
        cohorts = [usable_regions(cohort, missing) for cohort in cohorts]
    counts = _region_counts(cohorts, region_counts) if draws and not model else []
    people, pairs = cohorts[0].participants, all_pairs(cohorts[0])
    inputs = [model, *(file for cohort in listed for file in cohort.files)]
    with limit_threads(nthreads), output_folder(out, inputs) as folder:
        features = Features([_features(cohort, method, model, device) for cohort in cohorts])
        matcher = features.matcher(match)
        scores = score_cohort(features, matcher, pairs, people)
        report.write_scores(folder, scores, pairs, people)
        summary = {
            **asdict(scores.overall),
            "chance_rate": len(pairs) / sum(len(pair.people) for pair in pairs),
            "kind": "model" if model else method.kind,
            "match": match,
            "shrinkage": shrinkage if method.kind == "tangent" and not model else None,
            "model": model and str(model),
            "window_seconds": window,
            "n_participants": len(people),
            "n_runs": len(rows),
            "n_run_pairs": len(pairs),
            "n_regions": sum(len(cohort.regions) for cohort in cohorts),
            "excluded_participants": sorted(set(listed[0].participants) - set(people)),
            "excluded_regions": _excluded_regions(listed, cohorts),
            "sources": [str(source) for source in sources],
        }
        if draws:
            summary["draws"] = _draw(folder, cohorts, method, matcher, counts, draws, seed)
        summary = write_summary(folder, summary)
    rate, idiff = scores.overall.identification_rate, scores.overall.idiff
    log.info("identified %.1f%% of %d people; Idiff %.1f", 100 * rate, len(people), idiff)
    return summary


def _check_options(
    draws: int, seed: int, counts: Sequence[int] | None, model: StrPath | None, has_kind: bool
) -> None:
    if not 0 <= draws <= MAX_DRAWS:
        raise InputError("--draws", f"got {draws}", f"Give 0 to {MAX_DRAWS:,}")
    refuse_negative("--seed", seed)
    if counts and not draws:
        raise InputError("--region-counts", "it sets the sizes of the draws", "Add --draws")
    if model and (has_kind or counts):
        remedy = "Leave out --kind, --region-counts and --match geodesic"
        raise InputError("--model", "a model makes its own features, from every region", remedy)


def _features(cohort: Cohort, method: Method, model: StrPath | None, device: str) -> np.ndarray:
    if len(cohort) * len(cohort.regions) ** 2 > MAX_MATRIX_ENTRIES:
        cause = f"{len(cohort)} runs of {len(cohort.regions)} regions are over the size limit"
        raise InputError(cohort.source, cause, "Keep runs x regions^2 under a billion")
    if model:
        from metaclean.encoders import embed_cohort

        return np.asarray(embed_cohort(model, cohort, device=device), dtype=float)
    return method.matrices(cohort.series)


def _excluded_regions(listed: Sequence[Cohort], used: Sequence[Cohort]) -> list[str]:
    lost = (set(all_.regions) - set(own.regions) for all_, own in zip(listed, used, strict=True))
    return sorted(set().union(*lost))


def _region_counts(cohorts: Sequence[Cohort], given: Sequence[int] | None) -> list[int]:
    from metaclean.connectome.draws import default_region_counts

    if len({cohort.regions for cohort in cohorts}) > 1:
        log.warning("no draws over regions, because the tables have different ones")
        return []
    regions = len(cohorts[0].regions)
    if given and not MIN_REGIONS <= min(given) <= max(given) <= regions:
        remedy = f"Give counts from {MIN_REGIONS} to {regions}"
        raise InputError("--region-counts", f"got {list(given)}", remedy)
    return sorted(set(given)) if given else default_region_counts(regions)


def _draw(
    folder: Path,
    cohorts: Sequence[Cohort],
    method: Method,
    matcher: Matcher,
    counts: Sequence[int],
    draws: int,
    seed: int,
) -> dict[str, Any]:
    # SciPy's optimisers take longer to import than the rest takes to run.
    from metaclean.connectome.draws import accuracy_by_regions, accuracy_by_runs, fit_saturation

    rng = np.random.default_rng(seed)
    people = list(cohorts[0].runs_by_participant().values())
    by_runs = accuracy_by_runs(matcher, people, draws, rng)
    blocks = [cohort.series for cohort in cohorts]
    by_regions = accuracy_by_regions(blocks, method, people, counts, draws, rng)
    fit = fit_saturation(np.array(counts), np.array([own.mean() for own in by_regions.values()]))
    return {"count": draws, "seed": seed, **report.write_draws(folder, by_runs, by_regions, fit)}
