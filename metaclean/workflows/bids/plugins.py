"""Nipype's MultiProc and SLURM plugins, mended where a job that dies would hang or end them.

The methods overridden here are private, so pyproject.toml admits only the Nipype versions tested.
"""

import getpass
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from nipype.pipeline.plugins import MultiProcPlugin, SLURMPlugin

from metaclean.core.errors import InputError
from metaclean.core.runtime import granted_memory_gb
from metaclean.workflows.bids.resources import Resources

_MAX_QUEUED_JOBS = 200  # sites limit how many jobs one user may queue


class _NoCrashFiles:
    def _report_crash(self, node: Any, result: Any = None) -> None:
        """We list failures ourselves, and Nipype's report raises for a job that left no result."""


class _MultiProc(_NoCrashFiles, MultiProcPlugin):
    def _async_callback(self, future: Any) -> None:
        if not future.cancelled() and not future.exception():
            super()._async_callback(future)

    def _get_result(self, taskid: int) -> Any:
        """Nipype would wait for ever on a worker that was killed."""
        future = self._task_obj[taskid]
        if future.done() and future.exception():
            return {"result": None, "traceback": [repr(future.exception())]}
        return super()._get_result(taskid)

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)


class _Slurm(_NoCrashFiles, SLURMPlugin):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._queued: set[str] = set()
        self._asked: set[int] = set()

    def _is_pending(self, taskid: int) -> bool:
        """One squeue for each round of polling, where Nipype calls it for every job."""
        if taskid in self._asked:
            self._asked.clear()
            command = ["squeue", "--noheader", "--all", "--format=%i", "--user", getpass.getuser()]
            listing = subprocess.run(command, capture_output=True, text=True, check=False)
            if listing.returncode == 0:  # a controller that does not answer has ended no job
                self._queued = set(listing.stdout.split())
        self._asked.add(taskid)
        return str(taskid) in self._queued

    def _submit_batchtask(self, scriptfile: str, node: Any) -> int:
        try:
            taskid = super()._submit_batchtask(scriptfile, node)
        except (IndexError, RuntimeError) as error:  # Nipype drops sbatch's reason, so ask again
            words = shlex.split(node.plugin_args["sbatch_args"])
            trial = ["sbatch", "--test-only", *words, scriptfile]
            reason = subprocess.run(trial, capture_output=True, text=True, check=False).stderr
            cause = f"Slurm refused a job ({'; '.join(reason.splitlines())})"
            raise InputError("--sbatch-args", cause, "Check them, and your limits") from error
        self._queued.add(str(taskid))
        return taskid

    def close(self) -> None:
        if self.pending_tasks:  # we are stopping early, and their working folder will go
            subprocess.run(["scancel", *(str(task) for task, _ in self.pending_tasks)], check=False)


def start_multiproc(resources: Resources, nthreads: int, on_status: Callable) -> Any:
    options: dict[str, Any] = {"n_procs": resources.nprocs, "raise_insufficient": False}
    if mem_gb := resources.mem_gb or granted_memory_gb():
        options["memory_gb"] = mem_gb
    if "torch" in sys.modules and nthreads > 1:
        options["mp_context"] = "spawn"  # torch's threads do not survive a fork
    return _MultiProc({**options, "status_callback": on_status})


def start_slurm(resources: Resources, nthreads: int, on_status: Callable) -> Any:
    if not shutil.which("sbatch"):
        remedy = "Run this on a login node and outside any container, or use an array job"
        raise InputError("--plugin=SLURM", "sbatch is not on the PATH", remedy)
    os.environ.setdefault("LOGNAME", getpass.getuser())  # Nipype names jobs after it
    return _Slurm(plugin_args={"max_jobs": _MAX_QUEUED_JOBS, "status_callback": on_status})
