"""Whether an atlas and a run are in one space, and the atlas on the run's grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from metaclean.core.errors import InputError, StrPath
from metaclean.core.structures import Grid
from metaclean.io.images import ImageFile
from metaclean.io.names import entities

ANY_MNI = "MNI"  # an adult MNI template, whichever one
_ADULT_MNI = ("MNI152", "MNI305", "MNIColin27")
_NATIVE_SPACES = frozenset({"T1w", "T2w", "anat", "orig", "func", "boldref", "native", "run"})
_SCANNER_CODE, _MNI_CODE = 1, 4
_BOX_MARGIN_MM = 15  # the boxes of FSL's, SPM's and TemplateFlow's MNI images differ by less
_PARALLEL_RADIANS = 1e-3
_ROUNDING_MM = 0.1
_ALIGNED_MM = 0.0025


@dataclass(frozen=True, eq=False)
class Placement:
    """All that an image says of where it is."""

    path: Path
    grid: Grid
    space: str | None  # from its name
    code: int  # NIfTI's

    @property
    def is_mni(self) -> bool:
        if self.space:
            return self.space == ANY_MNI or self.space.startswith(_ADULT_MNI)
        return self.code == _MNI_CODE


def named_space(path: StrPath) -> str | None:
    return entities(path).get("space") or entities(path).get("tpl")


def placement_of(file: ImageFile, space: str | None) -> Placement:
    header = file.image.header
    code = int(header.get("sform_code", 0) or header.get("qform_code", 0))
    return Placement(file.path, file.grid, space, code)


def require_same_space(atlas: Placement, run: Placement) -> None:
    if reason := _why_different(atlas, run):
        cause = f"the atlas is in another space than {run.path}: {reason}"
        remedy = "Register one to the other, or add --assume-same-space if that was done"
        raise InputError(atlas.path, cause, remedy)


def _why_different(atlas: Placement, run: Placement) -> str | None:
    """Names decide where both files have one; otherwise grids and headers must agree."""
    if atlas.space and run.space:
        same = atlas.space == run.space or (atlas.space == ANY_MNI and run.is_mni)
        return None if same else f"their names say {atlas.space} and {run.space}"
    if atlas.grid.matches(run.grid):
        return None
    is_native = run.space in _NATIVE_SPACES if run.space else run.code == _SCANNER_CODE
    if atlas.is_mni and (is_native or (run.space and not run.is_mni)):
        return f"it is in MNI space, and the run in {run.space or 'scanner'} space"
    if _could_be_resampled(atlas, run):
        return None
    return f"its grid is {atlas.grid}, and the run's {run.grid}"


def _could_be_resampled(atlas: Placement, run: Placement) -> bool:
    """Whether the run's grid is one that cropping or resampling the atlas's would give.

    Everything is measured along the atlas's own axes, so that a tilt which both share is no matter.
    """
    to_atlas, atlas_mm = np.linalg.solve(atlas.grid.affine, run.grid.affine), atlas.grid.voxel_mm
    steps = np.abs(to_atlas[:3, :3]) * atlas_mm[:, None]
    if np.count_nonzero(steps / run.grid.voxel_mm > _PARALLEL_RADIANS) > 3:
        return False
    run_mm = steps.max(axis=1)
    atlas_box, run_box = (
        atlas_mm * np.sort(apply_affine(own, np.outer([0, 1], grid.shape) - 0.5), axis=0)
        for own, grid in ((np.eye(4), atlas.grid), (to_atlas, run.grid))
    )
    overhang = (run_box - atlas_box) * [[-1], [1]]
    is_near = np.abs(overhang).max() <= max(*atlas_mm, *run_mm) + _ROUNDING_MM
    if np.abs(overhang.sum(axis=0)).max() <= _ROUNDING_MM < np.abs(overhang).max():  # shifted
        return is_near and (run.is_mni or not np.allclose(atlas_mm, run_mm, rtol=1e-3))
    if is_near:
        return True
    if run.is_mni:
        return bool(min(overhang.max(), -overhang.min()) <= _BOX_MARGIN_MM)
    # A crop starts a whole number of voxels in, and a template at a round number of millimetres.
    # A scanner's voxels fall anywhere.
    offsets = np.vstack([to_atlas[:3, 3] * atlas_mm, overhang[0]])[:, None]
    units = np.vstack([atlas_mm, run_mm, np.full(3, 0.25)])
    misses = np.abs(offsets - units * np.round(offsets / units)).max(axis=-1)
    return bool(overhang.max() <= _BOX_MARGIN_MM and misses.min() <= _ALIGNED_MM)


def resample_indices(indices: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """By nearest neighbour, as nilearn does, with -1 outside ``source``."""
    if source.matches(target):
        return indices
    from scipy.ndimage import affine_transform

    to_source = np.linalg.inv(source.affine) @ target.affine
    # Headers round an oblique affine, which would push the outermost voxels over the edge.
    eighths = np.round(8 * to_source) / 8
    to_source = np.where(np.abs(to_source - eighths) < 1e-4, eighths, to_source)
    return affine_transform(indices, to_source, output_shape=target.shape, order=0, cval=-1)


def share_in_view(indices: np.ndarray, source: Grid, target: Grid, count: int) -> np.ndarray:
    """The share of each region's voxels that lie inside ``target``'s field of view."""
    voxels = np.nonzero(indices >= 0)
    points = apply_affine(np.linalg.inv(target.affine) @ source.affine, np.transpose(voxels))
    seen = np.all((points >= -0.5) & (points <= np.array(target.shape) - 0.5), axis=1)
    sizes = np.bincount(indices[voxels], minlength=count)
    return np.bincount(indices[voxels], seen, count) / np.maximum(sizes, 1)
