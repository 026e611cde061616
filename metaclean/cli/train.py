from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.options.training import TrainOptions


def register(commands: Commands) -> None:
    summary = "Train a classifier on labelled runs."
    add_command(commands, "train", summary, TrainOptions, calling("train", "Wrote {}".format))
