"""Where jobs run, and with how many cores and how much memory."""

import math
import shlex
from dataclasses import dataclass

from metaclean.core.errors import InputError
from metaclean.core.options.bids import ResourceOptions
from metaclean.core.options.declare import with_parameters
from metaclean.core.runtime import granted_cores, thread_ceiling
from metaclean.io.bold import estimate_run_memory_gb, open_bold
from metaclean.layouts.bids.job import Job


@with_parameters
@dataclass(frozen=True)
class Resources(ResourceOptions):
    """The cores, memory and cluster that ``clean_dataset`` may use.

    Examples
    --------
    >>> metaclean.Resources(nprocs=8, mem_gb=16).plugin
    'MultiProc'
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nprocs", self.nprocs or granted_cores())
        if self.sbatch_args and self.plugin != "SLURM":
            raise InputError("--sbatch-args", "only Slurm takes these", "Add --plugin=SLURM")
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
        return min(
            self.omp_nthreads or min(max(1, spare), thread_ceiling() or spare or 1), self.nprocs
        )

    def is_serial(self, n_runs: int) -> bool:
        """Whether the runs would go one by one anyway, so that no plugin need be started."""
        if self.plugin == "MultiProc" and n_runs > 1:
            return self.nprocs < 2 * self.threads_per_run(n_runs)
        return self.plugin != "SLURM" or n_runs == 0


def memory_needed_gb(job: Job) -> float:
    """The runs of a visit are all held at once."""
    return sum(map(_run_memory_gb, job.members))


def _run_memory_gb(job: Job) -> float:
    try:
        volumes = [(image.path, image.mask) for image in job.images if image.is_volume]
        # A surface run is held whole, as it was read and as it will be written.
        surfaces = [image.path.stat().st_size for image in job.images if not image.is_volume]
        needed = max(estimate_run_memory_gb(*own) for own in volumes)
        needed += 2e-9 * math.prod(open_bold(volumes[0][0]).image.shape) * (len(volumes) > 1)
        needed += 4e-9 * max(surfaces, default=0)
        if job.as_fmriprep:  # the cleaned brain, at most half of the grid, is read for confounds
            needed += 2e-9 * math.prod(open_bold(job.measured[0].path).image.shape)
        return needed
    except (InputError, OSError):
        return 1.0  # the job will stop at the same error
