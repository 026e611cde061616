"""``metaclean fingerprint``: can people be told apart by their connectomes?"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome import pairing
from metaclean.connectome.cohort import Cohort
from metaclean.connectome.matching import Features, Matcher, Method
from metaclean.connectome.scoring import score_cohort
from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.connectome import FingerprintOptions
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import limit_threads, log
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.outputs import output_folder, write_summary
from metaclean.report.connectome import fingerprint_page
from metaclean.report.connectome import fingerprints as report

MAX_MATRIX_ENTRIES = 10**9  # runs x regions^2; their edges take 2 GB


@with_options(FingerprintOptions)
def fingerprint(options: FingerprintOptions) -> dict[str, Any]:
    """Identify people across runs by their connectomes, and write a page and tables to ``out``.

    ``table`` lists participant_id, run, path and tr, or is a ``bids`` output folder. Several
    tables of the same runs, such as HbR and HbT, are combined.

    Returns
    -------
    dict
        What ``summary.json`` holds: ``identification_rate`` from 0 to 1, its baselines
        ``pearson_rate`` and ``chance_rate``, ``iself``, ``iothers``, ``idiff`` and the settings.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> summary = metaclean.fingerprint(table, f"{folder}/scores")
    >>> summary["identification_rate"], round(summary["chance_rate"], 2)
    (1.0, 0.08)
    """
    match, model = options.match, options.model
    kind = options.kind or ("pearson" if match == "geodesic" else "tangent")
    method = Method(kind, match, options.shrinkage)
    listed = pairing.same_runs([read_cohort(source, options.atlas) for source in options.table])
    rows = pairing.repeated_rows(listed[0], [str(run) for run in options.runs or ()])
    cohorts = [cohort.select(rows) for cohort in listed]
    if options.window:
        cohorts = [cohort.first_seconds(options.window) for cohort in cohorts]
    if not model:
        cohorts = [pairing.usable_regions(cohort, options.missing) for cohort in cohorts]
    counts = _region_counts(cohorts, options.region_counts) if options.draws and not model else []
    people, pairs = cohorts[0].participants, pairing.all_pairs(cohorts[0])
    inputs = [model, *(file for cohort in listed for file in cohort.files)]
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        pearson_rate = (
            _pearson_rate(cohorts, pairs)
            if model or (kind, match) != ("pearson", "correlation")
            else None
        )
        features, n_seen = (
            _embedded(cohorts, model, options.device)
            if model
            else (_connectomes(cohorts, method), 0)
        )
        matcher = features.matcher(match)
        scores = score_cohort(features, matcher, pairs, people)
        by_pair = report.write_scores(folder, scores, pairs, people)
        report.draw_attempts(folder / "identifiability.png", scores, pairs, matcher, match)
        rate = scores.overall.identification_rate
        summary = {
            **asdict(scores.overall),
            "chance_rate": pairing.chance_rate(pairs),
            "pearson_rate": rate if pearson_rate is None else pearson_rate,
            "kind": "model" if model else method.kind,
            "match": match,
            "shrinkage": method.shrinkage if kind == "tangent" and not model else None,
            "model": model and str(model),
            "n_runs_seen_in_training": n_seen,
            "window_seconds": options.window,
            "n_participants": len(people),
            "n_runs": len(rows),
            "n_run_pairs": len(pairs),
            "n_regions": sum(len(cohort.regions) for cohort in cohorts),
            "excluded_participants": sorted(set(listed[0].participants) - set(people)),
            "excluded_regions": _excluded_regions(listed, cohorts),
            "sources": [str(source) for source in options.table],
        }
        if options.draws:
            summary["draws"] = _draw(folder, cohorts, method, matcher, counts, options)
        fingerprint_page.write_page(folder, summary, by_pair)
        summary = write_summary(folder, summary)
    page = Path(options.out, fingerprint_page.PAGE_NAME)
    message = "identified %.1f%% of %d people; Idiff %.1f. See %s"
    log.info(message, 100 * rate, len(people), scores.overall.idiff, page)
    return summary


def _pearson_rate(cohorts: Sequence[Cohort], pairs: Sequence[pairing.RunPair]) -> float:
    """The baseline: plain connectomes, matched by correlation."""
    features = _connectomes(cohorts, Method("pearson"))
    scores = score_cohort(features, features.correlation, pairs, cohorts[0].participants)
    return scores.overall.identification_rate


def _connectomes(cohorts: Sequence[Cohort], method: Method) -> Features:
    for cohort in cohorts:
        if len(cohort) * len(cohort.regions) ** 2 > MAX_MATRIX_ENTRIES:
            cause = f"{len(cohort)} runs of {len(cohort.regions)} regions are over the size limit"
            raise InputError(cohort.source, cause, "Keep runs x regions^2 under a billion")
    return Features([method.edges(cohort.series) for cohort in cohorts])


def _embedded(cohorts: Sequence[Cohort], model: StrPath, device: str) -> tuple[Features, int]:
    """The model's features, and how many of the runs are of people whom it was trained on."""
    from metaclean.io.encoders.models import load_encoder

    encoder = load_encoder(model, device)
    features = Features([encoder.transform(cohort) for cohort in cohorts])
    if n_seen := int(np.any([encoder.provenance_.has_seen(own) for own in cohorts], axis=0).sum()):
        message = "%d of these %d runs are of people whom %s was trained on, which inflates scores"
        log.warning(message, n_seen, len(cohorts[0]), model)
    return features, n_seen


def _excluded_regions(listed: Sequence[Cohort], used: Sequence[Cohort]) -> list[str]:
    lost = (set(all_.regions) - set(own.regions) for all_, own in zip(listed, used, strict=True))
    return sorted(set().union(*lost))


def _region_counts(cohorts: Sequence[Cohort], given: Sequence[int] | None) -> list[int]:
    from metaclean.connectome.draws import default_region_counts

    if len({cohort.regions for cohort in cohorts}) > 1:
        log.warning("no draws over regions, because the tables have different ones")
        return []
    regions = len(cohorts[0].regions)
    if given and not pairing.MIN_REGIONS <= min(given) <= max(given) <= regions:
        remedy = f"Give counts from {pairing.MIN_REGIONS} to {regions}"
        raise InputError("--region-counts", f"got {list(given)}", remedy)
    return sorted(set(given)) if given else default_region_counts(regions)


def _draw(
    folder: Path,
    cohorts: Sequence[Cohort],
    method: Method,
    matcher: Matcher,
    counts: Sequence[int],
    options: FingerprintOptions,
) -> dict[str, Any]:
    # SciPy's optimisers take longer to import than the rest takes to run.
    from metaclean.connectome.draws import accuracy_by_regions, accuracy_by_runs, fit_saturation

    draws, seed = options.draws, options.seed
    rng = np.random.default_rng(seed)
    people = list(cohorts[0].runs_by_participant().values())
    by_runs = accuracy_by_runs(matcher, people, draws, rng)
    blocks = [cohort.series for cohort in cohorts]
    by_regions = accuracy_by_regions(blocks, method, people, counts, draws, rng)
    fit = fit_saturation(np.array(counts), np.array([own.mean() for own in by_regions.values()]))
    return {
        "count": draws,
        "seed": seed,
        **report.write_draws(folder, by_runs, by_regions, fit, 1 / len(people)),
    }
