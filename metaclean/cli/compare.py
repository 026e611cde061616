"""``metaclean compare``."""

from pathlib import Path
from typing import Any

from metaclean.cli._cohort_options import COHORT_HELP, add_atlas_label, add_regions
from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "compare", "Tell from connectomes whether cleaning helped.", run)
    parser.add_argument("before", type=Path, metavar="BEFORE", help=COHORT_HELP)
    parser.add_argument("after", type=Path, metavar="AFTER", help="the same runs, cleaned")
    add_output(parser, "OUT", "folder for summary.json, tables and figures")
    add_regions(parser, "x, y and z")
    add_atlas_label(parser)
    add_shared(parser, "--seed", "--nthreads")


def run(**options: Any) -> None:
    from metaclean.workflows.connectome.comparison import compare_cleaning

    compare_cleaning(**options)
