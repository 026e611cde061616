from typing import Any

from metaclean.cli._options import Commands, add_command, add_output, add_shared
from metaclean.cli._training import add_training_options, with_settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "train", "Train a classifier on labelled runs.", handle)
    add_output(parser, "MODEL", "the model file to write")
    parser.add_argument(
        "--target", metavar="DATASET", help="the dataset to adapt to (default: each in turn)"
    )
    parser.add_argument("--stages", choices=["A", "A+B", "A+B+C"], default="A+B+C")
    parser.add_argument("--members", type=int, default=1, metavar="N", help="networks to average")
    parser.add_argument(
        "--calibrate-on",
        nargs="+",
        default=(),
        metavar="DATASET",
        help="calibrate probabilities by training again without each of these",
    )
    add_shared(parser, "--seed")
    add_training_options(parser)


def handle(**options: Any) -> None:
    from metaclean.training.train import train

    print(f"Wrote {train(**with_settings(options))}")
