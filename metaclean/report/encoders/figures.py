"""The figures of ``metaclean embed``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from metaclean.encoders.evaluation import Evaluation
from metaclean.encoders.probe import ProbeResult
from metaclean.report.connectome.figures import panels


def draw_rates(path: Path, results: Mapping[str, Evaluation]) -> None:
    with panels(path, size=(6.4, 4.0)) as (axes,):
        for name, result in results.items():
            pairs = [f"{short:g}–{long:g}" for short, long in result.rates]
            rates = np.array(list(result.rates.values()))
            axes.errorbar(pairs, rates.mean(axis=1), rates.std(axis=1), marker="o", label=name)
        axes.set(xlabel="durations matched (s)", ylabel="identification rate", ylim=(0, 1.03))
        axes.legend()


def draw_variation(path: Path, results: Mapping[str, Evaluation], connectome: bool) -> None:
    method, dots = next(iter(results)), dict[str, Any](s=2, alpha=0.3, linewidths=0)
    with panels(path, columns=3 if connectome else 2) as (field, spread, *flow):
        for name, result in results.items():
            field.scatter(result.variation.within, result.variation.between, **dots)
            icc = result.variation.icc
            spread.hist(icc, 50, range=(-0.25, 1), density=True, histtype="step", label=name)
        field.set(xlabel="variance within people", ylabel="variance between people")
        spread.set(xlabel="ICC", ylabel="density of features")
        spread.legend()
        for axes in flow:
            own, pearson = results[method].variation, results["pearson"].variation
            axes.scatter(own.within - pearson.within, own.between - pearson.between, **dots)
            axes.axhline(0, color="0.5", linewidth=0.8)
            axes.axvline(0, color="0.5", linewidth=0.8)
            gained = np.mean(own.icc > pearson.icc)
            axes.set_title(f"pearson to {method}: ICC rises at {gained:.0%} of edges")
            axes.set(xlabel="change within people", ylabel="change between people")


def draw_trials(path: Path, trials: Sequence[dict[str, Any]]) -> None:
    names = [name for name in trials[0] if name not in ("objective", "best_step")]
    objectives = [trial["objective"] for trial in trials]
    with panels(path, columns=len(names), size=(2.4, 3.0)) as grid:
        for axes, name in zip(grid, names, strict=True):
            values = [trial[name] for trial in trials]
            on_log_scale = isinstance(values[0], float)
            axes.plot(np.log10(values) if on_log_scale else values, objectives, "o")
            axes.set_xlabel(f"log10 {name}" if on_log_scale else name)
        grid[0].set_ylabel("objective")


def draw_connections(path: Path, result: ProbeResult, regions: Sequence[str]) -> None:
    with panels(path, len(result.importance), size=(6.0, 6.2)) as grid:
        for axes, name in zip(grid, result.importance, strict=True):
            _draw_chords(axes, *result.strongest(name, len(regions)), regions)
            axes.set_title(f"{name}: red favours {result.positive}, blue opposes")


def _draw_chords(axes: Axes, ends: np.ndarray, weights: np.ndarray, regions: Sequence[str]) -> None:
    """The regions that take part stand round a circle, in the atlas's order."""
    shown = np.unique(ends)
    degrees = np.linspace(0, 360, len(shown), endpoint=False)
    points = np.exp(1j * np.radians(degrees))
    for region, point, angle in zip(shown, points, degrees, strict=True):
        left = point.real < 0
        axes.text(
            *(1.04 * point.real, 1.04 * point.imag, regions[region][-32:]),
            rotation=angle - 180 * left,
            rotation_mode="anchor",
            horizontalalignment="right" if left else "left",
            verticalalignment="center",
            fontsize=6.5,
        )
    along = np.linspace(0, 1, 30)
    widths = 3 * np.abs(weights) / (np.abs(weights).max() or 1)
    for (start, end), weight, width in zip(
        points[np.searchsorted(shown, ends)], weights, widths, strict=True
    ):
        curve = (1 - along) ** 2 * start + along**2 * end
        colour = "tab:red" if weight > 0 else "tab:blue"
        axes.plot(curve.real, curve.imag, color=colour, linewidth=width, alpha=0.8)
    axes.set(xlim=(-2.7, 2.7), ylim=(-2.7, 2.7), aspect="equal")
    axes.set_axis_off()
