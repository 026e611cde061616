"""The commands that decompose, label and clean one run."""

from typing import Any

from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.options import denoising as options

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
            "Remove the components labelled noise from a run.",
            options.CleanOptions,
            "clean_run",
            _clean,
        ),
        ("demo", "Clean a simulated run whose truth is known.", options.DemoOptions, "demo", _demo),
        (
            "example",
            "Write a simulated task run with its events and an atlas.",
            options.ExampleOptions,
            "example_run",
            _example,
        ),
    ):
        add_command(commands, name, summary, kind, calling(function, describe))  # type: ignore[arg-type]


def _run(found: Any) -> str:
    results = found if isinstance(found, list) else [found]
    page = results[0].files.report_file
    each = (
        f"\nRemoved {own.variance_removed:.1%} of the variance "
        f"and {own.record['degrees_of_freedom_lost']} degrees of freedom\nWrote {own.out_file}"
        for own in results
    )
    return f"{results[0].labels}{''.join(each)}" + f"\nReport: {page}" * page.is_file()


def _label(result: Any) -> str:
    return f"{result.labels}\nNoise: {result.labels.noise_numbers}\nWrote {result.labels_file}"


def _clean(result: Any) -> str:
    lost = ", ".join(f"{name}: {count}" for name, count in result.dof_lost.items())
    mode = result.record["DenoisingMode"].title()
    return (
        f"{mode} cleaning removed {result.variance_removed:.1%} of the variance\n"
        f"Degrees of freedom lost to {lost}; {result.dof_left} are left\nWrote {result.out_file}"
    )


def _example(files: Any) -> str:
    return "\n".join(map(_WROTE, vars(files).values()))


def _demo(result: Any) -> str:
    return (
        f"{result.run.labels}\n"
        f"RMS distance from the artefact-free truth (simulated data): {result.error_before:.1f} "
        f"before, {result.error_after:.1f} after, so {result.improvement:.0%} closer\n"
        f"{result.signal_kept:.1%} of the simulated brain signal is still there\n"
        f"Results are in {result.run.files.folder}"
    )
