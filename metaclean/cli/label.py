from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared


def register(commands: Commands) -> None:
    parser = add_command(commands, "label", "Label components as signal or noise.", handle)
    parser.add_argument("ica", type=Path, metavar="X.ica", help="a MELODIC or FEAT folder")
    add_output(parser, "DIR", "output folder (default: the input folder)", required=False)
    add_shared(parser, "--tr", "--model", "--head", "--threshold", "--nthreads")


def handle(**options: Any) -> None:
    from metaclean.workflows.labelling import label, summarise

    result = label(**options)
    print(summarise(result.labels))
    print(f"Noise: {result.labels.noise_numbers}")
    print(f"Wrote {result.labels_file}")
