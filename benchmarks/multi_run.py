"""Cleaning a visit's runs together against cleaning them apart, and the memory that it takes.

usage: multi_run.py outcomes DATA [--seed N]
       multi_run.py memory VOLUMES VOXELS
"""

import argparse
import logging
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from outcome_measures import RealRun, residual
from outcomes import LABELLED, PLANTED, weak_sources
from scipy.linalg import block_diag

import metaclean

SHORT_RUN = 60


def cut(run, length):
    """Treat the run as several short ones, each with its own drifts. Returns their rows."""
    count = len(run.series) // length
    run.series = run.series[: count * length]
    run.melodic = run.melodic[0][: count * length], run.melodic[1]
    orders = np.arange(1 + int(length * run.t_r / 50))
    run.drifts = block_diag(
        *[np.cos(np.pi / length * np.outer(np.arange(length) + 0.5, orders))] * count
    )
    return [slice(start, start + length) for start in range(0, count * length, length)]


def clean(runs, pair, together):
    images = [run.image(series) for run, series in zip(runs, pair, strict=True)]
    options = {"mask": runs[0].mask_img, "tr": runs[0].t_r, "report": False}
    with tempfile.TemporaryDirectory() as out:
        if together:
            results = metaclean.run(images, out, multi_run=True, **options)
        else:
            results = [metaclean.run(own, f"{out}/{id(own)}", **options) for own in images]
        cleaned = [runs[0].voxels(nib.load(own.out_file)) for own in results]
    return cleaned, sum(len(own.labels) for own in results[: 1 if together else None])


def outcomes(data, length, seed):
    """Weak sources lie in the same places in both runs, with other events in each."""
    runs, rng = (
        [RealRun(data / "runs" / own) for own in ("decnef1", "decnef2")],
        np.random.default_rng(seed),
    )
    pieces = [cut(run, length or len(run.series)) for run in runs][0]  # noqa: RUF015
    sources = [weak_sources(run, rng) for run in runs]
    sources = [(designs, sources[0][1]) for designs, _ in sources]
    planted = [run.series + own @ maps for run, (own, maps) in zip(runs, sources, strict=True)]
    for name in ("apart", "together"):
        made = [clean(runs, [own[rows] for own in planted], name == "together") for rows in pieces]
        rows = []
        for number, (run, before, source) in enumerate(zip(runs, planted, sources, strict=True)):
            after = np.vstack([pair[number] for pair, _ in made])
            flat = (
                residual(own - own.mean(axis=0), run.drifts) + own.mean(axis=0)
                for own in (before, after)
            )
            ratios = run.detect(after, *source) / run.detect(before, *source)
            rows.append([*ratios, *run.components_left(*flat)])
        figures = dict(zip(PLANTED + LABELLED, np.mean(rows, axis=0), strict=True))
        yield (length or "whole", name), {"components": np.mean([n for _, n in made]), **figures}


def peak_memory_gb(n_volumes, n_voxels):
    """Four simulated runs on HCP's grid, each with dummy scans, and 200 components."""
    shape, rng = (91, 109, 91), np.random.default_rng(0)
    radius = np.linalg.norm((np.indices(shape).T - np.array(shape) / 2) / shape, axis=-1).T
    mask, affine = radius < np.sort(radius, axis=None)[n_voxels], np.diag([2, 2, 2, 1])
    maps = rng.standard_normal((200, mask.sum()), "f4") ** 3
    with tempfile.TemporaryDirectory() as folder:
        nib.save(nib.Nifti1Image(mask.astype("u1"), affine), mask_file := f"{folder}/mask.nii")
        for number in range(4):
            volumes = np.zeros((*shape, n_volumes), "i2", order="F")
            for volume in np.moveaxis(volumes, -1, 0):
                noise = rng.standard_normal(200, "f4") @ maps + 20 * rng.standard_normal(mask.sum())
                volume[mask] = 10_000 + noise
            nib.save(nib.Nifti1Image(volumes, affine), f"{folder}/run{number}.nii")
        del volumes, volume, maps
        command = [sys.executable, "-m", "metaclean", "run", *sorted(Path(folder).glob("run*"))]
        command += ["--multi-run", "--mask", mask_file, "--tr", "0.72", "--dummy-scans", "5"]
        command += ["--dim", "200", "-o", f"{folder}/out"]
        if subprocess.run(command, check=False).returncode:  # the model keeps none of such maps
            Path(folder, "out/visit.ica/metaclean_corrections.txt").write_text(
                f"{[*range(1, 181)]}"
            )
            subprocess.run(command, check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["outcomes", "memory"])
    parser.add_argument("words", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.getLogger("metaclean").setLevel(logging.ERROR)
    if given.what == "memory":
        print(f"Peak memory: {peak_memory_gb(*map(int, given.words)):.2f} GB")
    else:
        found = (outcomes(Path(given.words[0]), own, given.seed) for own in (SHORT_RUN, None))
        print(pd.DataFrame(dict(row for own in found for row in own)).T.round(3).to_string())
