"""Options of the commands that read a cohort."""

import argparse

COHORT_HELP = "table of participant_id, run, path and tr, or a `bids` output folder"


def add_atlas_label(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--atlas", metavar="LABEL", help="which one, if a folder holds several")
