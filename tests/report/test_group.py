"""Each run's state, and the group's table."""

import json
import os
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import metaclean
from metaclean.cli import main
from metaclean.io import names
from metaclean.report import group
from metaclean.workflows.run_states import read_study
from tests.bids.trees import add_run
from tests.report.samples import edit_record, mark, write_melodic

TABLE = "group_desc-metaclean_qc.tsv"


def states(*paths):
    return {run.summary.name: run.summary.state for run in read_study(paths)}


def change_image(path):
    image, dates = nib.load(path), path.stat()
    nib.Nifti1Image(image.get_fdata() + 1, image.affine).to_filename(path)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))  # as a copy that keeps dates would


def source_of(files):
    return files.folder.parents[1] / "raw" / files.folder.name / "rest.nii.gz"


@pytest.mark.parametrize(
    ("harm", "state", "cause"),
    [
        (lambda own: own.record_file.write_text("{"), "failed", "not valid JSON"),
        (lambda own: edit_record(own.record_file, degrees_of_freedom=3), "failed", "damaged"),
        (lambda own: edit_record(own.record_file, quality={"mean_fd": "x"}), "failed", "damaged"),
        (lambda own: (own.ica_dir / names.CORRECTIONS).write_text("[9]"), "failed", "out of range"),
        (lambda own: shutil.rmtree(own.ica_dir), "stale", "not beside it"),
        (lambda own: own.out_file.unlink(), "stale", "image is gone"),
        (lambda own: change_image(own.out_file), "stale", "replaced"),
        (lambda own: change_image(source_of(own)), "stale", "rest.nii.gz has changed"),
        (lambda own: source_of(own).with_name("motion.par").write_text("0"), "stale", "motion.par"),
        (lambda own: edit_record(own.record_file, decomposition="0"), "stale", "decomposed again"),
    ],
)
def test_a_damaged_or_changed_run_is_a_row_with_its_cause(study, tmp_path, harm, state, cause):
    harm(study[1])
    assert main(["report", str(tmp_path / "out")]) == 0
    table = pd.read_table(tmp_path / "out" / TABLE)
    assert list(table.state) == ["not reviewed", state, "not reviewed"]
    assert cause in table.warnings[1]


def test_states_follow_saving_applying_and_removing_labels(study, tmp_path, capsys):
    out = tmp_path / "out"
    noise = json.loads(study[0].record_file.read_text())["noise_components"]
    mark(study[0].ica_dir, {1: "noise" if 1 in noise else "signal"})  # confirmed, unchanged
    assert list(states(out).values()) == ["saved, not applied", "not reviewed", "not reviewed"]
    untouched = study[1].out_file.stat().st_mtime_ns
    assert main(["review", str(out), "--apply"]) == 0
    assert "Cleaned 1 of 1" in capsys.readouterr().out
    assert states(out)["sub-01/rest"] == "applied"
    assert study[1].out_file.stat().st_mtime_ns == untouched
    (study[0].ica_dir / names.CORRECTIONS).unlink()
    assert states(out)["sub-01/rest"] == "saved, not applied"


def test_several_folders_of_any_origin_make_a_study(study, tmp_path):
    fsl = write_melodic(tmp_path / "fsl" / "a.feat" / names.FEAT_ICA, 3)
    (fsl.parent / "hand_labels_noise.txt").write_text("[2]")
    found = states(study[0].ica_dir, fsl.parent, study[0].folder)
    assert found == {"fsl/a.feat": "saved, not applied", "out/sub-01/rest": "not reviewed"}


def test_the_table_replaces_no_other(study, tmp_path):
    (tmp_path / "people.tsv").write_text("age\n")
    assert main(["report", str(tmp_path / "out"), "-o", str(tmp_path / "people.html")]) == 1
    assert (tmp_path / "people.tsv").read_text() == "age\n"


def test_the_table_opens_without_torch(study, tmp_path):
    script = (
        "import sys\n"
        "from metaclean.core.options.review import ReviewOptions\n"
        "from metaclean.workflows.study.session import StudySession\n"
        "assert 'sub-03/rest' in StudySession(ReviewOptions(sys.argv[1])).pages['']({})\n"
        "assert not {'torch', 'pandas', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=True)


def test_mean_displacement_leaves_dummy_scans_out_and_old_records_get_it(study, tmp_path):
    steps = np.abs(np.diff(np.loadtxt(source_of(study[2]).with_name("motion.par"))[3:], axis=0))
    edit_record(study[2].record_file, quality={})
    metaclean.write_report(study[2].ica_dir)
    assert main(["bids", str(tmp_path / "raw"), str(tmp_path / "out"), "group"]) == 0
    row = pd.read_table(tmp_path / "out" / TABLE).iloc[2]
    assert row.mean_fd == pytest.approx((steps @ np.repeat([50, 1], 3)).mean(), rel=1e-4)
    assert row.tsnr_after > row.tsnr_before


def test_outliers_are_flagged_and_labelling_is_spread_over_people(first_run):
    runs = []
    for index in range(8):
        record = first_run.record | {"mean_doubt": index / 10, "unfamiliar": False}
        fd = 0.9 if index == 3 else 0.1 + index / 100
        record["quality"] = record["quality"] | {"mean_fd": fd} if index != 5 else {}
        name, marks = f"sub-{index // 2}_run-{index % 2}", ["noise"] * (index == 0)
        runs.append(group.summarise_run(name, group.State.NOT_REVIEWED, "", record, marks))
    assert group.find_outliers(runs) == [[]] * 3 + [["mean_fd"]] + [[]] * 4
    assert group.worth_labelling(runs) == [7, 5, 3, 6, 4, 2, 1]
    assert any("moved a lot" in text for text in runs[3].warnings)


def test_a_derivative_lists_each_run_once_and_a_selection_leaves_its_files_alone(tmp_path):
    root, out = tmp_path / "fmriprep", tmp_path / "out"
    folders = [add_run(root, f"sub-0{number}_task-rest") for number in (1, 2, 3)]
    command = ["bids", str(root), str(out)]
    assert main([*command, "participant", "--nprocs", "1", "--no-report", "--dim", "4"]) == 0
    add_run(root, "sub-04_task-rest")
    (out / "logs" / "failed").mkdir(exist_ok=True)
    for name in ("sub-02", "sub-09"):  # after a success; and of a run that has been removed since
        (out / "logs" / "failed" / f"{name}_task-rest.txt").write_text("out of memory.")
    shutil.rmtree(folders[2].parent)
    expected = ["not reviewed", "failed", "stale", "pending"]
    assert list(states(out).values()) == expected
    assert main([*command, "group"]) == 0
    assert list(pd.read_table(out / TABLE).state) == expected
    assert "Over 1 run" in (out / "logs" / "CITATION.md").read_text()

    whole = {path: path.read_bytes() for path in (*out.glob("group_*"), *out.glob("logs/*.md"))}
    assert main([*command, "group", "--participant-label", "01"]) == 0
    assert {path: path.read_bytes() for path in whole} == whole
    assert len(pd.read_table(out / "group_sub-01_desc-metaclean_qc.tsv")) == 1
