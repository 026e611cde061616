"""``metaclean dynamic``."""

from pathlib import Path
from typing import Any

from metaclean.cli._cohort_options import COHORT_HELP, add_atlas_label, add_regions
from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "dynamic", "Find the time scales of people's fingerprints.", run)
    parser.add_argument("table", type=Path, metavar="TABLE", help=COHORT_HELP)
    add_output(parser, "OUT", "folder for summary.json, tables and figures")
    parser.add_argument(
        "--windows",
        type=float,
        nargs="+",
        metavar="S",
        help="window lengths in seconds (default: those of 7.2 36 72 144 288 576 that fit)",
    )
    parser.add_argument(
        "--step",
        type=float,
        default=7.2,
        metavar="S",
        help="seconds between windows (default: 7.2)",
    )
    parser.add_argument(
        "--pair",
        dest="pairs",
        action="append",
        nargs=2,
        metavar=("TEST", "RETEST"),
        help="runs to compare; repeat to average (default: the first half against the second)",
    )
    parser.add_argument(
        "--transients", action="store_true", help="use the changes in the deconvolved signal"
    )
    parser.add_argument(
        "--permutations", type=int, default=100, metavar="N", help="for the ICC null (default: 100)"
    )
    add_regions(parser, "network")
    add_atlas_label(parser)
    parser.add_argument(
        "--atlas-file", metavar="A", help="the NIfTI atlas, for a map of peak time scales"
    )
    parser.add_argument(
        "--neurosynth",
        type=Path,
        metavar="DIR",
        help="decode topics from this copy of the database; needs --atlas-file in MNI space",
    )
    add_shared(parser, "--seed", "--nthreads")


def run(**options: Any) -> None:
    from metaclean.workflows.connectome.dynamic import dynamic_fingerprint

    dynamic_fingerprint(**options)
