"""From light intensity to HbO, HbR and HbT series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.filtering import bandpass, whiten
from metaclean.connectome.fnirs.motion import spline_correct, wavelet_correct
from metaclean.core.errors import InputError
from metaclean.io.connectome.snirf import Recording

CONTRASTS = ("hbo", "hbr", "hbt")
SHORT_CHANNEL_METRES = 0.015  # light on a shorter path does not reach the cortex


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's."""

    min_snr: float = 8.0
    pathlength_factor: float = 6.0
    bandpass: Sequence[float] = (0.009, 0.08)
    systemic_components: int = 1
    motion_correction: bool = True
    prewhiten: bool = True

    def __post_init__(self) -> None:
        for option, value, valid, remedy in (
            ("--min-snr", self.min_snr, self.min_snr >= 0, "Give 0 or more"),
            (
                "--pathlength-factor",
                self.pathlength_factor,
                self.pathlength_factor > 0,
                "Give over 0",
            ),
            (
                "--systemic-components",
                self.systemic_components,
                self.systemic_components >= 0,
                "Give 0 or more",
            ),
        ):
            if not valid or value == np.inf:
                raise InputError(option, f"got {value:g}", remedy)


@dataclass(frozen=True)
class Haemoglobin:
    contrasts: dict[str, np.ndarray]  # time x channel, NaN where pruned
    tr: float
    first_sample: int


def channel_snr(intensity: np.ndarray) -> np.ndarray:
    """Mean over SD at each channel's worse wavelength; 0 if it is saturated or has gaps."""
    usable = np.where(np.isfinite(intensity).all(axis=0), intensity, 0)
    spread = np.where(np.ptp(usable, axis=0) > 0, usable.std(axis=0), np.inf)
    return (usable.mean(axis=0) / spread).min(axis=-1)


def long_channels(distances: np.ndarray) -> np.ndarray:
    """All of them if none is long, since a whole probe so small means a wrong unit in the file."""
    is_long = distances >= SHORT_CHANNEL_METRES
    return is_long if is_long.any() else ~is_long


def optical_density(intensity: np.ndarray) -> np.ndarray:
    """A reading at or below zero counts as the channel's dimmest real one."""
    dimmest = np.where(intensity > 0, intensity, np.inf).min(axis=0)
    positive = np.maximum(intensity, dimmest)
    return -np.log(positive / positive.mean(axis=0))


def remove_systemic(series: np.ndarray, components: int) -> np.ndarray:
    """Project out the strongest spatial patterns, which the scalp's circulation dominates."""
    centred = series - series.mean(axis=0)
    patterns = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :components]
    return centred - centred @ patterns @ patterns.T


def haemoglobin_series(recording: Recording, good: np.ndarray, settings: Settings) -> Haemoglobin:
    """Run every step on the ``good`` channels."""
    frames, tr = len(recording.intensity), 1 / recording.rate
    measured = optical_density(recording.intensity[:, good]).reshape(frames, -1)
    if settings.motion_correction:
        measured = wavelet_correct(spline_correct(measured, recording.rate), recording.rate)
    density = np.zeros_like(recording.intensity)
    density[:, good] = measured.reshape(frames, good.sum(), -1)
    both = recording.to_haemoglobin(density, settings.pathlength_factor)[:, good]
    low, high = settings.bandpass
    filtered = bandpass(both, tr, low, high, mirror=True)
    hbo, hbr = (remove_systemic(filtered[..., i], settings.systemic_components) for i in (0, 1))
    values, step, first = np.hstack([hbo, hbr, hbo + hbr]), 1, 0
    if settings.prewhiten:
        white = whiten(values, tr, high)
        values, step, first = white.series, white.step, white.first
    series = np.full((len(values), len(CONTRASTS), len(good)), np.nan)
    series[..., good] = values.reshape(len(values), len(CONTRASTS), -1)
    return Haemoglobin(dict(zip(CONTRASTS, series.swapaxes(0, 1), strict=True)), tr * step, first)
