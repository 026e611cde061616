"""Scores of a classifier, with signal as the positive class. A score with no cases is NaN."""

import numpy as np
from scipy import optimize, special, stats

from metaclean.core.structures import Labels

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


def fit_temperature(is_signal: np.ndarray, logits: np.ndarray) -> float:
    """The divisor of held-out ``logits`` that makes their probabilities fit best."""
    result = optimize.minimize_scalar(
        lambda temperature: log_loss(is_signal, logits / temperature).mean(), bounds=(0.3, 5)
    )
    return float(result.x)


def wilcoxon_p(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided signed-rank test on paired scores."""
    differences = (first - second)[np.isfinite(first - second)].round(9)
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else np.nan
