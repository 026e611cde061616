"""SNIRF recordings, through MNE."""

from pathlib import Path

import numpy as np

from metaclean.connectome.fnirs.preprocessing import Recording
from metaclean.core.errors import InputError

MAX_FILE_BYTES = 4 * 2**30


def read_snirf(path: Path) -> Recording:
    try:
        import h5py  # noqa: F401  (MNE needs it for SNIRF, but does not depend on it)
        import mne
    except ImportError as error:
        remedy = "Install it with: pip install 'metaclean-fmri[fnirs]'"
        raise InputError("fnirs", f"needs {error.name}", remedy) from error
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
