"""Tables of a connectome's nodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError, StrPath
from metaclean.io.connectome.names import NODES_SUFFIX, SERIES_SUFFIX
from metaclean.io.connectome.outputs import write_columns
from metaclean.io.tables import Table, read_table


def regions_in(table: Table) -> Regions:
    names = [" ".join(name.split()) for name in table.text("name" if "name" in table else "label")]
    if "" in names:
        cause = f"line {table.lines[names.index('')]} has no name"
        raise InputError(table.path, cause, "Name that region, or remove the line")
    networks = next((table.text(key) for key in ("network", "network_label") if key in table), None)
    has_centres = all(axis in table for axis in "xyz")
    centres = np.transpose([table.numbers(axis) for axis in "xyz"]) if has_centres else None
    return Regions.named(names, networks, centres, table.path)


def write_regions(path: Path, regions: Regions) -> None:
    centres = dict(zip("xyz", regions.centres.round(2).T, strict=True))
    write_columns(path, {"name": regions.names, "network": regions.networks, **centres})


def cohort_regions(
    cohort: Cohort, wanted: Sequence[str], table: StrPath | None, known: Regions | None = None
) -> Regions:
    """Describe ``wanted`` from ``table``, else ``known``, else the nodes file beside the runs."""
    beside = Path(str(cohort.files[-1]).replace(SERIES_SUFFIX, NODES_SUFFIX))
    if not (table or known) and beside.name.endswith(NODES_SUFFIX) and beside.is_file():
        table = beside
    if table:
        known = regions_in(read_table(table, ["name"], ["label"]))
    return known.select(known.find(cohort.regions, wanted)) if known else Regions.named(wanted)
