"""The names of a run's connectome files, which are XCP-D's."""

import re
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import StrPath
from metaclean.io.images import IN_MEMORY
from metaclean.io.names import entities, image_stem, run_name, without

SERIES_SUFFIX = "_stat-mean_timeseries.tsv"
NODES_SUFFIX = "_nodes.tsv"
COMPONENTS_LABEL = "components"
STATISTICS = {
    "pearson": "pearsoncorrelation",
    "partial": "partialcorrelation",
    "tangent": "tangent",
}


def name_of_run(bold: StrPath) -> str:
    return "bold" if str(bold) == IN_MEMORY else run_name(bold)


def atlas_label(path: StrPath) -> str:
    """From every entity that tells atlases apart: TemplateFlow's scales differ only in ``desc``."""
    named = entities(path)
    parts = [named.get(key, "") for key in ("atlas", "seg", "scale", "desc", "hemi")]
    return _alphanumeric("".join(parts) if any(parts[:2]) else image_stem(path))


def parcels_label(run: StrPath) -> str:
    """The atlas of a run that is parcellated already."""
    return _alphanumeric(entities(run).get("atlas") or entities(run).get("seg") or "parcels")


def _alphanumeric(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", name) or "custom"


@dataclass(frozen=True)
class ConnectomeFiles:
    """Where one run's connectome goes."""

    folder: Path
    prefix: str
    kind: str = "pearson"

    @classmethod
    def of_run(cls, folder: StrPath, bold: StrPath, label: str, kind: str) -> "ConnectomeFiles":
        return cls(
            Path(folder), f"{without(name_of_run(bold), 'atlas', 'seg')}_atlas-{label}", kind
        )

    @property
    def timeseries_file(self) -> Path:
        return self.folder / f"{self.prefix}{SERIES_SUFFIX}"

    @property
    def record_file(self) -> Path:
        return self.timeseries_file.with_suffix(".json")

    @property
    def matrix_file(self) -> Path:
        return self.folder / f"{self.prefix}_stat-{STATISTICS[self.kind]}_relmat.tsv"

    @property
    def figure_file(self) -> Path:
        return self.matrix_file.with_suffix(".png")

    @property
    def report_file(self) -> Path:
        return self.matrix_file.with_suffix(".html")

    @property
    def coverage_file(self) -> Path:
        return self.folder / f"{self.prefix}_stat-coverage_bold.tsv"

    @property
    def nodes_file(self) -> Path:
        return self.folder / f"{self.prefix}{NODES_SUFFIX}"
