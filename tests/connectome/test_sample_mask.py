"""Dummy scans and censored volumes stay out of every step after cleaning."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from metaclean import dynamic_fingerprint, extract_connectome
from metaclean.connectome.dynamic.timescales import analyse_timescale
from metaclean.connectome.estimators import edges
from metaclean.connectome.filtering import whiten
from metaclean.connectome.pairing import all_pairs
from metaclean.core.errors import InputError
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.names import sidecar_path
from tests.connectome.cohorts import write_cohort

DUMMY, CENSORED = 3, [3, 20, 21, 22, 50, 79]
KEPT = np.setdiff1d(np.arange(DUMMY, 80), CENSORED)


@pytest.fixture
def spoiled(make_bold):
    def make(name="sub-01_bold.nii", size=1000):
        def spoil(values):
            values[..., [*range(DUMMY), *CENSORED]] += size

        bold = make_bold(name, edit=spoil)
        stated = {"NonSteadyStateVolumes": DUMMY, "CensoredVolumes": CENSORED}
        sidecar_path(bold).write_text(json.dumps(stated))
        return bold

    return make


def test_the_matrix_and_the_cohort_are_those_of_the_kept_volumes(tmp_path, spoiled, atlas):
    bold = spoiled()
    files = extract_connectome(bold, tmp_path / "out", atlas=atlas)
    values, codes = nib.load(bold).get_fdata(), nib.load(atlas).get_fdata()
    means = np.array([values[codes == code].mean(axis=0)[KEPT] for code in range(10, 90, 10)])
    matrix = pd.read_table(files.matrix_file, index_col=0)
    np.testing.assert_allclose(matrix, np.corrcoef(means), atol=1e-6)
    (files.folder / "list.tsv").write_text(
        f"participant_id\trun\tpath\ttr\n1\t1\t{files.timeseries_file.name}\t2\n"
    )
    for source in (files.folder, files.folder / "list.tsv"):
        cohort = read_cohort(source)
        np.testing.assert_allclose(cohort.series[0], means.T, atol=1e-4)
        np.testing.assert_array_equal(np.flatnonzero(cohort.kept(0)), KEPT - DUMMY)
    np.testing.assert_allclose(cohort.first_seconds(60).series[0], means.T[KEPT < 33], atol=1e-4)


@pytest.mark.parametrize("bandpass", [None, (0.01, 0.09)])
@pytest.mark.parametrize("prewhiten", [False, True])
def test_filters_spread_nothing_that_was_censored(tmp_path, spoiled, atlas, bandpass, prewhiten):
    options = {"atlas": atlas, "bandpass": bandpass, "prewhiten": prewhiten}
    for size in (0, 1000):
        files = extract_connectome(spoiled(f"sub-{size}_bold.nii", size), tmp_path, **options)
    cohort, sidecar = read_cohort(tmp_path), json.loads(files.record_file.read_text())
    np.testing.assert_allclose(*cohort.series, atol=1e-4)
    step = round(sidecar["RepetitionTime"] / 2)
    volumes = np.arange(sidecar["DroppedLeadingVolumes"], 80, step)
    np.testing.assert_array_equal(cohort.kept(0), np.isin(volumes, KEPT))


def test_prewhitening_is_least_squares_on_the_kept_time_points():
    rng = np.random.default_rng(0)
    series, kept = rng.normal(size=(300, 1)).cumsum(axis=0), rng.random(300) > 0.2
    white = whiten(series, 2, kept=kept)
    times = np.flatnonzero(kept[10:]) + 10
    lags = [series[times - lag, 0] for lag in range(1, white.orders[0] + 1)]
    design = np.column_stack([np.ones(len(times)), *lags])
    expected = series[times] - design @ np.linalg.lstsq(design, series[times])[0]
    np.testing.assert_allclose(white.series, expected, atol=1e-9)


def censor(cohort, points):
    series = tuple(np.delete(run, points, axis=0) for run in cohort.series)
    return replace(cohort, series=series, censored=(tuple(points),) * len(cohort))


def test_sliding_windows_keep_their_place_in_time(cohort):
    points = [2, 3, *range(40, 55)]  # the third window of 20 loses over half
    scale = analyse_timescale(censor(cohort, points), all_pairs(cohort), window=40, step=40)
    starts = [0, 20, 60, 80, 100]
    windows = [np.setdiff1d(np.arange(start, start + 20), points) for start in starts]
    frames = [[edges(np.corrcoef(run[own].T)) for own in windows] for run in cohort.series[:2]]
    block = np.corrcoef(*frames)[:5, 5:]
    assert scale.matrix[0, 0] == pytest.approx(block.mean(), abs=1e-5)
    best = np.unravel_index(block.argmax(), block.shape)
    assert scale.best_seconds[0, 0].tolist() == [2 * starts[frame] for frame in best]


def test_transients_bridge_censored_time_points(tmp_path, cohort):
    table = write_cohort(tmp_path, censor(cohort, [30, 31]))
    for path in tmp_path.glob("sub-*.tsv"):
        path.with_suffix(".json").write_text('{"CensoredTimePoints": [30, 31]}')
    summary = dynamic_fingerprint(table, tmp_path / "out", windows=[80], step=80, transients=True)
    assert summary["by_window"][0]["frames"] == 3  # 118 time points in a row would hold two
    path.with_suffix(".json").write_text('{"CensoredTimePoints": [500]}')
    with pytest.raises(InputError, match="do not fit the 118 rows"):
        read_cohort(table)


def test_images_and_arrays_serve_as_files_and_dummy_scans_add_no_motion(tmp_path, spoiled, atlas):
    bold = spoiled()
    image, labels = (nib.load(path) for path in (bold, atlas))
    motion = np.outer(np.arange(80), [0, 0, 0, 0.1, 0, 0])
    motion[:DUMMY, 3] = [9, -9, 9]
    expected = extract_connectome(bold, tmp_path / "files", atlas=atlas).matrix_file.read_text()
    files = extract_connectome(
        image,
        tmp_path / "images",
        atlas=nib.Nifti1Image(labels.get_fdata(), labels.affine),
        mask=nib.Nifti1Image(np.ones(labels.shape), labels.affine),
        motion=motion,
    )
    assert files.matrix_file.read_text() == expected
    sidecar = json.loads(files.record_file.read_text())
    assert sidecar["MeanFramewiseDisplacement"] == pytest.approx(0.1)
    kept = nib.Nifti1Image(image.get_fdata()[..., KEPT], image.affine)
    assert extract_connectome(kept, tmp_path, atlas=labels).matrix_file.read_text() == expected


def test_a_confounds_table_without_motion_gives_no_displacement(tmp_path, spoiled, atlas):
    table = (bold := spoiled()).with_name("sub-01_desc-confounds_timeseries.tsv")
    pd.DataFrame({"global_signal": np.arange(80)}).to_csv(table, sep="\t", index=False)
    files = extract_connectome(bold, tmp_path / "out", atlas=atlas)
    assert json.loads(files.record_file.read_text()).get("MeanFramewiseDisplacement") is None
