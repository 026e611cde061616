from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "ica", "Split a run into independent components.", handle)
    parser.add_argument("bold", type=Path, metavar="BOLD", help="a motion-corrected 4D image")
    add_output(parser, "X.ica", "the MELODIC folder to write")
    add_shared(
        parser, "--mask", "--dim", "--tr", "--dummy-scans", "--engine", "--seed", "--nthreads"
    )


def handle(**options: Any) -> None:
    from metaclean.workflows.decomposing import decompose

    print(f"Wrote {decompose(**options)}")
