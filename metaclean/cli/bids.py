"""``metaclean bids``"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command, add_flag
from metaclean.core.errors import InputError
from metaclean.core.options.bids import (
    CommandOptions,
    OutputOptions,
    ResourceOptions,
    SelectionOptions,
)
from metaclean.core.options.declare import Options, in_reading_order
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import log

_MODES = {"nonaggr": "soft", "aggr": "aggressive"}
_GROUPS = {
    "which runs": SelectionOptions,
    "cleaning": Settings,
    "outputs": OutputOptions,
    "cores, memory and clusters": ResourceOptions,
    "as in NiPreps, and from raw BIDS data": CommandOptions,
}
_OTHER_NAMES = {"seed": ["--random-seed", "--melodic-seed"], "dim": ["--melodic-dimensionality"]}


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "bids", "Clean every run of an fMRIPrep dataset.", Options, handle
    )
    parser.add_argument("source", type=Path, metavar="FMRIPREP_DIR", help="fMRIPrep's output")
    parser.add_argument("out", type=Path, metavar="OUT", help="the BIDS derivative to write")
    parser.add_argument("level", choices=["participant", "group"], help="clean runs, or summarise")
    for title, kind in _GROUPS.items():
        group = parser.add_argument_group(title)
        for declared in in_reading_order(kind):
            others = {"flags": _OTHER_NAMES[declared.name]} if declared.name in _OTHER_NAMES else {}
            add_flag(group, declared, with_underscores=True, **others)


def handle(source: Path, out: Path, level: str, **given: Any) -> int:
    def build(kind: Any) -> Any:
        return kind(**{own.name: given[own.name] for own in fields(kind) if own.name in given})

    selection, command = build(metaclean.Selection), build(CommandOptions)
    if command.derivatives:
        if command.run_fmriprep:
            raise InputError("--derivatives", "with --run-fmriprep", "Give one or the other")
        from metaclean.layouts.bids.selection import choose_derivatives

        if any(source.glob("sub-*")):  # NiPreps' programs take any folder here
            given.setdefault("raw_dataset", source)
        source, anatomy = choose_derivatives(command.derivatives)
        given["anat_derivatives"] = [*given.get("anat_derivatives", ()), *anatomy]
    fmriprep = _fmriprep(command, given) if command.run_fmriprep else None
    if level == "group":
        preprocessed = fmriprep.output_folder(out) if fmriprep else source
        summary = metaclean.summarise_dataset(out, selection, preprocessed)
        for name in summary.outliers:
            print(f"Outlier: {name}")
        print(f"Wrote {summary.table_file} and {summary.page_file}")
        return 0
    if command.reports_only:
        from metaclean.workflows.bids.group import rebuild_reports

        return _list_failures(rebuild_reports(out, selection))

    if command.denoising_method:
        given["mode"] = _MODES[command.denoising_method]
    if given.get("output_spaces") and command.cifti_output:
        given["output_spaces"].append(f"fsLR:den-{command.cifti_output}")
    choices = selection, build(Settings), build(metaclean.Resources)
    outputs = build(OutputOptions).keywords()
    result = metaclean.clean_dataset(source, out, *choices, fmriprep=fmriprep, **outputs)
    counts = (f"{len(own)} {name.replace('_', ' ')}" for name, own in vars(result).items() if own)
    print(f"Runs in {out}: {', '.join(counts)}")
    return _list_failures(result.failed)


def _fmriprep(command: CommandOptions, given: dict[str, Any]) -> Any:
    from metaclean.workflows.bids.fmriprep import Fmriprep, as_flags

    def flags(*names: str) -> list[str]:
        return as_flags(**{name: given.get(name) for name in names})

    deciding = [*flags("output_spaces", "cifti_output", "dummy_scans"), *command.fmriprep_args]
    tuning = flags("nprocs", "omp_nthreads", "fs_license_file", "skip_bids_validation")
    if given.get("mem_gb"):  # the wrapper knows only this spelling
        tuning += ["--mem_mb", str(round(1024 * given["mem_gb"]))]
    return Fmriprep(deciding, tuning, command.fmriprep_dir, given.get("work_dir"))


def _list_failures(failures: dict[str, str]) -> int:
    for name, message in sorted(failures.items()):
        log.error("%s: %s", name, message)
    return 1 if failures else 0
