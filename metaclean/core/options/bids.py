"""The options of ``metaclean bids``, under NiPreps' flags."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from metaclean.core.options.declare import (
    File,
    FileOrName,
    Folder,
    Options,
    Output,
    argument,
    option,
    positive,
)
from metaclean.core.options.denoising import Joining, Reporting

_GB_PER_UNIT = {"k": 1024**-2, "m": 1 / 1024, "g": 1, "t": 1024}


def gigabytes(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)i?b?", text.strip().lower())
    if not match:
        raise ValueError(text)
    return float(match[1]) * _GB_PER_UNIT[match[2] or "m"]


@dataclass(frozen=True)
class SelectionOptions(Options):
    participants: Sequence[str] = argument(
        "the subjects to take, with or without sub-",
        "LABEL",
        (),
        flags=[],
        name="--participant-label",
    )
    sessions: Sequence[str] = argument(
        "the sessions to take, with or without ses-",
        "LABEL",
        (),
        flags=["--session-label"],
        name="--session-id",
    )
    tasks: Sequence[str] = argument(
        "the tasks to take", "LABEL", (), flags=["-t"], name="--task-id"
    )
    filter_file: File | None = option(
        "a BIDS filter file, whose bold entry chooses the runs",
        None,
        "FILE",
        name="--bids-filter-file",
    )


@dataclass(frozen=True)
class OutputOptions(Joining, Reporting):
    layout: Literal["metaclean", "fmriprep"] | None = option(
        "fmriprep writes a dataset that stands in for fMRIPrep's (default: as OUT is, or metaclean)"
    )
    anat_derivatives: Sequence[Folder] = option(
        "for --layout=fmriprep: anatomy that is outside fMRIPrep's folder", (), "DIR"
    )
    find_events: bool = option("keep what follows each run's task, by its BIDS events", True)
    raw_dataset: Folder | None = option("where those events are (default: found)", None, "DIR")
    output_spaces: Sequence[str] = option("the spaces to clean (default: all)", (), "SPACE")
    atlases: Sequence[FileOrName] = option(
        "also write connectomes with these atlases", (), "A", name="--atlas"
    )
    kind: Literal["pearson", "partial", "tangent"] = option("kind of connectome", "pearson")


@dataclass(frozen=True)
class ResourceOptions(Options):
    nprocs: int = option(
        "cores in all (default: those granted)",
        None,
        "N",
        positive,
        flags=["--nthreads", "--n-cpus"],
    )
    omp_nthreads: int | None = option(
        "threads for one run (default: the cores left over)", None, "N", positive
    )
    mem_gb: float | None = option(
        "memory in all, or for each Slurm job: in MB or as 16G; in Python, in GB",
        metavar="SIZE",
        check=positive,
        flags=["--mem"],
        name="--mem-mb",
        type=gigabytes,
    )
    work_dir: Output | None = option(
        "folder for Nipype's files (default: OUT/logs)", None, "DIR", flags=["-w"]
    )
    plugin: Literal["MultiProc", "SLURM", "Linear"] = option("Nipype's plugin", "MultiProc")
    sbatch_args: str = option(
        "more for sbatch, as in `--sbatch-args='--time=10 -p short'`", "", "TEXT"
    )
    stop_on_first_crash: bool = option("start no more runs after a failure", False)
    verbose: bool = option("show the steps within each run", False, flags=["-v"])


@dataclass(frozen=True)
class CommandOptions(Options):
    """What only the command takes: NiPreps' other flags, and those for fMRIPrep."""

    derivatives: Sequence[str] = option(
        "fMRIPrep's output, and sMRIPrep's, where the first folder is the raw dataset",
        (),
        "[NAME=]DIR",
        flags=["-d"],
    )
    cifti_output: Literal["91k", "170k"] | None = option(
        "add the CIFTI run to --output-spaces", nargs="?", const="91k"
    )
    denoising_method: Literal["nonaggr", "aggr"] | None = option(
        "the same as --mode soft or aggressive"
    )
    reports_only: bool = option("only write the reports again", False)
    notrack: bool = option("no effect: nothing is ever sent", False)
    run_fmriprep: bool = option("run fmriprep-docker on the first folder", False)
    fmriprep_dir: Output | None = option(
        "fMRIPrep's output (default: OUT/sourcedata/fmriprep)", None, "DIR"
    )
    fmriprep_args: Sequence[str] = option(
        "as in --fmriprep-args='--fs-no-reconall'", (), "TEXT", type=shlex.split, nargs=None
    )
    fs_license_file: File | None = option("FreeSurfer's licence", None, "FILE")
    skip_bids_validation: bool = option("passed on to fMRIPrep", False)
