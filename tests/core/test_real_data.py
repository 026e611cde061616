"""Against FSL's own results, and on files as other packages wrote them."""

import json

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.clean.regressors import framewise_displacement
from metaclean.ica.pica import probabilistic_ica
from metaclean.io.bold import load_run
from metaclean.io.confounds import count_non_steady, find_confounds, read_confounds
from metaclean.io.labels import read_labels
from metaclean.io.motion import read_motion
from tests.core.samples import load, matched_correlations, write

RUNS = ["forrest", "happy", "opennft", "pyneal", "pynealslab"]


@pytest.mark.parametrize(("name", "seed"), [*((name, 0) for name in RUNS), ("happy", 1)])
def test_ica_agrees_with_melodic(name, seed, shared_data):
    folder = shared_data / "runs" / name
    ours = probabilistic_ica(load_run(folder / "bold.nii.gz").run, seed=seed).decomposition
    theirs = metaclean.read_decomposition(folder / "plain.ica")
    assert len(ours) == pytest.approx(len(theirs), rel=0.1)
    assert np.median(matched_correlations(ours.mixing, theirs.mixing)) >= 0.95

    np.testing.assert_array_equal(ours.mask.volume, theirs.mask.volume)
    similarity = np.corrcoef(ours.mixing.T, theirs.mixing.T)[: len(ours), len(ours) :]
    pairs = np.argwhere(np.abs(similarity) > 0.99)
    scales = [ours.maps[i].std() / theirs.maps[j].std() for i, j in pairs]
    assert np.median(scales) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("mode", ["soft", "aggressive"])
def test_cleaning_equals_fsl_regfilt(mode, shared_data, tmp_path):
    folder, ica = shared_data / "formats/regfilt", shared_data / "runs/opennft/plain.ica"
    labels, out = write(tmp_path / "noise.txt", "1,2,3,5,8,13"), tmp_path / "out.nii.gz"
    metaclean.clean_run(
        folder / "bold.nii.gz", ica, labels, out, mask=folder / "mask.nii.gz", mode=mode
    )
    expected = load(folder / f"{mode}.nii.gz")
    assert np.abs(load(out) - expected).max() < 1e-5 * expected.mean()


def test_a_preprocessed_run_goes_through(shared_data, tmp_path):
    bold = shared_data / "runs/rapidtide/bold.nii.gz"
    result = metaclean.run(bold, tmp_path, report=False)
    cleaned, source = nib.load(result.files.out_file), nib.load(bold)
    assert 0 < result.labels.noise.sum() < len(result.labels)
    assert cleaned.header.get_zooms() == source.header.get_zooms()
    np.testing.assert_allclose(cleaned.get_fdata().mean(3), source.get_fdata().mean(3), atol=0.01)


def test_fsls_folders_are_labelled(shared_data, tmp_path):
    result = metaclean.label(shared_data / "runs/pyneal/plain.ica", tmp_path)
    assert len(result.labels) == 35
    assert json.loads((tmp_path / "metaclean_labels.json").read_text())["tr"] == 2


@pytest.mark.parametrize(
    ("name", "count", "noise"),
    [
        ("fix4melview_toy_thr20.txt", 20, [*range(1, 9), 19, 20]),
        ("hand_labels_noise.txt", 20, [*range(1, 9), 19, 20]),
        ("zero_based_AROMAnoiseICs.csv", 24, [*range(1, 8), 12, 13, 14, 17, 21, 24]),
    ],
)
def test_label_files(name, count, noise, shared_data):
    labels = read_labels(shared_data / "formats/labels" / name, np.ones((3, count)))
    assert labels.noise_numbers == noise


@pytest.mark.parametrize(
    ("pattern", "order", "in_degrees"),
    [
        ("fsl/*", [0, 1, 2, 3, 4, 5], False),
        ("spm/*", [3, 4, 5, 0, 1, 2], False),
        ("hcp/*", [3, 4, 5, 0, 1, 2], True),
        ("afni/*", [1, 2, 0, 4, 5, 3], True),
    ],
)
def test_motion_files(pattern, order, in_degrees, shared_data):
    paths = list((shared_data / "formats/motion").glob(pattern))
    assert paths
    for path in paths:
        expected = np.loadtxt(path)[:, order]
        expected[:, :3] *= np.pi / 180 if in_degrees else 1
        np.testing.assert_allclose(read_motion(path, len(expected)), expected)


def test_motion_from_confounds_gives_fmripreps_own_displacement(shared_data):
    paths = list((shared_data / "formats").rglob("*confounds*.tsv"))
    assert len(paths) == 5
    for path in paths:
        table = read_confounds(path)
        name = "framewise_displacement" if "trans_x" in table else "FramewiseDisplacement"
        ours = framewise_displacement(read_motion(path, len(table)))
        # nilearn has raised a few values in its sample, to test censoring.
        assert np.percentile(np.abs(ours - table.numbers(name))[1:], 80) < 1e-4, path.name


def test_confounds_are_found_for_every_output_space(shared_data):
    runs = list((shared_data / "formats").rglob("*desc-preproc_bold.nii.gz"))
    assert len(runs) >= 3
    for bold in runs:
        path = find_confounds(bold)
        assert count_non_steady(read_confounds(path)) == path.read_text().count("non_steady_state")
