import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.classify.labelling import Verdict
from metaclean.clean.cautions import result_warnings
from metaclean.cli import main
from metaclean.core.options.denoising import ThresholdChoice
from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.classifier import load_model, save_model
from metaclean.io.labels import read_labels
from metaclean.io.melodic import read_mixing
from metaclean.io.tables import read_table
from metaclean.report.run_page import run_title
from metaclean.workflows.reviewing import clean_again
from metaclean.workflows.run_states import read_study
from tests.bids.trees import MNI, T1W, add_run
from tests.report.samples import (
    SETTINGS,
    ask,
    edit_record,
    mark,
    page_data,
    set_probabilities,
    write_melodic,
)


def test_recorded_tsnr_is_that_of_the_written_files(first_run):
    record = first_run.record
    for when, path in (("before", record["source"]), ("after", first_run.files.out_file)):
        series = nib.load(path).get_fdata()[..., 2:]
        series = series[series.mean(axis=-1) > 350]
        tsnr = np.median(series.mean(axis=1) / series.std(axis=1))
        assert record["quality"][f"tsnr_{when}"] == pytest.approx(tsnr, rel=0.02)


def test_a_rebuilt_page_shows_what_the_run_s_own_did(files):
    first = page_data(files.report_file)
    assert metaclean.write_report(files.ica_dir) == files.report_file
    again = page_data(files.report_file)
    assert (again["applied"], again["fd"]) == (first["applied"], first["fd"])
    np.testing.assert_allclose(*(np.array(d["dvars"], float) for d in (first, again)), atol=2e-3)
    assert all({"mapCam", "courseCam", "waveletCam"} <= set(c) for c in again["components"])


def test_a_page_without_the_images_leaves_the_run_s_own_alone(files):
    files.out_file.unlink()
    assert metaclean.write_report(files.ica_dir).parent == files.ica_dir
    assert page_data(files.report_file)["carpets"]


def test_no_report_imports_none_of_it_and_leaves_no_stale_page(first_run, files):
    script = (
        "import sys, metaclean\n"
        f"metaclean.run(*sys.argv[1:], report=False, **{SETTINGS})\n"
        "ours = ('metaclean.report.run_page', 'metaclean.classify.gradcam', 'jinja2')\n"
        "assert not [name for name in sys.modules if name.startswith(ours)]"
    )
    command = [sys.executable, "-c", script, first_run.record["source"], files.folder]
    subprocess.run(command, check=True)
    assert not files.report_file.exists()


def test_a_feat_folder_leads_to_its_run_motion_and_hand_labels(first_run, tmp_path):
    feat, bold = tmp_path / "rest.feat", Path(first_run.record["source"])
    shutil.copytree(first_run.files.ica_dir, feat / "filtered_func_data.ica")
    (feat / "filtered_func_data.ica" / names.ICA_RECORD).unlink()
    (feat / "mc").mkdir()
    shutil.copy(bold, feat / "filtered_func_data.nii.gz")
    shutil.copy(bold.with_name("motion.par"), feat / "mc" / "prefiltered_func_data_mcf.par")
    (feat / "hand_labels_noise.txt").write_text("[2]")
    data = page_data(metaclean.write_report(feat))
    assert data["carpets"] and data["fd"] and data["applied"] is None
    assert data["marks"] == ["signal", "noise"] + ["signal"] * 4


def test_another_run_is_refused(first_run, tmp_path, capsys):
    folder = write_melodic(tmp_path / "x.ica", 2)
    assert main(["report", str(folder), "--bold", str(first_run.record["source"])]) == 1
    assert "its grid or its length" in capsys.readouterr().err
    assert not list(folder.glob("*.html"))


@pytest.mark.parametrize(
    ("noise", "warning"),
    [([], "o component is noise"), ([1, 2, 3, 4, 5, 6], "o component is signal")],
)
def test_corrections_reach_the_record_and_page_and_survive_a_rerun(files, tmp_path, noise, warning):
    def predicted():
        """Without the probabilities, whose last digit is rounding."""
        return re.sub(r"\d\.\d{6}", "", files.labels_file.read_text())

    predictions = predicted()
    (tmp_path / "mine.txt").write_text(str(noise))
    command = ["review", str(files.ica_dir), "--apply"]
    assert main([*command, "--labels", str(tmp_path / "mine.txt")]) == 0
    record = json.loads(files.record_file.read_text())
    assert record["noise_components"] == page_data(files.report_file)["applied"] == noise
    assert record["reviewed"] and any(warning in text for text in record["warnings"])
    assert warning in files.report_file.read_text()
    assert predicted() == predictions

    assert metaclean.run(record["source"], files.folder, **SETTINGS).labels.noise_numbers == noise
    with pytest.raises(metaclean.InputError, match=names.CORRECTIONS):
        metaclean.run(record["source"], files.folder, dim=5)


def test_corrections_of_another_decomposition_are_refused(files, tmp_path):
    rows = ["1, Signal, decomposition-0123456789abcdef, False"]
    (tmp_path / "other.txt").write_text("\n".join(rows + [f"{n}, Signal" for n in range(2, 7)]))
    with pytest.raises(metaclean.InputError, match="another decomposition"):
        metaclean.apply_corrections(files.ica_dir, tmp_path / "other.txt")
    assert not (files.ica_dir / names.CORRECTIONS).exists()


