"""Band-pass filtering and prewhitening of time x region series."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from metaclean.core.errors import InputError

FILTER_ORDER = 5
_MIN_AR_LIMIT = 10
_AR_SECONDS = 4.0
_SAMPLES_PER_CYCLE = 2.5
_SAMPLES_PER_COEFFICIENT = 5


def bridge(series: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Every time point, from a ``series`` of the ``kept`` ones: straight lines cross the gaps.

    Filters need regular samples, and would otherwise spread what was censored to its neighbours.
    """
    times = np.arange(len(kept))
    return np.transpose([np.interp(times, times[kept], column) for column in series.T])


def bandpass(
    series: np.ndarray, tr: float, low: float, high: float, mirror: bool = False
) -> np.ndarray:
    """Zero-phase Butterworth filter, as nilearn's; a bound of 0 leaves that side open.

    ``mirror`` pads with the whole run's mirror image. With fast sampling, nilearn's few samples
    of padding would be over in an instant, and the filter would ring for minutes.
    """
    from scipy import signal

    nyquist = 0.5 / tr
    if not (0 <= low < (high or nyquist) and high < nyquist and (low or high)):
        remedy = f"Give LOW then HIGH in Hz, below this run's limit of {nyquist:.3g} Hz"
        raise InputError("--bandpass", f"got {low:g} and {high:g}", remedy)
    kind = "bandpass" if low and high else "highpass" if low else "lowpass"
    cutoffs = [low, high] if low and high else low or high
    sections = signal.butter(FILTER_ORDER, cutoffs, kind, output="sos", fs=1 / tr)
    if len(series) <= (least := 3 * (2 * len(sections) + 1)):
        cause = f"{len(series)} time points are too few to filter"
        raise InputError("--bandpass", cause, f"Give more than {least}")
    if mirror:
        return signal.sosfiltfilt(sections, series, axis=0, padtype="even", padlen=len(series) - 1)
    return signal.sosfiltfilt(sections, series, axis=0)


def decimation(tr: float, high: float) -> int:
    """The step at which to sample a series filtered below ``high`` Hz before whitening it.

    Whitening lifts every frequency to one level. At the full rate, most of those are in the
    filter's stop band, and the residuals would be little but rounding error.
    """
    return max(1, int(1 / (_SAMPLES_PER_CYCLE * high * tr))) if high else 1


def ar_limit(frames: int, tr: float | None) -> int:
    """The highest order worth trying: 10, or 4 s of samples, if the run is long enough."""
    wanted = max(_MIN_AR_LIMIT, math.ceil(_AR_SECONDS / tr) if tr else 0)
    return min(wanted, frames // _SAMPLES_PER_COEFFICIENT)


@dataclass(frozen=True)
class Whitened:
    series: np.ndarray
    orders: np.ndarray
    step: int  # its time points are the input's ``first``, ``first + step``, ...
    first: int
    kept: np.ndarray  # which of those its rows are


def whiten(
    series: np.ndarray, tr: float | None, high: float = 0, kept: np.ndarray | None = None
) -> Whitened:
    """Prewhiten series that, unless ``high`` is 0, have been filtered below ``high`` Hz."""
    step = decimation(tr, high) if tr else 1
    kept = (np.ones(len(series), bool) if kept is None else kept)[::step]
    if kept.sum() < 2 * _SAMPLES_PER_COEFFICIENT:
        cause = f"only {kept.sum()} independent time points are left to prewhiten"
        raise InputError("--prewhiten", cause, "Give a longer run, or do without it")
    limit = ar_limit(int(kept.sum()), tr and tr * step)
    residuals, orders = ar_residuals(series[::step], limit, kept[limit:])
    return Whitened(residuals, orders, step, limit * step, kept[limit:])


def ar_residuals(
    series: np.ndarray, max_order: int, rows: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's residuals under its autoregressive model of least BIC, and those orders.

    All orders are fitted to the same samples, so the first ``max_order`` time points go.
    Of the rest, only ``rows`` are fitted and returned.
    """
    samples = len(series[max_order:][rows])
    residuals, orders = np.empty((samples, series.shape[1])), np.empty(series.shape[1], dtype=int)
    for region, values in enumerate(series.T):
        lags = sliding_window_view(values - values.mean(), max_order + 1)[rows, ::-1]
        # With the target last, one QR factorisation holds the fits of all the nested models.
        design = np.column_stack([np.ones(samples), lags[:, 1:], lags[:, 0]])
        basis, triangle = np.linalg.qr(design)
        parts = triangle[1:, -1]
        errors = np.cumsum(parts[::-1] ** 2)[::-1] + np.finfo(float).tiny
        order = np.argmin(samples * np.log(errors) + np.arange(max_order + 1) * np.log(samples))
        residuals[:, region], orders[region] = basis[:, order + 1 :] @ parts[order:], order
    return residuals, orders
