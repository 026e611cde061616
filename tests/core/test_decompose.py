"""``metaclean ica``, and the checks on a run that it shares with ``metaclean run``."""

import json
import os
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
from fsl.data import melodicanalysis
from fsl.data.melodicimage import MelodicImage

import metaclean
from metaclean.io.bold import load_run
from tests.core.samples import AFFINE, BRAIN, TR, components, load, save, start_command, write

both_commands = pytest.mark.parametrize("name", ["ica", "run"])


def record(ica):
    return json.loads((ica / "metaclean_ica.json").read_text())


def test_fslpy_opens_the_folder(sample):
    assert melodicanalysis.isMelodicDir(str(sample.ica))
    image = MelodicImage(str(sample.ica))
    assert image.numComponents() == 5
    np.testing.assert_allclose(image.voxToWorldMat, AFFINE)
    power = np.abs(np.fft.fft(image.getComponentTimeSeries(2))[1:31]) ** 2
    np.testing.assert_allclose(image.getComponentPowerSpectrum(2), power, rtol=1e-3)
    np.testing.assert_allclose(load(sample.ica / "mean.nii.gz"), sample.volumes.mean(3), atol=1e-3)
    assert np.loadtxt(sample.ica / "melodic_ICstats")[:, 0].sum() == pytest.approx(100)
    assert record(sample.ica)["converged"] is True


def test_the_same_input_gives_the_same_files(sample, tmp_path, command):
    command("ica", sample.bold, "-o", tmp_path / "x.ica", "--dim", 5, "--mask", sample.mask)
    assert components(tmp_path / "x.ica") == components(sample.ica)


@pytest.mark.parametrize(
    ("flag", "sidecar", "header", "used", "warns"),
    [
        (None, None, 1.7, 1.7, False),
        (None, 2.2, 0, 2.2, False),
        (None, 2.2, 1, 2.2, True),
        (0.8, 2.2, 1.7, 0.8, True),
        (None, None, 1, 1, True),
    ],
)
def test_the_tr_comes_from_flag_then_sidecar_then_header(
    flag, sidecar, header, used, warns, sample, tmp_path, caplog
):
    bold = save(tmp_path / "bold.nii", sample.volumes, tr=header)
    if sidecar:
        write(tmp_path / "bold.json", json.dumps({"RepetitionTime": sidecar}))
    assert load_run(bold, t_r=flag).run.t_r == used
    assert ("TR" in caplog.text) == warns


@both_commands
@pytest.mark.parametrize(("tr", "unit"), [(0, "sec"), (1, "unknown"), (2000, "sec"), (2, "hz")])
def test_a_tr_is_never_assumed(name, tr, unit, sample, tmp_path, refused):
    bold = save(tmp_path / "bold.nii", sample.volumes, tr=tr, unit=unit)
    message = refused(name, bold, "-o", tmp_path / "out")
    assert "bold.nii" in message
    assert "--tr" in message


@both_commands
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda v: v[..., 0], "a 3D image"),
        (lambda v: v[..., :5], "only 5 volumes"),
        (lambda v: v * 0, "only 0 voxels"),
        (lambda v: v * np.nan, "only 0 voxels"),
        (lambda v: v[..., [0] * 20], "only 0 voxels"),
        (lambda v: v.astype("c8"), "magnitude image"),
    ],
)
def test_unusable_runs(name, change, cause, sample, tmp_path, refused):
    bold = save(tmp_path / "bold.nii", change(sample.volumes))
    assert cause in refused(name, bold, "-o", tmp_path / "out")


@both_commands
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda raw: raw[: len(raw) // 2], "truncated"),
        (lambda raw: raw[:-4], "truncated"),
        (lambda raw: raw[:-8] + bytes(4) + raw[-4:], "not a readable image"),
        (lambda raw: b"", "not a readable image"),
        (lambda raw: b"version 1\noid sha256:0\n", "not a readable image"),
    ],
)
def test_damaged_files(name, damage, cause, sample, tmp_path, refused):
    bold = tmp_path / "bold.nii.gz"
    bold.write_bytes(damage(sample.bold.read_bytes()))
    assert f"bold.nii.gz: {cause}" in refused(name, bold, "-o", tmp_path / "out")


