"""Handing jobs to Nipype's MultiProc and SLURM plugins."""

import logging
import math
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

os.environ.setdefault("NIPYPE_NO_ET", "1")  # or importing Nipype looks for updates online

from nipype import Node, Workflow
from nipype.interfaces.base import SimpleInterface, TraitedSpec, traits

from metaclean.layouts.bids.job import Job
from metaclean.workflows.bids.plugins import start_multiproc, start_slurm
from metaclean.workflows.bids.resources import Resources, memory_needed_gb
from metaclean.workflows.bids.worker import Outcome, attempt

_SHARED_DISK_DELAY_SECONDS = 30
_HEADROOM_GB = 0.5  # Slurm kills at the limit, and a CUDA build of torch takes more
_POLL_SECONDS = {"MultiProc": 0.05, "SLURM": 5}


class _OutcomeSpec(TraitedSpec):
    outcome = traits.Any()


class _Attempt(SimpleInterface):
    """One job. Its own record says what is stale, so the node has no inputs to hash."""

    output_spec = _OutcomeSpec

    def __init__(self, job: Job, nthreads: int, verbose: bool) -> None:
        super().__init__()
        self.job, self.nthreads, self.verbose = job, nthreads, verbose

    def _run_interface(self, runtime: Any) -> Any:
        # A forked worker inherits the command's handler, and Nipype would swallow its exit.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._results["outcome"] = attempt(self.job, self.nthreads, self.verbose)
        return runtime


def schedule(jobs: Sequence[Job], resources: Resources, done: Callable[[Outcome], None]) -> None:
    """Run ``jobs``, and call ``done`` once for each as it ends. ``done`` may raise to stop."""
    assert resources.work_dir is not None
    Path(resources.work_dir).mkdir(parents=True, exist_ok=True)
    work = tempfile.mkdtemp(prefix=".work-", dir=resources.work_dir)  # one per array task
    keep_work = False
    try:
        lost = _run_workflow(jobs, resources, work, done)
        if resources.plugin == "SLURM":
            keep_work = bool(lost)
            cause = f"its Slurm job ended early. See the time and memory limits, and logs in {work}"
        else:
            # One killed worker takes its pool along, so find which run it was.
            alone = replace(resources, nprocs=resources.threads_per_run(len(jobs)))
            lost = [job for job in lost if _run_workflow([job], alone, work, done)]
            cause = "its process was killed, most likely for lack of memory. Ask for more"
        for job in lost:
            done(Outcome(job.run.name, f"{cause}."))
    finally:
        if not keep_work:
            shutil.rmtree(work, ignore_errors=True)


def _run_workflow(
    jobs: Sequence[Job], resources: Resources, work: str, done: Callable[[Outcome], None]
) -> list[Job]:
    """Returns the jobs that ended without an outcome."""
    waiting = {job.run.name: job for job in jobs}

    def on_status(node: Node, status: str) -> None:
        if status == "end":
            outcome = node.result.outputs.outcome
            del waiting[outcome.run]
            done(outcome)

    workflow = Workflow("metaclean", base_dir=work)
    workflow.config["execution"].update(
        job_finished_timeout=_SHARED_DISK_DELAY_SECONDS,
        create_report=False,
        poll_sleep_duration=_POLL_SECONDS[resources.plugin],
    )
    nthreads = resources.threads_per_run(len(jobs))
    workflow.add_nodes([_node(job, nthreads, resources) for job in jobs])
    start = start_slurm if resources.plugin == "SLURM" else start_multiproc
    with _quiet_nipype(), closing(start(resources, nthreads, on_status)) as plugin:
        try:
            workflow.run(plugin)
        except RuntimeError as error:  # Nipype's last word if any node died
            if not isinstance(error, BrokenExecutor) and not all(plugin.proc_done):
                raise
    return list(waiting.values())


def _node(job: Job, nthreads: int, resources: Resources) -> Node:
    name, mem_gb = job.run.name.replace("+", "-"), memory_needed_gb(job)
    interface = _Attempt(job, nthreads, resources.verbose)
    node = Node(interface, name, n_procs=nthreads, mem_gb=mem_gb, overwrite=True)
    request = f"--cpus-per-task={nthreads}"
    if "--mem" not in resources.sbatch_args:
        request += f" --mem={math.ceil(1024 * (resources.mem_gb or mem_gb + _HEADROOM_GB))}"
    node.plugin_args = {"sbatch_args": f"{request} {shlex.join(resources.sbatch_words)}"}
    return node


@contextmanager
def _quiet_nipype() -> Iterator[None]:
    logger = logging.getLogger("nipype.workflow")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
