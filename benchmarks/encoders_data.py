"""The real cohorts that the encoder benchmarks share.

Settings were chosen on the 1st, 3rd, 5th... people of each cohort alone: its development half.
"""

from pathlib import Path

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.io.tables import read_table


def load_cohort(data: Path, name: str, listing: str, columns: tuple[str, ...] = ()) -> Cohort:
    folder = data / "connectome" / name
    table = read_table(folder / listing, ["participant_id", "key", "tr"])
    with np.load(folder / "timeseries.npz") as arrays:
        series = tuple(arrays[key] / 16 for key in table.text("key"))
    return Cohort(
        participant_ids=tuple(table.text("participant_id")),
        runs=tuple(key.rpartition("-")[2] for key in table.text("key")),
        trs=table.numbers("tr"),
        regions=tuple(read_table(folder / "regions.tsv", ["name"]).text("name")),
        series=series,
        columns={column: tuple(table.text(column)) for column in columns},
    )


def in_development_half(cohort: Cohort) -> np.ndarray:
    return np.isin(cohort.participant_ids, list(dict.fromkeys(cohort.participant_ids))[::2])


def print_row(*cells: object) -> None:
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