def test_corrections_reach_every_space_of_a_bids_run_and_its_group(tmp_path):
    add_run(tmp_path / "fmriprep", spaces=(T1W, MNI))
    command = ["bids", str(tmp_path / "fmriprep"), str(tmp_path / "out")]
    assert main([*command, "participant", "--nprocs", "1"]) == 0
    [ica_dir], [page] = (tmp_path.glob(f"out/sub-*/**/*.{ending}") for ending in ("ica", "html"))
    before = {path: path.read_bytes() for path in ica_dir.parent.glob("*_bold.nii.gz")}
    noise = sorted({1} ^ set(page_data(page)["applied"]))
    (tmp_path / "mine.txt").write_text(str(noise))

    record = metaclean.apply_corrections(ica_dir, tmp_path / "mine.txt")
    assert record["noise_components"] == page_data(page)["applied"] == noise
    assert [path.read_bytes() != old for path, old in before.items()] == [True, True]
    assert page_data(metaclean.write_report(ica_dir))["applied"] == noise
    assert main([*command, "group"]) == 0
    table = read_table(tmp_path / "out" / "group_desc-metaclean_qc.tsv", ["outlier_in"])
    assert table.text("corrected_components") == ["1"]

    model, shipped = tmp_path / "site.safetensors", load_model(None)
    save_model(model, replace(shipped, details=shipped.details | {"adapted_from": "shipped"}))
    clean_again(ica_dir, 1, ThresholdChoice(model=model))
    [run] = read_study([tmp_path / "out"])
    assert (run.summary.state, run.record.require("model")) == ("applied", model)


def test_another_threshold_reaches_the_unseen_components_of_a_feat_folder(first_run, tmp_path):
    feat = tmp_path / "rest.feat"
    feat.mkdir()
    shutil.copy(first_run.record["source"], feat / "filtered_func_data.nii.gz")
    metaclean.decompose(feat / "filtered_func_data.nii.gz", ica := feat / names.FEAT_ICA, dim=6)
    metaclean.label(ica, threshold=100)
    mark(ica, {1: "noise", 2: "signal"})
    metaclean.fix_apply(ica / names.CORRECTIONS, feat)
    clean_again(ica, 1, ThresholdChoice(threshold=0))
    [run] = read_study([tmp_path])
    assert (run.summary.state, run.record.content["noise_components"]) == ("applied", [1])


@pytest.mark.parametrize(
    ("name", "source", "title"),
    [
        ("rest", "/data/sub-01/ses-2/func/rest.nii.gz", "sub-01/ses-2/rest"),
        ("rest", "/data/P07/func/rest.nii.gz", "P07/rest"),
        ("rest", "/data/anna/rest.nii.gz", "anna/rest"),
        ("sub-01_task-rest", "/data/sub-01/func/sub-01_task-rest_bold.nii.gz", "sub-01_task-rest"),
    ],
)
def test_a_title_says_whose_run_it_is(name, source, title):
    assert run_title(name, source, "/results/x.ica") == title


def test_a_page_says_what_it_could_not_check(tmp_path):
    text = metaclean.write_report(write_melodic(tmp_path / "x.ica", 3)).read_text()
    assert "No warnings" not in text and "verdict fine" not in text
    assert re.search("Not checked: head motion.*what cleaning does", text)


def test_a_file_in_which_nothing_was_looked_at_is_no_review(files):
    mixing = read_mixing(files.ica_dir)
    labels = read_labels(files.labels_file, mixing)
    record = metaclean.apply_corrections(files.ica_dir, replace(labels, unseen=np.ones(6, bool)))
    assert not record["reviewed"] and "Looked at:" not in files.report_file.read_text()


def test_a_partial_file_leaves_earlier_decisions_standing(files):
    mark(files.ica_dir, {1: "noise", 2: "noise"})
    later = Labels(np.zeros(6, bool), np.zeros(6, bool), unseen=np.arange(6) != 1)
    record = metaclean.apply_corrections(files.ica_dir, later)
    assert record["reviewed_labels"] == ["noise", "signal", None, None, None, None]


def test_one_label_does_not_answer_the_doubts_about_the_rest():
    model = Labels.from_probabilities(np.array([0.2, 0.4, 0.6, 0.8]), 30)
    details = {"warnings": ["unlike the training data"]}
    record = {"components": 4, "doubtful_components": [1, 2, 3, 4], "reviewed": True}
    for unseen, n_warnings in ((np.arange(4) > 0, 1), (np.zeros(4, bool), 0)):
        verdict = Verdict(model, details, replace(model, unseen=unseen))
        assert len(verdict.warnings) == n_warnings
        marks = verdict.corrected.marks
        assert len(result_warnings(record | {"reviewed_labels": marks})) == n_warnings


def test_agreeing_never_removes_a_component_that_was_kept_for_the_task(files, serve):
    set_probabilities(files.ica_dir, [0.2, 0.2, 1, 1, 1, 1])
    follower = {"component": 1, "kept": True, "condition": "a", "explained": 0.5, "p": 1e-4}
    edit_record(files.record_file, task_effects={"components": [follower]})
    components = page_data(metaclean.write_report(files.ica_dir))["components"]
    assert [own["predicted"] for own in components[:2]] == ["signal", "noise"]
    items = page_data(ask(serve(files.folder), "queue")[1])["items"]
    assert {own["number"]: own["predicted"] for own in items} == {1: "signal", 2: "noise"}
