"""Writing one run's connectome, whether from fMRI or fNIRS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.io.connectome.names import ConnectomeFiles
from metaclean.io.connectome.outputs import write_matrix, write_record
from metaclean.io.connectome.regions import write_regions
from metaclean.io.tables import read_json, write_table


def require_own_files(files: ConnectomeFiles, source: Path) -> None:
    """A run before and after cleaning gives the same names, which must not replace each other."""
    if files.record_file.is_file():
        earlier = read_json(files.record_file).get("Sources") or ["another program's run"]
        if Path(earlier[0]).name != source.name:
            cause = f"it was made from {earlier[0]}, and would be replaced"
            raise InputError(files.timeseries_file, cause, "Choose another -o")


def write_run(
    files: ConnectomeFiles,
    source: Path,
    regions: Regions,
    series: np.ndarray,
    matrix: np.ndarray,
    record: Mapping[str, Any],
) -> None:
    write_table(files.timeseries_file, regions.names, series.tolist())
    write_matrix(files.matrix_file, "Node", regions.names, matrix)
    write_regions(files.nodes_file, regions)
    write_record(files.record_file, {"Sources": [source.resolve()], **record})
