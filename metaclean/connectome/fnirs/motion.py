"""Motion correction of time x channel optical density: splines for shifts, wavelets for spikes."""

import numpy as np
import pywt
from scipy import ndimage
from scipy.interpolate import make_smoothing_spline

_CHANGE_SECONDS = 1.0
_MARGIN_SECONDS = 1.0
_LEVEL_SECONDS = 1.0
_THRESHOLD_SDS = 4.0
_SPLINE_FIT = 0.99  # the weight of fit against smoothness, with time in seconds
_WAVELET = "db2"
_WAVELET_SECONDS = 4.0  # slower scales hold the haemodynamics
_FENCE_IQRS = 1.5


def find_motion(values: np.ndarray, rate: float) -> list[slice]:
    """Stretches of one channel that change far faster than the channel usually does."""
    lag = max(1, round(_CHANGE_SECONDS * rate))
    smooth = ndimage.uniform_filter1d(values, lag)  # the pulse would hide small shifts
    change = smooth[lag:] - smooth[:-lag]
    deviation = np.abs(change - np.median(change))
    sudden = np.pad(
        deviation > _THRESHOLD_SDS * 1.4826 * np.median(deviation), (lag // 2, lag - lag // 2)
    )
    reach = max(3, round(_MARGIN_SECONDS * rate))
    stretches, _ = ndimage.label(ndimage.maximum_filter1d(sudden, 2 * reach + 1))
    return [stretch for (stretch,) in ndimage.find_objects(stretches)]


def spline_correct(density: np.ndarray, rate: float) -> np.ndarray:
    """Subtract a smoothing spline from each stretch of motion, and level what follows it."""
    corrected = density.copy()
    span = max(1, round(_LEVEL_SECONDS * rate))
    for values in corrected.T:
        for stretch in find_motion(values, rate):
            moved = values[stretch]
            times = np.arange(len(moved)) / rate
            before, after = values[: stretch.start][-span:], values[stretch.stop :]
            level = next(side.mean() for side in (before, after[:span], moved) if len(side))
            if len(moved) >= 5:  # the fewest points that a smoothing spline takes
                spline = make_smoothing_spline(times, moved, lam=(1 - _SPLINE_FIT) / _SPLINE_FIT)
                moved += level - spline(times)
            if len(after):
                after += level - after[:span].mean()
    return corrected


def wavelet_correct(density: np.ndarray, rate: float) -> np.ndarray:
    """Zero the outlying coefficients of a shift-invariant wavelet transform."""
    levels = max(1, int(np.log2(_WAVELET_SECONDS * rate)))
    # The transform is periodic, and needs a multiple of 2^levels samples.
    margin, frames = 4 * 2**levels, len(density)
    padded = np.pad(density.T, ((0, 0), (margin, margin + -frames % 2**levels)), mode="symmetric")
    coefficients = pywt.swt(padded, _WAVELET, levels, trim_approx=True)
    for details in coefficients[1:]:
        own = details[:, margin : margin + frames]
        low, high = np.percentile(own, [25, 75], axis=1, keepdims=True)
        fence = _FENCE_IQRS * (high - low)
        details[(details < low - fence) | (details > high + fence)] = 0
    return pywt.iswt(coefficients, _WAVELET)[:, margin : margin + frames].T
