"""Simulated float32 runs in template space, of sizes that no shared run has."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from metaclean.io.images import open_image, write_image
from metaclean.simulate.run import simulate_run
from metaclean.structures import Grid, Mask

_FIELD_MM = np.array([182, 218, 182])  # MNI152's, which is 91x109x91 at 2 mm
_SEED = 2024


@dataclass(frozen=True)
class Size:
    voxel_mm: float
    n_volumes: int
    t_r: float
    n_sources: int


def write_run(folder: Path, size: Size) -> Path:
    """Write bold.nii.gz and mask.nii.gz into ``folder``, unless they are there already."""
    bold = folder / "bold.nii.gz"
    if bold.exists():
        return folder
    n_networks = size.n_sources // 3
    simulation = simulate_run(
        _SEED, size.n_volumes, size.t_r, size.voxel_mm, n_networks, size.n_sources - n_networks
    )
    run = simulation.run
    shape = np.ceil(_FIELD_MM / size.voxel_mm).astype(int)
    spare = shape - run.mask.grid.shape
    volume = np.pad(run.mask.volume, np.column_stack([spare // 2, spare - spare // 2]))
    affine = run.mask.grid.affine @ nib.affines.from_matvec(np.eye(3), -(spare // 2))
    folder.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(volume.astype(np.uint8), affine).to_filename(folder / "mask.nii.gz")
    like, mask = open_image(folder / "mask.nii.gz"), Mask(Grid(volume.shape, affine), volume)
    write_image(bold, like, [run.series], size.n_volumes, mask, size.t_r)
    return folder
