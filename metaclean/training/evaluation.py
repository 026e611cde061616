"""The protocols that score a model, or the training method, on what it did not learn from."""

from collections.abc import Sequence
from typing import get_args

import pandas as pd
from scipy.special import expit

from metaclean.classify.model import Model
from metaclean.core.options.training import EvaluateOptions, Stages
from metaclean.core.runtime import log
from metaclean.training import tables
from metaclean.training.cache import CachedRun
from metaclean.training.fitting import Recipe, Trainer
from metaclean.training.folds import source_folds, subject_folds
from metaclean.training.metrics import fit_calibration
from metaclean.training.scoring import pool_seeds, score_left_out, score_runs

STAGES = get_args(Stages)
TARGET_ONLY = "target only"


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


def score_model(
    trainer: Trainer, model: Model, head: str | None, runs: Sequence[CachedRun]
) -> pd.DataFrame:
    """Runs that the model learned from are scored apart, so that they flatter no figure."""
    known, parts = set(model.details.get("trained_on", ())), []
    for is_known, setting in ((False, "held out"), (True, "trained on")):
        if chosen := [run for run in runs if (run.checksum in known) == is_known]:
            parts.append(score_runs(model, chosen, trainer.device, head).assign(setting=setting))
            if is_known:
                log.warning("%s was trained on %d of these runs", model.name, len(chosen))
    return pd.concat(parts, ignore_index=True).assign(fraction=0.0, seed=0)


def leave_sources_out(
    trainer: Trainer,
    runs: Sequence[CachedRun],
    scored: Sequence[CachedRun],
    options: EvaluateOptions,
) -> pd.DataFrame:
    """Each seed's network and their ensemble, calibrated on the other sources alone."""
    recipe, seeds = Recipe(runs, options.stage_settings(), 0), options.seeds
    found = score_left_out(trainer, list(source_folds(runs, scored)), recipe, range(seeds))
    parts = [part.assign(setting=STAGES[-1]) for _, part in found.groupby("seed")]
    parts += [pool_seeds(found).assign(setting=f"ensemble of {seeds}", seed=0)] * (seeds > 1)
    for part in parts:
        is_signal, logits = part["is_signal"].to_numpy(), part["logit"].to_numpy(copy=True)
        for source in part["source"].unique():
            own = (part["source"] == source).to_numpy()
            if not own.all():
                temperature, offset = fit_calibration(is_signal[~own], logits[~own])
                part.loc[own, "logit"] = logits[own] / temperature + offset
    return pd.concat(parts, ignore_index=True).assign(fraction=0.0)


def cross_validate(
    trainer: Trainer,
    runs: Sequence[CachedRun],
    scored: Sequence[CachedRun],
    options: EvaluateOptions,
) -> pd.DataFrame:
    """Leave out subjects of each scored dataset. The ablation does so for each stage too."""
    settings = options.stage_settings()
    compared = (TARGET_ONLY, *STAGES) if options.protocol == "ablation" else STAGES[-1:]
    plan = [
        (fraction, seed, fold, setting)
        for target in dict.fromkeys(run.origin.dataset for run in scored)
        for fraction in options.fractions
        for seed in range(options.seeds)
        for fold in subject_folds(
            runs, target, fraction, options.folds, options.test_subjects, seed
        )
        for setting in compared
    ]
    recipes = []
    for _, seed, fold, setting in plan:
        if setting == TARGET_ONLY:
            own = [run for run in fold.train if run.origin.dataset == fold.target]
            recipes.append(Recipe(own, settings, seed, fold.target, "A"))
        else:
            recipes.append(Recipe(fold.train, settings, seed, fold.target, setting))
    parts = []
    for (fraction, seed, fold, setting), model in zip(plan, trainer.fit_all(recipes), strict=True):
        found = score_runs(model, fold.test, trainer.device)
        parts.append(found.assign(fraction=fraction, seed=seed, setting=setting))
    return pd.concat(parts, ignore_index=True)
