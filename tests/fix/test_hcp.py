"""The command lines of HCP's ICAFIX scripts, in folders laid out as they lay them out."""

import json
import shutil
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.classify import SHIPPED_MODEL
from tests.bids.trees import TR, make_feat, regress, save, save_cifti, series_of
from tests.fix.test_fix import CLEANED, fix, fix_motion, line_by_line

MOTION = "mc/prefiltered_func_data_mcf"
LABELS = "fix4melview_HCP_hp2000_thr10.txt"


@pytest.fixture(scope="module")
def decomposed(tmp_path_factory):
    folder = make_feat(tmp_path_factory.mktemp("hcp") / "rest_hp2000.ica")
    assert fix("-f", folder) == 0
    assert not [*folder.glob("fix4melview*")]
    for name in ("design.fsf", "filtered_func_data.ica/metaclean_ica.json"):
        (folder / name).unlink()
    return folder


@pytest.fixture
def hcp(decomposed, tmp_path):
    folder = shutil.copytree(decomposed, tmp_path / decomposed.name)
    data = folder / "filtered_func_data.nii.gz"
    data.symlink_to(data.rename(tmp_path / "rest_hp2000.nii.gz"))
    volume = series_of(data)
    surface = volume[:, volume.all(axis=0)][:, ::50]
    save_cifti(tmp_path / "rest_Atlas.dtseries.nii", surface)
    (folder / "Atlas.dtseries.nii").symlink_to("../rest_Atlas.dtseries.nii")
    six = np.loadtxt(folder / f"{MOTION}.par")
    six[:, :3] = np.degrees(six[:, :3])
    np.savetxt(tmp_path / "Movement_Regressors.txt", np.roll(six, 3, axis=1))
    np.savetxt(folder / f"{MOTION}.par", six)
    (model := tmp_path / "HCP_hp2000.RData").write_bytes(b"\x1f\x8b")
    mixing = np.loadtxt(folder / "filtered_func_data.ica/melodic_mix")
    (folder / "hand_labels_noise.txt").write_text("[1, 3]\n")
    noise = np.isin(np.arange(mixing.shape[1]), [0, 2])
    return SimpleNamespace(**locals())


def assert_holds(path, expected, atol=0.01):
    np.testing.assert_allclose(series_of(path), expected, atol=atol)


@pytest.mark.parametrize("flags", ["-h 2000", "-m -h 2000", "-h 2000 -A", ""])
def test_a_single_run(hcp, flags, capsys):
    folder, cutoff, is_aggressive = hcp.folder, 2000 if flags else -1, "-A" in flags
    assert fix(folder, hcp.model, 10, *flags.split()) == 0
    assert "labelling with the shipped one" in capsys.readouterr().err
    assert (folder / LABELS).read_text().endswith("[1, 3]\n")
    assert (folder / ".fix").read_text() == "1 3\n"

    motion = fix_motion(folder, cutoff)
    model = hcp.mixing, hcp.noise, motion if "-m" in flags else None, is_aggressive
    surface = line_by_line(hcp.surface, TR, cutoff) + hcp.surface.mean(axis=0)
    assert_holds(folder / CLEANED, regress(hcp.volume, *model))
    assert_holds(folder / "Atlas_clean.dtseries.nii", cleaned := regress(surface, *model))
    residual = regress(cleaned, hcp.mixing, ~hcp.noise, model[2], aggressive=True)
    assert_holds(folder / "Atlas_clean_vn.dscalar.nii", residual.std(0, ddof=1, keepdims=True))
    assert nib.load(folder / "Atlas_clean_vn.dscalar.nii").nifti_header["intent_code"] == 3006
    if flags:
        assert_holds(folder / "Atlas_hp_preclean.dtseries.nii", surface)
        assert_holds(folder / f"{MOTION}_conf_hp.nii.gz", motion, 1e-4)
    if "-m" not in flags:
        expected = regress(motion / motion.std(axis=0, ddof=1), *model)
        assert_holds(folder / f"{MOTION}_conf_hp_clean.nii.gz", expected, 1e-4)
        assert nib.load(folder / f"{MOTION}_conf_hp_clean.nii.gz").shape[:3] == (24, 1, 1)


