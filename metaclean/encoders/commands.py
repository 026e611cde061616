"""The five ``metaclean embed`` commands, from files to files. docs/encoders.md has the options.

``table`` lists participant_id, run, path and tr, or is a ``bids`` output folder. Keywords that
are not named here are the encoder's settings, as in ``metaclean.encoders.settings``.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.pairing import all_pairs, repeated_rows
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, log, progress
from metaclean.encoders import reports
from metaclean.encoders.base import Encoder
from metaclean.encoders.baselines import identification_baselines
from metaclean.encoders.evaluation import N_WINDOWS, evaluate
from metaclean.encoders.fine_tuning import VALIDATION_FOLDS
from metaclean.encoders.models import load_encoder, make_encoder, save_encoder
from metaclean.encoders.phenotype import (
    categories,
    check_class_sizes,
    labelled_runs,
    positive_class,
)
from metaclean.encoders.probe import probe
from metaclean.encoders.segments import durations
from metaclean.encoders.settings import CONTROLS, SCHEMES, flag
from metaclean.encoders.splits import make_splits
from metaclean.encoders.tuning import search
from metaclean.encoders.varconet import VarCoNet
from metaclean.io.atomic import refuse_overwrite
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.outputs import output_folder, write_columns, write_summary
from metaclean.io.model_file import check_model_output
from metaclean.io.tables import read_json

MAX_MATRIX_ENTRIES = 10**9  # runs x regions^2
MAX_SEED = 2**32 - 1  # scikit-learn's limit
MAX_WINDOWS = 100
PAPER_SECONDS = (120.0, 300.0, 480.0)
_FINE_TUNING_SETTINGS = frozenset({"tuning_steps", "tuning_rate", "batch_size"})


def fit_encoder(
    table: StrPath,
    out: StrPath,
    *,
    method: str | None = None,
    preset: str | None = None,
    tuned: StrPath | None = None,
    model: StrPath | None = None,
    label: str | None = None,
    atlas: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    nthreads: int | None = None,
    **settings: Any,
) -> Encoder:
    """Train an encoder, or start from ``model``; fine-tune it if given a ``label``; save it."""
    if model and not label:
        raise InputError("--model", "a trained model can only be fine-tuned", "Add --label")
    encoder = _encoder(method, preset, tuned, model, seed, device, settings)
    check_model_output(out)
    cohort = _read(table, atlas)
    refuse_overwrite(out, [model, *cohort.files])
    if label:
        labelled, labels = labelled_runs(cohort, label)
        people = np.array(labelled.participant_ids)
        check_class_sizes(labels, people, VALIDATION_FOLDS, cohort.source)
    checkpoint = Path(f"{out}.checkpoint")
    with limit_threads(nthreads):
        if not model:
            encoder.fit(cohort, checkpoint=checkpoint)
        if label:
            encoder = encoder.fine_tune(labelled, labels)
    save_encoder(encoder, out)
    if not model:
        checkpoint.unlink(missing_ok=True)
    log.info("wrote %s, trained on %d people", out, len(cohort.participants))
    return encoder


def apply_encoder(
    table: StrPath,
    out: StrPath,
    *,
    model: StrPath,
    atlas: str | None = None,
    device: str = "cpu",
    nthreads: int | None = None,
) -> np.ndarray:
    """Write and return every run's features, runs x features."""
    encoder = load_encoder(model, device)
    cohort = encoder.align(_read(table, atlas))
    with limit_threads(nthreads), output_folder(out, [model, *cohort.files]) as folder:
        features = encoder.transform(cohort)
        np.save(folder / "embeddings.npy", features)
        runs: dict[str, Any] = {
            "participant_id": cohort.participant_ids,
            "run": cohort.runs,
            "flat_regions": cohort.flat.sum(axis=1),
            "seen_in_training": encoder.provenance_.has_seen(cohort),
        }
        if encoder.head_ is not None:
            by_class = zip(encoder.head_.classes, encoder.predict_proba(cohort).T, strict=True)
            runs |= {f"p_{name}": probabilities for name, probabilities in by_class}
        write_columns(folder / "runs.tsv", runs)
        if encoder.gives_connectome:
            write_columns(
                folder / "edges.tsv", dict(reports.edge_names(encoder.provenance_.regions))
            )
        write_summary(
            folder, {**_describe(encoder, model, cohort), "n_features": features.shape[1]}
        )
    log.info("wrote %d features for each of %d runs to %s", *features.shape[::-1], out)
    return features


