import json
import shutil

import numpy as np
import pytest

from metaclean import apply_corrections, run
from metaclean.cli import main
from metaclean.layouts.bids.discovery import BidsRun, find_runs
from metaclean.layouts.bids.events import find_raw_datasets, inherited_events
from tests.bids.conftest import RUN, Study
from tests.bids.trees import T1W, TR, add_run, series_of

BLOCKS = "onset\tduration\ttrial_type\n10\t15\ttap\n50\t15\ttap\n90\t15\ttap\n"
CLEANED = f"{T1W}_desc-metaclean_bold.nii.gz"


def write(path, text=BLOCKS):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def add_events(raw, text=BLOCKS):
    return write(raw / "sub-01" / "func" / f"{RUN}_events.tsv", text)


@pytest.mark.parametrize(
    ("raw", "root", "described"),
    [
        ("raw", "raw/derivatives/fmriprep", {}),
        ("raw", "raw/derivatives/fmriprep-20/fmriprep", {}),
        ("s/sourcedata/raw", "s/derivatives/fmriprep", {}),
        ("prep/sourcedata/raw", "prep", {}),
        ("my data", "prep", {"DatasetLinks": {"tf": "https://x.invalid", "raw": "TOP/my data"}}),
        ("my data", "prep", {"DatasetLinks": {"raw": "../my data"}}),
        ("my data", "prep", {"SourceDatasets": [{"DOI": "1"}, {"URL": "file://TOP/my%20data"}]}),
        ("prep/in", "prep", {"SourceDatasets": [{"URL": "file://./in"}]}),
    ],
)
def test_the_raw_dataset_is_found(tmp_path, raw, root, described):
    write(tmp_path / root / "sub-01" / "func" / f"{RUN}_desc-confounds_timeseries.tsv")
    text = json.dumps(described).replace("TOP", str(tmp_path))
    write(tmp_path / root / "dataset_description.json", text)
    add_events(tmp_path / raw)
    found = find_raw_datasets(find_runs(tmp_path / root, "sub-01")[0], None)
    assert {own.resolve() for own in found} == {(tmp_path / raw).resolve()}


def test_the_nearest_and_most_specific_events_apply(tmp_path):
    folder = tmp_path / "sub-01" / "ses-1" / "func"
    own = BidsRun(tmp_path, folder.relative_to(tmp_path), "sub-01_ses-1_task-a_run-1", (), None)
    for name in ("task-a_run-2", "task-ab_run-1", "task-a_run-1_desc-mine", "task-a_acq-x"):
        write(folder / f"sub-01_ses-1_{name}_events.tsv")
    assert inherited_events(own, tmp_path) == []
    for path in (
        tmp_path / "task-a_events.tsv",
        tmp_path / "task-a_run-1_events.tsv",
        tmp_path / "sub-01" / "sub-01_task-a_events.tsv",
        folder / "sub-01_ses-1_task-a_events.tsv",
        folder / "sub-01_ses-1_task-a_run-01_events.tsv",
    ):
        assert [write(path, path.name)] == inherited_events(own, tmp_path)


def test_found_events_clean_as_given_ones_wherever_the_study_goes(tmp_path, capsys):
    first = Study(tmp_path / "a" / "prep", tmp_path / "a" / "out")
    add_run(first.root)
    events = add_events(tmp_path / "a" / "bids")
    command = ["bids", events.parents[2], first.out, "participant", "-d", first.root, "--no-report"]
    assert main([*map(str, command)]) == 0
    assert first.record["events"] == {"file": events.name, "used": True}
    bold, mask = (
        first.source(f"{T1W}_desc-{own}.nii.gz") for own in ("preproc_bold", "brain_mask")
    )
    given = run(bold, tmp_path / "given", mask=mask, tr=TR, events=events, report=False)
    np.testing.assert_array_equal(series_of(first.output(CLEANED)), series_of(given.out_file))

    shutil.move(tmp_path / "a", tmp_path / "b")
    moved = Study(tmp_path / "b" / "prep", tmp_path / "b" / "out")
    add_events(tmp_path / "b" / "bids", BLOCKS.replace("tap", "press"))
    assert apply_corrections(moved.correct(1).parent)["task_effects"]["conditions"] == ["press"]

    shutil.rmtree(tmp_path / "b" / "bids")
    assert moved.clean("--mode", "local") == 0
    assert "1 up to date" in capsys.readouterr().out
    assert apply_corrections(moved.correct(2).parent)["task_effects"]["conditions"] == ["press"]

    assert moved.clean("--mode", "local", "--no-find-events") == 0
    assert "task_effects" not in moved.record
    assert not moved.output("desc-metaclean_events.tsv").exists()


def test_unusable_events_change_nothing_but_the_warnings(study, capsys):
    assert study.clean("--mode", "local") == 0
    before = series_of(study.output(CLEANED))
    events = add_events(study.root / "sourcedata" / "raw", "onset\tduration\n9000\t500\n")
    assert study.clean("--mode", "local") == 0
    np.testing.assert_array_equal(series_of(study.output(CLEANED)), before)
    assert study.record["events"] == {"file": events.name, "used": False}
    assert any("after the run's end" in own for own in study.record["warnings"])
    assert "cleaning without the run's events" in capsys.readouterr().err
