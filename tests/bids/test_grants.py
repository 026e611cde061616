"""The cores and memory that schedulers and containers grant."""

import os
from inspect import signature

import pytest

from metaclean import Resources
from metaclean.core import runtime


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """64 cores and 256 GB, and a function that writes control groups' files."""
    for name in list(os.environ):
        if name.startswith("SLURM_") or name in ("OMP_NUM_THREADS", *runtime._GRANT_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(runtime, "_installed_bytes", lambda: 256 * 2**30)
    monkeypatch.setattr(runtime, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(runtime, "_OWN_CGROUPS", tmp_path / "own")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_shared_machine_is_not_taken_whole(machine):
    assert (Resources().nprocs, runtime.granted_threads()) == (8, 8)
    assert runtime.granted_memory_gb() is None
    assert [Resources().threads_per_run(n_runs) for n_runs in (1, 3, 20)] == [8, 2, 1]


@pytest.mark.parametrize("variable", [*runtime._GRANT_VARIABLES, "affinity"])
def test_one_openmp_thread_leaves_a_job_its_cores(machine, monkeypatch, variable):
    if variable == "affinity":
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    else:
        monkeypatch.setenv(variable, "16")
    assert runtime.granted_threads() == 16
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (Resources().nprocs, Resources().threads_per_run(2)) == (16, 1)
    assert runtime.granted_threads() == 1


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/", "cpu.max": "250000 100000", "memory.max": 3 * 2**30},
        {
            "own": "0::/slurm/job_7/step_0",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/memory.max": 3 * 2**30,
            "slurm/job_7/cpu.max": "300000 100000",
            "slurm/memory.max": 200 * 2**30,
        },
        {
            "own": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/",
            "memory/memory.limit_in_bytes": 3 * 2**30,
            "cpu,cpuacct/cpu.cfs_quota_us": 300000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["a container", "a job's step", "version 1"],
)
def test_control_groups_limit_cores_and_memory(machine, monkeypatch, files):
    machine(files)
    assert (Resources().nprocs, runtime.granted_memory_gb()) == (3, 3)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1024")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert (Resources().nprocs, runtime.granted_memory_gb()) == (2, 2)


def test_unlimited_version_1_group_is_no_grant(machine):
    machine({"own": "4:memory:/\n1:cpu:/", "memory/memory.limit_in_bytes": 2**63 - 4096})
    machine({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000})
    assert (Resources().nprocs, runtime.granted_memory_gb()) == (8, None)


def test_run_that_the_container_would_kill_is_refused(machine, study, capsys):
    machine({"own": "0::/", "memory.max": 2**28})
    assert study.clean() == 1
    assert "there are 0.3 GB" in capsys.readouterr().err


def test_nipype_still_has_the_private_methods_that_we_override():
    from metaclean.workflows.bids import plugins

    for plugin in (plugins._MultiProc, plugins._Slurm):
        ours = {**vars(plugins._NoCrashFiles), **vars(plugin)}
        private = [name for name in ours if name[0] == "_" and name[1] != "_"]
        assert len(private) >= 3
        for name in private:
            theirs = getattr(plugin.__bases__[-1], name)
            assert len(signature(ours[name]).parameters) == len(signature(theirs).parameters)
