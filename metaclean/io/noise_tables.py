"""A run's BIDS tables, each with a sidecar that describes its columns."""

from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.temporal import noise_regressors
from metaclean.core.structures import Labels
from metaclean.io.atomic import write_json
from metaclean.io.tables import write_table
from metaclean.workflows.bids.design import Design


def write_tables(
    folder: Path, run: str, mixing: np.ndarray, labels: Labels, predicted: Labels, design: Design
) -> None:
    """Write the mixing matrix, the labels, the noise regressors and the volumes left out."""

    def write(suffix: str, columns: dict[str, Any], sidecar: dict[str, Any]) -> None:
        path = folder / f"{run}_desc-metaclean_{suffix}.tsv"
        write_table(path, list(columns), zip(*columns.values(), strict=True))
        write_json(path.with_suffix(".json"), sidecar)

    numbers = range(1, len(labels) + 1)
    dummies = {"NonSteadyStateVolumes": design.dummy_scans}
    write(
        "mixing",
        {f"ica_{number:03d}": course for number, course in zip(numbers, mixing.T, strict=True)},
        {"Description": "Component time courses, counted from 1; 0 in dummy scans.", **dummies},
    )
    write(
        "metrics",
        {
            "component": numbers,
            "label": np.where(labels.noise, "noise", "signal"),
            "p_signal": predicted.p_signal,
            "corrected": (labels.noise != predicted.noise).astype(int),
        },
        _described(
            component="The component's number, from 1.",
            label="The label that was applied: noise is removed, and signal kept.",
            p_signal="The model's probability that the component is signal.",
            corrected="1 where a correction overrode the model.",
        ),
    )
    columns, descriptions = _regressors(mixing, labels, design.dummy_scans)
    write("timeseries", columns, _described(**descriptions) | dummies)
    write(
        "outliers",
        {
            "non_steady_state": (np.arange(len(mixing)) < design.dummy_scans).astype(int),
            "censored": design.censored.astype(int),
        },
        _described(
            non_steady_state="1 for volumes that were left out of the fit, and are unchanged.",
            censored="1 for volumes that were left out of the fit, and hold each voxel's mean.",
        ),
    )


def _described(**descriptions: str) -> dict[str, Any]:
    return {name: {"Description": text} for name, text in descriptions.items()}


def _regressors(
    mixing: np.ndarray, labels: Labels, dummy_scans: int
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    plain, orthogonal = noise_regressors(mixing, labels.noise, dummy_scans)
    kinds = {
        "noise": (plain, "Regressing it out is aggressive: it takes shared signal too."),
        "orth_noise": (orthogonal, "The signal time courses have been regressed out of it."),
    }
    columns, descriptions = {}, {}
    for kind, (courses, remark) in kinds.items():
        for number, course in zip(labels.noise_numbers, courses.T, strict=True):
            name = f"metaclean_{kind}_{number:03d}"
            columns[name], descriptions[name] = course, f"Noise component {number}. {remark}"
        if not labels.noise.any():  # XCP-D stops at a pattern that matches no column
            name = f"metaclean_{kind}_none"
            columns[name], descriptions[name] = np.ones(len(mixing)), "A constant: no noise."
    return columns, descriptions
