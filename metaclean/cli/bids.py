import argparse
import re
import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metaclean.cli._options import Commands, add_command, add_shared
from metaclean.core.errors import InputError
from metaclean.core.runtime import log

if TYPE_CHECKING:
    from metaclean.layouts.bids.selection import Selection
    from metaclean.workflows.bids.fmriprep import Fmriprep

_MODES = {"nonaggr": "soft", "aggr": "aggressive"}
_GB_PER_UNIT = {"k": 1024**-2, "m": 1 / 1024, "g": 1, "t": 1024}


def register(commands: Commands) -> None:
    parser = add_command(commands, "bids", "Clean every run of an fMRIPrep dataset.", handle)
    parser.add_argument("source", type=Path, metavar="FMRIPREP_DIR", help="fMRIPrep's output")
    parser.add_argument("out", type=Path, metavar="OUT", help="the BIDS derivative to write")
    parser.add_argument("level", choices=["participant", "group"], help="clean runs, or summarise")
    for title, add_options in (
        ("which runs", _add_selection),
        ("cleaning", _add_cleaning),
        ("outputs", _add_outputs),
        ("cores, memory and clusters", _add_resources),
        ("from raw BIDS data", _add_fmriprep),
    ):
        add_options(parser.add_argument_group(title))


def _add(group: Any, flags: str, help: str, **options: Any) -> None:
    """An option that takes NiPreps' spelling with underscores as well."""
    dest = group.add_argument(*flags.split(), help=help, **options).dest
    others = [f"--{flag[2:].replace('-', '_')}" for flag in flags.split() if "-" in flag[2:]]
    if others:
        group.add_argument(*others, **{**options, "dest": dest}, help=argparse.SUPPRESS)


def _add_selection(group: Any) -> None:
    labels = {"nargs": "+", "action": "extend", "default": [], "metavar": "LABEL"}
    _add(group, "--participant-label", "with or without sub-", dest="participants", **labels)
    _add(group, "--session-label --session-id", "with or without ses-", dest="sessions", **labels)
    _add(group, "-t --task-id", "the tasks to take", dest="tasks", **labels)
    _add(group, "--bids-filter-file", "its bold entry", dest="filter_file", metavar="FILE")
    _add(
        group,
        "-d --derivatives",
        "fMRIPrep's output, where the first folder is the raw dataset",
        metavar="[fmriprep=]DIR",
    )


def _add_cleaning(group: Any) -> None:
    add_shared(group, "--tr", "--dummy-scans", "--dim", "--engine", "--seed")
    add_shared(group, "--model", "--head", "--threshold", "--mode", "--highpass")
    _add(group, "--lowpass", "also remove what is faster than S s", type=float, metavar="S")
    _add(
        group,
        "--confounds",
        "also remove motion6, motion12, motion24, wm, csf, global, or columns by name or pattern",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
    )
    _add(group, "--fd-threshold", "censor volumes that moved further", type=float, metavar="MM")
    _add(group, "--dvars-threshold", "censor above this std_dvars", type=float, metavar="X")
    alias = {"type": int, "default": argparse.SUPPRESS, "metavar": "N"}
    _add(group, "--random-seed --melodic-seed", "the same as --seed", dest="seed", **alias)
    _add(group, "--melodic-dimensionality", "the same as --dim", dest="dim", **alias)
    _add(group, "--denoising-method", "the same as --mode soft or aggressive", choices=[*_MODES])


def _add_outputs(group: Any) -> None:
    several = {"nargs": "+", "action": "extend", "default": []}
    _add(group, "--output-spaces", "default: every space present", metavar="SPACE", **several)
    _add(
        group,
        "--cifti-output",
        "add the CIFTI run to --output-spaces",
        nargs="?",
        const="91k",
        choices=["91k", "170k"],
    )
    _add(group, "--atlas", "also write connectomes", dest="atlases", metavar="A", **several)
    kinds = ["pearson", "partial", "tangent"]
    _add(group, "--kind", "of connectome (default: pearson)", choices=kinds, default="pearson")
    switch = argparse.BooleanOptionalAction
    _add(group, "--report", "write each run's HTML report", action=switch, default=True)
    _add(group, "--reports-only", "only write the reports again", action="store_true")


