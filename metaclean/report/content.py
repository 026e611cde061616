"""What a run's page is made from, and what it warns of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Labelled
from metaclean.clean.quality import Comparison

HIGH_MEAN_FD_MM = 0.5
HIGH_DVARS_FD = 0.5
HIGH_VARIANCE_REMOVED = 0.9
FEW_DEGREES_OF_FREEDOM = 30
HIGH_DOUBTFUL_SHARE = 0.4


@dataclass(frozen=True)
class Cleaning:
    """A cleaning that was done, or for ``is_preview`` one that would be."""

    noise_numbers: list[int]
    mode: str
    variance_removed: float
    dof_lost: dict[str, int]
    dof_left: int
    is_preview: bool = False

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Cleaning":
        dof, mode = record["degrees_of_freedom"], record["settings"].get("mode", "soft")
        removed = record["variance_removed"]
        return cls(record["noise_components"], mode, removed, dof["lost"], dof["left"])


@dataclass(frozen=True, eq=False)
class RunReport:
    """``fd`` is framewise displacement, and ``quality`` the figures of ``quality_figures``.

    ``record`` is empty unless ``run`` or ``bids`` cleaned the run. ``notes`` are further warnings.
    """

    name: str
    ica_dir: Path
    labelled: Labelled
    cleaning: Cleaning | None
    comparison: Comparison | None
    fd: np.ndarray | None
    quality: Mapping[str, Any]
    record: Mapping[str, Any]
    notes: list[str] = field(default_factory=list)
    title: str | None = None

    @property
    def seen(self) -> np.ndarray:
        """The components that a person has looked at."""
        corrected = self.labelled.corrected
        return corrected.seen if corrected else np.zeros(len(self.labelled.labels), bool)

    @property
    def unchecked(self) -> list[str]:
        """What could not be judged, so that no warning does not mean that all is well."""
        gaps = {
            "head motion, as no motion file was found": self.quality.get("mean_fd") is None,
            "what cleaning does, as the BOLD images were not found": self.comparison is None,
        }
        return [text for text, applies in gaps.items() if applies]

    @property
    def warnings(self) -> list[str]:
        labelled = self.labelled
        found = [*self.notes, *labelled.warnings, *quality_warnings(self.cleaning, self.quality)]
        n_doubtful, count = labelled.is_doubtful.sum(), len(labelled.labels)
        if not labelled.corrected and n_doubtful > HIGH_DOUBTFUL_SHARE * count:
            found.append(f"the model doubts {n_doubtful} of the {count} components: review them")
        return found


def quality_warnings(cleaning: Cleaning | None, quality: Mapping[str, Any]) -> list[str]:
    found = []
    if (mean_fd := quality.get("mean_fd") or 0) > HIGH_MEAN_FD_MM:
        found.append(f"the head moved a lot (mean FD {mean_fd:.2f} mm): consider excluding the run")
    if (tie := quality.get("dvars_fd_after") or 0) > HIGH_DVARS_FD:
        found.append(
            f"the cleaned run still jumps when the head moves (r = {tie:.2f}): "
            "look for motion among the kept components"
        )
    if cleaning and cleaning.variance_removed > HIGH_VARIANCE_REMOVED:
        found.append(
            f"cleaning removes {cleaning.variance_removed:.0%} of the variance: "
            "check that no network is among the removed components"
        )
    if cleaning and cleaning.dof_left < FEW_DEGREES_OF_FREEDOM:
        found.append(
            f"only {cleaning.dof_left} degrees of freedom are left: correlations will be unreliable"
        )
    return found
