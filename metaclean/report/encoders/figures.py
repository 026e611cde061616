"""The figures of ``metaclean embed``."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.encoders.evaluation import Evaluation
from metaclean.encoders.probe import ProbeResult
from metaclean.report.connectome.figures import (
    BLUE,
    CHANCE,
    GREY,
    ORANGE,
    legend_below,
    panels,
    shortened,
)


def draw_rates(path: Path, results: Mapping[str, Evaluation], chance: float) -> None:
    with panels(path, size=(8, 3.8)) as (axes,):
        for index, (name, result) in enumerate(results.items()):
            rates = 100 * np.array(list(result.rates.values()))
            places = np.arange(len(rates)) + 0.12 * (index - 1)
            axes.errorbar(places, rates.mean(axis=1), rates.std(axis=1), fmt="o", label=name)
        axes.axhline(100 * chance, **CHANCE)
        axes.set_xticks(range(len(rates)), [f"{short:g}–{long:g}" for short, long in result.rates])
        axes.set(xlabel="durations matched (s)", ylabel="identified (%)")
        axes.set(xlim=(-0.6, len(rates) - 0.4), ylim=(0, 103))
        legend_below(axes)


def draw_variation(path: Path, results: Mapping[str, Evaluation], connectome: bool) -> None:
    method, dots = next(iter(results)), dict[str, Any](s=2, alpha=0.3, linewidths=0)
    with panels(path, 3 if connectome else 2, size=(3.6, 3.5)) as (field, spread, *flow):
        for name, result in results.items():
            field.scatter(result.variation.within, result.variation.between, **dots)
            icc = result.variation.icc
            spread.hist(icc, 50, range=(-0.5, 1), density=True, histtype="step", label=name)
        field.set(xlabel="variance within people", ylabel="variance between people")
        spread.axvline(0, **CHANCE)
        spread.set(xlabel="ICC", ylabel="density of features")
        legend_below(spread)
        for axes in flow:
            own, pearson = results[method].variation, results["pearson"].variation
            axes.scatter(own.within - pearson.within, own.between - pearson.between, **dots)
            axes.axhline(0, color="0.5", linewidth=0.8)
            axes.axvline(0, color="0.5", linewidth=0.8)
            axes.locator_params(nbins=5)
            gained = np.mean(own.icc > pearson.icc)
            axes.set_title(f"From pearson to {method}:\nICC rises at {gained:.0%} of edges")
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


def draw_scores(path: Path, result: ProbeResult, method: str, chance_accuracy: float) -> None:
    rows = sorted(result.outcomes, key=lambda row: (row.scheme, row.site_centred))
    names = [f"{row.features}{', site-centred' * row.site_centred} ({row.scheme})" for row in rows]
    metrics = {"auc": ("AUC", 0.5), "accuracy": ("accuracy", chance_accuracy)}
    with panels(path, 2, size=(5.3, 1.3 + 0.27 * len(rows))) as grid:
        for axes, (metric, (label, chance)) in zip(grid, metrics.items(), strict=True):
            for place, row in enumerate(rows):
                values = np.array([outcome.scores[metric] for outcome in result.outcomes[row]])
                if not len(values := values[np.isfinite(values)]):
                    continue
                is_encoder = row.features.startswith(method)
                colour, kind = (BLUE, method) if is_encoder else (GREY, "baselines")
                axes.plot(values, [place] * len(values), ".", c=colour, alpha=0.35, ms=5)
                sd = values.std(ddof=1) if len(values) > 1 else 0
                axes.errorbar(
                    values.mean(),
                    place,
                    xerr=sd,
                    fmt="D",
                    c=colour,
                    ms=5,
                    capsize=3,
                    label=f"{kind}: mean and SD",
                )
            axes.axvline(chance, **CHANCE)
            axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6), yticks=[])
        grid[0].set_yticks(range(len(rows)), names)
        legend_below(*grid)


def draw_connections(path: Path, result: ProbeResult, regions: Sequence[str]) -> None:
    names = [re.sub(r"^\d+Networks_", "", name) for name in regions]  # as all of Schaefer's begin
    kinds = list(result.importance)
    with panels(path, 2, -(-len(kinds) // 2), (5.4, 4.2)) as grid:
        for axes, kind in zip(grid, kinds, strict=False):
            ends, weights = result.strongest(kind, len(regions))
            for sign, colour, verb in ((1, ORANGE, "favours"), (-1, BLUE, "opposes")):
                if len(places := np.flatnonzero(sign * weights > 0)):
                    label = f"a stronger connection {verb} {shortened(result.positive, 30)}"
                    axes.barh(places, weights[places], color=colour, label=label)
            pairs = [f"{shortened(names[a], 26)} – {shortened(names[b], 26)}" for a, b in ends]
            axes.set_yticks(range(len(ends)), pairs, fontsize=8.5)
            axes.set(title=kind, xlabel="weight", ylim=(len(ends) - 0.4, -0.6))
            axes.locator_params("x", nbins=3)
        for axes in grid[len(kinds) :]:
            axes.set_axis_off()
        legend_below(*grid)
