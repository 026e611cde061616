import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor
from scipy import signal

import metaclean
from metaclean.clean.task import Task, judge_components, response
from metaclean.io.events import read_task

EVENTS = pd.DataFrame(
    {"onset": np.arange(10.0, 230, 37), "duration": 14.0, "trial_type": "<faces>"}
)
TIMES = (np.arange(120) + 0.5) * 2
DESIGN = compute_regressor(np.array([EVENTS.onset, EVENTS.duration, [1] * 6]), "spm", TIMES)[0]


def test_the_three_formats_give_nilearns_regressor(tmp_path):
    EVENTS.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    EVENTS.assign(trial_type=1).to_csv(tmp_path / "faces.txt", sep=" ", index=False, header=False)
    np.savetxt(
        tmp_path / "design.mat",
        DESIGN,
        header="/NumWaves\t1\n/NumPoints\t120\n/PPheights\t1.0\n\n/Matrix",
        comments="",
    )
    for source in (EVENTS, *tmp_path.iterdir()):
        [column] = read_task([source], 120, 2).regressors.T
        assert np.corrcoef(column, DESIGN[:, 0])[0, 1] > 0.995


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("onset\tduration\n10000\t500\n20000\t500\n", "after the run's end"),
        ("onset\tduration\n10\t-1\n", "negative duration"),
        ("10 5\n30 5\n", "2 columns"),
        ("/Matrix\n1\n0\n", "2 rows"),
    ],
)
def test_wrong_events_are_refused(tmp_path, text, cause):
    (path := tmp_path / "events.txt").write_text(text)
    with pytest.raises(metaclean.InputError, match=cause):
        read_task([path], 120, 2)


def test_made_up_events_are_rarely_followed():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        mixing = signal.lfilter([1], [1, -0.8], rng.normal(size=(120, 20)), axis=0)
        events = np.column_stack(np.broadcast_arrays(rng.uniform(0, 230, 8), 10, 1))
        task = Task(["x"], response(events, 120, 2)[:, None])
        alarms += bool(judge_components(mixing, task, np.ones(120, bool), 2, None, None))
    assert alarms <= 3


def test_motion_that_follows_the_task_is_named():
    rng = np.random.default_rng(0)
    motion = DESIGN + 0.2 * rng.normal(size=(120, 6)) * [1, 9, 9, 9, 9, 9]
    mixing = np.column_stack([motion[:, 0], DESIGN[:, 0] + 0.3 * rng.normal(size=120)])
    moved, neural = judge_components(
        mixing, Task(["x"], DESIGN), np.ones(120, bool), 2, motion, None
    )
    assert "head motion" in moved["motion"] and neural["motion"] is None


def test_a_task_that_the_model_would_remove_is_kept(
    simulation, as_image, as_series, tmp_path, opinions
):
    effect = ((DESIGN - DESIGN.mean()) * 4 * simulation.maps[0]).astype("f4")
    as_image(simulation.run.series + effect).to_filename(bold := tmp_path / "bold.nii")
    EVENTS.to_csv(events := tmp_path / "events.tsv", sep="\t", index=False)

    def left(out_file):
        design = np.column_stack([DESIGN, np.ones(120)])
        images = (as_series(own) for own in (out_file, bold))
        after, before = (np.linalg.lstsq(design, own)[0][0] @ simulation.maps[0] for own in images)
        return after / before

    opinions[:] = [0.01] * 9 + [0.99]
    assert left(metaclean.run(bold, tmp_path, report=False).out_file) < 0.3
    result = metaclean.run(bold, tmp_path, events=events)
    assert left(result.out_file) > 0.95
    assert result.record["task_effects"]["effect_left"]["<faces>"] == pytest.approx(1, abs=0.05)
    number = max(result.record["task_effects"]["components"], key=lambda own: own["explained"])[
        "component"
    ]
    assert number not in result.record["noise_components"]
    assert "&lt;faces&gt;" in result.files.report_file.read_text()

    record = metaclean.apply_corrections(result.files.ica_dir, [number])
    assert record["noise_components"] == [number] and record["task_effects"]["conditions"] == [
        "<faces>"
    ]


def test_conditions_that_differ_only_in_spelling_are_joined_or_named(tmp_path, caplog):
    kinds = ["caf\u00e9", "cafe\u0301", "left", "Left."]
    rows = "".join(f"{20 * number}\t5\t{kind}\n" for number, kind in enumerate(kinds))
    (path := tmp_path / "events.tsv").write_text(f"onset\tduration\ttrial_type\n{rows}", "utf-8")
    assert read_task([path], 100, 2).conditions == ["caf\u00e9", "left", "Left."]
    assert "'left' and 'Left.' count as two conditions" in caplog.text
