"""The options of ``metaclean fix``, under FIX's own flags."""

from collections.abc import Sequence
from dataclasses import dataclass

from metaclean.core.options.declare import (
    Data,
    Folder,
    Options,
    Output,
    Seeded,
    Threads,
    argument,
    option,
    output,
)
from metaclean.core.options.denoising import LabelSettings, RepetitionTime


@dataclass(frozen=True)
class _InFeatFolder(Options):
    feat: Folder = argument("a FEAT folder", "DIR", None, nargs="?")
    out: Output | None = output("write here, not into the FEAT folder", "OUT", None)


@dataclass(frozen=True)
class FixClassifyOptions(Threads, Seeded, LabelSettings, _InFeatFolder):
    model_name: str | None = option("what to call the model in the label file's name", None, "NAME")


@dataclass(frozen=True)
class FixCleaning(Threads, RepetitionTime):
    motion: bool = option("remove 24 motion regressors", False, flags=["-m"])
    highpass: float | None = option(
        "cutoff for regressors and CIFTI, in s: 0 detrends, -1 is none (default: design.fsf's)",
        metavar="S",
        flags=["-h"],
    )
    aggressive: bool = option("remove shared variance too", False, flags=["-A"])
    confounds: Sequence[Data] = option(
        "remove these columns too; may be repeated", (), "FILE", flags=["-x"], nargs=1
    )
    overwrite: bool = option("replace FIX's own cleaned run", False)


@dataclass(frozen=True)
class _WithLabels(Options):
    labels: Data = argument("the labels to apply", "LABELS")


@dataclass(frozen=True)
class FixApplyOptions(FixCleaning, _InFeatFolder, _WithLabels):
    pass


@dataclass(frozen=True)
class FixOptions(FixCleaning, FixClassifyOptions):
    pass
