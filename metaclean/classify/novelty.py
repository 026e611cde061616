"""Noticing a run that is unlike anything the model was trained on."""

from collections.abc import Mapping

import numpy as np

from metaclean.classify import FIRST_ARCHITECTURE
from metaclean.classify.inputs import Inputs
from metaclean.classify.model import Model
from metaclean.clean.temporal import is_low_passed
from metaclean.core.structures import Decomposition

# What adult whole-brain or slab EPI spans; the training data and its augmentation lie inside.
_USUAL = {
    "a TR of {:.3g} s": (0.35, 4.0),
    "voxels of {:.2g} mm": (1.4, 5.0),
    "a brain of {:.0f} ml": (500.0, 3000.0),
    "a duration of {:.0f} s": (80.0, np.inf),
}
_MARGIN = 1.5


def _map_features(features: np.ndarray) -> np.ndarray:
    return features[:, :, 0].reshape(len(features), -1).astype(float)


def _distance(familiar: Mapping[str, np.ndarray], features: np.ndarray) -> float:
    """The median Mahalanobis distance of a run's map features from those of the training data."""
    whitened = (_map_features(features) - familiar["centre"]) @ familiar["whitener"]
    return float(np.median(np.linalg.norm(whitened, axis=1)))


def describe_familiar(features_by_run: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Summarise the training runs' features."""
    pooled = _map_features(np.concatenate(features_by_run))
    values, vectors = np.linalg.eigh(np.cov(pooled.T))
    whitener = vectors / np.sqrt(np.maximum(values, 0) + 1e-3 * values.mean() + 1e-12)
    familiar = {"centre": pooled.mean(axis=0).astype("f4"), "whitener": whitener.astype("f4")}
    return extend_familiar({**familiar, "limit": np.zeros(1, np.float32)}, features_by_run)


def extend_familiar(
    familiar: Mapping[str, np.ndarray], features_by_run: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Move the limit out, if need be, to lie well beyond these runs."""
    limit = _MARGIN * max(_distance(familiar, features) for features in features_by_run)
    return {**familiar, "limit": np.maximum(familiar["limit"], np.float32(limit))}


def unfamiliar_traits(
    model: Model,
    decomposition: Decomposition,
    inputs: Inputs,
    features: np.ndarray,
) -> list[str]:
    """What sets the run apart, in words; empty if nothing does."""
    assert inputs.anatomy is not None
    measured = (
        decomposition.t_r,
        decomposition.mask.grid.voxel_mm.prod() ** (1 / 3),
        inputs.anatomy[0].sum() * inputs.cell_mm**3 / 1000,
        len(decomposition.steady_mixing) * decomposition.t_r,
    )
    traits = [
        text.format(value)
        for (text, (low, high)), value in zip(_USUAL.items(), measured, strict=True)
        if not low <= value <= high
    ]
    if model.architecture == FIRST_ARCHITECTURE and is_low_passed(decomposition.steady_mixing):
        traits.append("low-pass filtered time courses")
    if model.familiar and _distance(model.familiar, features) > model.familiar["limit"][0]:
        traits.append("maps of an unfamiliar kind")
    return traits
