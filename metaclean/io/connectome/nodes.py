"""One run's node time series: an atlas's regions, or a ptseries's parcels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metaclean.connectome.estimators import flat_regions
from metaclean.connectome.parcellation import region_means
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.core.structures import Mask
from metaclean.io.bold import open_bold
from metaclean.io.connectome.atlas import SurfaceAtlas, VolumeAtlas
from metaclean.io.connectome.cifti import match_grayordinates
from metaclean.io.connectome.names import parcels_label
from metaclean.io.connectome.spaces import (
    named_space,
    placement_of,
    require_same_space,
    resample_indices,
    share_in_view,
)
from metaclean.io.images import block_slices, read_mask
from metaclean.io.surfaces import read_surface_run
from metaclean.io.timing import find_tr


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
    bold: Any,
    atlas: VolumeAtlas,
    mask: Any = None,
    tr: float | None = None,
    assume_same_space: bool = False,
) -> NodeSeries:
    file, count, grid = open_bold(bold), len(atlas.regions), atlas.placement.grid
    if not assume_same_space:
        require_same_space(atlas.placement, placement_of(file, named_space(file.path)))
    tr = find_tr(file, tr)
    indices = resample_indices(atlas.indices, grid, file.grid)
    inside = indices >= 0
    in_view = np.bincount(indices[inside], minlength=count)
    voxels = Mask(file.grid, inside if mask is None else inside & read_mask(mask, file).volume)
    series, used = region_means(
        lambda: (block for _, block in file.blocks(voxels)), voxels.pick(indices), count
    )
    coverage = used / np.maximum(in_view, 1) * share_in_view(atlas.indices, grid, file.grid, count)
    return NodeSeries(atlas.label, atlas.regions, series, coverage, tr)


def cifti_nodes(bold: Any, atlas: SurfaceAtlas | None, tr: float | None) -> NodeSeries | None:
    """A dtseries's means in an atlas, or a ptseries's parcels. None if it needs an atlas."""
    run = read_surface_run(bold)
    if hasattr(run.image, "darrays"):
        raise InputError(run.path, "a GIFTI run holds one hemisphere", "Give a CIFTI or NIfTI run")
    places, tr = run.image.header.get_axis(1), find_tr(run, tr)
    if not hasattr(places, "vertex"):
        if atlas:
            raise InputError(run.path, "it is parcellated already", "Leave out --atlas")
        series, regions = run.series.astype(float), Regions.named(places.name.tolist())
        label = parcels_label(run.path)
        return NodeSeries(label, regions, series, 1.0 - flat_regions(series), tr)
    if not atlas:
        return None
    indices = match_grayordinates(places, atlas.grayordinates, atlas.indices, atlas.path)
    blocks = [run.series[rows] for rows in block_slices(*run.series.shape)]
    series, used = region_means(lambda: blocks, indices, len(atlas.regions))
    sizes = np.bincount(atlas.indices[atlas.indices >= 0], minlength=len(atlas.regions))
    coverage = used / np.maximum(sizes, 1)
    return NodeSeries(atlas.label, atlas.regions, series, coverage, tr)
