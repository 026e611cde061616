from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "clean", "Regress labelled noise out of a run.", handle)
    parser.add_argument("bold", type=Path, metavar="BOLD", help="the run, in any space")
    parser.add_argument(
        "--ica", type=Path, required=True, metavar="X.ica", help="a MELODIC or FEAT folder"
    )
    parser.add_argument(
        "--labels",
        type=Path,
        required=True,
        metavar="FILE",
        help="FIX, FSLeyes, ICA-AROMA or metaclean labels",
    )
    add_output(parser, "OUT.nii.gz", "the cleaned run")
    add_shared(parser, "--mask", "--mode", "--motion", "--highpass", "--tr", "--nthreads")
    parser.add_argument(
        "--dummy-scans", type=int, metavar="N", help="leading volumes that the ICA left out"
    )
    parser.add_argument(
        "--count-from", type=int, choices=[0, 1], help="the first number of a bare list of labels"
    )


def handle(**options: Any) -> None:
    from metaclean.workflows.cleaning import clean_run

    result = clean_run(**options)
    lost = ", ".join(f"{name}: {count}" for name, count in result.dof_lost.items())
    print(
        f"{options['mode'].title()} cleaning removed {result.variance_removed:.1%} of the variance"
    )
    print(f"Degrees of freedom lost to {lost}; {result.dof_left} are left")
    print(f"Wrote {result.out_file}")
