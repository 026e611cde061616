"""Held-out predictions, as a table with one row per labelled component."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from metaclean.classify.model import Model
from metaclean.classify.predict import predict
from metaclean.training.cache import CachedRun
from metaclean.training.entries import SIGNAL
from metaclean.training.fitting import Recipe, Trainer
from metaclean.training.folds import Fold


def score_runs(
    model: Model, runs: Sequence[CachedRun], device: torch.device, head: str | None = None
) -> pd.DataFrame:
    model = replace(model, members=[member.to(device) for member in model.members])
    tables = []
    for run in runs:
        labelled, origin = np.flatnonzero(run.targets >= 0), run.origin
        columns = {
            "dataset": origin.dataset,
            "source": origin.source,
            "subject": origin.subject,
            "run": origin.name,
            "component": labelled + 1,
            "is_signal": run.targets[labelled] == SIGNAL,
            "logit": predict(model, run.inputs(), head).logits[labelled].astype(float),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def score_left_out(
    trainer: Trainer, folds: Sequence[Fold], recipe: Recipe, seeds: Sequence[int]
) -> pd.DataFrame:
    """Follow ``recipe`` on each fold with each seed, and score what the fold left out."""
    plan = [(fold, seed) for seed in seeds for fold in folds]
    models = trainer.fit_all([recipe.on(fold.train, seed) for fold, seed in plan])
    tables = [
        score_runs(model, fold.test, trainer.device).assign(seed=seed)
        for (fold, seed), model in zip(plan, models, strict=True)
    ]
    return pd.concat(tables, ignore_index=True)


def pool_seeds(predictions: pd.DataFrame) -> pd.DataFrame:
    """What an ensemble of the seeds' networks predicts."""
    identity = ["dataset", "source", "subject", "run", "component", "is_signal"]
    return predictions.groupby(identity, sort=False)["logit"].mean().reset_index()
