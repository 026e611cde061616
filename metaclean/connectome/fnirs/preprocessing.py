"""From light intensity to HbO, HbR and HbT series."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from metaclean.connectome.filtering import bandpass, whiten
from metaclean.connectome.fnirs.motion import spline_correct, wavelet_correct
from metaclean.core.options.connectome import FnirsSettings

CONTRASTS = ("hbo", "hbr", "hbt")
SHORT_CHANNEL_METRES = 0.015  # light on a shorter path does not reach the cortex


@dataclass(frozen=True, eq=False)
class Recording:
    """A channel is a source-detector pair. ``intensity`` is time x channel x wavelength."""

    channels: list[str]
    intensity: np.ndarray
    rate: float
    wavelengths: list[int]  # nanometres
    sources: np.ndarray  # channels x 3, in metres
    detectors: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        """In metres."""
        return np.linalg.norm(self.sources - self.detectors, axis=1)

    @property
    def centres(self) -> np.ndarray:
        """Channels x 3, in millimetres."""
        return 1e3 * (self.sources + self.detectors) / 2

    def to_haemoglobin(self, density: np.ndarray, pathlength_factor: float) -> np.ndarray:
        """The modified Beer-Lambert law: optical density to time x channel x (HbO, HbR) in uM."""
        from mne import create_info, io, use_log_level
        from mne.preprocessing import nirs

        names = [f"{channel} {colour}" for channel in self.channels for colour in self.wavelengths]
        info = create_info(names, self.rate, "fnirs_od")
        places = np.hstack([self.centres / 1e3, self.sources, self.detectors])
        for entry, (place, colour) in zip(
            info["chs"], product(places, self.wavelengths), strict=True
        ):
            entry["loc"][:10] = [*place, colour]
        with use_log_level("error"):
            carrier = io.RawArray(density.reshape(len(density), -1).T, info)
            converted = nirs.beer_lambert_law(carrier, ppf=pathlength_factor)
        names = [f"{channel} {kind}" for channel in self.channels for kind in ("hbo", "hbr")]
        return 1e6 * converted.get_data(names).T.reshape(len(density), -1, 2)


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


def haemoglobin_series(
    recording: Recording, good: np.ndarray, settings: FnirsSettings
) -> Haemoglobin:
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