def evaluate_encoder(
    table: StrPath,
    out: StrPath,
    *,
    model: StrPath,
    seconds: Sequence[float] | None = None,
    windows: int = N_WINDOWS,
    runs: Sequence[str | int] | None = None,
    atlas: str | None = None,
    device: str = "cpu",
    nthreads: int | None = None,
) -> dict[str, Any]:
    """Score identification and ICC, in people new to the model, beside Pearson and tangent."""
    if not 1 <= windows <= MAX_WINDOWS:
        raise InputError("--windows", f"got {windows}", f"Give 1 to {MAX_WINDOWS}")
    encoder = load_encoder(model, device)
    listed = encoder.align(_read(table, atlas))
    cohort = listed.select(np.flatnonzero(~_untestable(encoder, listed)))
    cohort = cohort.select(repeated_rows(cohort, [str(run) for run in runs or ()]))
    if not seconds:
        shortest = float(durations(cohort).min())
        seconds = [length for length in PAPER_SECONDS if length <= shortest] or [shortest]
    for length in seconds:
        cohort.frames_in(length, "--seconds")
    extractors = {encoder.method: encoder.transform, **identification_baselines()}
    with limit_threads(nthreads), output_folder(out, [model, *listed.files]) as folder:
        results = {
            name: evaluate(extractors[name], cohort, all_pairs(cohort), seconds, windows)
            for name in progress(extractors, "scoring")
        }
        scores = reports.write_evaluation(folder, results, cohort.regions, encoder.gives_connectome)
        summary = write_summary(folder, {**scores, **_describe(encoder, model, cohort)})
    for name, result in results.items():
        (length, _), rates = next(iter(result.rates.items()))
        message = "%s: identified %.1f%% from %g s; mean ICC %.2f"
        log.info(message, name, 100 * rates.mean(), length, result.variation.icc.mean())
    return summary


