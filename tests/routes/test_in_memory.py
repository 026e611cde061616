"""Images, arrays and data frames give what their files do."""

import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import metaclean
from tests.bids.trees import DUMMIES, MOTION, N_VOLUMES, TR, series_of
from tests.routes.study import DIM, KEPT, SETTINGS, STEADY, assert_cleaned, mixing_of, only

IS_NOISE = np.isin(np.arange(DIM) + 1, [2, 5])
WORDS = ["unknown", *np.where(IS_NOISE, "noise", "signal")[1:].tolist()]
LABELS = {
    "numbers": [2, 5],
    "array of numbers": np.array([5, 2]),
    "booleans": IS_NOISE.tolist(),
    "array of booleans": IS_NOISE,
    "words": WORDS,
    "frame": pd.DataFrame({"component": np.arange(DIM) + 1, "label": WORDS}).iloc[::-1],
}
TIMING = {"tr": TR, "dummy_scans": DUMMIES}


def in_memory(path):
    """An image that has no file, and so no sidecar."""
    image = nib.load(path)
    return nib.Nifti1Image(image.get_fdata(dtype="f4"), image.affine, image.header)


def saved(image):
    image.to_filename("saved.nii")
    return "saved.nii"


def test_run_and_decompose_take_images(scan):
    bold, options = in_memory(scan.bold), {"mask": in_memory(scan.mask), **TIMING}
    untouched = bold.get_fdata().copy()
    result = metaclean.run(bold, "out", **options, **SETTINGS)
    np.testing.assert_allclose(series_of(result.files.out_file), series_of(scan.cleaned), atol=0.01)
    assert result.files.report_file.is_file()
    ica = metaclean.decompose(bold, "x.ica", dim=DIM, **options)
    np.testing.assert_allclose(mixing_of(ica), mixing_of(scan.ica), atol=0.01)
    np.testing.assert_array_equal(np.asanyarray(bold.dataobj), untouched)


def test_a_second_image_does_not_replace_the_first_ones_results(people):
    options = {"report": False, **SETTINGS}
    first = metaclean.run(in_memory(people[0]), "out", **options).files.out_file
    before = first.read_bytes()
    with pytest.raises(metaclean.InputError):
        metaclean.run(in_memory(people[1]), "out", **options)
    assert first.read_bytes() == before


def test_a_loaded_image_that_was_changed_is_not_read_from_its_file_again(scan):
    bold = nib.load(scan.bold)
    doubled = nib.Nifti1Image(
        2 * bold.get_fdata(), bold.affine, bold.header, file_map=bold.file_map
    )
    metaclean.clean_run(doubled, scan.ica, scan.noise, "x.nii", mode="soft", **TIMING)
    np.testing.assert_allclose(series_of("x.nii"), 2 * series_of(scan.cleaned), atol=0.02)


@pytest.mark.parametrize("form", LABELS)
def test_labels_in_any_form(form, scan):
    metaclean.clean_run(scan.bold, scan.ica, LABELS[form], "x.nii", mode="soft")
    assert_cleaned("x.nii", scan.bold, scan.ica, [2, 5])


def test_an_empty_list_of_labels_removes_nothing(scan):
    metaclean.clean_run(scan.bold, scan.ica, [], "x.nii", mode="soft")
    np.testing.assert_allclose(series_of("x.nii"), series_of(scan.bold), atol=1e-3)


@pytest.mark.parametrize(
    "given",
    [
        {"labels": [0, 2]},
        {"labels": [DIM + 1]},
        {"labels": [True, False]},
        {"labels": IS_NOISE.astype(int)},
        {"labels": ["nose"] * DIM},
        {"labels": [0.2] * DIM},
        {"motion": np.zeros((N_VOLUMES - 9, 6))},
        {"motion": np.zeros((N_VOLUMES, 5))},
        {"confounds": np.ones((N_VOLUMES + 1, 2))},
        {"confounds": np.full((N_VOLUMES, 2), np.nan)},
        {"mask": np.ones((2, 2, 2))},
    ],
    ids=lambda given: next(iter(given)),
)
def test_wrong_values_get_a_message(given, scan, tmp_path):
    with pytest.raises(metaclean.InputError):
        metaclean.clean_run(scan.bold, scan.ica, out="x.nii", **{"labels": [2], **given})
    assert not list(tmp_path.iterdir())


