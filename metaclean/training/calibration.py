"""An ensemble whose probabilities are calibrated on sources that it has left out."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace

import pandas as pd

from metaclean import __version__
from metaclean.classify.model import Model
from metaclean.classify.novelty import describe_familiar
from metaclean.classify.predict import predict
from metaclean.training.fitting import Recipe, Trainer, ensemble
from metaclean.training.folds import scorable, source_folds
from metaclean.training.metrics import fit_calibration
from metaclean.training.scoring import score_left_out

_DESCRIBED_VARIANTS = 120


def calibrated(model: Model, left_out: pd.DataFrame) -> Model:
    """``left_out`` is what networks like the ``model``'s said of sources that they never saw."""
    is_signal, logits = left_out["is_signal"].to_numpy(), left_out["logit"].to_numpy()
    temperature, offset = fit_calibration(is_signal, logits)
    members = deepcopy(model.members)
    for member in members:
        member.heads.data[..., -1] += offset * temperature
    return replace(model, members=members, temperature=temperature)


def fit_calibrated(
    trainer: Trainer, recipe: Recipe, members: int, calibrate_on: Sequence[str]
) -> Model:
    seeds = range(recipe.seed, recipe.seed + members)
    model = ensemble(trainer.fit_all([replace(recipe, seed=seed) for seed in seeds]))
    if calibrate_on:
        folds = list(source_folds(recipe.runs, scorable(recipe.runs, calibrate_on)))
        model = calibrated(model, score_left_out(trainer, folds, recipe, [recipe.seed]))

    for member in model.members:
        member.to(trainer.device)
    with_maps = [run for run in recipe.runs if run.maps_file]
    derived = [run for run in with_maps if run.is_derived]
    described = [run for run in with_maps if not run.is_derived]
    described += derived[:: max(1, len(derived) // _DESCRIBED_VARIANTS)]
    features = [predict(model, run.inputs()).features for run in described]
    details = {
        "metaclean": __version__,
        "stages": recipe.stages,
        "settings": asdict(recipe.settings),
        "seeds": list(seeds),
        "calibrated_on": list(calibrate_on),
        "trained_on": [run.checksum for run in scorable(recipe.runs)],
    }
    familiar = describe_familiar(features) if features else {}
    return replace(model, familiar=familiar, details=details)
