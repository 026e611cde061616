"""The names of everything that we write beside a run or into its .ica folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from metaclean.errors import StrPath

ICA_RECORD = "metaclean_ica.json"
LABELS = "metaclean_labels.txt"
LABELS_RECORD = "metaclean_labels.json"
COMPONENTS = "metaclean_components.tsv"
CORRECTIONS = "metaclean_corrections.txt"
PREDICTIONS = (LABELS, COMPONENTS, LABELS_RECORD)


def image_stem(path: StrPath) -> str:
    return re.sub(r"\.(nii|img|hdr)(\.gz)?$", "", Path(path).name, flags=re.IGNORECASE)


def sidecar_path(image: StrPath) -> Path:
    return Path(image).with_name(f"{image_stem(image)}.json")


def run_name(bold: StrPath) -> str:
    """``sub-01_desc-preproc_bold.nii.gz`` is ``sub-01``: outputs add their own desc and suffix."""
    return re.sub(r"(?<=.)(_desc-[A-Za-z0-9]+)?_bold$", "", image_stem(bold))


@dataclass(frozen=True)
class RunFiles:
    """Where ``metaclean run`` puts one run's results."""

    folder: Path
    name: str

    @property
    def out_file(self) -> Path:
        return self.folder / f"{self.name}_desc-metaclean_bold.nii.gz"

    @property
    def record_file(self) -> Path:
        return sidecar_path(self.out_file)

    @property
    def ica_dir(self) -> Path:
        return self.folder / f"{self.name}.ica"

    @property
    def labels_file(self) -> Path:
        return self.ica_dir / LABELS

    @property
    def report_file(self) -> Path:
        return self.folder / f"{self.name}_desc-metaclean_report.html"
