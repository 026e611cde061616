"""Where jobs run, and with how many cores and how much memory."""

import os
import shlex
from dataclasses import dataclass

from metaclean.core.errors import InputError
from metaclean.core.options.bids import ResourceOptions
from metaclean.core.runtime import granted_threads
from metaclean.io.bold import estimate_run_memory_gb
from metaclean.layouts.bids.job import Job


@dataclass(frozen=True)
class Resources(ResourceOptions):
    """``nprocs`` bounds all threads together, and ``omp_nthreads`` those of one run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nprocs", self.nprocs or granted_threads())
        if self.sbatch_args and self.plugin != "SLURM":
            raise InputError("--sbatch-args", "only Slurm takes these", "Add --plugin SLURM")
        if self.plugin == "SLURM" and shlex.quote(str(self.work_dir)) != str(self.work_dir):
            cause = "Nipype passes this path to sbatch through a shell, unquoted"
            raise InputError(
                str(self.work_dir), cause, "Give a --work-dir without spaces or symbols"
            )

    @property
    def sbatch_words(self) -> list[str]:
        try:
            return shlex.split(self.sbatch_args)
        except ValueError as error:
            raise InputError("--sbatch-args", str(error).lower(), "Check its quotes") from error

    def threads_per_run(self, n_runs: int) -> int:
        """Runs side by side use cores better than threads do, so threads get only what is left."""
        if self.plugin == "SLURM":
            return self.omp_nthreads or 1
        spare = self.nprocs // (1 if self.plugin == "Linear" else n_runs)
        return min(self.omp_nthreads or max(1, spare), self.nprocs)

    def is_serial(self, n_runs: int) -> bool:
        """Whether the runs would go one by one anyway, so that no plugin need be started."""
        if self.plugin == "MultiProc" and n_runs > 1:
            return self.nprocs < 2 * self.threads_per_run(n_runs)
        return self.plugin != "SLURM" or n_runs == 0


def granted_memory_gb() -> float | None:
    """What Slurm gave this job, which Nipype would overlook."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) / 1024 or None


def memory_needed_gb(job: Job) -> float:
    try:
        volumes = [image.path for image in job.images if image.is_volume]
        # A surface run is held whole, as it was read and as it will be written.
        surfaces = [image.path.stat().st_size for image in job.images if not image.is_volume]
        return max(map(estimate_run_memory_gb, volumes)) + 4e-9 * max(surfaces, default=0)
    except (InputError, OSError):
        return 1.0  # the job will stop at the same error