def tune_encoder(
    table: StrPath,
    out: StrPath,
    *,
    trials: int = 20,
    preset: str | None = None,
    atlas: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    nthreads: int | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Search the VarCoNet settings that are not given; write the trials and the best model."""
    start = _encoder("varconet", preset, None, None, seed, device, settings)
    assert isinstance(start, VarCoNet)
    cohort = _read(table, atlas)
    with limit_threads(nthreads), output_folder(out, cohort.files) as folder:
        found = search(start, cohort, trials, fixed=settings)
        reports.write_trials(folder, found.trials)
        save_encoder(found.encoder, folder / "model.safetensors")
        summary = {"best": found.best_trial, "validation_people": found.validation_people}
        return write_summary(folder, {**summary, **_describe(found.encoder, None, cohort)})


def probe_encoder(
    table: StrPath,
    out: StrPath,
    *,
    label: str,
    method: str | None = None,
    preset: str | None = None,
    tuned: StrPath | None = None,
    model: StrPath | None = None,
    positive: str | None = None,
    site: str | None = None,
    schemes: Collection[str] = SCHEMES,
    folds: int = 5,
    repeats: int = 2,
    controls: Collection[str] = (),
    atlas: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    nthreads: int | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Cross-validate a linear classifier of the column ``label``, beside Pearson and tangent."""
    for option, given, known in (
        ("--schemes", schemes, SCHEMES),
        ("--controls", controls, CONTROLS),
    ):
        if not set(given) <= set(known):
            raise InputError(option, f"got {given!r}", f"List some of {', '.join(known)}")
    encoder = _encoder(method, preset, tuned, model, seed, device, settings)
    cohort, labels = labelled_runs(_read(table, atlas), label)
    if model:
        cohort = encoder.align(cohort)
    positive = positive_class(sorted(set(labels.tolist())), positive)
    sites = _sites(cohort, site, labels)
    splits = make_splits(
        *(cohort, labels, sites),
        schemes=schemes,
        folds=folds,
        repeats=repeats,
        untestable=_untestable(encoder, cohort) if model else None,
        seed=seed,
    )
    with limit_threads(nthreads), output_folder(out, [model, tuned, *cohort.files]) as folder:
        encoders = {encoder.method: encoder}
        result = probe(
            cohort, labels, positive, splits, encoders, controls=controls, sites=sites, seed=seed
        )
        reports.write_probe(folder, result, cohort, labels)
        about = {"label": label, "classes": result.classes, "positive": positive}
        content = {"scores": result.table(), **about, **_describe(encoder, model, cohort)}
        summary = write_summary(folder, content)
    for line in summary["scores"]:
        name = line["features"] + ", site-centred" * line["site_centred"]
        auc = "n/a" if line["auc"] is None else f"{line['auc']:.3f}"
        log.info("%s, %s: AUC %s, accuracy %.3f", line["scheme"], name, auc, line["accuracy"])
    return summary


def _read(table: StrPath, atlas: str | None) -> Cohort:
    cohort = read_cohort(table, atlas)
    if len(cohort) * len(cohort.regions) ** 2 > MAX_MATRIX_ENTRIES:
        cause = f"{len(cohort)} runs of {len(cohort.regions)} regions are over the size limit"
        raise InputError(table, cause, "Keep runs x regions^2 under a billion")
    return cohort


def _encoder(
    method: str | None,
    preset: str | None,
    tuned: StrPath | None,
    model: StrPath | None,
    seed: int,
    device: str,
    settings: dict[str, Any],
) -> Encoder:
    if not 0 <= seed <= MAX_SEED:
        raise InputError("--seed", f"got {seed}", f"Give 0 to {MAX_SEED}")
    if model:
        encoder = load_encoder(model, device)
        other_method = method not in (None, encoder.method)
        given = {"method": other_method, "preset": preset, "tuned": tuned}
        fixed = [name for name in given if given[name]] + sorted(
            set(settings) - _FINE_TUNING_SETTINGS
        )
        if fixed:
            raise InputError(flag(fixed[0]), f"is already decided by {model}", "Leave it out")
        return encoder.set_params(seed=seed, **settings)
    if tuned:
        record = read_json(Path(tuned) / "summary.json" if Path(tuned).is_dir() else tuned)
        if "best" not in record or not isinstance(record.get("settings"), dict):
            raise InputError(tuned, "holds no tuned settings", "Give an `embed tune` output folder")
        settings = record["settings"] | settings
    return make_encoder(
        method or "varconet", preset or "default", seed=seed, device=device, **settings
    )


def _untestable(encoder: Encoder, cohort: Cohort) -> np.ndarray:
    seen = encoder.provenance_.has_seen(cohort)
    if seen.all():
        remedy = "Give other people, under other ids"
        raise InputError(cohort.source, "the model was trained on everyone here", remedy)
    if seen.any():
        message = "%d runs are not tested: the model was trained on those ids or those data"
        log.warning(message, seen.sum())
    return seen


def _sites(cohort: Cohort, column: str | None, labels: np.ndarray) -> np.ndarray | None:
    """Each run's site, if there are several and they are not the very thing to predict."""
    if column is None and "site" not in cohort.columns:
        return None
    sites = categories(cohort, column or "site")
    return sites if len(set(sites) - {""}) > 1 and not np.array_equal(sites, labels) else None


def _describe(encoder: Encoder, model: StrPath | None, cohort: Cohort) -> dict[str, Any]:
    return {
        "method": encoder.method,
        "settings": encoder.settings(),
        "seed": encoder.seed,
        "model": model and str(model),
        "source": cohort.source,
        "n_participants": len(cohort.participants),
        "n_runs": len(cohort),
        "n_regions": len(cohort.regions),
    }
