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

    @property
    def box(self) -> np.ndarray:
        """The lowest and the highest corner of the field of view, in millimetres."""
        corners = np.array(list(np.ndindex(2, 2, 2))) * self.grid.shape - 0.5
        points = apply_affine(self.grid.affine, corners)
        return np.array([points.min(axis=0), points.max(axis=0)])

    def contains(self, other: "Placement") -> bool:
        return bool(np.all((other.box - self.box) * [[-1], [1]] <= _BOX_MARGIN_MM))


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
    """Whether the run's grid is one that cropping or resampling the atlas's would give."""
    to_atlas = np.linalg.solve(atlas.grid.affine, run.grid.affine)
    if np.count_nonzero(np.abs(to_atlas[:3, :3]) > 1e-3) > 3:  # oblique
        return False
    if np.abs(atlas.box - run.box).max() <= max(*atlas.grid.voxel_mm, *run.grid.voxel_mm):
        return True
    if np.allclose(np.diff(atlas.box, axis=0), np.diff(run.box, axis=0), atol=0.1):  # shifted
        return False
    if run.is_mni:
        return atlas.contains(run) or run.contains(atlas)
    # Templates' voxels lie a round number of millimetres apart; a scanner's fall anywhere.
    quarters = 4 * (run.grid.affine[:3, 3] - atlas.grid.affine[:3, 3])
    return atlas.contains(run) and np.allclose(quarters, quarters.round(), rtol=0, atol=0.01)


def resample_indices(indices: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """By nearest neighbour, as nilearn does, with -1 outside ``source``."""
    if source.matches(target):
        return indices
    from scipy.ndimage import affine_transform

    to_source = np.linalg.inv(source.affine) @ target.affine
    return affine_transform(indices, to_source, output_shape=target.shape, order=0, cval=-1)


def share_in_view(indices: np.ndarray, source: Grid, target: Grid, count: int) -> np.ndarray:
    """The share of each region's voxels that lie inside ``target``'s field of view."""
    voxels = np.nonzero(indices >= 0)
    points = apply_affine(np.linalg.inv(target.affine) @ source.affine, np.transpose(voxels))
    seen = np.all((points >= -0.5) & (points <= np.array(target.shape) - 0.5), axis=1)
    sizes = np.bincount(indices[voxels], minlength=count)
    return np.bincount(indices[voxels], seen, count) / np.maximum(sizes, 1)