@both_commands
@pytest.mark.parametrize(
    ("volume", "shift", "cause"),
    [
        (BRAIN & False, 0, "the mask is empty"),
        (~BRAIN, 0, "the mask lies on the background"),
        (BRAIN[1:], 0, "its grid (17x20x16"),
        (BRAIN, 2, "its grid (18x20x16"),
        (np.stack([BRAIN] * 2, -1), 0, "holds 2 volumes"),
    ],
)
def test_wrong_masks(name, volume, shift, cause, sample, tmp_path, refused):
    mask = save(tmp_path / "m.nii", volume, AFFINE + np.eye(4, k=3) * shift)
    message = refused(name, sample.bold, "--mask", mask, "-o", tmp_path / "out")
    assert f"m.nii: {cause}" in message


@pytest.mark.parametrize(
    "option", ["--tr=2000", "--tr=nan", "--dim=59", "--seed=-1", "--nthreads=0", "--dummy-scans=-1"]
)
def test_wrong_options_are_named(option, sample, tmp_path, refused):
    assert option.split("=")[0] in refused("ica", sample.bold, option, "-o", tmp_path / "out")


def test_a_mask_whose_affine_differs_by_rounding_is_accepted(sample, tmp_path):
    mask = save(tmp_path / "m.nii", BRAIN[..., None], AFFINE + np.eye(4, k=3) * 1e-4)
    assert len(load_run(sample.bold, mask).run.mask) == BRAIN.sum()


def test_constant_and_non_finite_voxels_are_dropped_and_counted(sample, tmp_path, command):
    volumes = sample.volumes.copy()
    volumes[9, 9, 7:9], volumes[9, 10, 8, 30] = 0, np.nan
    bold, out = save(tmp_path / "bold.nii", volumes), tmp_path / "x.ica"
    assert (
        "2 constant and 1 non-finite" in command("ica", bold, "--mask", sample.mask, "-o", out).err
    )
    assert (record(out)["dropped_voxels"], record(out)["non_finite_voxels"]) == (3, 1)
    assert np.isfinite(load(out / "melodic_IC.nii.gz")).all()


def test_voxels_that_are_zero_at_first_join_the_automatic_mask(sample, tmp_path):
    volumes = sample.volumes.copy()
    volumes[0, 0, 0, 40], volumes[17, 19, 15, 59], volumes[9, 9, 8, :20] = 3, 4, 0
    loaded = load_run(save(tmp_path / "bold.nii", volumes))
    assert loaded.is_complete
    run = loaded.run
    np.testing.assert_array_equal(np.moveaxis(run.mask.place(run.series), 0, -1), volumes)


def test_dummy_scans_come_from_the_confounds_unless_given(sample, tmp_path):
    bold = save(tmp_path / "sub-1_space-MNI_res-2_desc-preproc_bold.nii", sample.volumes)
    header = "trans_x\tnon_steady_state_outlier00\tnon_steady_state_outlier01\n"
    text = header + "0\t1\t0\n0\t0\t1\n" + "0\t0\t0\n" * 58
    table = write(tmp_path / "sub-1_desc-confounds_timeseries.tsv", text)
    assert [load_run(bold, dummy_scans=n).run.dummy_scans for n in (None, 0, 4)] == [2, 0, 4]
    write(table, text + "0\t0\t0\n")
    with pytest.raises(metaclean.InputError, match=r"61 rows.*dummy_scans"):
        load_run(bold)


@pytest.mark.parametrize("dim", [1, 110])
def test_one_component_and_over_a_hundred(dim, tmp_path):
    volumes = BRAIN[..., None] * np.random.default_rng(0).gamma(2, size=(*BRAIN.shape, 120))
    bold = save(tmp_path / "bold.nii", (volumes + 100 * BRAIN[..., None]).astype("f4"))
    found = metaclean.read_decomposition(metaclean.decompose(bold, tmp_path / "x.ica", dim=dim))
    assert (found.mixing.shape, found.maps.shape) == ((120, dim), (dim, BRAIN.sum()))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("hand_labels_noise.txt", "a new ICA would invalidate"),
        ("metaclean_labels.txt", "has been edited"),
        ("log.txt", "metaclean's ICA did not write"),
    ],
)
def test_other_peoples_work_is_not_replaced(file, cause, sample, tmp_path, refused):
    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    write(ica / file, "[1]")
    assert cause in refused("ica", sample.bold, "-o", ica, "--dim", 4)


