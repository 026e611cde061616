import runpy
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from metaclean import InputError
from metaclean.classify.inputs import network_inputs
from metaclean.cli import main
from metaclean.training.manifest import read_manifests

MANIFESTS = Path(__file__).parents[2] / "data_manifests"


def test_every_fault_is_listed_before_training(site, tmp_path, capsys):
    for name in ("no-maps", "no-labels", "out-of-range", "short", "one-class"):
        shutil.copytree(site / "a/sub-1.ica", tmp_path / name / "run.ica")
    (tmp_path / "no-maps/run.ica/melodic_IC.nii").unlink()
    (tmp_path / "no-labels/run.ica/hand_labels_noise.txt").unlink()
    (tmp_path / "out-of-range/run.ica/hand_labels_noise.txt").write_text("[1, 99]")
    (tmp_path / "one-class/run.ica/hand_labels_noise.txt").write_text("[]")
    expected = {
        "no-maps": ("", "melodic_IC.nii.gz is missing"),
        "no-labels": ("", "holds no labels"),
        "out-of-range": ("", "component 99 is out of range"),
        "short": ("n_runs = 3", "found 1 runs, not the 3"),
        "one-class": ("", "every label is signal"),
        "absent": ("", "nothing matches"),
        "typo": ("lables = 'x'", "unknown key 'lables'"),
    }
    tables = [
        f"[[dataset]]\nname='{n}'\nruns='{n}/*.ica'\n{extra}" for n, (extra, _) in expected.items()
    ]
    (tmp_path / "bad.toml").write_text("\n".join(["version = 1", *tables]))
    assert main(["train", str(tmp_path / "bad.toml"), "-o", str(tmp_path / "out/model")]) == 1
    message = capsys.readouterr().err
    assert "7 faults" in message
    assert [cause for _, cause in expected.values() if cause not in message] == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("version = 2", "version is 2"), ("version = 1", "no dataset"), ("a\tb", "not valid TOML")],
)
def test_a_foreign_manifest_is_refused(tmp_path, text, cause):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_manifests(tmp_path / "m.toml")


def test_the_cache_returns_the_network_inputs(simulated, cached):
    stored, exact = cached[0].inputs(), network_inputs(simulated[0][0])
    assert np.abs(stored.maps - exact.maps).max() < 0.033
    assert np.abs(stored.anatomy - exact.anatomy).max() < 0.01
    assert np.abs(stored.series - exact.series).max() < 0.01
    np.testing.assert_allclose(stored.measures, exact.measures, atol=1e-4)


def test_the_paper_manifest_reads_folders_laid_out_as_fix_has_them(site, tmp_path):
    for name in ("hcp", "bcp", "whii-mb6", "whii-standard"):
        feat = tmp_path / name / "100307_rest.ica"
        ica_dir = shutil.copytree(site / "a/sub-1.ica", feat / "filtered_func_data.ica")
        shutil.move(ica_dir / "hand_labels_noise.txt", feat)
    entries = read_manifests(MANIFESTS / "paper.toml", tmp_path).entries
    assert [entry.t_r for entry in entries] == [0.72, 0.8, 1.3, 3.0]
    assert entries[0].origin.subject == "100307"


def test_the_openneuro_manifest_reads_arranged_files(site, tmp_path):
    source = shutil.copytree(site / "a/sub-1.ica", tmp_path / "ds004044/sub-04/run-1.ica")
    prefix = tmp_path / "ds001769/sub-01/ses-movie/func/sub-01_run-1_desc-"
    prefix.parent.mkdir(parents=True)
    nib.save(nib.load(source / "melodic_IC.nii"), f"{prefix}MELODIC_components.nii.gz")
    nib.save(nib.concat_images([source / "mean.nii"] * 3), f"{prefix}denoised_bold.nii.gz")
    shutil.copy(source / "melodic_mix", f"{prefix}MELODIC_mixing.tsv")
    shutil.copy(source / "hand_labels_noise.txt", f"{prefix}MELODIC_componentLabels.txt")
    runpy.run_path(str(MANIFESTS / "arrange_ds001769.py"))["arrange"](tmp_path / "ds001769")
    first, second = read_manifests(MANIFESTS / "openneuro.toml", tmp_path).entries
    assert (first.origin.subject, second.origin.subject) == ("sub-01", "sub-04")
    assert (first.targets == second.targets).all()


def test_the_shipped_models_manifests_count_the_real_labels(shared_data):
    manifest = read_manifests(
        [MANIFESTS / "maps.toml", MANIFESTS / "timecourses.toml"], shared_data
    )
    with_runs = np.concatenate([entry.targets for entry in manifest.entries if entry.bold])
    assert np.bincount(with_runs + 1).tolist() == [21, 412, 163]
    assert sum(len(e.targets) for e in manifest.entries if not e.ica_dir) == 22_517 + 2_945
