"""What users stored with commit 55f80c5 opens whole, and can be cleaned again."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import metaclean
from tests.bids.trees import series_of
from tests.routes.study import (
    CORRECTIONS,
    assert_cleaned,
    cleaned_in,
    command,
    connectome_of,
    correlations,
    expected_series,
    mixing_of,
    only,
    read_matrix,
    record_of,
    status_of,
    write_noise,
)

pytestmark = pytest.mark.usefixtures("study")

RUN_ICA = Path("out/rest.ica")
BIDS_ICA = Path("derivative/sub-01/func/sub-01_task-rest_space-T1w.ica")
FEAT_ICA = Path("rest.feat/filtered_func_data.ica")
ATLAS = "atlas-slabs_space-T1w_dseg.nii.gz"
EVERY, STEADY = np.arange(40), np.arange(2, 40)
KEPT = np.setdiff1d(STEADY, [20, 31])


def motion_regressors():
    motion = np.loadtxt("raw/motion.par")
    linear = np.hstack([motion, np.diff(motion, axis=0, prepend=motion[:1])])
    linear = (linear - linear.mean(axis=0)) / linear.std(axis=0)
    return np.hstack([linear, linear**2])


def assert_run_is_cleaned(noise):
    model = {"rows": STEADY, "confounds": motion_regressors()}
    assert_cleaned(cleaned_in("out"), "raw/rest.nii.gz", RUN_ICA, noise, **model)
    assert record_of(cleaned_in("out"))["noise_components"] == noise


def assert_derivative_is_cleaned(noise):
    bold = only("fmriprep", "*bold.nii.gz")
    csf = pd.read_table(only("fmriprep", "*.tsv"))[["csf"]].to_numpy()
    assert_cleaned(cleaned_in("derivative"), bold, BIDS_ICA, noise, KEPT, confounds=csf)
    expected = correlations(expected_series(bold, BIDS_ICA, noise, KEPT, csf), ATLAS)
    np.testing.assert_allclose(read_matrix(only("derivative", "*relmat.tsv")), expected, atol=2e-4)


@pytest.mark.parametrize("ica", [RUN_ICA, BIDS_ICA, FEAT_ICA], ids=["run", "bids", "fix"])
def test_decompositions_open_and_get_a_report(ica):
    found = metaclean.read_decomposition(ica)
    assert found.t_r == 2
    np.testing.assert_allclose(found.mixing, mixing_of(ica), atol=1e-6)
    maps = nib.load(ica / "melodic_IC.nii.gz").get_fdata()
    np.testing.assert_array_equal(np.moveaxis(found.mask.place(found.maps), 0, -1), maps)
    command("report", ica, "-o", "page.html")
    assert "<html" in Path("page.html").read_text()


def test_a_run_is_cleaned_again_as_it_was_and_with_new_corrections():
    before = series_of(cleaned_in("out"))
    command("review", RUN_ICA, "--apply")
    np.testing.assert_allclose(series_of(cleaned_in("out")), before, atol=0.01)
    assert_run_is_cleaned([1, 3, 4])
    command("review", RUN_ICA, "--apply", "--labels", write_noise("mine.txt", [2, 6]))
    assert_run_is_cleaned([2, 6])


def test_the_same_run_command_keeps_the_decomposition_and_its_corrections():
    stored = [(RUN_ICA / name).read_bytes() for name in ("melodic_mix", CORRECTIONS)]
    flags = "--mask raw/mask.nii.gz --motion raw/motion.par --dummy-scans 2 --dim 6 --mode soft"
    command("run", "raw/rest.nii.gz", "-o", "out", "--no-report", *flags.split())
    assert [(RUN_ICA / name).read_bytes() for name in ("melodic_mix", CORRECTIONS)] == stored
    assert_run_is_cleaned([1, 3, 4])


def test_another_run_of_that_name_is_refused():
    Path("other").mkdir()
    other = Path("rest.feat/filtered_func_data.nii.gz").rename("other/rest.nii.gz")
    (RUN_ICA / CORRECTIONS).unlink()
    before = cleaned_in("out").read_bytes()
    assert status_of("run", other, "-o", "out", "--dim", 6, "--no-report") == 1
    assert cleaned_in("out").read_bytes() == before


def test_a_derivative_is_cleaned_again_with_its_connectome():
    assert_derivative_is_cleaned(record_of(cleaned_in("derivative"))["noise_components"])
    command("review", BIDS_ICA, "--apply", "--labels", write_noise("mine.txt", [2, 6]))
    assert_derivative_is_cleaned([2, 6])


def test_the_same_bids_command_keeps_the_decomposition_and_takes_corrections():
    stored = (BIDS_ICA / "melodic_mix").read_bytes()
    write_noise(BIDS_ICA / CORRECTIONS, [1, 5])
    flags = f"--dim 6 --confounds csf --fd-threshold 0.5 --mode soft --atlas {ATLAS} --no-report"
    command("bids", "fmriprep", "derivative", "participant", "--nprocs", 1, *flags.split())
    assert (BIDS_ICA / "melodic_mix").read_bytes() == stored
    assert_derivative_is_cleaned([1, 5])


def test_a_derivative_is_summarised():
    stored = record_of(cleaned_in("derivative"))
    command("bids", "fmriprep", "derivative", "group")
    [table] = Path("derivative").glob("*.tsv")
    [removed] = pd.read_table(table)["variance_removed"]
    assert removed == pytest.approx(stored["variance_removed"], abs=1e-3)


@pytest.mark.parametrize(("folder", "rows"), [("out", STEADY), ("derivative", KEPT)])
def test_connectomes_leave_out_the_volumes_that_old_records_name(folder, rows):
    cleaned = cleaned_in(folder)
    image = nib.load(cleaned)
    varies = image.get_fdata().std(axis=-1) > 0
    regions = np.zeros(varies.shape, np.int16)
    regions[varies] = 1 + np.arange(varies.sum()) % 3
    nib.Nifti1Image(regions, image.affine).to_filename("own.nii")
    expected = correlations(series_of(cleaned)[rows], "own.nii")
    np.testing.assert_allclose(connectome_of(cleaned, "own.nii", "matrix"), expected, atol=2e-4)


def test_fix_knows_its_own_files_and_cleans_again():
    bold, cleaned = "rest.feat/filtered_func_data.nii.gz", only("rest.feat", "*clean.nii.gz")
    stored, mixing = series_of(cleaned), mixing_of(FEAT_ICA)
    command("fix", "-a", "rest.feat/hand_labels_noise.txt")
    assert_cleaned(cleaned, bold, FEAT_ICA, [2, 5, 6], EVERY)
    command("fix", "-a", "rest.feat/fix4melview_metaclean_thr20.txt")
    np.testing.assert_allclose(series_of(cleaned), stored, atol=0.01)
    command("fix", "rest.feat", "--threshold", 20)
    np.testing.assert_array_equal(mixing_of(FEAT_ICA), mixing)


def test_an_adapted_model_gives_the_same_probabilities():
    stored = pd.read_table("site_labels/metaclean_components.tsv")
    model = json.loads(Path("site_labels/metaclean_labels.json").read_text())["model"]
    assert model["head"] == "site"
    for name in (CORRECTIONS, "metaclean_components.tsv"):
        (RUN_ICA / name).unlink()
    result = metaclean.label(RUN_ICA, "again", model="site.safetensors")
    np.testing.assert_allclose(result.labels.p_signal, stored.p_signal, atol=2e-3)


def test_a_manifest_gives_the_same_components_and_scores():
    command("evaluate", "manifest.toml", "--model", "site.safetensors", "-o", "again")
    found, stored = (pd.read_table(f"{folder}/predictions.tsv") for folder in ("again", "scores"))
    columns = ["dataset", "run", "component", "is_signal", "setting"]
    pd.testing.assert_frame_equal(found[columns], stored[columns])
    np.testing.assert_allclose(found.p_signal, stored.p_signal, atol=0.01)


def test_an_encoder_gives_the_same_features():
    stored = np.load("encoded.npz")
    encoder = metaclean.load_encoder("encoder.safetensors").set_params(t_r=1.5)
    features = encoder.transform(list(stored["runs"]))
    np.testing.assert_allclose(features, stored["features"], atol=1e-4)