def test_motion_as_an_array_a_frame_or_a_file(scan):
    frame = pd.read_table(scan.table)[MOTION]
    results = []
    for motion in (scan.table, frame, frame.to_numpy(), frame[MOTION[::-1]]):
        result = metaclean.clean_run(scan.bold, scan.ica, [2], "x.nii", motion=motion)
        assert result.dof_lost["motion"] == 24
        results.append(series_of("x.nii"))
        np.testing.assert_allclose(results[-1], results[0], atol=0.01)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_every_column_of_given_confounds_is_a_regressor(form, scan):
    columns = pd.read_table(scan.table)[["csf", "rot_x", "a_comp_cor_01"]]
    metaclean.clean_run(scan.bold, scan.ica, [2], "x.nii", confounds=form(columns), mode="soft")
    assert_cleaned("x.nii", scan.bold, scan.ica, [2], confounds=columns.to_numpy())


@pytest.fixture
def denoiser(scan):
    return metaclean.Denoiser(in_memory(scan.mask), t_r=TR, dummy_scans=DUMMIES, **SETTINGS)


def test_the_denoiser_gives_runs_result_and_writes_nothing(denoiser, scan, tmp_path):
    bold, beside = in_memory(scan.bold), sorted(scan.root.rglob("*"))
    cleaned = denoiser.fit_transform(bold)
    report = denoiser.generate_report()
    assert not list(tmp_path.iterdir()) and sorted(scan.root.rglob("*")) == beside

    np.testing.assert_allclose(series_of(saved(cleaned)), series_of(scan.cleaned), atol=0.01)
    np.testing.assert_array_equal(cleaned.affine, bold.affine)
    assert cleaned.header.get_zooms()[3] == TR
    np.testing.assert_allclose(denoiser.mixing_, mixing_of(scan.ica), atol=0.01)
    maps = nib.load(scan.ica / "melodic_IC.nii.gz").get_fdata()
    np.testing.assert_allclose(denoiser.components_img_.get_fdata(), maps, atol=0.05)
    assert list(denoiser.labels_.noise_numbers) == scan.noise
    np.testing.assert_array_equal(denoiser.sample_mask_, STEADY)
    report.save_as_html(tmp_path / "report.html")
    assert "<html" in (tmp_path / "report.html").read_text()


def test_the_denoiser_takes_confounds_and_labels(denoiser, scan):
    columns = pd.read_table(scan.table)[["csf", "white_matter"]]
    cleaned = denoiser.fit_transform(in_memory(scan.bold), confounds=columns, labels=WORDS)
    assert_cleaned(saved(cleaned), scan.bold, scan.ica, [2, 5], confounds=columns.to_numpy())


def test_transform_cleans_the_same_run_in_another_space(scan):
    denoiser = metaclean.Denoiser(scan.mask, fd_threshold=0.5, **SETTINGS).fit(scan.bold)
    np.testing.assert_array_equal(denoiser.sample_mask_, KEPT)
    coarse = nib.load(scan.bold).slicer[::2, ::2]
    coarse.to_filename("coarse.nii")
    assert_cleaned(saved(denoiser.transform(coarse)), "coarse.nii", scan.ica, scan.noise, KEPT)
    surface = only(scan.root, "*.dtseries.nii")
    denoiser.transform(nib.load(surface)).to_filename("x.dtseries.nii")
    assert_cleaned("x.dtseries.nii", surface, scan.ica, scan.noise, KEPT)


def test_transform_refuses_another_run(people):
    denoiser = metaclean.Denoiser(**SETTINGS).fit(people[0])
    for other in (people[1], nib.load(people[0]).slicer[..., :50]):
        with pytest.raises(metaclean.InputError):
            denoiser.transform(other)


def test_the_denoiser_survives_clone_and_pickle(denoiser, scan):
    bold = in_memory(scan.bold)
    expected = denoiser.fit_transform(bold).get_fdata()
    restored = pickle.loads(pickle.dumps(denoiser))
    np.testing.assert_array_equal(restored.transform(bold).get_fdata(), expected)
    twin = clone(denoiser)
    assert not hasattr(twin, "mixing_") and twin.get_params()["dim"] == DIM
    with pytest.raises(ValueError, match="fit"):
        twin.transform(bold)
    np.testing.assert_allclose(twin.fit_transform(bold).get_fdata(), expected, atol=0.01)
