"""The tables and figures of ``metaclean embed``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from metaclean.connectome.cohort import Cohort
from metaclean.encoders.evaluation import Evaluation
from metaclean.encoders.probe import ProbeResult
from metaclean.io.connectome.outputs import write_columns, write_rows
from metaclean.report.connectome.figures import panels

N_CONNECTIONS = 20


def edge_names(regions: Sequence[str]) -> dict[str, np.ndarray]:
    first, second = np.array(regions)[np.array(np.triu_indices(len(regions), 1))]
    return {"region": first, "other_region": second}


def write_evaluation(
    folder: Path, results: Mapping[str, Evaluation], regions: Sequence[str], connectome: bool
) -> dict[str, Any]:
    """``results`` begins with the encoder's, whose features are edges if ``connectome``."""
    rates = [
        {
            "features": name,
            "seconds": short,
            "other_seconds": long,
            "identification_rate": float(own.mean()),
            "sd_over_windows": float(own.std(ddof=1)) if len(own) > 1 else None,
        }
        for name, result in results.items()
        for (short, long), own in result.rates.items()
    ]
    write_rows(folder / "identification.tsv", rates)
    variation = {
        name: {part: getattr(result.variation, part) for part in ("within", "between", "icc")}
        for name, result in results.items()
    }
    by_edge = {
        f"{name}_{part}": values
        for name in list(results)[0 if connectome else 1 :]
        for part, values in variation[name].items()
    }
    write_columns(folder / "variation.tsv", {**edge_names(regions), **by_edge})
    _draw_rates(folder / "identification.png", results)
    _draw_variation(folder / "variation.png", results, connectome)
    return {
        "identification": rates,
        "objective": {name: result.objective for name, result in results.items()},
        "variation": {
            name: {part: float(values.mean()) for part, values in parts.items()}
            for name, parts in variation.items()
        },
    }


def _draw_rates(path: Path, results: Mapping[str, Evaluation]) -> None:
    with panels(path, size=(6.4, 4.0)) as (axes,):
        for name, result in results.items():
            pairs = [f"{short:g}–{long:g}" for short, long in result.rates]
            rates = np.array(list(result.rates.values()))
            axes.errorbar(pairs, rates.mean(axis=1), rates.std(axis=1), marker="o", label=name)
        axes.set(xlabel="durations matched (s)", ylabel="identification rate", ylim=(0, 1.03))
        axes.legend()


def _draw_variation(path: Path, results: Mapping[str, Evaluation], connectome: bool) -> None:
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


def write_trials(folder: Path, trials: Sequence[dict[str, Any]]) -> None:
    write_rows(folder / "trials.tsv", trials)
    names = [name for name in trials[0] if name not in ("objective", "best_step")]
    objectives = [trial["objective"] for trial in trials]
    with panels(folder / "trials.png", columns=len(names), size=(2.4, 3.0)) as grid:
        for axes, name in zip(grid, names, strict=True):
            values = [trial[name] for trial in trials]
            on_log_scale = isinstance(values[0], float)
            axes.plot(np.log10(values) if on_log_scale else values, objectives, "o")
            axes.set_xlabel(f"log10 {name}" if on_log_scale else name)
        grid[0].set_ylabel("objective")


def write_probe(folder: Path, result: ProbeResult, cohort: Cohort, labels: np.ndarray) -> None:
    write_rows(folder / "scores.tsv", result.table())
    splits, predictions = [], []
    for row, outcomes in result.outcomes.items():
        for outcome in outcomes:
            heading = {**row._asdict(), "split": outcome.split.name}
            splits.append({**heading, "n_runs": len(outcome.split.test), **outcome.scores})
            predictions += [
                {
                    **heading,
                    "participant_id": cohort.participant_ids[run],
                    "run": cohort.runs[run],
                    "label": labels[run],
                    **{f"p_{name}": p for name, p in zip(result.classes, own, strict=True)},
                }
                for run, own in zip(outcome.split.test, outcome.probabilities, strict=True)
            ]
    write_rows(folder / "splits.tsv", splits)
    write_rows(folder / "predictions.tsv", predictions)
    _write_connections(folder, result, cohort.regions)


def _write_connections(folder: Path, result: ProbeResult, regions: Sequence[str]) -> None:
    ends, rows = np.transpose(np.triu_indices(len(regions), 1)), []
    with panels(folder / "connections.png", len(result.importance), size=(6.0, 6.2)) as grid:
        for axes, (name, weights) in zip(grid, result.importance.items(), strict=True):
            top = np.argsort(-np.abs(weights))[:N_CONNECTIONS]
            rows += [
                {"features": name, "region": regions[a], "other_region": regions[b], "weight": w}
                for (a, b), w in zip(ends[top], weights[top], strict=True)
            ]
            _draw_chords(axes, ends[top], weights[top], regions)
            axes.set_title(f"{name}: red favours {result.positive}, blue opposes")
    write_rows(folder / "connections.tsv", rows)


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
