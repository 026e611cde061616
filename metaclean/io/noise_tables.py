"""A run's tables, each with a sidecar that describes its columns."""

from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Verdict
from metaclean.clean.regression import NoiseModel
from metaclean.clean.temporal import noise_regressors
from metaclean.core.structures import Labels, SampleMask
from metaclean.io.atomic import write_json
from metaclean.io.tables import write_table


def write_tables(
    stem: Path,
    mixing: np.ndarray,
    verdict: Verdict,
    model: NoiseModel,
    volumes: SampleMask,
    shares: np.ndarray,
) -> dict[str, str]:
    """Write the time courses, the labels, the noise regressors and the volumes left out.

    Returns the fields with which the record points to them.
    """

    def write(suffix: str, columns: dict[str, Any], sidecar: dict[str, Any]) -> str:
        path = stem.with_name(f"{stem.name}_{suffix}.tsv")
        write_table(path, list(columns), zip(*columns.values(), strict=True))
        write_json(path.with_suffix(".json"), sidecar)
        return path.name

    def courses(matrix: np.ndarray) -> dict[str, np.ndarray]:
        return {f"ica_{number:03d}": course for number, course in enumerate(matrix.T, start=1)}

    labels, dummies = verdict.labels, {"NonSteadyStateVolumes": volumes.dummy_scans}
    write(
        "mixing",
        courses(mixing),
        {"Description": "Component time courses, counted from 1; 0 in dummy scans.", **dummies},
    )
    write(
        "metrics",
        {
            "component": range(1, len(labels) + 1),
            "label": np.where(labels.noise, "noise", "signal"),
            "p_signal": verdict.p_signal,
            "corrected": verdict.is_corrected.astype(int),
            "removed_share": shares,
        },
        _described(
            component="The component's number, from 1.",
            label="The label that was applied: noise is removed, and signal kept.",
            p_signal="The model's probability that the component is signal.",
            corrected="1 where a correction overrode the model.",
            removed_share="How much of it was removed, from 0 to 1.",
        ),
    )
    columns, descriptions = _regressors(mixing, labels, volumes.dummy_scans)
    write("timeseries", columns, _described(**descriptions) | dummies)
    write(
        "outliers",
        {
            "non_steady_state": (~volumes.steady).astype(int),
            "censored": (volumes.steady & ~volumes.kept).astype(int),
        },
        _described(
            non_steady_state="1 for volumes that were left out of the fit, and are unchanged.",
            censored="1 for volumes that were left out of the fit, and hold each voxel's mean.",
        ),
    )
    if len(model.lost) == 1:
        return {}
    described = {"Description": "Component time courses without the confounds, and filtered."}
    return {
        "filtered_mixing": write("filtered", courses(model.without_confounds(mixing)), described)
    }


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
        if not labels.noise.any():  # a table needs a column
            name = f"metaclean_{kind}_none"
            columns[name], descriptions[name] = np.ones(len(mixing)), "A constant: no noise."
    return columns, descriptions
