"""A site's classifier: logistic regression on frozen features, drawn toward an earlier one."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from metaclean.training.metrics import log_loss

# Prior SDs of the change in log-odds, from a nudge to other labelling criteria altogether.
_PRIOR_SDS = (1.0, 4.0, 16.0)
_CONFIDENT_LOGIT = 2.2
_UNLABELLED_WEIGHT = 0.5  # of all the labels together, at most
_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Examples:
    """``design`` (components, features) ends in a column of ones; ``logits`` are the start's."""

    design: np.ndarray
    logits: np.ndarray
    is_signal: np.ndarray

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.design[rows], self.logits[rows], self.is_signal[rows])

    def logits_after(self, change: np.ndarray) -> np.ndarray:
        return self.logits + self.design @ change


def _most_probable_change(groups: list[tuple[Examples, float]], prior_sd: float) -> np.ndarray:
    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = change @ change / (2 * prior_sd**2), change / prior_sd**2
        for examples, weight in groups:
            logits = examples.logits_after(change)
            value += weight * log_loss(examples.is_signal, logits).sum()
            slope = slope + weight * (special.expit(logits) - examples.is_signal) @ examples.design
        return value, slope

    start = np.zeros(groups[0][0].design.shape[1])
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B").x


def stratified_folds(is_signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    folds = np.empty(len(is_signal), int)
    folds[np.lexsort((rng.random(len(folds)), is_signal))] = np.arange(len(folds)) % _N_FOLDS
    return folds


def fit_change(labelled: Examples, unlabelled: Examples, rng: np.random.Generator) -> np.ndarray:
    """Choose the prior by cross-validation, fit, then refit with the confident unlabelled ones."""
    folds = stratified_folds(labelled.is_signal, rng)

    def held_out_loss(prior_sd: float) -> float:
        total = 0.0
        for fold in np.unique(folds):
            test = labelled[folds == fold]
            change = _most_probable_change([(labelled[folds != fold], 1.0)], prior_sd)
            total += log_loss(test.is_signal, test.logits_after(change)).sum()
        return total

    prior_sd = min(_PRIOR_SDS, key=held_out_loss)
    change = _most_probable_change([(labelled, 1.0)], prior_sd)
    logits = unlabelled.logits_after(change)
    guessed = Examples(unlabelled.design, unlabelled.logits, logits > 0)
    guessed = guessed[np.abs(logits) >= _CONFIDENT_LOGIT]
    if len(guessed) == 0:
        return change
    weight = _UNLABELLED_WEIGHT * min(1.0, len(labelled) / len(guessed))
    return _most_probable_change([(labelled, 1.0), (guessed, weight)], prior_sd)
