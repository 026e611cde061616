"""``metaclean fingerprint``."""

from pathlib import Path
from typing import Any

from metaclean.cli._cohort_options import COHORT_HELP, add_atlas_label, add_kind
from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "fingerprint", "Identify people by their connectomes.", run)
    parser.add_argument(
        "table", type=Path, nargs="+", metavar="TABLE", help=f"{COHORT_HELP}; several are combined"
    )
    add_output(parser, "OUT", "folder for summary.json, tables and figures")
    add_kind(parser, None, "tangent; pearson for --match geodesic")
    parser.add_argument(
        "--match",
        choices=["correlation", "geodesic", "ridge"],
        default="correlation",
        help="how a run finds its owner (default: correlation)",
    )
    parser.add_argument(
        "--shrinkage",
        choices=["cohort", "ledoit-wolf"],
        default="cohort",
        help="for tangent: towards the cohort's mean, or as nilearn does (default: cohort)",
    )
    parser.add_argument("--runs", nargs="+", metavar="RUN", help="use only these runs")
    parser.add_argument("--window", type=float, metavar="S", help="use each run's first S seconds")
    parser.add_argument(
        "--missing",
        choices=["auto", "drop", "fill"],
        default="auto",
        help="regions that are flat in some runs (default: drop them, unless over a fifth are)",
    )
    parser.add_argument(
        "--draws",
        type=int,
        nargs="?",
        const=300,
        default=0,
        metavar="N",
        help="also find accuracy by number of runs and regions, from N draws (300 if no N)",
    )
    parser.add_argument(
        "--region-counts", type=int, nargs="+", metavar="N", help="the numbers of regions to draw"
    )
    parser.add_argument(
        "--model", type=Path, help="match the features of a model from `metaclean embed fit`"
    )
    add_atlas_label(parser)
    add_shared(parser, "--device", "--seed", "--nthreads")


def run(**options: Any) -> None:
    from metaclean.workflows.connectome.fingerprints import fingerprint

    fingerprint(**options)
