"""The names of a run's connectome files, which are XCP-D's."""

import re
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import StrPath
from metaclean.io.names import image_stem, run_name

SERIES_SUFFIX = "_stat-mean_timeseries.tsv"
NODES_SUFFIX = "_nodes.tsv"
COMPONENTS_LABEL = "components"
_STATISTICS = {
    "pearson": "pearsoncorrelation",
    "partial": "partialcorrelation",
    "tangent": "tangent",
}
_CIFTI_KIND = re.compile(r"\.(dtseries|ptseries|dlabel)(?=\.nii$)")


def is_cifti(path: StrPath) -> bool:
    return bool(_CIFTI_KIND.search(Path(path).name))


def plain_name(path: StrPath) -> Path:
    """``x.dtseries.nii`` as ``x.nii``, from which its run name and sidecar follow."""
    return Path(path).with_name(_CIFTI_KIND.sub("", Path(path).name))


def name_entities(path: StrPath) -> dict[str, str]:
    """The BIDS key-value pairs in a file's name."""
    parts = image_stem(plain_name(path)).split("_")
    return dict(part.split("-", 1) for part in parts if "-" in part)


def atlas_label(path: StrPath) -> str:
    entities = name_entities(path)
    name = entities.get("atlas") or entities.get("seg") or image_stem(plain_name(path))
    return re.sub(r"[^A-Za-z0-9]", "", name) or "custom"


@dataclass(frozen=True)
class ConnectomeFiles:
    """Where one run's connectome goes."""

    folder: Path
    prefix: str
    kind: str = "pearson"

    @classmethod
    def of_run(cls, folder: StrPath, bold: StrPath, label: str, kind: str) -> "ConnectomeFiles":
        run = re.sub(r"_(atlas|seg)-[A-Za-z0-9]+", "", run_name(plain_name(bold)))
        return cls(Path(folder), f"{run}_atlas-{label}", kind)

    @property
    def timeseries_file(self) -> Path:
        return self.folder / f"{self.prefix}{SERIES_SUFFIX}"

    @property
    def record_file(self) -> Path:
        return self.timeseries_file.with_suffix(".json")

    @property
    def matrix_file(self) -> Path:
        return self.folder / f"{self.prefix}_stat-{_STATISTICS[self.kind]}_relmat.tsv"

    @property
    def figure_file(self) -> Path:
        return self.matrix_file.with_suffix(".png")

    @property
    def coverage_file(self) -> Path:
        return self.folder / f"{self.prefix}_stat-coverage_bold.tsv"

    @property
    def nodes_file(self) -> Path:
        return self.folder / f"{self.prefix}{NODES_SUFFIX}"
