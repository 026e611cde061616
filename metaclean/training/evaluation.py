"""``metaclean evaluate``"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from scipy.special import expit

from metaclean.classify.model import DEFAULT_THRESHOLD, Model, load_model
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, log
from metaclean.io.atomic import staged_files
from metaclean.io.tables import write_table
from metaclean.training import tables
from metaclean.training.cache import CachedRun, cache_runs
from metaclean.training.fitting import STAGES, Recipe, Workshop, open_workshop
from metaclean.training.folds import scorable, source_folds, subject_folds
from metaclean.training.manifest import read_manifests
from metaclean.training.metrics import fit_temperature
from metaclean.training.scoring import pool_seeds, score_left_out, score_runs
from metaclean.training.stages import Settings
from metaclean.workflows.labelling import check_threshold

PROTOCOLS = ("model", "sources", "subjects", "ablation")
TARGET_ONLY = "target only"


@dataclass(frozen=True)
class Design:
    """What to compare when cross-validating by subject."""

    settings: Sequence[str]
    fractions: Sequence[float]
    folds: int
    test_subjects: Sequence[str]
    seeds: int


def evaluate(
    manifests: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    protocol: str = "model",
    data: StrPath | None = None,
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    targets: Sequence[str] = (),
    fractions: Sequence[float] = (1.0,),
    folds: int = 5,
    test_subjects: Sequence[str] = (),
    seeds: int = 1,
    settings: Settings | None = None,
    device: str = "cpu",
    jobs: int = 1,
    work_dir: StrPath | None = None,
    nthreads: int | None = None,
) -> dict[str, pd.DataFrame]:
    """Score a model, or the training method, on labelled runs; write and return the tables."""
    check_threshold(threshold)
    if protocol not in PROTOCOLS:
        raise InputError("--protocol", f"got {protocol!r}", f"Give one of {', '.join(PROTOCOLS)}")
    if model and protocol != "model":
        raise InputError("--model", f"the {protocol} protocol trains its own", "Leave one out")
    if folds < 2 or seeds < 1 or not all(0 < fraction <= 1 for fraction in fractions):
        remedy = "Give 2 or more folds, 1 or more seeds, and fractions above 0 and up to 1"
        raise InputError("--folds, --seeds, --fractions", "one is out of range", remedy)
    workshop = open_workshop(Path(work_dir or Path(out) / "work"), device, jobs)
    manifest, settings = read_manifests(manifests, data), settings or Settings()
    trained = load_model(model) if protocol == "model" else None
    if trained:
        trained.head_index(head)
    if threshold is None:
        threshold = trained.threshold if trained else DEFAULT_THRESHOLD

    with limit_threads(nthreads):
        runs = cache_runs(manifest.originals() if trained else manifest, workshop.cache)
        scored = scorable(runs, targets)
        if trained:
            predictions = _score_model(workshop, trained, head, scored)
        elif protocol == "sources":
            predictions = leave_sources_out(workshop, runs, scored, settings, seeds)
        else:
            compared = (TARGET_ONLY, *STAGES) if protocol == "ablation" else STAGES[-1:]
            design = Design(compared, fractions, folds, test_subjects, seeds)
            predictions = cross_validate(workshop, runs, scored, settings, design)
    results = result_tables(predictions, threshold)
    with staged_files(out) as staging:
        for name, table in results.items():
            write_table(staging / f"{name}.tsv", list(table), table.itertuples(index=False))
    return results


def result_tables(predictions: pd.DataFrame, threshold: float) -> dict[str, pd.DataFrame]:
    predictions = predictions.assign(p_signal=expit(predictions["logit"])).drop(columns="logit")
    results = {
        "summary": tables.summary_table(predictions, threshold),
        "thresholds": tables.threshold_table(predictions),
        "runs": tables.run_table(predictions, threshold),
        "predictions": predictions,
    }
    if TARGET_ONLY in set(predictions["setting"]):
        results["ablation"] = tables.ablation_table(predictions, threshold)
    return results


def _score_model(
    workshop: Workshop, model: Model, head: str | None, runs: Sequence[CachedRun]
) -> pd.DataFrame:
    """Runs that the model learned from are scored apart, so that they flatter no figure."""
    known, parts = set(model.details.get("trained_on", ())), []
    for is_known, setting in ((False, "held out"), (True, "trained on")):
        if chosen := [run for run in runs if (run.checksum in known) == is_known]:
            parts.append(score_runs(model, chosen, workshop.device, head).assign(setting=setting))
            if is_known:
                log.warning("%s was trained on %d of these runs", model.name, len(chosen))
    return pd.concat(parts, ignore_index=True).assign(fraction=0.0, seed=0)


def leave_sources_out(
    workshop: Workshop,
    runs: Sequence[CachedRun],
    scored: Sequence[CachedRun],
    settings: Settings,
    seeds: int,
) -> pd.DataFrame:
    """Each seed's network and their ensemble, calibrated on the other sources alone."""
    found = score_left_out(workshop, list(source_folds(runs, scored)), settings, range(seeds))
    parts = [part.assign(setting=STAGES[-1]) for _, part in found.groupby("seed")]
    parts += [pool_seeds(found).assign(setting=f"ensemble of {seeds}", seed=0)] * (seeds > 1)
    for part in parts:
        is_signal, logits = part["is_signal"].to_numpy(), part["logit"].to_numpy(copy=True)
        for source in part["source"].unique():
            own = (part["source"] == source).to_numpy()
            if not own.all():
                part.loc[own, "logit"] /= fit_temperature(is_signal[~own], logits[~own])
    return pd.concat(parts, ignore_index=True).assign(fraction=0.0)


def cross_validate(
    workshop: Workshop,
    runs: Sequence[CachedRun],
    scored: Sequence[CachedRun],
    settings: Settings,
    design: Design,
) -> pd.DataFrame:
    plan = [
        (fraction, seed, fold, setting)
        for target in dict.fromkeys(run.origin.dataset for run in scored)
        for fraction in design.fractions
        for seed in range(design.seeds)
        for fold in subject_folds(runs, target, fraction, design.folds, design.test_subjects, seed)
        for setting in design.settings
    ]
    recipes = []
    for _, seed, fold, setting in plan:
        if setting == TARGET_ONLY:
            own = [run for run in fold.train if run.origin.dataset == fold.target]
            recipes.append(Recipe(own, settings, seed, fold.target, "A"))
        else:
            recipes.append(Recipe(fold.train, settings, seed, fold.target, setting))
    parts = []
    for (fraction, seed, fold, setting), model in zip(plan, workshop.fit_all(recipes), strict=True):
        found = score_runs(model, fold.test, workshop.device)
        parts.append(found.assign(fraction=fraction, seed=seed, setting=setting))
    return pd.concat(parts, ignore_index=True)
