"""One run's node time series: an atlas's regions, a ptseries's parcels, or its own components."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaclean.connectome.estimators import flat_regions
from metaclean.connectome.parcellation import region_means
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError, StrPath
from metaclean.core.structures import Mask, count_dummy_scans
from metaclean.io.bold import open_bold
from metaclean.io.connectome.atlas import SurfaceAtlas, VolumeAtlas
from metaclean.io.connectome.cifti import match_grayordinates, open_cifti
from metaclean.io.connectome.names import COMPONENTS_LABEL, atlas_label
from metaclean.io.connectome.spaces import (
    named_space,
    placement_of,
    require_same_space,
    resample_indices,
    share_in_view,
)
from metaclean.io.images import block_slices, read_mask
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_folder_tr, read_mixing
from metaclean.io.names import sidecar_path
from metaclean.io.tables import read_json
from metaclean.io.timing import checked_tr, find_tr


@dataclass(frozen=True, eq=False)
class NodeSeries:
    """``series`` has a row for every volume; ``coverage`` is each node's share with signal."""

    label: str
    regions: Regions
    series: np.ndarray
    coverage: np.ndarray
    tr: float | None
    unusable_volumes: int = 0  # leading ones that have no values


def volume_nodes(
    bold: Path,
    atlas: VolumeAtlas,
    mask: StrPath | None = None,
    tr: float | None = None,
    assume_same_space: bool = False,
) -> NodeSeries:
    file, count, grid = open_bold(bold), len(atlas.regions), atlas.placement.grid
    if not assume_same_space:
        require_same_space(atlas.placement, placement_of(file, named_space(bold)))
    tr = find_tr(file, tr)
    indices = resample_indices(atlas.indices, grid, file.grid)
    inside = indices >= 0
    in_view = np.bincount(indices[inside], minlength=count)
    voxels = Mask(file.grid, inside & read_mask(mask, file).volume if mask else inside)
    series, used = region_means(
        lambda: (block for _, block in file.blocks(voxels)), voxels.pick(indices), count
    )
    coverage = used / np.maximum(in_view, 1) * share_in_view(atlas.indices, grid, file.grid, count)
    return NodeSeries(atlas.label, atlas.regions, series, coverage, tr)


def surface_nodes(bold: Path, atlas: SurfaceAtlas, tr: float | None = None) -> NodeSeries:
    values, (time, grayordinates) = open_cifti(bold, "SeriesAxis", "BrainModelAxis")
    indices = match_grayordinates(grayordinates, atlas.grayordinates, atlas.indices, atlas.path)
    series, used = region_means(
        lambda: (np.ascontiguousarray(values[rows]) for rows in block_slices(*values.shape)),
        indices,
        len(atlas.regions),
    )
    coverage = used / np.bincount(atlas.indices[atlas.indices >= 0])
    return NodeSeries(atlas.label, atlas.regions, series, coverage, _cifti_tr(bold, time.step, tr))


def parcel_nodes(bold: Path, tr: float | None = None) -> NodeSeries:
    values, (time, parcels) = open_cifti(bold, "SeriesAxis", "ParcelsAxis")
    series, label = np.array(values, dtype=float), atlas_label(bold, "parcels")
    regions, coverage = Regions.named(parcels.name.tolist()), 1.0 - flat_regions(series)
    return NodeSeries(label, regions, series, coverage, _cifti_tr(bold, time.step, tr))


def component_nodes(ica_dir: Path, labels: Path, tr: float | None = None) -> NodeSeries:
    """The time courses of the components that cleaning keeps."""
    mixing = read_mixing(ica_dir)
    kept = np.flatnonzero(~read_labels(labels, mixing).noise)
    if len(kept) < 2:
        raise InputError(labels, f"keeps {len(kept)} components", "Give --atlas instead")
    regions = Regions.named([f"IC{index + 1}" for index in kept])
    series, tr = mixing[:, kept].astype(float), find_folder_tr(ica_dir, tr)
    unusable = count_dummy_scans(mixing)
    return NodeSeries(COMPONENTS_LABEL, regions, series, np.ones(len(kept)), tr, unusable)


def read_sidecar(bold: Path) -> dict:
    sidecar = sidecar_path(bold)
    return read_json(sidecar) if sidecar.is_file() else {}


def _cifti_tr(bold: Path, step: float, tr: float | None) -> float:
    if tr is not None:
        return checked_tr(tr, "--tr")
    return checked_tr(read_sidecar(bold).get("RepetitionTime", step), bold)
