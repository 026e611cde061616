"""Atlases: NIfTI and CIFTI label files, and those that nilearn fetches by name."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.io.connectome.cifti import read_dlabel
from metaclean.io.connectome.names import atlas_label
from metaclean.io.connectome.regions import regions_in
from metaclean.io.connectome.series_file import MAX_REGIONS
from metaclean.io.connectome.spaces import ANY_MNI, Placement, named_space, placement_of
from metaclean.io.images import image_path, open_image
from metaclean.io.names import image_stem, without
from metaclean.io.tables import is_path, read_table

_SCHAEFER = re.compile(r"schaefer[-_]?(?:2018[-_]?)?([1-9]00|1000)?(?:[-_x](7|17)(?:net\w*)?)?")
_AAL_VERSIONS = {"aal": "SPM12", "aal116": "SPM12", "aal3": "3v2"}


@dataclass(frozen=True, eq=False)
class VolumeAtlas:
    label: str
    regions: Regions
    indices: np.ndarray  # each voxel's region, or -1
    placement: Placement

    @property
    def affine(self) -> np.ndarray:
        return self.placement.grid.affine

    def paint(self, values: np.ndarray) -> nib.Nifti1Image:
        """An image with one value in each region, and 0 outside."""
        return nib.Nifti1Image(np.append(values, 0).astype(np.float32)[self.indices], self.affine)


@dataclass(frozen=True, eq=False)
class SurfaceAtlas:
    label: str
    regions: Regions
    indices: np.ndarray  # each grayordinate's region, or -1
    grayordinates: Any
    path: Path


def load_atlas(atlas: Any) -> VolumeAtlas | SurfaceAtlas:
    """Read a label image, or fetch ``schaefer400``, ``schaefer200x17``, ``aal`` and the like."""
    path = image_path(atlas)
    if is_path(atlas) and not path.exists() and not path.suffix:
        return _fetch(str(atlas))
    if isinstance(atlas, nib.Cifti2Image) or path.name.endswith(".dlabel.nii"):
        return _read_surface(atlas)
    return _read_volume(atlas, *_read_names(find_names_table(path)))


def _fetch(name: str) -> VolumeAtlas:
    schaefer = _SCHAEFER.fullmatch(name.lower())
    if not schaefer and name.lower() not in _AAL_VERSIONS:
        remedy = "Give a label image, schaefer100 to schaefer1000 (add x17 for 17 networks), or aal"
        raise InputError(name, "neither a file nor a known atlas", remedy)
    from nilearn import datasets

    try:
        if schaefer:
            size, networks = int(schaefer[1] or 400), int(schaefer[2] or 7)
            label = f"Schaefer{size}" + ("x17" if networks == 17 else "")
            fetch: Any = datasets.fetch_atlas_schaefer_2018
            fetched = fetch(n_rois=size, yeo_networks=networks, resolution_mm=2, verbose=0)
        else:
            label = "AAL3" if name.lower() == "aal3" else "AAL"
            fetched = datasets.fetch_atlas_aal(version=_AAL_VERSIONS[name.lower()], verbose=0)
    except OSError as error:
        remedy = "Fetch it where there is a network and set NILEARN_DATA, or give a label image"
        raise InputError(name, f"could not be fetched ({type(error).__name__})", remedy) from error
    table = fetched.lut[fetched.lut["index"] != 0]
    regions = Regions.named([str(name) for name in table["name"]], source=name)
    return _read_volume(Path(fetched.maps), table["index"].to_numpy(), regions, label, ANY_MNI)


def find_names_table(image: Path) -> Path | None:
    """The table beside an atlas; BIDS leaves the space out of its name."""
    stems = (image_stem(image), without(image_stem(image), "tpl", "space", "res"))
    tables = (image.with_name(f"{stem}.tsv") for stem in stems)
    return next((path for path in tables if path.is_file()), None)


def _read_names(path: Path | None) -> tuple[np.ndarray | None, Regions | None]:
    if path is None:
        return None, None
    table = read_table(path, ["index", "name"], ["index", "label"])
    codes = table.numbers("index")
    if np.any(codes != np.round(codes)) or len(set(codes)) < len(codes):
        raise InputError(path, "an index is missing or repeated", "Give each region its own")
    rows = [row for row in np.argsort(codes) if codes[row]]
    return codes[rows], regions_in(table).select(rows)


def _read_volume(
    source: Any,
    codes: np.ndarray | None,
    regions: Regions | None,
    label: str | None = None,
    space: str | None = None,
) -> VolumeAtlas:
    file = open_image(source)
    path, values = file.path, file.read_volume()
    indices, regions = _index_regions(path, values, codes, regions)
    voxels = np.nonzero(indices >= 0)
    sizes = np.bincount(indices[voxels], minlength=len(regions))
    sums = np.transpose([np.bincount(indices[voxels], axis, len(regions)) for axis in voxels])
    centres = apply_affine(file.grid.affine, sums / np.where(sizes, sizes, np.nan)[:, None])
    regions = Regions(regions.names, regions.networks, centres, str(path))
    placement = placement_of(file, space or named_space(path))
    return VolumeAtlas(label or atlas_label(path), regions, indices, placement)


def _read_surface(source: Any) -> SurfaceAtlas:
    path, (values, maps, grayordinates) = image_path(source), read_dlabel(source)
    if len(values) != 1:
        raise InputError(path, f"holds {len(values)} label maps", "Give a file with one")
    # Label tables often list more than the map uses, such as the other hemisphere's regions.
    codes = [code for code in sorted(maps.label[0]) if code and code in values[0]]
    named = Regions.named([maps.label[0][code][0] for code in codes], source=path)
    indices, regions = _index_regions(path, values[0], np.array(codes), named)
    return SurfaceAtlas(atlas_label(path), regions, indices, grayordinates, path)


def _index_regions(
    path: Path, values: np.ndarray, codes: np.ndarray | None, regions: Regions | None
) -> tuple[np.ndarray, Regions]:
    """Turn the image's codes into rows of its regions, numbering these if nothing names them."""
    inside = np.nan_to_num(values) != 0
    labels = values[inside]
    present, position = np.unique(np.round(labels), return_inverse=True)
    if np.abs(labels - np.round(labels)).max(initial=0) > 1e-3 or np.any(present < 0):
        remedy = "Give one whole number per region, and resample only by nearest neighbour"
        raise InputError(path, "its values are not region labels", remedy)
    if codes is None or regions is None:
        codes, regions = present, Regions.named([f"{code:.0f}" for code in present], source=path)
    if not 2 <= len(regions) <= MAX_REGIONS:
        raise InputError(path, f"has {len(regions)} regions", f"Give 2 to {MAX_REGIONS}")
    if len(set(regions.names)) < len(regions):
        names = [f"{name}_{code:.0f}" for name, code in zip(regions.names, codes, strict=True)]
        regions = Regions(names, regions.networks, regions.centres, regions.source)
    rows = {code: row for row, code in enumerate(codes.tolist())}
    if unnamed := [code for code in present.tolist() if code not in rows]:
        cause = f"names no region {unnamed[0]:.0f}, which {path.name} holds"
        raise InputError(regions.source, cause, "Give this atlas's own table")
    indices = np.full(values.shape, -1, dtype=np.int16)
    indices[inside] = np.array([rows[code] for code in present.tolist()], dtype=np.int16)[position]
    return indices, regions
