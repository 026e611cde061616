"""The tables and figures of ``metaclean dynamic``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.dynamic.decoding import SIGNIFICANT_Z, topic_timescales
from metaclean.connectome.dynamic.icc import GOOD_ICC, nodal_strength
from metaclean.connectome.dynamic.timescales import Timescale, group_means, peak_windows
from metaclean.connectome.estimators import edge_matrix
from metaclean.connectome.pairing import RunPair
from metaclean.connectome.regions import Regions
from metaclean.connectome.scoring import iself_and_iothers
from metaclean.io.connectome.outputs import FORMAT_VERSION, write_columns, write_rows
from metaclean.io.tables import write_table
from metaclean.report.connectome.figures import panels, show_matrix

_MAX_PANELS = 6


def write_identifiability(
    folder: Path, scales: Sequence[Timescale], pairs: Sequence[RunPair]
) -> list[dict[str, Any]]:
    """Write the scores by window, by person and by number of best frames; return the first."""
    by_window = [_window_row(scale) for scale in scales]
    write_rows(folder / "identifiability_by_window.tsv", by_window)
    by_person = (
        (scale.window, person, own, others, 100 * (own - others))
        for scale in scales
        for person, own, others in zip(
            pairs[0].people, *iself_and_iothers(scale.matrix), strict=True
        )
    )
    names = ["window", "participant_id", "diself", "diothers", "didiff"]
    write_table(folder / "identifiability_by_participant.tsv", names, by_person)
    ranked = (
        (scale.window, count, *values)
        for scale in scales
        for count, values in enumerate(_ranking_curves(scale).T, 1)
    )
    names = ["window", "best_frames", "diself", "diothers", "didiff", "mismatched_didiff"]
    write_table(folder / "frame_ranking.tsv", names, ranked)
    best = (
        (scale.window, person, *pair.names, *seconds)
        for scale in scales
        for pair, starts in zip(pairs, scale.best_seconds, strict=True)
        for person, seconds in zip(pair.people, starts, strict=True)
    )
    names = ["window", "participant_id", "test_run", "retest_run", "test_onset", "retest_onset"]
    write_table(folder / "best_frames.tsv", names, best)
    _draw_identifiability(folder, _spread(scales))
    return by_window


def _window_row(scale: Timescale) -> dict[str, Any]:
    scores, reliability = scale.scores, scale.reliability
    best = _ranking_curves(scale)[:, 0]
    return {
        "window": scale.window,
        "frames": scale.sample_frames,
        "identification_rate": scores.identification_rate,
        "diself": scores.iself,
        "diothers": scores.iothers,
        "didiff": scores.idiff,
        "best_frame_didiff": float(best[2]),
        "mismatched_best_frame_didiff": float(best[3]),
        "mean_icc": float(reliability.icc.mean()),
        "mismatched_mean_icc": float(scale.mismatched_icc.mean()),
        "good_edge_share": float(np.mean(reliability.icc > GOOD_ICC)),
        "mismatched_good_edge_share": float(np.mean(scale.mismatched_icc > GOOD_ICC)),
        "significant_edge_share": float(np.mean(reliability.p_values < 0.05)),
        "null_max_icc": float(reliability.null_maxima.max()),
    }


def _ranking_curves(scale: Timescale) -> np.ndarray:
    didiffs = [100 * (own - others) for own, others in (scale.curves, scale.mismatched_curves)]
    return np.vstack([scale.curves, didiffs])


def _spread(scales: Sequence[Timescale]) -> list[Timescale]:
    """As many as a figure has room for, evenly spaced."""
    chosen = np.linspace(0, len(scales) - 1, min(len(scales), _MAX_PANELS)).round()
    return [scales[int(index)] for index in chosen]


def _draw_identifiability(folder: Path, scales: Sequence[Timescale]) -> None:
    samples: dict[str, Any] = {f"window-{scale.window:g}": scale.sample for scale in scales}
    np.savez(folder / "dynamic_identifiability.npz", format_version=FORMAT_VERSION, **samples)
    with panels(folder / "dynamic_identifiability.png", len(scales), size=(3.4, 3)) as grid:
        for axes, scale in zip(grid, scales, strict=True):
            show_matrix(axes, scale.sample, f"{scale.window:g} s: dIdiff {scale.scores.idiff:.1f}")
            axes.set(xlabel="retest frames", ylabel="test frames")
    with panels(folder / "frame_ranking.png", 3, size=(4, 3.4)) as grid:
        for scale in scales:
            *curves, mismatched = _ranking_curves(scale)
            counts = np.arange(1, len(mismatched) + 1)
            for axes, curve, name in zip(
                grid, curves, ("dIself", "dIothers", "dIdiff"), strict=True
            ):
                (line,) = axes.plot(counts, curve, marker=".", ms=3, label=f"{scale.window:g} s")
                axes.set(xlabel="best frames used", ylabel=name)
            grid[2].plot(counts, mismatched, ":", color=line.get_color())
        grid[0].legend(fontsize=7)
        grid[2].set_title("dotted: runs of different people")


def write_reliability(
    folder: Path, scales: Sequence[Timescale], regions: Regions
) -> list[dict[str, Any]]:
    """Write the ICC of edges, regions and networks; return each network's peak time scale."""
    windows = [scale.window for scale in scales]
    networks = regions.networks
    np.savez(
        folder / "edgewise_icc.npz",
        format_version=FORMAT_VERSION,
        windows=windows,
        regions=regions.names,
        icc=[edge_matrix(scale.reliability.icc, np.nan) for scale in scales],
        p_fwe=[edge_matrix(scale.reliability.p_values, np.nan) for scale in scales],
        null_max_icc=[scale.reliability.null_maxima for scale in scales],
        best_frame_sd=[edge_matrix(scale.best_sd, np.nan) for scale in scales],
    )
    plain, good = (
        np.array([nodal_strength(scale.reliability.icc, thresholded) for scale in scales])
        for thresholded in (False, True)
    )
    labels = {"name": regions.names, "network": networks}
    write_columns(folder / "region_timescales.tsv", {**labels, **_profile(windows, plain, good)})
    means = [group_means(strengths, networks) for strengths in (plain, good)]
    profile = _profile(windows, *(np.transpose(list(own.values())) for own in means))
    write_columns(folder / "network_timescales.tsv", {"network": means[0], **profile})
    _write_network_icc(folder / "network_icc.tsv", scales, networks)
    _draw_edges(folder / "edgewise_icc.png", _spread(scales), networks)
    with panels(folder / "network_timescales.png", 2) as grid:
        for axes, own, title in zip(grid, means, ("all edges", f"ICC > {GOOD_ICC}"), strict=True):
            for name, curve in own.items():
                axes.plot(windows, curve, marker=".", label=name)
            axes.set(xlabel="window (s)", ylabel="nodal ICC strength", title=title)
        grid[0].legend(fontsize=7)
    peaks = zip(means[0], profile["peak_window"], strict=True)
    return [{"network": name, "peak_window": None if np.isnan(s) else s} for name, s in peaks]


