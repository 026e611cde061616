"""The README's picture: a real run's noise and task effect, before and after cleaning.

usage: picture.py DATA OUT.png
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from outcome_measures import RealRun, residual
from outcomes import denoise

run = RealRun(Path(sys.argv[1], "runs", "forrest"))
design = run.regressor(pd.read_table(run.folder / "events.tsv"))[:, None]
mean = run.series.mean(axis=0)
percent = 100 / np.median(mean)
effect = run.effects(run.series, design, [1])[1]
middle = int(np.median(np.argwhere(run.inside)[np.argsort(-effect)[:500], 2]))


def slices(values):
    volume = np.where(run.inside, run.image(values[None]).dataobj[..., 0], np.nan)
    volume = volume[run.inside.any(axis=(1, 2))][:, run.inside.any(axis=(0, 2))]
    return np.hstack([np.rot90(volume[..., middle + step]) for step in (-2, 1, 6)])


figure = Figure(figsize=(10, 3.8), layout="constrained")
grid = figure.subplots(2, 2)
for row, name, series in zip(
    grid, ("Before", "After"), (run.series, denoise(run, run.series)[0]), strict=True
):
    noise = residual(series - mean, np.hstack([design, run.drifts])).std(axis=0)
    size = run.effects(series, design, [1])[0] * np.ptp(design)
    shown = (
        row[0].imshow(slices(noise * percent), cmap="magma", vmin=0, vmax=4),
        row[1].imshow(slices(size * percent), cmap="RdBu_r", vmin=-4, vmax=4),
    )
    row[0].set_ylabel(name, fontsize=13)
    for axes in row:
        axes.set(xticks=[], yticks=[], frame_on=False)
titles = ("What the task does not explain (SD)", "The response to pictures")
for column, image, title in zip(grid.T, shown, titles, strict=True):
    column[0].set_title(title, fontsize=13)
    figure.colorbar(image, ax=column, shrink=0.6, label="% of the signal")
figure.savefig(sys.argv[2], dpi=110)
