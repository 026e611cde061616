"""The atlases that nilearn downloads by name."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError, StrPath

_SCHAEFER = re.compile(r"schaefer[-_]?(?:2018[-_]?)?([1-9]00|1000)?(?:[-_x](7|17)(?:net\w*)?)?")
_AAL_VERSIONS = {"aal": "SPM12", "aal116": "SPM12", "aal3": "3v2"}


class NamedAtlas(NamedTuple):
    label: str
    image: Path
    codes: np.ndarray
    regions: Regions


def fetch_atlas(name: str, folder: StrPath | None = None) -> NamedAtlas:
    """Download an atlas into ``folder``, or nilearn's own, unless it is there already."""
    schaefer = _SCHAEFER.fullmatch(name.lower())
    if not schaefer and name.lower() not in _AAL_VERSIONS:
        remedy = "Give a label image, schaefer100 to schaefer1000 (add x17 for 17 networks), or aal"
        raise InputError(name, "neither a file nor a known atlas", remedy)
    from nilearn import datasets

    common: dict[str, Any] = {"data_dir": folder and str(folder), "verbose": 0}
    try:
        if schaefer:
            size, networks = int(schaefer[1] or 400), int(schaefer[2] or 7)
            label = f"Schaefer{size}" + ("x17" if networks == 17 else "")
            fetch: Any = datasets.fetch_atlas_schaefer_2018
            fetched = fetch(n_rois=size, yeo_networks=networks, resolution_mm=2, **common)
        else:
            label = "AAL3" if name.lower() == "aal3" else "AAL"
            fetched = datasets.fetch_atlas_aal(version=_AAL_VERSIONS[name.lower()], **common)
    except OSError as error:
        remedy = (
            f"Run `metaclean fetch-atlas {name} -o DIR` where there is a network, "
            "then set NILEARN_DATA to DIR here"
        )
        raise InputError(name, f"could not be fetched ({type(error).__name__})", remedy) from error
    table = fetched.lut[fetched.lut["index"] != 0]
    regions = Regions.named([str(name) for name in table["name"]], source=name)
    return NamedAtlas(label, Path(fetched.maps), table["index"].to_numpy(), regions)
