"""The commands that decompose, label, clean and review one run."""

from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.errors import InputError
from metaclean.core.options import denoising as options
from metaclean.core.options.declare import flag

_NOT_WITH_APPLY = ("out", "bold", "motion", "tr", "model", "head", "threshold")
_WROTE = "Wrote {}".format


def register(commands: Commands) -> None:
    for name, summary, kind, function, describe in (
        ("run", "Decompose, label and clean one BOLD run.", options.RunOptions, "run", _run),
        (
            "ica",
            "Split a run into independent components.",
            options.DecomposeOptions,
            "decompose",
            _WROTE,
        ),
        ("label", "Label components as signal or noise.", options.LabelOptions, "label", _label),
        (
            "clean",
            "Regress labelled noise out of a run.",
            options.CleanOptions,
            "clean_run",
            _clean,
        ),
        ("demo", "Clean a simulated run whose truth is known.", options.DemoOptions, "demo", _demo),
        (
            "report",
            "Write the HTML report of an ICA folder.",
            options.ReportOptions,
            "write_report",
            _WROTE,
        ),
    ):
        add_command(commands, name, summary, kind, calling(function, describe))  # type: ignore[arg-type]
    summary = "Correct labels in a browser, and re-apply."
    add_command(commands, "review", summary, options.ReviewOptions, _review).add_argument(
        "--apply", action="store_true", help="only re-apply the corrections, with no browser"
    )


def _run(result: Any) -> str:
    page = result.files.report_file
    return (
        f"{result.labels}\nRemoved {result.variance_removed:.1%} of the variance "
        f"and {result.record['degrees_of_freedom_lost']} degrees of freedom\n"
        f"Wrote {result.out_file}" + f"\nReport: {page}" * page.is_file()
    )


def _label(result: Any) -> str:
    return f"{result.labels}\nNoise: {result.labels.noise_numbers}\nWrote {result.labels_file}"


def _clean(result: Any) -> str:
    lost = ", ".join(f"{name}: {count}" for name, count in result.dof_lost.items())
    mode = result.record["DenoisingMode"].title()
    return (
        f"{mode} cleaning removed {result.variance_removed:.1%} of the variance\n"
        f"Degrees of freedom lost to {lost}; {result.dof_left} are left\nWrote {result.out_file}"
    )


def _demo(result: Any) -> str:
    return (
        f"{result.run.labels}\n"
        f"RMS distance from the artefact-free truth (simulated data): {result.error_before:.1f} "
        f"before, {result.error_after:.1f} after, so {result.improvement:.0%} closer\n"
        f"{result.signal_kept:.1%} of the simulated brain signal is still there\n"
        f"Results are in {result.run.files.folder}"
    )


def _review(apply: bool, **given: Any) -> None:
    if not apply:
        metaclean.review(**given)
        return
    for name in _NOT_WITH_APPLY:
        if name in given:
            raise InputError(flag(name), "--apply uses the run's recorded settings", "Leave it out")
    record = metaclean.apply_corrections(
        given["ica"], given.get("labels"), nthreads=given.get("nthreads")
    )
    print(f"Corrected components: {record['corrected_components']}")
    print(
        f"Removed {len(record['noise_components'])} of {record['components']} components "
        f"and {record['variance_removed']:.1%} of the variance"
    )
