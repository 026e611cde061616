"""Resting-state fNIRS of people whose networks are known, for tests and benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaclean.connectome.estimators import standardize

WAVELENGTHS = (760.0, 850.0)
_DISTANCE_CM = 3.0
_PATHLENGTH_FACTOR = 6.0
_EXTINCTION = np.array([[586.0, 1548.52], [1058.0, 691.32]])  # per cm and M; HbO, then HbR
_NETWORKS = 8


@dataclass(frozen=True, eq=False)
class SimulatedRecording:
    intensity: np.ndarray  # time x channel x wavelength
    neural_hbo: np.ndarray  # time x channel, in uM
    rate: float


def simulate_recording(
    person: int,
    run: int,
    channels: int = 48,
    seconds: float = 360,
    rate: float = 7.8,
    individuality: float = 0.5,
    movements: int = 3,
) -> SimulatedRecording:
    """Networks that partly belong to ``person``, under scalp flow, pulse, motion and sensor noise.

    Only the networks carry identity: every artefact is drawn anew for each ``run``.
    """
    shared, own = (np.random.default_rng(key) for key in ([0], [1, person]))
    rng = np.random.default_rng([2, person, run])
    times = np.arange(round(seconds * rate)) / rate
    shape = (_NETWORKS, channels)
    loadings = shared.normal(size=shape) + individuality * own.normal(size=shape)
    networks = _slow(rng, len(times), rate, _NETWORKS) @ loadings / np.sqrt(_NETWORKS)
    neural = 0.2 * (networks + 0.7 * _slow(rng, len(times), rate, channels))
    rhythms = sum(
        size * np.sin(2 * np.pi * hertz * rng.uniform(0.9, 1.1) * times + rng.uniform(0, 7))
        for size, hertz in ((0.5, 1.1), (0.2, 0.25), (0.3, 0.1))
    )
    scalp = np.outer(
        0.6 * _slow(rng, len(times), rate, 1)[:, 0] + rhythms, rng.uniform(0.6, 1.4, channels)
    )
    hbr = -0.3 * neural + 0.04 * _slow(rng, len(times), rate, channels) + 0.2 * scalp
    molar = 1e-6 * np.stack([neural + scalp, hbr], axis=-1)
    density = np.log(10) * _DISTANCE_CM * _PATHLENGTH_FACTOR * molar @ _EXTINCTION.T
    for onset in rng.uniform(0, seconds, movements):
        shift, spike = rng.normal(0, 0.08, (2, channels)) * (rng.random(channels) < 0.5)
        artefact = np.outer(times > onset, shift / 2) + np.outer(
            np.exp(-4 * (times - onset) ** 2), 3 * spike
        )
        density += artefact[..., None]
    density += rng.normal(0, 0.002, density.shape)
    return SimulatedRecording(np.exp(-density), neural, rate)


def _slow(rng: np.random.Generator, frames: int, rate: float, count: int) -> np.ndarray:
    """Noise with the low-pass spectrum of haemodynamics."""
    gain = 1 / (1 + (np.fft.rfftfreq(frames, 1 / rate) / 0.08) ** 2)
    spectrum = np.fft.rfft(rng.normal(size=(frames, count)), axis=0) * gain[:, None]
    return standardize(np.fft.irfft(spectrum, frames, axis=0))


def write_snirf(path: Path, intensity: np.ndarray, rate: float) -> None:
    """Write time x channel x wavelength light, with a source and a detector for each channel."""
    import h5py

    frames, channels, wavelengths = intensity.shape
    sources = np.outer(np.arange(channels), [0, 0.5, 0]) + np.array([1, 0, 8])
    tags = {
        "SubjectID": "simulated",
        "MeasurementDate": "2000-01-01",
        "MeasurementTime": "00:00:00Z",
    }
    tags |= {"LengthUnit": "cm", "TimeUnit": "s", "FrequencyUnit": "Hz"}
    with h5py.File(path, "w") as file:
        file["formatVersion"] = "1.0"
        for name, value in tags.items():
            file[f"nirs/metaDataTags/{name}"] = value
        file["nirs/probe/wavelengths"] = WAVELENGTHS
        file["nirs/probe/sourcePos3D"] = sources
        file["nirs/probe/detectorPos3D"] = sources + np.array([_DISTANCE_CM, 0, 0])
        file["nirs/data1/dataTimeSeries"] = intensity.reshape(frames, -1)
        file["nirs/data1/time"] = np.arange(frames) / rate
        for number, (channel, wavelength) in enumerate(np.ndindex(channels, wavelengths), 1):
            entry = file.create_group(f"nirs/data1/measurementList{number}")
            entry["sourceIndex"] = entry["detectorIndex"] = channel + 1
            entry["wavelengthIndex"] = wavelength + 1
            entry["dataType"] = entry["dataTypeIndex"] = 1
