"""What the connectome benchmarks share."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

HCP_TR = 1.44


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    return options


def hcp_runs(data: Path) -> np.ndarray:
    """People x 4 runs x time x region."""
    with np.load(data / "connectome" / "hcp" / "timeseries.npz") as arrays:
        runs = np.array([arrays[key] for key in sorted(arrays)])
    return runs.reshape(-1, 4, *runs.shape[1:]) / 16


def write_hcp_table(data: Path, folder: Path, runs: Sequence[int] = (1, 2, 3, 4)) -> Path:
    rows = (data / "connectome" / "hcp" / "regions.tsv").read_text().splitlines()[1:]
    header = "\t".join(row.split("\t")[1] for row in rows)
    lines = ["participant_id\trun\tpath\ttr"]
    for person, own in enumerate(hcp_runs(data)):
        for run in runs:
            name = f"{person}_{run}.tsv"
            np.savetxt(folder / name, own[run - 1], "%g", "\t", header=header, comments="")
            lines.append(f"{person}\t{run}\t{name}\t{HCP_TR}")
    (folder / "runs.tsv").write_text("\n".join(lines))
    return folder / "runs.tsv"


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    result = work(*arguments, **options)
    return result, time.process_time() - start
