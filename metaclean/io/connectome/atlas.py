"""Atlases: NIfTI and CIFTI label files, and those that nilearn fetches by name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.io.connectome.cifti import read_dlabel
from metaclean.io.connectome.named_atlases import NamedAtlas, fetch_atlas
from metaclean.io.connectome.names import atlas_label
from metaclean.io.connectome.region_names import find_names_table, read_region_names
from metaclean.io.connectome.series_file import MAX_REGIONS
from metaclean.io.connectome.spaces import ANY_MNI, Placement, named_space, placement_of
from metaclean.io.images import image_path, open_image
from metaclean.io.tables import is_path

_MAX_UNUSED_SHARE = 1 / 3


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
        named = fetch_atlas(str(atlas))
        return _read_volume(named.image, named)
    if isinstance(atlas, nib.Cifti2Image) or path.name.endswith(".dlabel.nii"):
        return _read_surface(atlas)
    return _read_volume(atlas)


def _read_volume(source: Any, named: NamedAtlas | None = None) -> VolumeAtlas:
    file = open_image(source)
    path, values = file.path, file.read_volume()
    codes, regions = (named.codes, named.regions) if named else _names_beside(path, values)
    indices, regions = _index_regions(path, values, codes, regions)
    voxels = np.nonzero(indices >= 0)
    sizes = np.bincount(indices[voxels], minlength=len(regions))
    sums = np.transpose([np.bincount(indices[voxels], axis, len(regions)) for axis in voxels])
    centres = apply_affine(file.grid.affine, sums / np.where(sizes, sizes, np.nan)[:, None])
    regions = Regions(regions.names, regions.networks, centres, str(path))
    placement = placement_of(file, ANY_MNI if named else named_space(path))
    return VolumeAtlas(named.label if named else atlas_label(path), regions, indices, placement)


def _names_beside(path: Path, values: np.ndarray) -> tuple[np.ndarray | None, Regions | None]:
    table = find_names_table(path) if path.is_file() else None
    found = read_region_names(table, float(np.nanmax(values).round())) if table else None
    return found or (None, None)


def _read_surface(source: Any) -> SurfaceAtlas:
    path, (values, maps, grayordinates) = image_path(source), read_dlabel(source)
    if len(values) != 1:
        raise InputError(path, f"holds {len(values)} label maps", "Give a file with one")
    codes = _parcel_codes(sorted(set(maps.label[0]) - {0}), set(np.unique(values).tolist()))
    named = Regions.named([maps.label[0][code][0] for code in codes], source=path)
    indices, regions = _index_regions(path, values[0], np.array(codes), named)
    return SurfaceAtlas(atlas_label(path), regions, indices, grayordinates, path)


def _parcel_codes(listed: list[int], present: set[float]) -> list[int]:
    """A parcel without vertices keeps its place, unless the table serves other maps too.

    Such a table lists far more than the map uses, such as the other hemisphere's regions.
    """
    used = [code for code in listed if code in present]
    between = [code for code in listed if used and used[0] <= code <= used[-1]]
    fitting = (own for own in (listed, between) if len(used) >= (1 - _MAX_UNUSED_SHARE) * len(own))
    return next(fitting, used)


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
