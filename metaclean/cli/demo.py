from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", "Clean a simulated run whose truth is known.", handle)
    add_output(parser, "DIR", "output folder")
    add_shared(parser, "--seed", "--nthreads")


def handle(**options: Any) -> None:
    from metaclean.workflows.demo import demo
    from metaclean.workflows.labelling import summarise

    result = demo(**options)
    print(summarise(result.run.labels))
    print(
        f"RMS distance from the artefact-free truth (simulated data): {result.error_before:.1f} "
        f"before, {result.error_after:.1f} after, so {result.improvement:.0%} closer"
    )
    print(f"{result.signal_kept:.1%} of the simulated brain signal is still there")
    print(f"Results are in {result.run.files.folder}")