def test_a_new_decomposition_takes_the_old_predictions_away(sample, tmp_path):
    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    labels = metaclean.label(ica).labels_file
    metaclean.decompose(sample.bold, ica, dim=5)
    assert labels.exists()
    metaclean.decompose(sample.bold, ica, dim=4)
    assert not labels.exists()
    assert len(metaclean.read_decomposition(ica)) == 4


def test_a_folder_that_lost_a_file_is_made_again(sample, tmp_path):
    ica = shutil.copytree(sample.ica, tmp_path / "x.ica")
    (ica / "melodic_IC.nii.gz").unlink()
    assert components(metaclean.decompose(sample.bold, ica, dim=5)) == components(sample.ica)


@pytest.fixture
def install_melodic(tmp_path_factory, monkeypatch):
    """Put a Python script on the PATH under MELODIC's name."""
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", str(folder))

    def install(script):
        write(folder / "melodic", f"#!{sys.executable}\n{script}").chmod(0o755)
        return folder

    return install


def test_the_fsl_engine_gets_the_steady_volumes(
    sample, tmp_path, install_melodic, command, monkeypatch
):
    (tmp_path / "my scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", os.fspath(tmp_path / "my scratch"))
    made = metaclean.decompose(sample.bold, tmp_path / "made.ica", dim=4, dummy_scans=2, seed=9)
    np.savetxt(made / "melodic_mix", np.loadtxt(made / "melodic_mix")[2:])
    maps = load(made / "melodic_IC.nii.gz")
    save(made / "melodic_IC.nii.gz", (3 * maps + (maps != 0)).astype("f4"))  # not yet in z units
    seen = install_melodic(
        "import json, os, shutil, sys\n"
        "value = lambda flag: sys.argv[sys.argv.index(flag) + 1]\n"
        f"shutil.copytree({os.fspath(made)!r}, value('-o'))\n"
        "shutil.copy(value('-i'), sys.argv[0] + '.nii.gz')\n"
        "json.dump(sys.argv, open(sys.argv[0] + '.json', 'w'))\n"
    )
    bold, out = shutil.copy(sample.bold, tmp_path / "it's a run.nii.gz"), tmp_path / "my run.ica"
    command("ica", bold, "-o", out, "--engine", "fsl", "--dummy-scans", 2, "--seed", 7)

    arguments = json.loads((seen / "melodic.json").read_text())
    assert {"--nobet", "--no_mm", "--seed=7", f"--tr={TR:f}", "-200"} <= set(arguments)
    np.testing.assert_array_equal(
        nib.load(seen / "melodic.nii.gz").dataobj, sample.volumes[..., 2:]
    )
    mixing = np.loadtxt(out / "melodic_mix")
    assert not mixing[:2].any()
    np.testing.assert_allclose(mixing[2:], np.loadtxt(made / "melodic_mix"))
    assert record(out)["recipe"]["engine"] == "fsl"
    assert not any(" " in argument for argument in arguments[1:])
    np.testing.assert_allclose(load(out / "melodic_IC.nii.gz"), maps, atol=0.05)


def test_sigterm_ends_melodic_too_and_says_nothing(sample, tmp_path, install_melodic, monkeypatch):
    script = "import os, sys, time\nprint(os.getpid(), file=open(sys.argv[0] + '.pid', 'w'))\n"
    noted = install_melodic(f"{script}os.kill(os.getppid(), 15)\ntime.sleep(60)") / "melodic.pid"
    monkeypatch.setenv("TMPDIR", os.fspath(tmp_path))
    job = start_command("ica", sample.bold, "-o", tmp_path / "x.ica", "--engine", "fsl", "-q")
    assert (*job.communicate(timeout=50), job.returncode) == ("", "", 143)
    assert not [*tmp_path.iterdir()]
    with pytest.raises(ProcessLookupError):
        os.kill(int(noted.read_text()), 0)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not on the PATH"),
        ("raise SystemExit('no convergence')", "no convergence"),
        ("pass", "melodic failed"),
    ],
)
def test_a_missing_or_failing_melodic(script, cause, sample, tmp_path, install_melodic, refused):
    if script:
        install_melodic(script)
    assert cause in refused("ica", sample.bold, "-o", tmp_path / "x.ica", "--engine", "fsl")
