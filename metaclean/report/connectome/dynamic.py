"""The tables of ``metaclean dynamic``, each written with its figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.dynamic.decoding import topic_timescales
from metaclean.connectome.dynamic.icc import GOOD_ICC, nodal_strength
from metaclean.connectome.dynamic.timescales import Timescale, group_means, peak_windows
from metaclean.connectome.estimators import edge_matrix
from metaclean.connectome.pairing import RunPair
from metaclean.connectome.regions import Regions
from metaclean.connectome.scoring import iself_and_iothers
from metaclean.io.connectome.outputs import FORMAT_VERSION, write_columns, write_rows
from metaclean.io.tables import write_table
from metaclean.report.connectome import dynamic_figures as figures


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
    shown = figures.spread(scales)
    samples: dict[str, Any] = {f"window-{scale.window:g}": scale.sample for scale in shown}
    np.savez(folder / "dynamic_identifiability.npz", format_version=FORMAT_VERSION, **samples)
    figures.draw_scores(folder / "identifiability_by_window.png", by_window, len(pairs[0].people))
    figures.draw_frames(folder / "dynamic_identifiability.png", shown)
    curves = {scale.window: _ranking_curves(scale) for scale in shown}
    figures.draw_ranking(folder / "frame_ranking.png", curves)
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
    figures.draw_edges(folder / "edgewise_icc.png", scales, networks)
    figures.draw_networks(folder / "network_timescales.png", windows, means)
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
    figures.draw_topics(folder / "topics.png", names, z[shown], windows)
    return names
