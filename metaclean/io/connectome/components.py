"""A run's signal components as the nodes of its connectome."""

from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.core.structures import count_dummy_scans, mixing_checksum
from metaclean.io.applied_labels import find_labels, personal_labels
from metaclean.io.connectome.names import COMPONENTS_LABEL, name_of_run
from metaclean.io.connectome.nodes import NodeSeries
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_folder_tr, find_ica_dir, read_mixing
from metaclean.io.names import FEAT_ICA, RunFiles, sidecar_path
from metaclean.io.record import Record, find_folder_record
from metaclean.io.tables import read_json


def find_components(bold: Path, ica: Any, record: Record | None) -> Path | None:
    """``ica``, or the decomposition that cleaned the run, or that of `run` or FEAT beside it."""
    found = ica or (record and record.require("ica"))
    if found:
        return found if record and not ica and found.is_file() else find_ica_dir(found)
    folders = [RunFiles(bold.parent, name_of_run(bold)).ica_dir]
    folders += [bold.with_name(FEAT_ICA)] if bold.name.startswith("filtered_func_data") else []
    return next((folder for folder in folders if (folder / "melodic_mix").is_file()), None)


def shared_record(bold: Path, ica: Path) -> Record | None:
    """A run's images in other spaces have only a sidecar, and share the decomposed one's record."""
    is_cleaned = sidecar_path(bold).is_file() and "DenoisingMode" in read_json(sidecar_path(bold))
    return find_folder_record(ica, mixing_checksum(read_mixing(ica))) if is_cleaned else None


def component_nodes(ica: Path, labels: Any, record: Record | None, tr: float | None) -> NodeSeries:
    """The time courses that cleaning keeps, with the confounds and filters of the ``record``."""
    series = mixing = read_mixing(ica)
    unusable = count_dummy_scans(mixing)
    if record and record.content["decomposition"] == mixing_checksum(mixing):
        series, unusable = record.component_series(), record.sample_mask.dummy_scans
        labels = (personal_labels(ica) or record.labels) if labels is None else labels
    if (labels := find_labels(ica) if labels is None else labels) is None:
        raise InputError(ica, "holds no labels", "Run `metaclean label` on it, or give --labels")
    kept = np.flatnonzero(~read_labels(labels, mixing).noise)
    if len(kept) < 2:
        raise InputError(ica, f"its labels keep {len(kept)} components", "Give --atlas instead")
    regions = Regions.named([f"IC{index + 1}" for index in kept])
    series, tr = series[:, kept].astype(float), find_folder_tr(ica, tr)
    return NodeSeries(COMPONENTS_LABEL, regions, series, np.ones(len(kept)), tr, unusable)
