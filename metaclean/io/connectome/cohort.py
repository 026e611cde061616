"""Reading a cohort from a table or a ``metaclean bids`` output folder."""

from pathlib import Path

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.estimators import storage_type
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import progress
from metaclean.io.connectome.listing import Listing, list_runs
from metaclean.io.connectome.series_file import read_censored, read_series
from metaclean.io.tables import column_key


def read_cohort(source: StrPath, atlas: str | None = None) -> Cohort:
    """Read a table (participant_id, run, path, tr) or a ``bids`` output folder.

    ``atlas`` picks one where the folder holds several.
    """
    listing = list_runs(source, atlas)
    loaded = []
    for path in progress(listing.paths, "reading runs"):
        values, names = read_series(path)
        loaded.append((values.astype(storage_type(values.size * len(listing.paths))), names))
    regions, series = _align(listing, loaded)
    return Cohort(
        listing.participant_ids,
        listing.runs,
        listing.trs,
        regions,
        series,
        listing.columns,
        str(source),
        (Path(source), *listing.paths),
        tuple(map(read_censored, listing.paths, map(len, series))),
    )


def _align(
    listing: Listing, loaded: list[tuple[np.ndarray, list[str] | None]]
) -> tuple[tuple[str, ...], tuple[np.ndarray, ...]]:
    """Put every run's regions in one order, by name where the files give names."""
    first = next((row for row, (_, names) in enumerate(loaded) if names), 0)
    count, model = loaded[first][0].shape[1], listing.paths[first]
    regions = loaded[first][1] or [str(number) for number in range(1, count + 1)]
    keys = [column_key(name) for name in regions]
    remedy = "Parcellate every run with the same atlas"
    aligned = []
    for path, (series, names) in zip(listing.paths, loaded, strict=True):
        if series.shape[1] != count:
            raise InputError(path, f"{series.shape[1]} regions, but {model} has {count}", remedy)
        own = keys if names in (None, regions) else [column_key(name) for name in names or ()]
        if own != keys:
            if sorted(own) != sorted(keys) or len(set(keys)) < count:
                raise InputError(path, f"its regions are named unlike those of {model}", remedy)
            series = series[:, [own.index(key) for key in keys]]
        aligned.append(series)
    return tuple(regions), tuple(aligned)