@pytest.mark.parametrize("has_par", [False, True])
def test_joined_runs_keep_the_regressors_that_were_filtered_run_by_run(hcp, has_par):
    folder = hcp.folder
    halves = np.array_split(fix_motion(folder, -1), 2)
    motion = np.vstack([line_by_line(half, TR, 0) for half in halves])
    stored = save(folder / f"{MOTION}_conf_hp.nii.gz", motion.T[:, None, None], np.eye(4), TR)
    before = stored.read_bytes()
    if not has_par:
        (folder / f"{MOTION}.par").unlink()

    assert fix(folder, hcp.model, 10) == 0
    expected = regress(motion / motion.std(axis=0, ddof=1), hcp.mixing, hcp.noise)
    assert_holds(folder / f"{MOTION}_conf_hp_clean.nii.gz", expected, 1e-4)
    for name in folder.glob("*_clean*.nii*"):  # the script moves these away
        name.unlink()

    assert fix(folder, hcp.model, 10, "-m", "-h", -1) == 0
    assert_holds(folder / CLEANED, regress(hcp.volume, hcp.mixing, hcp.noise, motion))
    cleaned = regress(hcp.surface, hcp.mixing, hcp.noise, motion)
    assert_holds(folder / "Atlas_clean.dtseries.nii", cleaned)
    assert stored.read_bytes() == before
    assert not (folder / f"{MOTION}_conf_hp_clean.nii.gz").exists()

    metaclean.apply_corrections(folder, [2])
    noise = np.arange(len(hcp.noise)) == 1
    assert_holds(folder / CLEANED, regress(hcp.volume, hcp.mixing, noise, motion))


def test_our_own_filtered_regressors_are_not_taken_for_hcps(hcp):
    (listed := hcp.folder / ".fix").write_text("1 3 ")
    assert fix("-a", listed, "-m", "-h", 20) == 0
    assert fix("-a", listed, "-m", "-h", -1) == 0
    expected = regress(hcp.volume, hcp.mixing, hcp.noise, fix_motion(hcp.folder, -1))
    assert_holds(hcp.folder / CLEANED, expected)
    assert listed.read_text() == "1 3 "
    assert not [*hcp.folder.glob("*preclean*"), *hcp.folder.glob("mc/*.gz")]


def test_a_model_of_ours_under_fixs_name_is_used(hcp, capsys):
    shutil.copy(SHIPPED_MODEL, hcp.model.with_suffix(".safetensors"))
    assert fix("-c", hcp.folder, hcp.model, 10) == 0
    assert "shipped" not in capsys.readouterr().err
    labelling = json.loads((hcp.folder / "metaclean_fix.json").read_text())["labelling"]
    assert labelling["threshold"] == 10 and (hcp.folder / LABELS).is_file()


def test_a_demeaned_run_takes_its_anatomy_from_mean_func(hcp):
    path = hcp.folder / "filtered_func_data.ica/mean.nii.gz"
    anatomy = metaclean.read_decomposition(hcp.folder).mean
    image = nib.load(path.rename(hcp.folder / "mean_func.nii.gz"))
    save(path, np.random.default_rng(0).normal(0, 1e-6, image.shape), image.affine)
    np.testing.assert_array_equal(metaclean.read_decomposition(hcp.folder).mean, anatomy)


@pytest.mark.parametrize(
    ("line", "out"), [("-C Standard scores", "scores"), ("-C Standard", "Standard_accuracy")]
)
def test_scoring_with_and_without_an_output_folder(hcp, line, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fix(*line.split(), hcp.folder) == 0
    assert (tmp_path / out / "thresholds.tsv").is_file()


def test_training_is_adapt(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(metaclean, "adapt", lambda *given: calls.append(given), raising=False)
    monkeypatch.setattr("metaclean.cli.adapt.describe", str)
    assert fix("-t", tmp_path / "site", "-l", tmp_path / "a", tmp_path / "b") == 0
    assert calls == [([tmp_path / "a", tmp_path / "b"], tmp_path / "site.safetensors")]
