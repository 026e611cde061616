"""A small run with known sources, and ways to save and compare it."""

import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.optimize import linear_sum_assignment

from metaclean.core.structures import Grid, Mask, Run

ROOT = Path(__file__).resolve().parents[2]
SHAPE = (18, 20, 16)
AFFINE = np.array([[-8.0, 0, 0, 70], [0, 8, 0, -90], [0, 0, 8, -50], [0, 0, 0, 1]])
TR = 1.7


def radius(shape=SHAPE):
    """0 at the centre of the grid, and 1 at the middle of its faces."""
    return np.linalg.norm(
        np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=0
    )


BRAIN = radius() < 0.9


def make_volumes(n_volumes=60, n_sources=5, seed=0):
    """Whole-numbered (x, y, z, time) data, zero outside ``BRAIN``, and its time courses."""
    rng = np.random.default_rng(seed)
    size = (n_sources, BRAIN.sum())
    maps = (rng.random(size) < 0.04) * rng.uniform(15, 40, size)
    courses = rng.normal(size=(n_volumes, n_sources))
    series = 1000 + courses @ maps + 8 * rng.normal(size=(n_volumes, size[1]))
    volumes = np.zeros((*SHAPE, n_volumes), np.float32)
    volumes[BRAIN] = series.T.round()
    return volumes, courses


def as_run(volumes, dummy_scans=0):
    mask = Mask(Grid(SHAPE, AFFINE), BRAIN)
    series = volumes.reshape(-1, volumes.shape[3], order="F")[mask.index].T.copy()
    return Run(series, mask, TR, dummy_scans)


def save(path, values, affine=AFFINE, tr=TR, unit="sec"):
    image = nib.Nifti1Image(values.astype("u1") if values.dtype == bool else values, affine)
    if values.ndim == 4:
        image.header["pixdim"][4] = tr
        image.header.set_xyzt_units("mm", unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


def load(path):
    return nib.load(path).get_fdata()


def write(path, text):
    path.write_bytes(text.encode())
    return path


def matched_correlations(first, second):
    """|r| of the best one-to-one pairing of two sets of columns."""
    count = first.shape[1]
    correlations = np.abs(np.corrcoef(first.T, second.T)[:count, count:])
    return correlations[linear_sum_assignment(-correlations)]


def soft_reference(series, mixing, noise):
    """Soft cleaning of (volumes, voxels), by least squares in float64."""
    design = np.column_stack([mixing - mixing.mean(axis=0), np.ones(len(mixing))])
    weights = np.linalg.lstsq(design, series.astype(float))[0]
    return series - design[:, noise] @ weights[noise]


def contents(folder):
    """Every file under ``folder``, hidden ones too, with its bytes."""
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def components(ica_dir):
    """A MELODIC folder's files, but for the record, which says where the run lies from there."""
    return {name: data for name, data in contents(ica_dir).items() if name != "metaclean_ica.json"}


def start_command(*arguments, prelude=""):
    """``metaclean`` as a process of its own, after the Python statements in ``prelude``."""
    script = f"{prelude}\nfrom metaclean.cli import console\nconsole()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)
