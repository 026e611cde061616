"""``metaclean clean``"""

import shutil

import nibabel as nib
import numpy as np
import pytest

import metaclean
from tests.core.samples import BRAIN, load, save, soft_reference, write


@pytest.fixture
def arguments(sample, tmp_path):
    def build(bold=sample.bold, ica=sample.ica, labels=sample.labels, out=tmp_path / "out.nii.gz"):
        return "clean", bold, "--ica", ica, "--labels", labels, "-o", out, "--mode", "soft"

    return build


def test_the_mode_and_the_cost_are_reported(sample, tmp_path, arguments, command):
    printed = command(*arguments()).out
    before, after = sample.volumes[BRAIN], load(tmp_path / "out.nii.gz")[BRAIN]
    assert f"Soft cleaning removed {1 - after.var(1).sum() / before.var(1).sum():.1%}" in printed
    assert "noise components: 2; 58 are left" in printed
    assert b"soft" in nib.load(tmp_path / "out.nii.gz").header["descrip"].item()


def test_without_a_mask_every_voxel_is_cleaned(sample, tmp_path, arguments, command):
    volumes = sample.volumes + 5 * sample.mixing[:, 0].astype("f4")
    bold, out = save(tmp_path / "bold.nii", volumes), tmp_path / "out.nii.gz"
    expected = soft_reference(volumes.reshape(-1, 60).T, sample.mixing, sample.noise).T
    command(*arguments(bold))
    np.testing.assert_allclose(load(out).reshape(-1, 60), expected, atol=1e-3)
    command(*arguments(bold), "--mask", sample.mask)
    np.testing.assert_allclose(load(out)[BRAIN], expected[BRAIN.ravel()], atol=1e-3)
    assert not load(out)[~BRAIN].any()


def test_another_space_can_be_cleaned_with_supplied_time_courses(sample, tmp_path):
    volumes = sample.volumes[6:10, 8:11, 7:9]
    bold, out = save(tmp_path / "other.nii", volumes, np.eye(4)), tmp_path / "out.nii"
    np.savetxt(tmp_path / "mixing.tsv", sample.courses, delimiter="\t", header="a\tb\tc\td\te")
    metaclean.clean_run(bold, tmp_path / "mixing.tsv", sample.labels, out, mode="soft")
    expected = soft_reference(volumes.reshape(-1, 60).T, sample.courses, sample.noise)
    np.testing.assert_allclose(load(out).reshape(-1, 60).T, expected, atol=1e-3)


def test_motion_and_drifts_are_removed_with_the_noise(sample, tmp_path):
    motion, out = np.random.default_rng(0).normal(size=(60, 6)), tmp_path / "out.nii"
    np.savetxt(tmp_path / "motion.par", motion)
    result = metaclean.clean_run(
        sample.bold,
        sample.ica,
        sample.labels,
        out,
        motion=tmp_path / "motion.par",
        highpass=100,
        mode="soft",
    )
    assert result.dof_lost == {"high-pass": 2, "motion": 24, "noise components": 2}
    drift = np.cos(np.pi * (np.arange(60) + 0.5) / 60)
    cleaned = load(out)[BRAIN] - sample.volumes[BRAIN].mean(axis=1, keepdims=True)
    assert np.abs(cleaned @ np.column_stack([motion, drift])).max() < 0.05


def test_no_noise_gives_the_same_data_and_a_warning(sample, tmp_path, arguments, command):
    printed = command(*arguments(labels=write(tmp_path / "none.txt", "[]")))
    assert "no component is noise" in printed.err
    np.testing.assert_array_equal(load(tmp_path / "out.nii.gz"), sample.volumes)


def test_no_signal_gives_a_warning(tmp_path, arguments, command):
    printed = command(*arguments(labels=write(tmp_path / "all.txt", "1,2,3,4,5")))
    assert "no component is signal" in printed.err


def test_a_single_time_course(sample, tmp_path, arguments, command):
    np.savetxt(tmp_path / "mix", sample.mixing[:, 0])
    printed = command(*arguments(ica=tmp_path / "mix", labels=write(tmp_path / "one.txt", "1")))
    assert "degenerate" in printed.err
    expected = soft_reference(sample.volumes[BRAIN].T, sample.mixing[:, :1], [0])
    np.testing.assert_allclose(load(tmp_path / "out.nii.gz")[BRAIN].T, expected, atol=1e-3)


def test_time_courses_that_lack_the_dummy_scans(sample, tmp_path, arguments, command, refused):
    np.savetxt(tmp_path / "mix", sample.mixing[3:])
    message = refused(*arguments(ica=tmp_path / "mix"))
    assert "57 time points" in message
    assert "--dummy-scans 3" in message
    command(*arguments(ica=tmp_path / "mix"), "--dummy-scans", 3)
    cleaned, series = load(tmp_path / "out.nii.gz")[BRAIN].T, sample.volumes[BRAIN].T
    np.testing.assert_array_equal(cleaned[:3], series[:3])
    expected = soft_reference(series[3:], sample.mixing[3:], sample.noise)
    np.testing.assert_allclose(cleaned[3:], expected, atol=1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_non_finite_voxels_become_zero_and_are_counted(sample, tmp_path, arguments, command):
    volumes = sample.volumes.copy()
    volumes[9, 9, 8, 0], volumes[9, 10, 8, 55] = np.inf, np.nan
    assert "2 voxels with non-finite" in command(*arguments(save(tmp_path / "b.nii", volumes))).err
    cleaned = load(tmp_path / "out.nii.gz")
    assert np.isfinite(cleaned).all()
    assert not cleaned[9, 9:11, 8].any()


def test_the_sidecars_tr_reaches_the_header(sample, tmp_path, arguments, command):
    write(tmp_path / "b.json", '{"RepetitionTime": 2.5}')
    command(*arguments(save(tmp_path / "b.nii", sample.volumes, tr=1)))
    assert nib.load(tmp_path / "out.nii.gz").header.get_zooms()[3] == 2.5


def test_labels_of_another_decomposition_are_refused(sample, tmp_path, arguments, refused):
    other = metaclean.decompose(sample.bold, tmp_path / "other.ica", dim=5, dummy_scans=1)
    result = metaclean.label(other)
    for labels in (result.labels_file, result.components_file):
        assert "another decomposition" in refused(*arguments(labels=labels))


def test_bad_input_is_named(sample, tmp_path, arguments, refused):
    truncated = tmp_path / "cut.nii.gz"
    truncated.write_bytes(sample.bold.read_bytes()[:-9000])
    short = save(tmp_path / "short.nii", sample.volumes[..., :50])
    cases = {
        "far.txt: component 6 is out of range": arguments(labels=write(tmp_path / "far.txt", "6")),
        "absent.txt: cannot be read": arguments(labels=tmp_path / "absent.txt"),
        "holds no melodic_mix": arguments(ica=tmp_path),
        "cut.nii.gz: truncated": arguments(truncated),
        "has 60 time points": arguments(short),
        "End it in .nii.gz": arguments(out=tmp_path / "out.txt"),
        "leave no degrees of freedom": (*arguments(), "--highpass", 3.5),
    }
    for cause, case in cases.items():
        assert cause in refused(*case)


def test_inputs_are_never_overwritten(sample, tmp_path, arguments, refused):
    bold = shutil.copy(sample.bold, tmp_path / "bold.nii.gz")
    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    (tmp_path / "link.nii.gz").symlink_to(bold)
    for out in (bold, tmp_path / "link.nii.gz", ica / "melodic_IC.nii.gz"):
        assert "would replace an input" in refused(*arguments(bold, ica, out=out))
