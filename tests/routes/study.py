"""What the tests of routes share: commands, labels on disk, and cleaning as plain numpy."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from metaclean.cli import main
from tests.bids.trees import DUMMIES, N_VOLUMES, regress, series_of

DIM = 9
SOFT = ["--dim", DIM, "--mode", "soft"]
QUICK = [*SOFT, "--no-report"]
SETTINGS = {"dim": DIM, "mode": "soft"}
CORRECTIONS = "metaclean_corrections.txt"
CENSORED = [20, 41]  # the steady volumes that moved more than 0.5 mm
STEADY = np.arange(DUMMIES, N_VOLUMES)
KEPT = np.setdiff1d(STEADY, CENSORED)


def status_of(*arguments):
    return main([*map(str, arguments), "--quiet"])


def command(*arguments):
    assert status_of(*arguments) == 0


def only(folder, pattern):
    [path] = Path(folder).rglob(pattern)
    return path


def cleaned_in(folder):
    return only(folder, "*desc-metaclean_bold.nii.gz")


def record_of(image):
    image = Path(image)
    return json.loads(image.with_name(f"{image.name.split('.')[0]}.json").read_text())


def contents(folder):
    """The bytes of every file that a user would see."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        str(path): (folder / path).read_bytes()
        for path in paths
        if not any(part.startswith(".") for part in path.parts)
    }


def write_noise(path, numbers):
    Path(path).write_text(f"{[int(number) for number in numbers]}\n")
    return path


def listed_noise(labels_file):
    """The last line of a label file in FIX's format."""
    return json.loads(Path(labels_file).read_text().splitlines()[-1])


def model_noise(ica):
    return listed_noise(Path(ica, "metaclean_labels.txt"))


def mixing_of(ica):
    return np.loadtxt(Path(ica, "melodic_mix"))


def expected_series(bold, ica, numbers, rows=STEADY, confounds=None, aggressive=False):
    """The volumes ``rows`` of ``bold``, cleaned by a fit to those volumes alone."""
    mixing = mixing_of(ica)
    noise = np.isin(np.arange(mixing.shape[1]) + 1, numbers)
    confounds = None if confounds is None else confounds[rows]
    return regress(series_of(bold)[rows], mixing[rows], noise, confounds, aggressive)


def assert_cleaned(cleaned, bold, ica, numbers, rows=STEADY, **model):
    """Each voxel's mean may be that of the fitted volumes or of all steady ones."""
    found = series_of(cleaned)[rows]
    expected = expected_series(bold, ica, numbers, rows, **model)
    np.testing.assert_allclose(found - found.mean(0), expected - expected.mean(0), atol=0.02)
    means = expected.mean(0), series_of(bold)[rows[0] :].mean(0)
    assert any(np.allclose(found.mean(0), mean, atol=0.02) for mean in means)


def correlations(series, atlas):
    regions = nib.load(atlas).get_fdata().ravel()
    return np.corrcoef([series[:, regions == code].mean(1) for code in np.unique(regions)[1:]])


def read_matrix(path):
    return pd.read_table(path, index_col="Node").to_numpy()


def connectome_of(cleaned, atlas, out, *flags):
    command("connectome", cleaned, "--atlas", atlas, "-o", out, "--no-figure", *flags)
    return read_matrix(only(out, "*_relmat.tsv"))


def run_workflow(workflow, base_dir):
    """Each node's outputs."""
    workflow.base_dir = str(base_dir)
    workflow.config["execution"]["crashdump_dir"] = str(base_dir)
    return {node.name: node.result.outputs for node in workflow.run().nodes}
