"""The built-in ICA against FSL MELODIC's stored results on the same runs."""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from metaclean.ica.pica import probabilistic_ica
from metaclean.io.bold import load_run
from metaclean.io.melodic import read_mixing


def median_match(first: np.ndarray, second: np.ndarray) -> float:
    """The median |r| of the best one-to-one pairing of two sets of time courses."""
    count = first.shape[1]
    correlations = np.abs(np.corrcoef(first.T, second.T)[:count, count:])
    return float(np.median(correlations[linear_sum_assignment(-correlations)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--seeds", type=int, default=3, help="seeds beside the default")
    options = parser.parse_args()
    print("| Run | MELODIC's order | Ours | Seed 0 | Other seeds: lowest, median |")
    print("|---|---|---|---|---|")
    for folder in sorted(options.data.glob("runs/*/plain.ica")):
        run, theirs = load_run(folder.with_name("bold.nii.gz")).run, read_mixing(folder)
        fits = (probabilistic_ica(run, seed=seed) for seed in range(options.seeds + 1))
        mixings = [fit.decomposition.mixing for fit in fits]
        default, *others = (median_match(mixing, theirs) for mixing in mixings)
        spread = f"{min(others):.3f}, {np.median(others):.3f}" if others else ""
        cells = (folder.parent.name, theirs.shape[1], mixings[0].shape[1], f"{default:.3f}", spread)
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
