"""Parcellation against nilearn, and geodesic matching against SciPy, in CPU time on one thread."""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from connectome_data import hcp_runs, parser, timed
from nilearn.maskers import NiftiLabelsMasker
from scipy import linalg

from metaclean.connectome.estimators import pearson
from metaclean.connectome.geodesic import geodesic_distances
from metaclean.core.runtime import limit_threads
from metaclean.io.connectome.atlas import load_atlas
from metaclean.io.connectome.nodes import volume_nodes
from metaclean.workflows.connectome.extraction import extract_connectome

CASES = (  # atlas, the atlas whose grid the run takes, its subsampling, volumes, file type
    ("schaefer100_7net", "schaefer100_7net", 1, 200, "nii.gz"),
    ("schaefer100_7net", "schaefer100_7net", 1, 200, "nii"),
    ("schaefer400_7net", "schaefer100_7net", 2, 150, "nii.gz"),
    ("aal116", "schaefer100_7net", 1, 100, "nii.gz"),
)


def write_run(path: Path, template: nib.Nifti1Image, volumes: int) -> None:
    """Noise in an ellipsoid that holds the brain, and zeros around it."""
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in template.shape), indexing="ij")
    head = np.linalg.norm(axes, axis=0) < 1.15
    values = np.zeros((*template.shape, volumes), np.float32, order="F")
    values[head] = 100 + np.random.default_rng(0).standard_normal((head.sum(), volumes), np.float32)
    image = nib.Nifti1Image(values, template.affine)
    image.header["pixdim"][4] = 2
    image.to_filename(path)


def parcellation(data: Path, folder: Path) -> None:
    atlases = data / "connectome" / "atlases"
    print("atlas\trun\tnilearn s\tours s\tspeed-up\twith all files s\tlargest difference")
    for name, grid, step, volumes, extension in CASES:
        atlas, bold = atlases / f"{name}.nii.gz", folder / f"{name}_bold.{extension}"
        write_run(
            bold, nib.load(atlases / f"{grid}.nii.gz").slicer[::step, ::step, ::step], volumes
        )
        expected, peer = timed(NiftiLabelsMasker(atlas, standardize=None).fit_transform, bold)
        loaded, loading = timed(load_atlas, atlas)
        found, reading = timed(volume_nodes, bold, loaded)
        _, whole = timed(extract_connectome, bold, folder / extension, atlas=atlas)
        ours, error = loading + reading, np.abs(found.series - expected).max()
        run = f"{2 * step} mm x {volumes} {extension}"
        print(f"{name}\t{run}\t{peer:.2f}\t{ours:.2f}\t{peer / ours:.1f}\t{whole:.2f}\t{error:.0e}")
        bold.unlink()


def geodesic(data: Path) -> None:
    runs = hcp_runs(data)
    first, second = (
        np.array([pearson(run) + np.eye(run.shape[1]) for run in runs[:, index]])
        for index in (0, 2)
    )

    def generalised() -> list[list[float]]:
        return [[np.linalg.norm(np.log(linalg.eigvalsh(a, b))) for b in second] for a in first]

    def whitened() -> list[list[float]]:
        roots = (linalg.inv(linalg.cholesky(a, lower=True)) for a in first)
        return [
            [np.linalg.norm(np.log(linalg.eigvalsh(w @ b @ w.T))) for b in second] for w in roots
        ]

    def one_row_by_logm() -> list[float]:
        root = linalg.inv(linalg.sqrtm(first[0]))
        return [np.linalg.norm(linalg.logm(root @ b @ root)) for b in second]

    found, ours = timed(geodesic_distances, first, second)
    print(f"\n100 x 100 geodesic distances: {ours:.1f} s")
    for loop, rows in ((generalised, 100), (whitened, 100), (one_row_by_logm, 1)):
        expected, seconds = timed(loop)
        error, seconds = np.abs(found[:rows] / expected - 1).max(), seconds * 100 / rows
        print(
            f"{loop.__name__}\t{seconds:.1f} s\t{seconds / ours:.1f}x\trelative error {error:.0e}"
        )


if __name__ == "__main__":
    source = parser(__doc__).parse_args().data
    with limit_threads(1), tempfile.TemporaryDirectory() as scratch:
        parcellation(source, Path(scratch))
        geodesic(source)
