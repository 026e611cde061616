"""Refusals and kills, with stand-ins for Slurm. containers/checks runs the real one."""

import pytest

from tests.bids.trees import add_run


@pytest.fixture
def sbatch_does(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("metaclean.workflows.bids.scheduling._SHARED_DISK_DELAY_SECONDS", 0)
    monkeypatch.setattr("metaclean.workflows.bids.scheduling._POLL_SECONDS", {"SLURM": 0})

    def install(script):
        for name, text in {"sbatch": script, "squeue": ""}.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / "bin" / name).chmod(0o755)

    return install


def test_jobs_that_die_are_listed_and_ask_for_what_they_need(study, sbatch_does, tmp_path, capsys):
    add_run(study.root, "sub-02_task-rest")
    sbatch_does(f'printf "%s\\n" "$@" >> {tmp_path}/calls; echo "Submitted batch job $$"')
    options = ("--omp-nthreads", 2, "--sbatch-args=--comment='a; b $HOME'")
    assert study.clean("--plugin", "SLURM", *options) == 1
    assert capsys.readouterr().err.count("its Slurm job ended early") == 2
    threads, memory, comment = (tmp_path / "calls").read_text().splitlines()[:3]
    assert (threads, comment) == ("--cpus-per-task=2", "--comment=a; b $HOME")
    assert 1000 < int(memory.removeprefix("--mem=")) < 2000


def test_refusal_gives_slurms_reason(study, sbatch_does, capsys):
    sbatch_does("echo 'sbatch: error: invalid partition' >&2; exit 1")
    assert study.clean("--plugin", "SLURM") == 1
    assert "invalid partition" in capsys.readouterr().err


def test_no_slurm(study, sbatch_does, capsys):
    assert study.clean("--plugin", "SLURM") == 1
    assert "sbatch is not on the PATH" in capsys.readouterr().err
