"""An encoder's features, and how well they identify people or predict a phenotype."""

from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.pairing import all_pairs, chance_rate, repeated_rows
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
from metaclean.io.connectome.outputs import output_folder, write_summary
from metaclean.io.encoders.models import load_encoder
from metaclean.io.encoders.phenotype import labelled_runs, positive_class, run_sites
from metaclean.io.encoders.results import (
    describe_job,
    write_evaluation,
    write_features,
    write_probe,
)
from metaclean.report.encoders import figures, pages
from metaclean.workflows.encoders.inputs import chosen_encoder, read_runs


@with_options(ApplyOptions)
def apply_encoder(options: ApplyOptions) -> np.ndarray:
    """Write a trained encoder's features of every run into the folder ``out``.

    Returns
    -------
    numpy.ndarray
        Runs x features, in the order of ``runs.tsv`` in ``out``.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> model = f"{folder}/model.safetensors"
    >>> encoder = metaclean.fit_encoder(table, model, steps=2)
    >>> metaclean.apply_encoder(table, f"{folder}/features", model=model).shape
    (24, 45)
    """
    encoder = load_encoder(options.model, options.device)
    cohort = encoder.align(read_runs(options))
    inputs = [options.model, *cohort.files]
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        features = encoder.transform(cohort)
        write_features(folder, features, encoder, cohort)
        content = {"n_features": features.shape[1]}
        write_summary(folder, content | describe_job(encoder, options.model, cohort))
    log.info("wrote %d features for each of %d runs to %s", *features.shape[::-1], options.out)
    return features


@with_options(ReliabilityOptions)
def evaluate_encoder(options: ReliabilityOptions) -> dict[str, Any]:
    """Score a model's identification and reliability, and write a page and tables to ``out``.

    Only people who are new to the model count. Pearson and tangent connectomes are scored too.

    Returns
    -------
    dict
        What ``summary.json`` holds: the rates by pair of durations in ``identification``, the
        ``chance_rate``, and the mean variances and ICC of each kind of features in ``variation``.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> import numpy as np
    >>> runs, model = np.random.default_rng(0).normal(size=(4, 100, 10)), f"{folder}/m.safetensors"
    >>> metaclean.save_encoder(metaclean.VarCoNet(t_r=2.0, steps=2).fit(runs), model)
    >>> summary = metaclean.evaluate_encoder(table, f"{folder}/scores", model=model, windows=1)
    >>> [line["features"] for line in summary["identification"]]
    ['varconet', 'pearson', 'tangent']
    """
    encoder = load_encoder(options.model, options.device)
    cohort = encoder.align(read_runs(options))
    inputs = [options.model, *cohort.files]
    cohort = cohort.select(np.flatnonzero(~_untestable(encoder, cohort)))
    cohort = cohort.select(repeated_rows(cohort, [str(run) for run in options.runs or ()]))
    shortest = float(durations(cohort).min())
    seconds = options.seconds or [s for s in PAPER_SECONDS if s <= shortest] or [shortest]
    for length in seconds:
        cohort.frames_in(length, "--seconds")
    pairs = all_pairs(cohort)
    extractors = {encoder.method: encoder.transform, **identification_baselines()}
    with limit_threads(options.nthreads), output_folder(options.out, inputs) as folder:
        results = {
            name: evaluate(extractors[name], cohort, pairs, seconds, options.windows)
            for name in progress(extractors, "scoring")
        }
        scores = write_evaluation(folder, results, cohort.regions, encoder.gives_connectome)
        summary = {**scores, "chance_rate": chance_rate(pairs)}
        summary |= describe_job(encoder, options.model, cohort)
        figures.draw_rates(folder / "identification.png", results, summary["chance_rate"])
        figures.draw_variation(folder / "variation.png", results, encoder.gives_connectome)
        pages.write_evaluation_page(folder, summary)
        summary = write_summary(folder, summary)
    for name, result in results.items():
        (length, _), rates = next(iter(result.rates.items()))
        message = "%s: identified %.1f%% from %g s; mean ICC %.2f"
        log.info(message, name, 100 * rates.mean(), length, result.variation.icc.mean())
    log.info("See %s", Path(options.out, pages.EVALUATION_PAGE))
    return summary


@with_options(ProbeOptions)
def probe_encoder(options: ProbeOptions) -> dict[str, Any]:
    """Cross-validate a classifier of the column ``label``, and write a page and tables to ``out``.

    The encoder's features are scored beside Pearson and tangent connectomes, in held-out people.

    Returns
    -------
    dict
        What ``summary.json`` holds. ``scores`` has the mean and SD over splits of the AUC, accuracy
        and F1 of each kind of features; ``chance_accuracy`` is the commonest class's share.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> quick = {"steps": 0, "folds": 2, "repeats": 1}
    >>> summary = metaclean.probe_encoder(table, f"{folder}/probe", label="group", **quick)
    >>> summary["positive"], summary["scores"][0]["auc"] > 0.5
    ('patient', True)
    """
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
        tested = labels[np.unique(np.concatenate([split.test for split in splits]))]
        summary: dict[str, Any] = {
            "scores": result.table(),
            "chance_accuracy": float(max(np.mean(tested == own) for own in result.classes)),
            "label": options.label,
            "classes": result.classes,
            "positive": positive,
            **describe_job(encoder, options.model, cohort),
        }
        figures.draw_scores(
            folder / "scores.png", result, encoder.method, summary["chance_accuracy"]
        )
        figures.draw_connections(folder / "connections.png", result, cohort.regions)
        pages.write_probe_page(folder, summary)
        summary = write_summary(folder, summary)
    for line in summary["scores"]:
        name = line["features"] + ", site-centred" * line["site_centred"]
        auc = "n/a" if line["auc"] is None else f"{line['auc']:.3f}"
        log.info("%s, %s: AUC %s, accuracy %.3f", line["scheme"], name, auc, line["accuracy"])
    log.info("See %s", Path(options.out, pages.PROBE_PAGE))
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