def _profile(windows: Sequence[float], plain: np.ndarray, good: np.ndarray) -> dict[str, Any]:
    columns = {
        "peak_window": peak_windows(windows, plain),
        "thresholded_peak_window": peak_windows(windows, good),
    }
    for prefix, strengths in (("strength", plain), ("thresholded_strength", good)):
        columns |= {f"{prefix}_{s:g}": row for s, row in zip(windows, strengths, strict=True)}
    return columns


def _write_network_icc(path: Path, scales: Sequence[Timescale], networks: Sequence[str]) -> None:
    rows = []
    for scale in scales:
        for first, means in group_means(
            edge_matrix(scale.reliability.icc, np.nan), networks
        ).items():
            blocks = group_means(means[None], networks)
            rows += [(scale.window, first, second, icc[0]) for second, icc in blocks.items()]
    write_table(path, ["window", "network", "other_network", "mean_icc"], rows)


def _draw_edges(path: Path, scales: Sequence[Timescale], networks: Sequence[str]) -> None:
    order = np.argsort([networks.index(name) for name in networks], kind="stable")
    names, grouped = [networks[i] for i in order], np.ix_(order, order)
    with panels(path, len(scales), rows=2, size=(4, 3.4)) as grid:
        for top, bottom, scale in zip(grid, grid[len(scales) :], scales, strict=False):
            icc = edge_matrix(scale.reliability.icc)[grouped]
            title = f"{scale.window:g} s: ICC above {GOOD_ICC}"
            show_matrix(top, np.where(icc > GOOD_ICC, icc, 0), title, names)
            show_matrix(bottom, edge_matrix(scale.best_sd)[grouped], "SD of best frames", names)


def write_topics(
    folder: Path, topics: Sequence[str], z: np.ndarray, windows: Sequence[float]
) -> list[str]:
    """Write topics x windows of z; return the significant topics, from fast to slow."""
    timescales = topic_timescales(z, np.array(windows))
    order = np.argsort(timescales, kind="stable")
    columns: dict[str, Any] = {
        "topic": [topics[i] for i in order],
        "mean_window": timescales[order],
    }
    columns |= {f"z_{window:g}": own for window, own in zip(windows, z[order].T, strict=True)}
    write_columns(folder / "topics.tsv", columns)
    shown = order[np.isfinite(timescales[order])]
    names = [topics[i] for i in shown]
    with panels(folder / "topics.png", size=(7.5, 1.8 + 0.2 * len(shown))) as (axes,):
        axes.set(xlabel="window (s)", title=f"topics with z above {SIGNIFICANT_Z}")
        if names:
            image = axes.imshow(np.ma.masked_less(z[shown], SIGNIFICANT_Z), "YlOrRd", aspect="auto")
            axes.figure.colorbar(image, ax=axes, label="z")
            axes.set_yticks(range(len(names)), names, fontsize=7)
            axes.set_xticks(
                range(len(windows)), [f"{s:g}" for s in windows], rotation=90, fontsize=7
            )
    return names