def _add_resources(group: Any) -> None:
    count = {"type": int, "metavar": "N"}
    _add(group, "--nprocs --nthreads --n-cpus", "cores in all (default: those granted)", **count)
    _add(group, "--omp-nthreads", "threads for one run (default: the cores left over)", **count)
    _add(
        group,
        "--mem --mem-mb",
        "memory in all, or for each Slurm job, in MB or as 16G",
        dest="mem_gb",
        type=_gigabytes,
        metavar="SIZE",
    )
    _add(group, "-w --work-dir", "for Nipype's files (default: OUT/logs)", metavar="DIR")
    plugins = ["MultiProc", "SLURM", "Linear"]
    _add(group, "--plugin", "Nipype's plugin (default: MultiProc)", choices=plugins)
    _add(group, "--sbatch-args", "as in --sbatch-args='--time=10 -p short'", metavar="TEXT")
    _add(group, "--stop-on-first-crash", "start no more runs after a failure", action="store_true")
    _add(group, "-v --verbose", "show the steps within each run", action="store_true")
    _add(group, "--notrack", "no effect: nothing is ever sent", action="store_true")


def _add_fmriprep(group: Any) -> None:
    _add(group, "--run-fmriprep", "run fmriprep-docker on the first folder", action="store_true")
    _add(group, "--fmriprep-dir", "its output (default: OUT/sourcedata/fmriprep)", metavar="DIR")
    _add(
        group,
        "--fmriprep-args",
        "as in --fmriprep-args='--fs-no-reconall'",
        type=shlex.split,
        default=[],
        metavar="TEXT",
    )
    _add(group, "--fs-license-file", "FreeSurfer's licence", metavar="FILE")
    _add(group, "--skip-bids-validation", "passed on to fMRIPrep", action="store_true")


def _gigabytes(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)i?b?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"got {text!r}. Give megabytes, or a size such as 16G")
    return float(match[1]) * _GB_PER_UNIT[match[2] or "m"]


def _build(kind: Any, options: dict[str, Any]) -> Any:
    """A dataclass from the options that bear its fields' names, and were given."""
    values = {field.name: options[field.name] for field in fields(kind)}
    return kind(**{name: value for name, value in values.items() if value is not None})


def handle(source: Path, out: Path, level: str, **options: Any) -> int:
    from metaclean.layouts.bids.selection import Selection

    selection = _build(Selection, options)
    if options["derivatives"]:
        if options["run_fmriprep"]:
            raise InputError("--derivatives", "with --run-fmriprep", "Give one or the other")
        source = Path(re.sub(r"^\w+=", "", options["derivatives"]))
    fmriprep = _fmriprep(options) if options["run_fmriprep"] else None
    if level == "group":
        from metaclean.workflows.bids.group import summarise_dataset

        preprocessed = fmriprep.output_folder(out) if fmriprep else source
        summary = summarise_dataset(out, selection, preprocessed)
        for name in summary.outliers:
            print(f"Outlier: {name}")
        print(f"Wrote {summary.table_file} and {summary.page_file}")
        return 0
    if options["reports_only"]:
        from metaclean.workflows.bids.group import rebuild_reports

        return _list_failures(rebuild_reports(out, selection))
    return _clean(source, out, selection, fmriprep, options)


def _clean(
    source: Path,
    out: Path,
    selection: "Selection",
    fmriprep: "Fmriprep | None",
    options: dict[str, Any],
) -> int:
    from metaclean.workflows.bids.participant import clean_dataset
    from metaclean.workflows.bids.resources import Resources
    from metaclean.workflows.bids.settings import Settings

    options["mode"] = _MODES.get(options["denoising_method"], options["mode"])
    spaces = options["output_spaces"]
    if spaces and options["cifti_output"]:
        spaces = [*spaces, f"fsLR:den-{options['cifti_output']}"]
    result = clean_dataset(
        source,
        out,
        selection,
        _build(Settings, options),
        _build(Resources, options),
        output_spaces=spaces,
        fmriprep=fmriprep,
        **{name: options[name] for name in ("report", "atlases", "kind")},
    )
    counts = (
        f"{len(runs)} {name.replace('_', ' ')}" for name, runs in vars(result).items() if runs
    )
    print(f"Runs in {out}: {', '.join(counts)}")
    return _list_failures(result.failed)


def _fmriprep(options: dict[str, Any]) -> "Fmriprep":
    from metaclean.workflows.bids.fmriprep import Fmriprep, as_flags

    def flags(*names: str) -> list[str]:
        return as_flags(**{name: options[name] for name in names})

    deciding = flags("output_spaces", "cifti_output", "dummy_scans") + options["fmriprep_args"]
    tuning = flags("nprocs", "omp_nthreads", "work_dir", "fs_license_file", "skip_bids_validation")
    tuning += as_flags(mem_mb=options["mem_gb"] and round(1024 * options["mem_gb"]))
    return Fmriprep(deciding, tuning, options["fmriprep_dir"])


def _list_failures(failures: dict[str, str]) -> int:
    for name, message in sorted(failures.items()):
        log.error("%s: %s", name, message)
    return 1 if failures else 0
