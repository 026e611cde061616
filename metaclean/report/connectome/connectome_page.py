"""The picture and the page of ``metaclean connectome``."""

from io import BytesIO
from typing import Any

import numpy as np

from metaclean.connectome.pairing import some
from metaclean.connectome.regions import Regions
from metaclean.connectome.structure import CHANCE_SHARE, Structure
from metaclean.io.connectome.names import ConnectomeFiles
from metaclean.io.connectome.series_file import CENSORED
from metaclean.report.connectome.figures import (
    BLUE,
    DASHED,
    GREY,
    ORANGE,
    draw_matrices,
    legend_below,
    panels,
)
from metaclean.report.connectome.page import Page, Score, Section, number, percent, shared_terms

_UNITS = {"pearson": "correlation", "partial": "partial correlation", "tangent": "tangent value"}
_TERMS = {
    "Chance": "What unrelated regions would give: these same series, each with its phases "
    "shuffled, which keeps its spectrum. Shared noise also beats chance, so this shows structure "
    "and not that it is neural.",
    "Split-half agreement": "The correlation between the edges of the run's first and second half.",
    "Coverage": "The share of a region's voxels that have signal in this run.",
}


def write_page(
    files: ConnectomeFiles,
    regions: Regions,
    series: np.ndarray,
    matrix: np.ndarray,
    coverage: np.ndarray,
    sidecar: dict[str, Any],
) -> None:
    draw_matrices(files.figure_file, regions, {files.kind.capitalize(): matrix}, _UNITS[files.kind])
    found, absent = Structure.of(series, regions.networks), np.isnan(np.diag(matrix))
    share, band = percent(found.share_beyond_chance), sidecar["BandPassHz"]
    scores = [
        Score("Edges beyond chance", share, f"Pearson's r beyond ±{number(found.threshold)}"),
        Score("Chance", percent(CHANCE_SHARE), "unrelated series with the same spectra"),
        Score("Split-half agreement", number(found.split_half), "chance is 0"),
    ]
    if found.within_network.any() and found.between_networks.any():
        within, between = (
            number(found.measured[own].mean())
            for own in (found.within_network, found.between_networks)
        )
        scores.append(Score("Mean r within networks", within, f"between networks: {between}"))
    lacking = some(np.array(regions.names)[absent])
    counts = {"leading": sidecar["DroppedLeadingVolumes"], "censored": len(sidecar[CENSORED])}
    left_out = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    Page(
        title=f"Connectome of {files.prefix}",
        finding=f"{share} of region pairs correlate more strongly than unrelated series would, "
        f"against {CHANCE_SHARE:.0%} by chance.",
        context=f"From {len(series)} time points of {np.sum(~absent)} regions"
        + (f", after leaving out {left_out} time points." if left_out else "."),
        cautions=[f"n/a, for lack of coverage: {lacking}."] if lacking else [],
        scores=scores,
        sections=[
            Section(
                "The connectome",
                "Red is positive, blue negative, and grey n/a. The picture groups the regions by "
                "network where that is known; the table keeps the atlas's order.",
                files.figure_file,
            ),
            Section(
                "Correlations and coverage",
                "Left: the measured edges beside chance. A shift of all of them to the right means "
                "a signal that the whole brain shares. Right: regions below the line are n/a.",
                _draw_checks(found, coverage, sidecar["MinimumCoverage"]),
            ),
        ],
        terms=shared_terms("Connectome", "Edge", "Pearson", files.kind.capitalize()) | _TERMS,
        inputs={
            "Run": sidecar["Sources"][0],
            "Nodes": sidecar["Atlas"] or "the run's own components or parcels",
            "Band-pass": band and "{:g} to {:g} Hz, where 0 is open".format(*band),
            "Prewhitened": sidecar["AutoregressiveOrders"] and "yes",
            "Tangent reference": sidecar["TangentReference"],
        },
    ).write(files.report_file, later=())


def _draw_checks(found: Structure, coverage: np.ndarray, least: float) -> bytes:
    picture, bins = BytesIO(), np.linspace(-1, 1, 61)
    with panels(picture, 2, size=(5.2, 3.2)) as (left, right):
        for values, colour, label in (
            (found.unrelated, GREY, "unrelated series"),
            (found.measured, BLUE, "measured"),
        ):
            shares = 100 * np.histogram(values.clip(-1, 1), bins)[0] / len(values)
            left.stairs(shares, bins, fill=True, color=colour, alpha=0.6, label=label)
        for side in (-1, 1):
            left.axvline(side * found.threshold, label="limits of chance", **DASHED)
        left.set(xlabel="Pearson's r", ylabel="edges (%)")
        right.plot(np.arange(1, len(coverage) + 1), 100 * coverage, ".", color=BLUE)
        right.axhline(100 * least, color=ORANGE, linewidth=1, label="least coverage")
        right.set(xlabel="region, in the atlas's order", ylabel="coverage (%)", ylim=(-3, 103))
        legend_below(left, right)
    return picture.getvalue()
