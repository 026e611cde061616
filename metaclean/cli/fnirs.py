"""``metaclean fnirs``."""

from pathlib import Path
from typing import Any

from metaclean.cli._cohort_options import add_band, add_no_figure
from metaclean.cli._options import Commands, add_command, add_output, add_shared

_NUMBERS = (
    ("--min-snr", 8.0, "prune channels whose mean over SD is lower"),
    ("--pathlength-factor", 6.0, "differential pathlength factor"),
    ("--systemic-components", 1, "principal components to remove from HbO and from HbR"),
)


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "fnirs", "Make HbO, HbR and HbT connectomes from SNIRF files.", run
    )
    parser.add_argument(
        "source",
        type=Path,
        metavar="INPUT",
        help="a SNIRF file, or a table of participant_id, run and path",
    )
    add_output(parser, "OUT", "folder for the connectomes, and the tables for `fingerprint`")
    for flag, default, summary in _NUMBERS:
        described = f"{summary} (default: {default:g})"
        parser.add_argument(flag, type=type(default), default=default, metavar="N", help=described)
    add_band(parser, (0.009, 0.08))
    for step in ("motion-correction", "prewhiten"):
        name = step.replace("-", "_")
        parser.add_argument(f"--no-{step}", dest=name, action="store_false", help="skip that step")
    add_no_figure(parser)
    add_shared(parser, "--nthreads")


def run(**options: Any) -> None:
    from metaclean.workflows.connectome.fnirs import fnirs_connectome

    fnirs_connectome(**options)
