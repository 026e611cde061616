import shutil

import nibabel as nib
import numpy as np
import pytest
from fsl.data.fixlabels import loadLabelFile
from hypothesis import given
from hypothesis import strategies as st

from metaclean.clean.temporal import running_line_highpass
from metaclean.cli import main
from tests.bids.trees import TR, make_feat, regress, save_cifti, series_of

LABELS, CLEANED = "fix4melview_metaclean_thr20.txt", "filtered_func_data_clean.nii.gz"


def fix(*arguments):
    return main(["fix", *map(str, arguments)])


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = make_feat(tmp_path_factory.mktemp("fix") / "rest.feat")
    assert fix("-c", folder, "--threshold", 20) == 0
    return folder


@pytest.fixture
def feat(labelled, tmp_path):
    return shutil.copytree(labelled, tmp_path / "rest.feat")


def line_by_line(columns, t_r, cutoff):
    """FSL's filter as it is described: a weighted straight line around each volume."""
    times, sigma, out = np.arange(len(columns)), cutoff / (2 * t_r), np.array(columns)
    for now in times if cutoff >= 0 else ():
        near = np.abs(times - now) <= (int(3 * sigma) if cutoff else len(times))
        weights = np.exp(-0.25 * ((times[near] - now) / (sigma or np.inf)) ** 2)
        out[now] -= np.polyfit(times[near] - now, columns[near], 1, w=weights)[1]
    return out - out.mean(axis=0)


def fix_motion(feat, cutoff):
    def standard(columns):
        return (columns - columns.mean(axis=0)) / columns.std(axis=0, ddof=1)

    six = np.loadtxt(feat / "mc" / "prefiltered_func_data_mcf.par")
    twelve = standard(np.hstack([six, np.vstack([np.zeros(6), np.diff(six, axis=0)])]))
    return line_by_line(standard(np.hstack([twelve, twelve**2])), TR, cutoff)


def components(feat):
    mixing = np.loadtxt(feat / "filtered_func_data.ica" / "melodic_mix")
    numbers = loadLabelFile(str(feat / LABELS), returnIndices=True)[2]
    return mixing, np.isin(np.arange(mixing.shape[1]) + 1, numbers)


@given(st.integers(0, 999), st.sampled_from([-1, 0, 7, 33.3, 2000]), st.integers(12, 40))
def test_highpass_is_fsls(seed, cutoff, length):
    columns = np.random.default_rng(seed).normal(5, 1, (length, 2)).cumsum(axis=0)
    expected = line_by_line(columns, TR, cutoff)
    np.testing.assert_allclose(running_line_highpass(columns, TR, cutoff), expected, atol=1e-8)


def test_label_file_is_as_fixs_tools_read_it(labelled):
    lines = (labelled / LABELS).read_text().splitlines()
    _, noise = components(labelled)
    assert lines[0] == "filtered_func_data.ica" and len(lines) == len(noise) + 2
    assert lines[-1] == str((np.flatnonzero(noise) + 1).tolist()) and 0 < noise.sum() < len(noise)
    assert [float(line.split(",")[-1]) < 0.2 for line in lines[1:-1]] == noise.tolist()
    assert not (labelled / CLEANED).exists()


@pytest.mark.parametrize(
    ("flags", "cutoff"),
    [("", None), ("-A", None), ("-m", 60), ("-m -h 25 -A", 25), ("-m -h 0", 0), ("-m -h -1", -1)],
)
def test_cleaning_is_fixs(feat, flags, cutoff):
    assert fix("-a", feat / LABELS, *flags.split()) == 0
    before, (mixing, noise) = series_of(feat / "filtered_func_data.nii.gz"), components(feat)
    motion = None if cutoff is None else fix_motion(feat, cutoff)
    expected = regress(before, mixing, noise, motion, "-A" in flags)
    np.testing.assert_allclose(series_of(feat / CLEANED), expected, atol=0.01)
    residual = regress(expected, mixing, ~noise, None if "-A" in flags else motion, True)
    residual = residual.std(axis=0, ddof=1)
    scale = nib.load(feat / "filtered_func_data_clean_vn.nii.gz").get_fdata().ravel()
    np.testing.assert_allclose(scale, residual, atol=0.01)
    assert nib.load(feat / CLEANED).header.get_zooms()[3] == TR


