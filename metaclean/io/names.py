"""The names of everything that we write beside a run or into its .ica folder."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import StrPath

ICA_RECORD = "metaclean_ica.json"
LABELS = "metaclean_labels.txt"
LABELS_RECORD = "metaclean_labels.json"
COMPONENTS = "metaclean_components.tsv"
CORRECTIONS = "metaclean_corrections.txt"
FOLDER_REPORT = "metaclean_report.html"
FEAT_ICA = "filtered_func_data.ica"
FIX_CLEANED = "filtered_func_data_clean.nii.gz"
PREDICTIONS = (LABELS, COMPONENTS, LABELS_RECORD)
VISIT_RECORD_ENDING = "_desc-metaclean_runs.json"
_VISIT = "visit"


_EXTENSION = r"\.((nii|img|hdr|brik)(\.gz)?|gii|head|mg[hz])$"
_SURFACE_KIND = r"\.(dtseries|ptseries|dlabel|func)$"
SPACE_ENTITIES = ("hemi", "space", "cohort", "res", "den", "variant")


def _without_extension(path: StrPath) -> str:
    return re.sub(_EXTENSION, "", Path(path).name, flags=re.IGNORECASE)


def image_stem(path: StrPath) -> str:
    """The name without ``.nii.gz``, ``.dtseries.nii``, ``.func.gii`` or the like."""
    return re.sub(_SURFACE_KIND, "", _without_extension(path))


def entities(name: StrPath) -> dict[str, str]:
    """The BIDS key-value pairs in a name, or in an image's file name."""
    return dict(pair.split("-", 1) for pair in image_stem(name).split("_") if "-" in pair)


def without(name: str, *keys: str) -> str:
    """A BIDS name without these entities."""
    return "_".join(
        pair for pair in name.split("_") if pair.partition("-")[0] not in keys or "-" not in pair
    )


def sidecar_path(image: StrPath) -> Path:
    """Outside BIDS, ``x.nii`` and ``x.dtseries.nii`` may lie side by side, and need one each."""
    stem = image_stem(image)
    return Path(image).with_name(
        f"{stem if stem.endswith('_bold') else _without_extension(image)}.json"
    )


def dof_path(cleaned: Path) -> Path:
    """The map of the degrees of freedom that each voxel of a cleaned image lost."""
    stem = image_stem(cleaned)
    ending = cleaned.name.removeprefix(stem).replace("tseries", "scalar")
    return cleaned.with_name(
        f"{stem.removesuffix('_bold') if 'desc' in entities(stem) else stem}_dof{ending}"
    )


def run_name(bold: StrPath) -> str:
    """``sub-01_desc-preproc_bold.nii.gz`` is ``sub-01``: outputs add their own desc and suffix."""
    return re.sub(r"(?<=.)(_desc-[A-Za-z0-9]+)?_bold$", "", image_stem(bold))


def visit_name(runs: Sequence[str]) -> str:
    """The words that the runs' names share, and then ``visit``."""
    shared = (word for word in runs[0].split("_") if all(word in own.split("_") for own in runs))
    return "_".join([*shared, _VISIT])


def is_visit(name: str) -> bool:
    return name.rpartition("_")[2] == _VISIT


def feat_around(ica_dir: Path) -> Path | None:
    """The FEAT folder whose decomposition this is. That may be a link to a folder elsewhere."""
    places = (Path(os.path.normpath(ica_dir.absolute())), ica_dir.resolve())
    return next((place.parent for place in places if place.name == FEAT_ICA), None)


@dataclass(frozen=True)
class RunFiles:
    """Where ``metaclean run`` puts one run's results. A ``visit`` has its components and report."""

    folder: Path
    name: str
    visit: str | None = None

    @classmethod
    def of_ica(cls, ica_dir: Path) -> "RunFiles":
        return cls(ica_dir.resolve().parent, ica_dir.resolve().name.removesuffix(".ica"))

    @property
    def out_file(self) -> Path:
        return self.folder / f"{self.name}_desc-metaclean_bold.nii.gz"

    @property
    def record_file(self) -> Path:
        """With ``bids --layout fmriprep``, it has fMRIPrep's name."""
        if not self.visit and is_visit(self.name) and self.visit_file.is_file():
            return self.visit_file
        own, renamed = sidecar_path(self.out_file), f"{self.name}_desc-preproc_bold.json"
        return (
            own if own.is_file() or not (self.folder / renamed).is_file() else self.folder / renamed
        )

    @property
    def visit_file(self) -> Path:
        """The record of runs that were cleaned together."""
        return self.folder / f"{self.visit or self.name}{VISIT_RECORD_ENDING}"

    @property
    def ica_dir(self) -> Path:
        return self.folder / f"{self.visit or self.name}.ica"

    @property
    def labels_file(self) -> Path:
        return self.ica_dir / LABELS

    @property
    def report_file(self) -> Path:
        return self.folder / f"{self.visit or self.name}_desc-metaclean_report.html"
