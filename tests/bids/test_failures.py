import os

import numpy as np
import pytest

from metaclean.cli import build_parser, main
from metaclean.core.errors import InputError
from metaclean.workflows.bids import worker
from metaclean.workflows.bids.resources import Resources
from tests.bids.trees import MNI, SURFACES, T1W, add_run, save, save_cifti, simulated

BOLD, CONFOUNDS = f"{MNI}_desc-preproc_bold.nii.gz", "desc-confounds_timeseries.tsv"


def drop_last_row(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def dangle(path):
    path.unlink()
    path.symlink_to("elsewhere")


DAMAGE = [
    (BOLD, lambda path: os.truncate(path, 50_000), "truncated"),
    (BOLD, lambda path: save(path, simulated()[0][..., :50], simulated()[2]), "has 50 volumes"),
    (BOLD, dangle, "datalad get"),
    (
        f"{T1W}_desc-brain_mask.nii.gz",
        lambda p: save(p, 0 * simulated()[1], simulated()[2]),
        "empty",
    ),
    (f"{MNI}_desc-preproc_bold.json", lambda p: p.write_text('{"RepetitionTime": 2}'), "is 2"),
    (SURFACES[0], lambda path: os.truncate(path, 9_000), "not a readable surface"),
    (SURFACES[0], lambda path: save_cifti(path, np.ones((7, 5))), "has 7 volumes"),
    (SURFACES[1], lambda path: os.truncate(path, 9_000), "not a readable surface"),
    (SURFACES[1], lambda path: os.truncate(path, 0), "not a readable surface"),
    (CONFOUNDS, drop_last_row, "has 89 rows"),
    (CONFOUNDS, os.remove, "table is missing"),
]


@pytest.mark.parametrize(("ending", "damage", "cause"), DAMAGE, ids=[row[2] for row in DAMAGE])
def test_bad_run_names_its_file_and_writes_nothing(study, capsys, ending, damage, cause):
    add_run(study.root, spaces=(T1W, MNI), surfaces=True)
    damage(study.source(ending))
    assert study.clean() == 1
    [error] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error")]
    assert study.source(ending).name in error and cause in error
    assert not list(study.output("").parent.iterdir())


@pytest.fixture
def three_runs(study):
    """The first by name is broken."""
    for number in (2, 3):
        add_run(study.root, f"sub-0{number}_ses-b_task-rest", seed=1)
    drop_last_row(study.source(CONFOUNDS))
    return study


def finished_subjects(study):
    return sorted(path.name[:6] for path in study.out.rglob("*_bold.nii.gz"))


@pytest.mark.parametrize("nprocs", [1, 2], ids=["one by one", "MultiProc"])
def test_bad_run_does_not_stop_the_rest_and_is_forgotten_once_mended(three_runs, capfd, nprocs):
    assert three_runs.clean("--nprocs", nprocs) == 1
    output = capfd.readouterr()
    assert "2 cleaned, 1 failed" in output.out
    assert output.err.count("has 89 rows") == 1 and "Traceback" not in output.err
    assert output.err.count("a TR of 1.5 s") == 2
    assert finished_subjects(three_runs) == ["sub-02", "sub-03"]
    failure = three_runs.out / "logs" / "failed" / "sub-01_task-rest.txt"
    assert "has 89 rows" in failure.read_text()

    add_run(three_runs.root)
    assert three_runs.clean("--nprocs", nprocs) == 0
    assert "1 cleaned, 2 up to date" in capfd.readouterr().out
    assert not failure.exists() and not list(three_runs.out.glob("logs/.work*"))


def test_stop_on_first_crash(three_runs, capsys):
    assert three_runs.clean("--stop-on-first-crash") == 1
    assert "1 failed, 2 not tried" in capsys.readouterr().out
    assert finished_subjects(three_runs) == []


def test_killed_worker_costs_only_its_own_run(three_runs, capfd, monkeypatch):
    real = worker._clean

    def die_in_one(job, nthreads):
        return os._exit(9) if "sub-01" in job.run.name else real(job, nthreads)

    monkeypatch.setattr(worker, "_clean", die_in_one)
    assert three_runs.clean("--nprocs", 2) == 1
    assert "sub-01_task-rest: its process was killed" in capfd.readouterr().err
    assert finished_subjects(three_runs) == ["sub-02", "sub-03"]


def test_run_that_fmriprep_did_not_finish_is_listed(study, capsys):
    study.source(f"{T1W}_desc-preproc_bold.nii.gz").unlink()
    assert study.clean() == 1
    assert "no preprocessed NIfTI image" in capsys.readouterr().err


def test_confounds_table_is_not_needed_with_dummy_scans_given(study):
    study.source(CONFOUNDS).unlink()
    assert study.clean("--dummy-scans", 3) == 0
    assert study.table("outliers").non_steady_state.sum() == 3


def test_output_may_not_be_another_dataset(study, tmp_path, capsys):
    add_run(tmp_path / "other")
    before = (study.root / "dataset_description.json").read_text()
    for out in (study.root, tmp_path / "other"):
        assert main(["bids", str(study.root), str(out), "participant"]) == 1
        assert "a folder of its own" in capsys.readouterr().err
        assert (out / "dataset_description.json").read_text() == before


@pytest.mark.parametrize("option", ["--model", "--atlas", "--bids-filter-file"])
def test_missing_file_stops_before_any_run(study, capsys, option):
    assert study.clean(option, "nowhere.nii") == 1
    assert capsys.readouterr().err.count("nowhere.nii") == 1
    assert not study.out.exists()


def test_niprep_spellings():
    line = "bids a b participant --participant_label 01 --participant-label 02 --n_cpus 3 -t x"
    line += " --mem_mb 2048 --random-seed 7 --melodic-dimensionality -50 --notrack -vv"
    options = build_parser().parse_args(line.split())
    assert (options.participants, options.tasks, options.nprocs) == (["01", "02"], ["x"], 3)
    assert (options.mem_gb, options.seed, options.dim) == (2, 7, -50)
    assert build_parser().parse_args(["bids", "a", "b", "group", "--mem", "16GB"]).mem_gb == 16


def test_slurm_is_not_given_a_path_that_a_shell_would_read():
    with pytest.raises(InputError, match="work_dir"):
        Resources(plugin="SLURM", work_dir="/data/my study")