def test_extra_confounds_and_cifti_are_filtered_alike(feat):
    volume = series_of(feat / "filtered_func_data.nii.gz")
    surface = volume[:, volume.all(axis=0)][:, ::50]
    save_cifti(feat / "Atlas.dtseries.nii", surface)
    extra = np.random.default_rng(0).normal(size=(len(volume), 2)).cumsum(axis=0)
    np.savetxt(feat / "extra.txt", extra)
    assert fix("-a", feat / LABELS, "-x", feat / "extra.txt") == 0
    filtered = line_by_line(surface, TR, 60) + surface.mean(axis=0)
    expected = regress(filtered, *components(feat), line_by_line(extra, TR, 60))
    np.testing.assert_allclose(series_of(feat / "Atlas_clean.dtseries.nii"), expected, atol=0.01)


def test_all_stages_keep_the_folders_decomposition_and_corrections(feat):
    mixing = (feat / "filtered_func_data.ica" / "melodic_mix").read_bytes()
    (feat / "filtered_func_data.ica" / "metaclean_corrections.txt").write_text("[2, 3]\n")
    assert fix(feat, "--threshold", 20, "--seed", 9, "-m") == 0
    assert (feat / "filtered_func_data.ica" / "melodic_mix").read_bytes() == mixing
    assert np.flatnonzero(components(feat)[1]).tolist() == [1, 2]
    assert fix(feat, "--threshold", 20) == 0  # our own cleaned run may be replaced


def test_folder_that_must_stay_untouched(tmp_path):
    feat = make_feat(tmp_path / "rest.feat", highpass=-100)
    before = sorted(feat.rglob("*"))
    assert fix(feat, "-m", "--threshold", 20, "-o", tmp_path / "out") == 0
    assert sorted(feat.rglob("*")) == before
    expected = regress(
        series_of(feat / "filtered_func_data.nii.gz"),
        *components(tmp_path / "out"),
        fix_motion(feat, -1),
    )
    np.testing.assert_allclose(series_of(tmp_path / "out" / CLEANED), expected, atol=0.01)


def test_two_folders_cannot_share_an_output(feat, labelled, tmp_path, capsys):
    assert fix("-a", feat / LABELS, "-o", tmp_path / "out") == 0
    assert fix("-a", labelled / LABELS, "-o", tmp_path / "out") == 1
    assert f"results of {feat}" in capsys.readouterr().err


def test_edited_labels_and_fixs_own_results_are_not_overwritten(feat, capsys):
    (feat / LABELS).write_text("[1]\n")
    assert fix(feat, "--threshold", 20) == 1
    assert "edited" in capsys.readouterr().err and (feat / LABELS).read_text() == "[1]\n"
    (feat / CLEANED).write_text("FIX's")
    assert fix("-a", feat / LABELS) == 1
    assert "--overwrite" in capsys.readouterr().err and (feat / CLEANED).read_text() == "FIX's"
    assert fix("-a", feat / LABELS, "--overwrite") == 0


@pytest.mark.parametrize(
    ("flags", "removed", "message"),
    [
        ("-m", "design.fsf", "-h -1 if there was no filter"),
        ("-m", "mc/prefiltered_func_data_mcf.par", "mcf.par"),
        ("", "filtered_func_data.nii.gz", "holds no filtered_func_data"),
        ("-h 0.01", None, "period in seconds"),
        ("typo.RData 20", None, "no such model file"),
        ("Standard.RData high", None, "THRESHOLD"),
        ("Standard.RData 20 30", None, "one argument too many"),
        ("-m -h 0.01", None, "period in seconds"),
        ("--model Standard.RData", None, "metaclean adapt"),
    ],
)
def test_bad_input_writes_nothing(feat, capsys, flags, removed, message):
    if removed:
        (feat / removed).unlink()
    before = sorted(feat.rglob("*"))
    assert fix(feat, *flags.split()) == 1
    assert message in capsys.readouterr().err
    assert sorted(feat.rglob("*")) == before
