"""``metaclean label``"""

import csv
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from fsl.data import fixlabels

import metaclean
from metaclean.core.structures import Labels
from tests.core.samples import TR, contents, load, save, write


@pytest.fixture
def ica(sample, tmp_path):
    return shutil.copytree(sample.ica, tmp_path / "x.ica")


@pytest.fixture(scope="module")
def p_signal(sample, tmp_path_factory):
    return metaclean.label(sample.ica, tmp_path_factory.mktemp("labels")).labels.p_signal


def as_fsl_would(ica):
    (ica / "metaclean_ica.json").unlink()
    write(ica / "log.txt", "Melodic Version 3.15\n\nmelodic -i bold --nobet\n")
    return ica


def test_the_files_agree_with_each_other_and_with_fslpy(ica, command):
    printed = command("label", ica).out
    folder, names, noise = fixlabels.loadLabelFile(
        str(ica / "metaclean_labels.txt"), returnIndices=True
    )
    with (ica / "metaclean_components.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert Path(folder).resolve() == ica.resolve()
    assert [row["component"] for row in rows] == list("12345")
    assert [int(row["component"]) for row in rows if row["label"] == "noise"] == noise
    assert len(names) == 5
    assert "5 components" in printed


def test_another_output_folder_leaves_the_input_alone(ica, tmp_path):
    before = contents(ica)
    labels = metaclean.label(ica, tmp_path / "elsewhere").labels_file
    assert Path(fixlabels.loadLabelFile(str(labels))[0]).resolve() == ica.resolve()
    assert contents(ica) == before


def test_the_threshold_is_fixs(ica, refused):
    labels = Labels.from_probabilities(np.array([0.19, 0.2, 0.5, 0.51]), 20)
    assert (labels.noise_numbers, labels.unknown.tolist()) == ([1], [False, True, True, False])
    for threshold in (0, 50, 100):
        found = metaclean.label(ica, threshold=threshold).labels
        np.testing.assert_array_equal(found.noise, found.p_signal < threshold / 100)
    for threshold in ("0.2", "101", "-1", "nan"):
        assert "--threshold" in refused("label", ica, f"--threshold={threshold}")


def test_fsls_folder_needs_a_tr_from_somewhere(ica, p_signal, refused):
    assert "--tr" in refused("label", as_fsl_would(ica))
    np.testing.assert_array_equal(metaclean.label(ica, tr=TR).labels.p_signal, p_signal)


@pytest.mark.parametrize("tr_in", ["design.fsf", "filtered_func_data"])
def test_a_feat_folder(tr_in, sample, ica, tmp_path, p_signal):
    feat = tmp_path / "run.feat"
    feat.mkdir()
    inner = as_fsl_would(ica).rename(feat / "filtered_func_data.ica")
    (inner / "mean.nii.gz").rename(feat / "mean_func.nii.gz")
    if tr_in == "design.fsf":
        write(feat / "design.fsf", f"# TR(s)\nset fmri(tr) {TR:f}\n")
    else:
        shutil.copy(sample.bold, feat / "filtered_func_data.nii.gz")
    result = metaclean.label(feat)
    np.testing.assert_array_equal(result.labels.p_signal, p_signal)
    assert Path(fixlabels.loadLabelFile(str(result.labels_file))[0]).resolve() == inner.resolve()


def test_the_order_of_the_voxel_axes_does_not_matter(ica, p_signal):
    for path in ica.glob("*.nii.gz"):
        turned = nib.load(path).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
        save(path, turned.get_fdata(dtype="f4"), turned.affine)
    np.testing.assert_allclose(metaclean.label(ica).labels.p_signal, p_signal, atol=0.02)


def test_unfamiliar_data_and_a_differing_tr_get_warnings(ica, command):
    printed = command("label", ica, "--tr", 17).err
    assert "unlike the model's training data" in printed
    assert "says 1.7" in printed


def test_edited_labels_are_not_overwritten(ica, refused):
    labels = metaclean.label(ica).labels_file
    write(labels, "[2]\n")
    assert "has been edited" in refused("label", ica)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda ica: (ica / "melodic_IC.nii.gz").unlink(), "melodic_IC.nii.gz is missing"),
        (lambda ica: write(ica / "melodic_mix", "1 2\n2 1\n"), "5 maps, and melodic_mix 2"),
        (lambda ica: write(ica / "melodic_mix", "1 2\n1 nan\n"), "constant or has missing"),
        (lambda ica: write(ica / "metaclean_ica.json", '{"format_version": 9}'), "Upgrade"),
        (lambda ica: save(ica / "mask.nii.gz", load(ica / "mask.nii.gz") * 0), "mask is empty"),
    ],
)
def test_damaged_folders(damage, cause, ica, refused):
    damage(ica)
    assert cause in refused("label", ica)
