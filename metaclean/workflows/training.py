"""Training, evaluating and adapting a classifier, from labelled folders to files."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from scipy.special import expit

from metaclean.classify import SHIPPED_MODEL
from metaclean.classify.inputs import network_inputs
from metaclean.classify.model import DEFAULT_THRESHOLD
from metaclean.classify.predict import predict
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.training import AdaptOptions, EvaluateOptions, TrainOptions
from metaclean.core.runtime import limit_threads, progress
from metaclean.core.structures import mixing_checksum
from metaclean.io.atomic import refuse_overwrite, staged_files
from metaclean.io.classifier import load_model, save_model
from metaclean.io.melodic import read_decomposition
from metaclean.io.model_file import check_model_output
from metaclean.io.tables import read_text, write_table
from metaclean.learning.loop import resolve_device
from metaclean.training import evaluation
from metaclean.training.adaptation import add_site_head, check_labels
from metaclean.training.cache import cache_runs
from metaclean.training.calibration import fit_calibrated
from metaclean.training.entries import labelled_folder
from metaclean.training.fitting import Recipe, Trainer
from metaclean.training.folds import scorable
from metaclean.training.manifest import read_manifests
from metaclean.training.metrics import scores


@dataclass(frozen=True)
class AdaptResult:
    """``before`` and ``after`` are scores (acc, sen...) on components that were not fitted."""

    model_file: Path
    n_components: int
    before: dict[str, float]
    after: dict[str, float]
    validation: str


@with_options(TrainOptions)
def train(options: TrainOptions) -> Path:
    """Train a classifier on the runs of ``manifests``. Calling it again resumes it.

    Training has three stages. A trains on all datasets together. B meta-learns features that adapt
    to a new dataset in a few steps. C fits a classifier, or head, for each dataset.

    Returns
    -------
    pathlib.Path
        The model file.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> _ = (ica / "hand_labels_noise.txt").write_text("[1, 2, 5, 7]")
    >>> metaclean.train([ica], "ours.safetensors", stages="A", steps=2).name
    'ours.safetensors'
    """
    out = Path(options.out)
    check_model_output(out)
    work_dir = Path(options.work_dir or out.with_suffix(".work"))
    trainer = Trainer(work_dir, resolve_device(options.device), options.jobs)
    manifest = read_manifests(options.manifests, options.data)
    datasets = sorted({entry.origin.dataset for entry in manifest.entries})
    for name in filter(None, (options.target, *options.calibrate_on)):
        if name not in datasets:
            remedy = f"Give one of {', '.join(datasets)}"
            raise InputError(name, "the manifest has no such dataset", remedy)

    with limit_threads(options.nthreads):
        runs, settings = cache_runs(manifest, trainer.cache), options.stage_settings()
        recipe = Recipe(runs, settings, options.seed, options.target, options.stages)
        model = fit_calibrated(trainer, recipe, options.members, options.calibrate_on)
    save_model(out, replace(model, details={**model.details, "data": manifest.credits}))
    return out


@with_options(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> dict[str, pd.DataFrame]:
    """Score a model, or the training method, on labelled runs, and write the tables.

    Returns
    -------
    dict of pandas.DataFrame
        The tables by name, such as ``summary``, ``runs`` and ``predictions``.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> _ = (ica / "hand_labels_noise.txt").write_text("[1, 2, 5, 7]")
    >>> len(metaclean.evaluate([ica], "scores")["predictions"])
    8
    """
    work_dir = Path(options.work_dir or Path(options.out, "work"))
    trainer = Trainer(work_dir, resolve_device(options.device), options.jobs)
    manifest = read_manifests(options.manifests, options.data)
    model = load_model(options.model) if options.protocol == "model" else None
    if model:
        model.head_index(options.head)
    own_threshold = model.threshold if model else DEFAULT_THRESHOLD
    threshold = own_threshold if options.threshold is None else options.threshold

    with limit_threads(options.nthreads):
        if model:
            runs = cache_runs(manifest.originals(), trainer.cache, model.architecture)
        else:
            runs = cache_runs(manifest, trainer.cache)
        scored = scorable(runs, options.targets)
        if model:
            predictions = evaluation.score_model(trainer, model, options.head, scored)
        elif options.protocol == "sources":
            predictions = evaluation.leave_sources_out(trainer, runs, scored, options)
        else:
            predictions = evaluation.cross_validate(trainer, runs, scored, options)
    results = evaluation.result_tables(predictions, threshold)
    with staged_files(options.out, lambda: _earlier_ablation(Path(options.out))) as staging:
        for name, table in results.items():
            write_table(staging / f"{name}.tsv", list(table), table.itertuples(index=False))
    return results


def _earlier_ablation(out: Path) -> list[Path]:
    """The one table that not every protocol writes, if the summary beside it shows it is ours."""
    summary = out / "summary.tsv"
    is_ours = summary.is_file() and f"\t{evaluation.TARGET_ONLY}\t" in read_text(summary)
    return [out / "ablation.tsv"] if is_ours else []


@with_options(AdaptOptions)
def adapt(options: AdaptOptions) -> AdaptResult:
    """Copy a model to ``out``, with a new default classifier fitted to a site's labelled runs.

    Returns
    -------
    AdaptResult
        ``model_file``, and the scores ``before`` and ``after`` on ``n_components`` components that
        were not fitted: ``acc``, ``sen`` (signal kept), ``spec`` (noise removed) and others.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> import pandas as pd
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=16)
    >>> table = pd.read_table(metaclean.label(ica).components_file)  # stands in for your review
    >>> table.loc[table["p_signal"].between(0.1, 0.9), "label"] = "unknown"
    >>> table.to_csv(ica / "labels.tsv", index=False)
    >>> metaclean.adapt([ica], "site.safetensors").model_file.name
    'site.safetensors'
    """
    refuse_overwrite(options.out, [options.model or SHIPPED_MODEL])
    check_model_output(options.out)
    folders = [Path(folder) for folder in options.labelled]
    entries = [labelled_folder(folder, options.tr) for folder in folders]
    checksums = [mixing_checksum(entry.mixing) for entry in entries]
    targets = [entry.targets for entry in entries]
    check_labels(folders, checksums, targets)
    start = load_model(options.model)
    if options.name in start.head_names:
        cause = f"{start.name} has a classifier {options.name!r}"
        raise InputError("--name", cause, "Choose another")

    with limit_threads(options.nthreads):
        predictions = []
        for folder in progress([*folders, *options.unlabelled], "Reading runs"):
            inputs = network_inputs(read_decomposition(folder, options.tr), start.architecture)
            predictions.append(predict(start, inputs, options.head))
        adapted, held_out = add_site_head(start, predictions, targets, options)
    before, after = (
        scores(held_out.is_signal, expit(logits), start.threshold)
        for logits in (held_out.before, held_out.after)
    )
    if after["acc"] < before["acc"]:
        cause = (
            f"adapting would lower the accuracy on these labels from {before['acc']:.3f} to "
            f"{after['acc']:.3f} ({held_out.validation}), so no model was written"
        )
        remedy = f"Keep {start.name}, or check the labels and add more"
        raise InputError(", ".join(map(str, folders)), cause, remedy)
    trained_on = [*start.details.get("trained_on", ()), *checksums]
    details = {**start.details, "adapted_from": start.checksum, "trained_on": trained_on}
    save_model(options.out, replace(adapted, details=details))
    return AdaptResult(Path(options.out), len(held_out.after), before, after, held_out.validation)
