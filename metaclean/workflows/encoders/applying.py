"""An encoder's features, and how well they identify people or predict a phenotype."""

from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.pairing import all_pairs, repeated_rows
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.encoders import ApplyOptions, ProbeOptions, ReliabilityOptions
from metaclean.core.runtime import limit_threads, log, progress
from metaclean.encoders.base import Encoder
from metaclean.encoders.baselines import identification_baselines
from metaclean.encoders.evaluation import PAPER_SECONDS, evaluate
from metaclean.encoders.probe import probe
from metaclean.encoders.segments import durations
from metaclean.encoders.splits import make_splits
from metaclean.io.connectome.outputs import output_folder
from metaclean.io.encoders.models import load_encoder
from metaclean.io.encoders.phenotype import labelled_runs, positive_class, run_sites
from metaclean.io.encoders.results import (
    write_encoder_summary,
    write_evaluation,
    write_features,
    write_probe,
)
from metaclean.report.encoders.figures import draw_connections, draw_rates, draw_variation
from metaclean.workflows.encoders.inputs import chosen_encoder, read_runs


@with_options(ApplyOptions)
def apply_encoder(options: ApplyOptions) -> np.ndarray:
    """Write and return every run's features, runs x features."""
    encoder = load_encoder(options.model, options.device)
    cohort = encoder.align(read_runs(options))
    inputs = [options.model, *cohort.files]
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        features = encoder.transform(cohort)
        write_features(folder, features, encoder, cohort)
        content = {"n_features": features.shape[1]}
        write_encoder_summary(folder, content, encoder, options.model, cohort)
    log.info("wrote %d features for each of %d runs to %s", *features.shape[::-1], options.out)
    return features


@with_options(ReliabilityOptions)
def evaluate_encoder(options: ReliabilityOptions) -> dict[str, Any]:
    """Score identification and ICC, in people new to the model, beside Pearson and tangent."""
    encoder = load_encoder(options.model, options.device)
    cohort = encoder.align(read_runs(options))
    inputs = [options.model, *cohort.files]
    cohort = cohort.select(np.flatnonzero(~_untestable(encoder, cohort)))
    cohort = cohort.select(repeated_rows(cohort, [str(run) for run in options.runs or ()]))
    shortest = float(durations(cohort).min())
    seconds = options.seconds or [s for s in PAPER_SECONDS if s <= shortest] or [shortest]
    for length in seconds:
        cohort.frames_in(length, "--seconds")
    extractors = {encoder.method: encoder.transform, **identification_baselines()}
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        results = {
            name: evaluate(extractors[name], cohort, all_pairs(cohort), seconds, options.windows)
            for name in progress(extractors, "scoring")
        }
        scores = write_evaluation(folder, results, cohort.regions, encoder.gives_connectome)
        draw_rates(folder / "identification.png", results)
        draw_variation(folder / "variation.png", results, encoder.gives_connectome)
        summary = write_encoder_summary(folder, scores, encoder, options.model, cohort)
    for name, result in results.items():
        (length, _), rates = next(iter(result.rates.items()))
        message = "%s: identified %.1f%% from %g s; mean ICC %.2f"
        log.info(message, name, 100 * rates.mean(), length, result.variation.icc.mean())
    return summary


@with_options(ProbeOptions)
def probe_encoder(options: ProbeOptions) -> dict[str, Any]:
    """Cross-validate a linear classifier of the column ``label``, beside Pearson and tangent."""
    encoder, seed = chosen_encoder(options), options.seed
    cohort, labels = labelled_runs(read_runs(options), options.label)
    if options.model:
        cohort = encoder.align(cohort)
    positive = positive_class(sorted(set(labels.tolist())), options.positive)
    sites = run_sites(cohort, options.site, labels)
    splits = make_splits(
        *(cohort, labels, sites),
        schemes=options.schemes,
        folds=options.folds,
        repeats=options.repeats,
        untestable=_untestable(encoder, cohort) if options.model else None,
        seed=seed,
    )
    inputs = [options.model, options.tuned, *cohort.files]
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        encoders, controls = {encoder.method: encoder}, options.controls
        result = probe(
            cohort, labels, positive, splits, encoders, controls=controls, sites=sites, seed=seed
        )
        write_probe(folder, result, cohort, labels)
        draw_connections(folder / "connections.png", result, cohort.regions)
        about = {"label": options.label, "classes": result.classes, "positive": positive}
        content = {"scores": result.table(), **about}
        summary = write_encoder_summary(folder, content, encoder, options.model, cohort)
    for line in summary["scores"]:
        name = line["features"] + ", site-centred" * line["site_centred"]
        auc = "n/a" if line["auc"] is None else f"{line['auc']:.3f}"
        log.info("%s, %s: AUC %s, accuracy %.3f", line["scheme"], name, auc, line["accuracy"])
    return summary


def _untestable(encoder: Encoder, cohort: Cohort) -> np.ndarray:
    seen = encoder.provenance_.has_seen(cohort)
    if seen.all():
        remedy = "Give other people, under other ids"
        raise InputError(cohort.source, "the model was trained on everyone here", remedy)
    if seen.any():
        message = "%d runs are not tested: the model was trained on those ids or those data"
        log.warning(message, seen.sum())
    return seen
