"""Simulated float32 inputs in template space, of sizes that no real sample has."""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np

from metaclean.core.structures import Decomposition, Grid, Mask
from metaclean.io.atomic import staged_files
from metaclean.io.images import ImageFile, open_image, write_image
from metaclean.io.melodic import write_decomposition
from metaclean.simulate.run import simulate_run

_FIELD_MM = np.array([182, 218, 182])  # MNI152's, which is 91x109x91 at 2 mm
_SEED = 2024


def write_mask(path: Path, tight: Mask) -> tuple[Mask, ImageFile]:
    """Write the mask in the middle of the template's field of view."""
    spare = np.ceil(_FIELD_MM / tight.grid.voxel_mm).astype(int) - tight.grid.shape
    volume = np.pad(tight.volume, np.column_stack([spare // 2, spare - spare // 2]))
    affine = tight.grid.affine @ nib.affines.from_matvec(np.eye(3), -(spare // 2))
    nib.Nifti1Image(volume.astype(np.uint8), affine).to_filename(path)
    return Mask(Grid(volume.shape, affine), volume), open_image(path)


def write_inputs(folder: Path, voxel_mm: float, n_volumes: int, t_r: float, n_sources: int) -> None:
    """Write the run, its mask, and its true sources as a MELODIC folder."""
    n_networks = n_sources // 3
    truth = simulate_run(_SEED, n_volumes, t_r, voxel_mm, n_networks, n_sources - n_networks)
    with staged_files(folder) as staging:
        mask, like = write_mask(staging / "mask.nii.gz", truth.run.mask)
        write_image(staging / "bold.nii.gz", like, [truth.run.series], n_volumes, mask, t_r)
        maps = truth.maps / 2 + np.random.default_rng(_SEED).standard_normal(truth.maps.shape, "f4")
        sources = Decomposition(maps, truth.courses, truth.run.series.mean(axis=0), mask, t_r)
        write_decomposition(staging / "plain.ica", sources, np.zeros((n_sources, 4)), like, {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, kind in (("voxel_mm", float), ("n_volumes", int), ("t_r", float), ("n_sources", int)):
        parser.add_argument(name, type=kind)
    write_inputs(**vars(parser.parse_args()))
