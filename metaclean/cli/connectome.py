"""``metaclean connectome``."""

from pathlib import Path
from typing import Any

from metaclean.cli._cohort_options import add_band, add_kind, add_no_figure
from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "connectome", "Extract region time series and their matrix.", run
    )
    parser.add_argument("bold", type=Path, metavar="BOLD", help="a cleaned NIfTI or CIFTI run")
    add_output(parser, "OUT", "folder for the tables and the picture")
    parser.add_argument(
        "--atlas",
        metavar="A",
        help="label file, or a name to fetch: schaefer400, aal... (default: the signal components)",
    )
    add_kind(parser, "pearson", "pearson")
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="TABLE",
        help="for tangent: the runs at whose mean the space lies (default: the identity)",
    )
    parser.add_argument(
        "--min-coverage",
        type=float,
        default=0.5,
        metavar="0-1",
        help="a region with signal in a smaller share of its voxels is n/a (default: 0.5)",
    )
    add_band(parser, None)
    parser.add_argument(
        "--prewhiten", action="store_true", help="remove autocorrelation, with the order by BIC"
    )
    parser.add_argument("--ica", type=Path, metavar="DIR", help="without an atlas: the ICA folder")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="and its components' labels")
    parser.add_argument(
        "--motion", type=Path, metavar="FILE", help="record mean displacement, for `compare`"
    )
    parser.add_argument(
        "--assume-same-space",
        action="store_true",
        help="trust that the atlas is registered to the run, whatever their names and grids say",
    )
    add_no_figure(parser)
    add_shared(parser, "--mask", "--tr", "--dummy-scans", "--nthreads")


def run(**options: Any) -> None:
    from metaclean.workflows.connectome.extraction import extract_connectome

    extract_connectome(**options)
