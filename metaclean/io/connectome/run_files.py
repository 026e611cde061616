"""Writing one run's connectome, whether from fMRI or fNIRS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.estimators import Connectivity, flat_regions
from metaclean.connectome.regions import NO_NETWORK, Regions
from metaclean.core.errors import InputError
from metaclean.io.connectome.names import ConnectomeFiles
from metaclean.io.connectome.outputs import write_matrix, write_record
from metaclean.io.connectome.regions import write_regions
from metaclean.io.tables import read_json, write_table


def run_matrix(series: np.ndarray, estimator: Connectivity) -> np.ndarray:
    """The connectome of the regions with signal, in a full-size matrix that is NaN elsewhere."""
    present = ~flat_regions(series)
    matrix = np.full((len(present), len(present)), np.nan)
    matrix[np.ix_(present, present)] = estimator.transform([series[:, present]])[0]
    return matrix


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


def draw_matrices(path: Path, regions: Regions, matrices: Mapping[str, np.ndarray]) -> None:
    from metaclean.report.connectome.figures import panels, show_matrix

    names = regions.names if set(regions.networks) == {NO_NETWORK} else regions.networks
    with panels(path, len(matrices), size=(6.4, 5.4)) as grid:
        for axes, (title, matrix) in zip(grid, matrices.items(), strict=True):
            show_matrix(axes, matrix, title, names, signed=True)
