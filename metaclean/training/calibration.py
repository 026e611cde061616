"""An ensemble whose probabilities are calibrated on sources that it has left out."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from metaclean import __version__
from metaclean.classify.model import Model
from metaclean.classify.novelty import describe_familiar
from metaclean.classify.predict import predict
from metaclean.training.fitting import Recipe, Trainer, ensemble
from metaclean.training.folds import scorable, source_folds
from metaclean.training.metrics import fit_temperature
from metaclean.training.scoring import pool_seeds, score_left_out


def fit_calibrated(
    trainer: Trainer, recipe: Recipe, members: int, calibrate_on: Sequence[str]
) -> Model:
    seeds = range(recipe.seed, recipe.seed + members)
    model = ensemble(trainer.fit_all([replace(recipe, seed=seed) for seed in seeds]))
    temperature = 1.0
    if calibrate_on:
        folds = list(source_folds(recipe.runs, scorable(recipe.runs, calibrate_on)))
        left_out = pool_seeds(score_left_out(trainer, folds, recipe.settings, seeds))
        temperature = fit_temperature(
            left_out["is_signal"].to_numpy(), left_out["logit"].to_numpy()
        )

    for member in model.members:
        member.to(trainer.device)
    features = [predict(model, run.inputs()).features for run in recipe.runs if run.maps_file]
    details = {
        "metaclean": __version__,
        "stages": recipe.stages,
        "settings": asdict(recipe.settings),
        "seeds": list(seeds),
        "calibrated_on": list(calibrate_on),
        "trained_on": [run.checksum for run in scorable(recipe.runs)],
    }
    familiar = describe_familiar(features) if features else {}
    return replace(model, temperature=temperature, familiar=familiar, details=details)
