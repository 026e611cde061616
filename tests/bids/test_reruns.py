import json
import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest

from metaclean import apply_corrections
from tests.bids.trees import (
    DUMMIES,
    MNI,
    SURFACES,
    T1W,
    add_run,
    dates_of,
    regress,
    series_of,
)

FORK = multiprocessing.get_context("fork")


def assert_cleaned_of(study, noise):
    mixing, flags = study.components
    assert (np.flatnonzero(flags) + 1).tolist() == noise
    for source, output in [
        (f"{MNI}_desc-preproc_bold.nii.gz", f"{MNI}_desc-metaclean_bold.nii.gz"),
        (SURFACES[0], SURFACES[0].replace("_bold", "_desc-metaclean_bold")),
    ]:
        expected = regress(series_of(study.source(source))[DUMMIES:], mixing[DUMMIES:], flags)
        np.testing.assert_allclose(series_of(study.output(output))[DUMMIES:], expected, atol=0.01)


def test_only_the_new_run_is_done_even_after_a_move(cleaned, capsys):
    before = dates_of(cleaned.out)
    add_run(cleaned.root, "sub-01_task-rest_run-2", seed=1)
    assert cleaned.clean() == 0
    assert "1 cleaned, 1 up to date" in capsys.readouterr().out
    assert before.items() < dates_of(cleaned.out).items()


@pytest.mark.parametrize(
    "change",
    [
        lambda study: study.output(f"{MNI}_desc-metaclean_bold.nii.gz").unlink(),
        lambda study: os.truncate(study.output(f"{MNI}_desc-metaclean_bold.nii.gz"), 999),
        lambda study: study.output(f"{T1W}_desc-metaclean_bold.json").write_text("{"),
        lambda study: study.source(f"{MNI}_desc-preproc_bold.json").write_text("{}"),
        lambda study: ["--confounds", "csf"],
    ],
    ids=["output gone", "output cut", "record damaged", "input changed", "setting changed"],
)
def test_stale_run_is_cleaned_again_with_its_frozen_decomposition(cleaned, capsys, change):
    mixing = cleaned.output(f"{T1W}.ica") / "melodic_mix"
    date, options = mixing.stat().st_mtime_ns, change(cleaned)
    options = options if isinstance(options, list) else []
    assert cleaned.clean(*options) == cleaned.clean(*options) == 0
    first, second = capsys.readouterr().out.splitlines()
    assert first.endswith("1 cleaned") and second.endswith("1 up to date")
    assert mixing.stat().st_mtime_ns == date


def test_corrections_win_and_reach_spaces_that_were_not_asked_for_again(cleaned):
    corrections = cleaned.correct(2)
    assert cleaned.clean("--output-spaces", "T1w") == 0
    assert_cleaned_of(cleaned, [2])
    assert cleaned.clean("--threshold", 90) == 0
    assert_cleaned_of(cleaned, [2])
    assert corrections.read_text() == "[2]\n"
    assert cleaned.table("metrics").corrected.sum() == len(cleaned.record["corrected_components"])


def test_new_decomposition_never_orphans_corrections(cleaned, capsys):
    cleaned.correct(2)
    before = dates_of(cleaned.output("").parent)
    assert cleaned.clean("--random-seed", 5) == 1
    assert "metaclean_corrections.txt" in capsys.readouterr().err
    assert dates_of(cleaned.output("").parent) == before


def test_reapply_uses_the_recorded_settings(cleaned, capsys):
    assert cleaned.clean("--threshold", 40) == 0
    cleaned.correct(1, 3)
    apply_corrections(cleaned.output(f"{T1W}.ica"))
    assert_cleaned_of(cleaned, [1, 3])
    assert cleaned.clean("--threshold", 40) == 0
    assert capsys.readouterr().out.endswith("1 up to date\n")


def test_added_space_does_not_take_the_decomposition_over(study):
    for path in study.source("").parent.glob(f"*{T1W}*"):
        path.unlink()
    add_run(study.root, spaces=[MNI])
    assert study.clean() == 0
    add_run(study.root, spaces=[T1W])
    assert study.clean() == 0
    assert [path.name for path in study.out.rglob("*.ica")] == [f"sub-01_task-rest_{MNI}.ica"]
    assert study.output(f"{T1W}_desc-metaclean_bold.nii.gz").is_file()


def test_deleted_sources_do_not_pass_unnoticed(cleaned, capsys):
    cleaned.source(SURFACES[0]).unlink()
    assert cleaned.clean() == 0
    assert "dtseries.nii is from an earlier cleaning" in capsys.readouterr().err
    cleaned.source(f"{T1W}_desc-preproc_bold.nii.gz").unlink()
    assert cleaned.clean() == 1
    assert "the image that was decomposed is gone" in capsys.readouterr().err


def clean_until_killed(study, n_moves):
    """Die, with no cleaning up, just before the next file would reach its final place."""
    replace, moves = Path.replace, iter(range(n_moves))

    def replace_or_die(path, target):
        is_final = "/func/" in str(target) and "partial" not in str(target)
        if is_final and next(moves, None) is None:
            os._exit(9)
        return replace(path, target)

    Path.replace = replace_or_die
    study.clean("--threshold", 40)


@pytest.mark.parametrize("n_moves", [1, 7, 8, 13, 19])
def test_killed_job_leaves_nothing_that_misleads_and_the_next_finishes(cleaned, n_moves):
    cleaned.correct(2)
    process = FORK.Process(target=clean_until_killed, args=(cleaned, n_moves))
    process.start()
    process.join()
    assert process.exitcode == 9
    if cleaned.output(f"{T1W}_desc-metaclean_bold.json").exists():
        assert_cleaned_of(cleaned, [2])  # a record stands only beside the images it describes
    assert cleaned.clean("--threshold", 40) == 0
    assert_cleaned_of(cleaned, [2])
    assert not list(cleaned.output("").parent.glob(".*"))


def test_half_written_files_of_a_killed_job_are_hidden_then_cleared(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("metaclean.workflows.denoise.write_tables", lambda *_: os._exit(9))
        process = FORK.Process(target=study.clean)
        process.start()
        process.join()
    assert [path.name[0] for path in study.output("").parent.iterdir()] == ["."]
    assert study.clean() == 0
    assert not list(study.output("").parent.glob(".*"))


def test_array_jobs_share_a_folder_even_when_they_overlap(study):
    add_run(study.root, "sub-02_task-rest", seed=1)

    def task(label):
        os._exit(study.clean("--participant-label", label))

    tasks = [FORK.Process(target=task, args=(label,)) for label in ("01", "02", "01")]
    [process.start() for process in tasks]
    [process.join() for process in tasks]
    assert [process.exitcode for process in tasks] == [0, 0, 0]
    before = dates_of(study.out)
    assert study.clean() == 0 and dates_of(study.out) == before
    assert json.loads((study.out / "dataset_description.json").read_text())["GeneratedBy"]
    assert "## References" in (study.out / "logs" / "CITATION.md").read_text()
