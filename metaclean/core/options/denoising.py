"""The options of decomposing, labelling and cleaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from metaclean.core.errors import InputError
from metaclean.core.options.declare import (
    Data,
    File,
    FileOrFolder,
    Folder,
    Image,
    Options,
    Output,
    PerRun,
    Seeded,
    Threads,
    argument,
    between,
    option,
    output,
    positive,
    with_parameters,
)

TR_RANGE = (0.02, 30.0)
Mode = Literal["local", "soft", "aggressive"]


def words_of(given: str | Sequence[str]) -> list[str]:
    """One text or several, each split at spaces and commas."""
    texts = [given] if isinstance(given, str) else given
    return [word for text in texts for word in re.split(r"[,\s]+", text) if word]


def _repetition_time(value: float) -> str | None:
    remedy = "Give it in seconds, between {} and {:g}".format(*TR_RANGE)
    return None if TR_RANGE[0] <= value <= TR_RANGE[1] else remedy


def _percentage(value: float) -> str | None:
    remedy = "Give a percentage, 0 or from 1 to 100, as for FIX"
    return None if value == 0 or 1 <= value <= 100 else remedy


def _period(value: float) -> str | None:
    is_hertz = 0 < value < 1
    return (
        f"Give a period in seconds: {value:g} Hz is {1 / value:g}" if is_hertz else positive(value)
    )


@dataclass(frozen=True)
class RepetitionTime(Options):
    tr: float | None = option(
        "repetition time in seconds (default: what the files say)", None, "S", _repetition_time
    )


@dataclass(frozen=True)
class Timing(RepetitionTime):
    dummy_scans: int | None = option(
        "leading volumes to leave out (default: as marked or found)", None, "N", between(0)
    )


@dataclass(frozen=True)
class Masked(Options):
    mask: Image | None = option("brain mask on the run's grid", None, "M")


@dataclass(frozen=True)
class IcaSettings(Seeded, Timing):
    dim: int = option("number of components; 0 estimates it, and -N caps that at N", 0, "N")
    engine: Literal["builtin", "fsl"] = option(
        "which ICA to use: fsl calls an installed MELODIC", "builtin"
    )
    find_odd_volumes: bool = option("find dummy scans, blank volumes and steps in the data", True)


@dataclass(frozen=True)
class ModelChoice(Options):
    model: File | None = option("model file (default: the shipped one)", None, "F")
    head: str | None = option(
        "which of the model's classifiers to use, if it has one for each site", None, "NAME"
    )


@dataclass(frozen=True)
class ThresholdChoice(ModelChoice):
    threshold: float | None = option(
        "remove components whose signal probability is below this percentage, as FIX does",
        metavar="0-100",
        check=_percentage,
    )


@dataclass(frozen=True)
class LabelSettings(ThresholdChoice, RepetitionTime):
    pass


@dataclass(frozen=True)
class CleanSettings(Timing):
    _listed_first = ("events", "mode", "threshold", "mask", "tr", "dummy_scans", "motion")

    mode: Mode = option(
        "how to remove noise: local, only where it is; soft and aggressive, as FSL does", "local"
    )
    confounds: Sequence[str] = option(
        "also remove motion6, motion12, motion24, wm, csf, global, or columns by name or pattern",
        (),
        "NAME",
    )
    highpass: float | None = option(
        "also remove periods longer than this, in seconds", None, "S", _period
    )
    lowpass: float | None = option(
        "also remove periods shorter than this, in seconds", None, "S", _period
    )
    fd_threshold: float | None = option(
        "censor volumes whose framewise displacement is higher, in mm", None, "MM", positive
    )
    dvars_threshold: float | None = option(
        "censor volumes whose standardised DVARS is higher", None, "X", positive
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.highpass and self.lowpass and self.lowpass >= self.highpass:
            remedy = "Give periods in seconds: --highpass 100 --lowpass 10 keeps 0.01 to 0.1 Hz"
            raise InputError("--lowpass", "with this --highpass it leaves no frequency", remedy)


@with_parameters
@dataclass(frozen=True)
class Settings(CleanSettings, LabelSettings, IcaSettings):
    """The choices that decide a run's results, and are the same for every run of a study.

    Examples
    --------
    >>> metaclean.Settings(confounds=["motion24"], highpass=100).mode
    'local'
    """


@dataclass(frozen=True)
class RunInputs(Masked):
    """What belongs to one run, besides its image."""

    motion: Data | None = option("also remove 24 regressors made from this motion", None, "FILE")
    events: Sequence[Data] = option(
        "keep what follows this task: BIDS events, FSL's three columns, or design.mat", (), "FILE"
    )
    confounds_file: Data | None = option(
        "the confounds table (default: fMRIPrep's, beside the run)", None, "TSV"
    )


@dataclass(frozen=True)
class Reporting(Options):
    report: bool = option("write the HTML report", True)


@dataclass(frozen=True)
class _OfRun(Options):
    bold: Image = argument("a motion-corrected 4D run", "BOLD")


@dataclass(frozen=True)
class _OfFolder(Options):
    ica: Folder = argument("a MELODIC or FEAT folder", "X.ica")


@dataclass(frozen=True)
class Joining(Options):
    multi_run: bool = option("decompose the runs of one visit together", False)


def _for_each_run(name: str) -> Any:
    declared = next(own for own in fields(RunInputs) if own.name == name).metadata
    summary = f"{declared['help']}; with --multi-run, repeat it for each run"
    return option(summary, None, declared["metavar"], action="append")


@dataclass(frozen=True)
class RunOptions(Threads, Joining, Reporting, Settings, RunInputs):
    bold: PerRun = argument("a motion-corrected 4D run, or a visit's runs", "BOLD", nargs="+")
    mask: PerRun | None = _for_each_run("mask")
    motion: PerRun | None = _for_each_run("motion")
    confounds_file: PerRun | None = _for_each_run("confounds_file")
    out: Output = output("output folder")


@dataclass(frozen=True)
class DecomposeOptions(Threads, IcaSettings, Masked, _OfRun):
    out: Output = output("the MELODIC folder to write", "X.ica")


@dataclass(frozen=True)
class LabelOptions(Threads, LabelSettings, _OfFolder):
    out: Output | None = output("output folder (default: the input folder)", "DIR", None)


@dataclass(frozen=True)
class CleanOptions(Threads, CleanSettings, RunInputs):
    bold: Image = argument("the run, in any space: NIfTI, CIFTI or GIFTI", "BOLD")
    ica: FileOrFolder = argument("a MELODIC or FEAT folder, or time courses", "X.ica", flags=[])
    labels: Data | None = argument(
        "FIX, FSLeyes, ICA-AROMA or metaclean labels (default: the folder's)",
        "FILE",
        None,
        flags=[],
    )
    out: Output = argument("the cleaned run", "OUT.nii.gz", None, flags=["-o"], required=True)
    count_from: Literal[0, 1] | None = option("whether a bare list of labels counts from 0 or 1")


@dataclass(frozen=True)
class DemoOptions(Threads, Seeded):
    out: Output = output("output folder", "DIR")


@dataclass(frozen=True)
class ExampleOptions(Seeded):
    out: Output = output("a folder that is new, or holds an earlier example", "DIR")
