import argparse
from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", "Decompose, label and clean one BOLD run.", handle)
    parser.add_argument("bold", type=Path, metavar="BOLD", help="a motion-corrected 4D image")
    add_output(parser, "OUT", "output folder")
    add_shared(parser, "--mask", "--tr", "--dummy-scans", "--dim", "--engine")
    add_shared(parser, "--model", "--head", "--threshold", "--mode", "--motion", "--highpass")
    add_shared(parser, "--seed", "--nthreads")
    parser.add_argument(
        "--report",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="write the HTML report",
    )


def handle(**options: Any) -> None:
    from metaclean.workflows.full_run import run
    from metaclean.workflows.labelling import summarise

    result = run(**options)
    print(summarise(result.labels))
    print(
        f"Removed {result.record['variance_removed']:.1%} of the variance "
        f"and {result.record['degrees_of_freedom_lost']} degrees of freedom"
    )
    print(f"Wrote {result.files.out_file}")
    if options["report"]:
        print(f"Report: {result.files.report_file}")
