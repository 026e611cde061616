"""The options of writing a run's page, and of reviewing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from metaclean.core.errors import InputError
from metaclean.core.options.declare import (
    Data,
    Folder,
    Image,
    Output,
    Threads,
    argument,
    between,
    option,
    output,
)
from metaclean.core.options.denoising import LabelSettings

OF_ONE_RUN = ("out", "labels", "bold", "motion")


@dataclass(frozen=True)
class _Showing(Threads, LabelSettings):
    labels: Data | None = option("labels to take instead of the folder's", None, "FILE")
    bold: Image | None = option("the run that was decomposed, if the folder does not lead to it")
    motion: Data | None = option("head motion to plot", None, "FILE")
    gradcam: Literal["doubtful", "all"] = option(
        "which components to explain when there are many", "doubtful"
    )

    @property
    def is_relabelled(self) -> bool:
        return (self.model, self.head, self.threshold) != (None, None, None)


@dataclass(frozen=True)
class PageOptions(_Showing):
    ica: Folder = argument("a MELODIC or FEAT folder, or a study's folder", "FOLDER")


@dataclass(frozen=True)
class ReportOptions(PageOptions):
    out: Output | None = output(
        "the page (default: the run's own report, or in the folder)", "PAGE.html", None
    )


@dataclass(frozen=True)
class ReviewOptions(_Showing):
    ica: Sequence[Folder] = argument("a study's folder, or MELODIC or FEAT folders", "FOLDER")
    out: Output | None = output("where to clean a run that has no record", "OUT.nii.gz", None)
    port: int = option("port on 127.0.0.1; 0 takes any", 0, "N", between(0, 65535))
    browser: bool = option("open the page, besides printing its address", True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.ica:
            raise InputError("FOLDER", "none is given", "Give a study's folder, or .ica folders")
