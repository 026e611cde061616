"""Searching VarCoNet's settings with Optuna's tree-structured Parzen estimator."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.pairing import all_pairs
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.encoders.evaluation import evaluate
from metaclean.encoders.segments import durations
from metaclean.encoders.varconet import VarCoNet
from metaclean.learning.loop import seed_everything

_VALIDATION_SHARE = 1 / 3
_N_VALIDATIONS = 4  # in each trial


@dataclass(frozen=True)
class Search:
    trials: list[dict[str, Any]]
    best_trial: dict[str, Any]
    encoder: VarCoNet  # the best trial's, at its best step
    validation_people: list[str]


def split_people(cohort: Cohort, seed: int) -> tuple[Cohort, Cohort]:
    """Runs to train on, and two runs of each of some other people, to validate on."""
    people = cohort.runs_by_participant()
    repeated = [person for person, rows in people.items() if len(rows) > 1]
    count = min(len(repeated), round(_VALIDATION_SHARE * len(people)))
    if count < 2:
        cause = f"has {len(people)} people, {len(repeated)} of them with two runs or more"
        raise InputError(cohort.source, cause, "Tuning needs 5 people, and 2 with two runs")
    held_back = set(seed_everything(seed).choice(repeated, count, replace=False))
    train = [row for person, rows in people.items() if person not in held_back for row in rows]
    validation = cohort.select(row for person in sorted(held_back) for row in people[person][:2])
    return cohort.select(train), validation


def search(start: VarCoNet, cohort: Cohort, n_trials: int, fixed: Collection[str] = ()) -> Search:
    """Try ``n_trials`` settings, beginning with ``start``'s. Those named in ``fixed`` stay."""
    try:
        import optuna
    except ImportError as error:
        remedy = "Run: pip install 'metaclean-fmri[tune]'"
        raise InputError("embed tune", "needs Optuna", remedy) from error
    train, validation = split_people(cohort, start.seed)
    space = {k: one for k, one in _space(start, len(cohort.regions)).items() if k not in fixed}
    if not space:
        raise InputError("embed tune", "every setting that it searches is given", "Leave some out")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=start.seed, n_startup_trials=min(10, n_trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial({name: getattr(start, name) for name in space})
    trials: list[dict[str, Any]] = []
    for number in range(1, n_trials + 1):
        trial = study.ask(space)
        value, step, encoder = _run_trial(
            clone(start).set_params(**trial.params), train, validation
        )
        study.tell(trial, value)
        log.info("trial %d of %d: objective %.3f", number, n_trials, value)
        trials.append({"trial": number, "objective": value, "best_step": step, **trial.params})
        if all(value > earlier["objective"] for earlier in trials[:-1]):
            best_trial, best_encoder = trials[-1], encoder
    best_encoder.remember(validation)
    return Search(trials, best_trial, best_encoder, validation.participants)


def _space(start: VarCoNet, n_regions: int) -> dict[str, Any]:
    """The paper's six settings, over ranges that are widened to hold ``start``."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    choices = {
        "layers": [1, 2, 3],
        "heads": [heads for heads in range(1, 9) if n_regions % heads == 0],
        "feedforward": [128, 256, 512, 1024, 2048],
        "batch_size": [16, 32, 64, 128],
    }
    space: dict[str, Any] = {
        name: CategoricalDistribution(sorted({*values, getattr(start, name)}))
        for name, values in choices.items()
    }
    for name, limits in {"temperature": (0.01, 0.25), "learning_rate": (5e-5, 5e-3)}.items():
        values = [*limits, getattr(start, name)]
        space[name] = FloatDistribution(min(values), max(values), log=True)
    return space


def _run_trial(encoder: VarCoNet, train: Cohort, validation: Cohort) -> tuple[float, int, VarCoNet]:
    """The best objective during training, with the step and the encoder that reached it."""
    seconds = np.linspace(encoder.min_frames, encoder.max_frames, 3) * encoder.common_tr
    seconds = np.minimum(seconds, durations(validation).min()).tolist()
    pairs = all_pairs(validation)
    checked = set(np.ceil(np.linspace(0, encoder.steps, _N_VALIDATIONS + 1)[1:]))
    results = []

    def validate(step: int) -> None:
        if step in checked:
            value = evaluate(encoder.transform, validation, pairs, seconds).objective
            results.append((value, step, copy.deepcopy(encoder)))

    encoder.fit(train, after_step=validate)
    if not encoder.steps:
        validate(0)
    return max(results, key=lambda result: result[:2])
