"""Scores of a classifier, with signal as the positive class. A score with no cases is NaN."""

import numpy as np
from scipy import optimize, special, stats

from metaclean.core.structures import Labels

SIGNAL_COST = 2.0  # of losing a network, where keeping an artefact costs 1
FIX_THRESHOLDS = (1, 2, 5, 10, 20, 30, 40, 50)
METRICS = ("acc", "sen", "spec", "f1", "gm", "auc")


def _ratio(count: float, total: float) -> float:
    return float(count / total) if total else np.nan


def scores(is_signal: np.ndarray, p_signal: np.ndarray, threshold: float) -> dict[str, float]:
    """Accuracy, sensitivity (signal kept), specificity (noise removed), F1, G-measure and AUC."""
    kept = ~Labels.from_probabilities(p_signal, threshold).noise
    n_signal, n_noise = is_signal.sum(), (~is_signal).sum()
    signal_kept, noise_removed = (kept & is_signal).sum(), (~kept & ~is_signal).sum()
    sensitivity, specificity = _ratio(signal_kept, n_signal), _ratio(noise_removed, n_noise)
    wins = stats.rankdata(p_signal)[is_signal].sum() - n_signal * (n_signal + 1) / 2
    return {
        "acc": _ratio(signal_kept + noise_removed, len(kept)),
        "sen": sensitivity,
        "spec": specificity,
        "f1": _ratio(2 * signal_kept, kept.sum() + n_signal),
        "gm": float(np.sqrt(sensitivity * specificity)),
        "auc": _ratio(wins, n_signal * n_noise),
    }


def calibration_error(is_signal: np.ndarray, p_signal: np.ndarray) -> float:
    """The mean gap between probability and frequency, over ten equal bins."""
    bins = np.minimum(p_signal * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, p_signal - is_signal)).sum() / len(bins))


def log_loss(is_signal: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return -special.log_expit(np.where(is_signal, logits, -logits))


def fit_calibration(is_signal: np.ndarray, logits: np.ndarray) -> tuple[float, float]:
    """The temperature and offset with which held-out ``logits / temperature + offset`` cost least.

    A few hundred labels hold few errors, so the offset is drawn toward 0.
    """
    costs = np.where(is_signal, SIGNAL_COST, 1)

    def cost(values: np.ndarray) -> float:
        return costs @ log_loss(is_signal, logits / values[0] + values[1]) + values[1] ** 2 / 2

    temperature, offset = optimize.minimize(cost, [1.0, 0.0], bounds=[(0.3, 5), (-3, 3)]).x
    return float(temperature), float(offset)


def wilcoxon_p(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided signed-rank test on paired scores."""
    differences = (first - second)[np.isfinite(first - second)].round(9)
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else np.nan
