"""Writing one run's connectome, whether from fMRI or fNIRS."""

import filecmp
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.io.connectome.names import STATISTICS, ConnectomeFiles
from metaclean.io.connectome.outputs import write_matrix, write_record
from metaclean.io.connectome.regions import write_regions
from metaclean.io.images import image_path
from metaclean.io.references import locate, refer_to, refers_to, relocation
from metaclean.io.tables import read_json, write_table


def source_fields(source: Any, folder: Path) -> dict[str, Any]:
    """What a sidecar in ``folder`` says of the run that it was made from."""
    reference = {key: own for key, own in refer_to(source, folder).items() if key != "absolute"}
    return {"Sources": [reference.get("path", "an image in memory")], "Source": reference}


def require_own_files(files: ConnectomeFiles, source: Any, atlas: Any = None) -> None:
    """Other people's runs, this one before cleaning, and other atlases may give the same names."""
    if not files.record_file.is_file():
        return
    earlier = read_json(files.record_file)
    name, reference = (earlier.get("Sources") or ["another run"])[0], earlier.get("Source", {})
    if not reference and "metaclean_version" in earlier:  # 0.1.0 gave only the absolute path
        reference = relocation(name, files.folder)(name)
        reference = (
            refer_to(found, files.folder) if (found := locate(reference, files.folder)) else {}
        )
    if refers_to(reference, source, files.folder):
        name = earlier.get("Atlas") or ""
        atlases = [files.folder / name, image_path("" if atlas is None else atlas)]
        if not all(map(Path.is_file, atlases)) or filecmp.cmp(
            atlases[0], atlases[1], shallow=False
        ):
            return
    cause = f"it was made from {name}, and would be replaced"
    raise InputError(files.timeseries_file, cause, "Choose another -o, or remove its files")


def earlier_matrices(files: ConnectomeFiles) -> list[Path]:
    """Those of every kind, which would not be the matrices of a new time series."""
    kinds = [replace(files, kind=kind) for kind in STATISTICS if files.record_file.is_file()]
    return [path for own in kinds for path in (own.matrix_file, own.figure_file, own.report_file)]


def write_run(
    files: ConnectomeFiles,
    regions: Regions,
    series: np.ndarray,
    matrix: np.ndarray,
    record: dict[str, Any],
) -> None:
    write_table(files.timeseries_file, regions.names, series.tolist())
    write_matrix(files.matrix_file, "Node", regions.names, matrix)
    write_regions(files.nodes_file, regions)
    write_record(files.record_file, record)
