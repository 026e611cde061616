import argparse
from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "report", "Write the HTML report of an ICA folder.", handle)
    add_output(parser, "PAGE.html", "default: the run's own report, or in the folder", False)
    add_page_options(parser)


def add_page_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ica", type=Path, metavar="X.ica", help="a MELODIC or FEAT folder")
    add("--labels", type=Path, metavar="FILE", help="labels to take instead of the folder's")
    add("--bold", type=Path, help="the run that was decomposed, if the folder does not lead to it")
    add("--motion", type=Path, metavar="FILE", help="head motion to plot")
    add(
        "--gradcam",
        choices=["doubtful", "all"],
        default="doubtful",
        help="which components to explain when there are many (default: doubtful)",
    )
    add_shared(parser, "--tr", "--model", "--head", "--threshold", "--nthreads")


def handle(**options: Any) -> None:
    from metaclean.workflows.reporting import write_report

    print(f"Wrote {write_report(**options)}")
