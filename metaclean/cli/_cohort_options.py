"""Options that the connectome commands share."""

import argparse
from pathlib import Path

COHORT_HELP = "table of participant_id, run, path and tr, or a `bids` output folder"


def add_kind(parser: argparse.ArgumentParser, default: str | None, described: str) -> None:
    parser.add_argument(
        "--kind",
        choices=["pearson", "partial", "tangent"],
        default=default,
        help=f"kind of connectome (default: {described})",
    )


def add_atlas_label(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--atlas", metavar="LABEL", help="which one, if a folder holds several")


def add_regions(parser: argparse.ArgumentParser, columns: str) -> None:
    parser.add_argument(
        "--regions",
        type=Path,
        metavar="TSV",
        help=f"each region's name and {columns} (default: as `connectome` wrote them)",
    )


def add_band(parser: argparse.ArgumentParser, default: tuple[float, float] | None) -> None:
    described = "{} {}".format(*default) if default else "no filter"
    parser.add_argument(
        "--bandpass",
        type=float,
        nargs=2,
        default=default,
        metavar=("LOW", "HIGH"),
        help=f"keep this band, in Hz; 0 leaves a side open (default: {described})",
    )


def add_no_figure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-figure", dest="figure", action="store_false", help="draw no picture")
