"""SNIRF recordings, through MNE."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError

MAX_FILE_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class Recording:
    """A channel is a source-detector pair. ``intensity`` is time x channel x wavelength."""

    channels: list[str]
    intensity: np.ndarray
    rate: float
    distances: np.ndarray  # metres
    centres: np.ndarray  # channels x 3, in millimetres
    raw: Any  # MNE's, with the same channel order

    def to_haemoglobin(self, density: np.ndarray, pathlength_factor: float) -> np.ndarray:
        """The modified Beer-Lambert law: optical density to time x channel x (HbO, HbR) in uM."""
        from mne.preprocessing import nirs

        values = density.reshape(len(density), -1).T
        # MNE takes optical density only in an object that its own conversion made.
        carrier = nirs.optical_density(self.raw, verbose="error")
        carrier[:, :] = values
        with _mne().use_log_level("error"):
            converted = nirs.beer_lambert_law(carrier, ppf=pathlength_factor)
        names = [f"{channel} {kind}" for channel in self.channels for kind in ("hbo", "hbr")]
        return 1e6 * converted.get_data(names).T.reshape(len(density), -1, 2)


def _mne() -> Any:
    try:
        import h5py  # noqa: F401  (MNE needs it for SNIRF, but does not depend on it)
        import mne
    except ImportError as error:
        remedy = "Install it with: pip install 'metaclean-fmri[fnirs]'"
        raise InputError("fnirs", f"needs {error.name}", remedy) from error
    return mne


def read_snirf(path: Path) -> Recording:
    mne = _mne()
    if not path.is_file():
        raise InputError(path, "no such file", "Check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, "over the 4 GB limit for recordings", "Crop or resample it")
    try:
        raw = mne.io.read_raw_snirf(path, preload=True, verbose="error")
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, IndexError) as error:
        cause = f"not a readable SNIRF file ({error})"
        raise InputError(path, cause, "Export the raw light intensities again") from error
    if set(raw.get_channel_types()) != {"fnirs_cw_amplitude"}:
        cause = "holds processed data, from which the channels' SNR cannot be told"
        raise InputError(path, cause, "Export the raw continuous-wave intensities")
    channels = list(dict.fromkeys(name.split()[0] for name in raw.ch_names))
    wavelengths = sorted({name.split()[1] for name in raw.ch_names})
    ordered = [f"{channel} {wavelength}" for channel in channels for wavelength in wavelengths]
    if len(wavelengths) < 2 or set(ordered) != set(raw.ch_names):
        cause = "not every channel has the same two or more wavelengths"
        raise InputError(path, cause, "Export all the wavelengths of every channel")
    raw.reorder_channels(ordered)
    places = np.array([channel["loc"] for channel in raw.info["chs"][:: len(wavelengths)]])
    distances = np.linalg.norm(places[:, 3:6] - places[:, 6:9], axis=1)
    if not np.all(distances > 0):
        raise InputError(path, "a source or detector has no position", "Export it with its probe")
    intensity = raw.get_data().T.reshape(-1, len(channels), len(wavelengths))
    return Recording(channels, intensity, raw.info["sfreq"], distances, 1e3 * places[:, :3], raw)
