"""What a run's page is made from, and what it warns of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Labelled
from metaclean.clean.cautions import result_warnings
from metaclean.clean.quality import Comparison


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
    def unchecked(self) -> list[str]:
        """What could not be judged, so that no warning does not mean that all is well."""
        gaps = {
            "head motion, as no motion file was found": self.quality.get("mean_fd") is None,
            "what cleaning does, as the BOLD images were not found": self.comparison is None,
        }
        return [text for text, applies in gaps.items() if applies]

    @property
    def warnings(self) -> list[str]:
        """The record's own, and those that a folder without one earns."""
        labelled, cleaning = self.labelled, self.cleaning
        known: dict[str, Any] = {
            "quality": self.quality,
            "components": len(labelled.labels),
            "doubtful_components": np.flatnonzero(labelled.is_doubtful),
            "reviewed_labels": labelled.is_personal.tolist(),
        }
        if cleaning:
            known |= {
                "variance_removed": cleaning.variance_removed,
                "degrees_of_freedom": {"left": cleaning.dof_left},
            }
        found = [*self.notes, *self.record.get("warnings", ()), *labelled.warnings]
        return list(dict.fromkeys([*found, *result_warnings({**known, **self.record})]))
