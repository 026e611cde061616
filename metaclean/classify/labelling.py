"""From a decomposition to its labels. Importing this does not import torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.core.runtime import log
from metaclean.core.structures import Decomposition, Labels

if TYPE_CHECKING:
    from metaclean.classify.gradcam import GradCam
    from metaclean.classify.inputs import Inputs
    from metaclean.classify.model import Model
    from metaclean.classify.predict import Prediction

DOUBTFUL_BETWEEN = (0.1, 0.9)
PARTIAL_BETWEEN = (0.1, 0.9)
# Explaining every one of a few hundred components would add seconds to a run.
MAX_ALL_EXPLAINED, N_DOUBTFUL_EXPLAINED = 64, 24


@dataclass(frozen=True, eq=False)
class Verdict:
    """The model's labels with the ``details`` of its prediction, a person's labels, or both."""

    predicted: Labels | None
    details: dict[str, Any]
    corrected: Labels | None = None
    follows_task: np.ndarray | None = None

    def __post_init__(self) -> None:
        """What nobody looked at takes today's model's label, not the one in the person's file."""
        if (own := self.corrected) and (model := self.predicted):
            noise = np.where(own.seen, own.noise, model.noise)
            unknown = np.where(own.seen, own.unknown, model.unknown)
            object.__setattr__(self, "corrected", Labels(noise, unknown, unseen=own.unseen))

    @property
    def _chosen(self) -> Labels:
        if self.corrected and self.predicted:
            return replace(self.corrected, p_signal=self.predicted.p_signal)
        labels = self.corrected or self.predicted
        assert labels is not None
        return labels

    @property
    def is_personal(self) -> np.ndarray:
        return self._chosen.seen & bool(self.corrected)

    @property
    def is_protected(self) -> np.ndarray:
        """Kept for following the task, which never overrules a person."""
        return ~self.is_personal & (False if self.follows_task is None else self.follows_task)

    @property
    def labels(self) -> Labels:
        """The labels to apply."""
        return replace(self._chosen, noise=self._chosen.noise & ~self.is_protected)

    def removed_shares(self, mode: str) -> np.ndarray:
        """How much of each component to remove. In local mode, a doubtful one goes in part."""
        whole = self.labels.noise.astype(float)
        if mode != "local" or self.predicted is None:
            return whole
        threshold, p_signal = self.details["threshold"] / 100, self.p_signal.clip(1e-9, 1 - 1e-9)
        # The chance of noise, once the odds are shifted so that they are even at the threshold.
        noise = (
            threshold * (1 - p_signal) / (threshold * (1 - p_signal) + (1 - threshold) * p_signal)
        )
        partial = np.interp(noise, PARTIAL_BETWEEN, (0, 1))
        return np.where(self.is_personal | self.is_protected, whole, partial)

    @property
    def warnings(self) -> list[str]:
        """A person's labels answer any doubt about the model, once they cover every component."""
        if not self.corrected:
            return self.details["warnings"]
        found = label_warnings(self.corrected)
        if self.predicted and not self.corrected.seen.all():
            outdated = label_warnings(self.predicted)
            found += [text for text in self.details["warnings"] if text not in outdated]
        return found

    @property
    def p_signal(self) -> np.ndarray:
        """NaN without a model's opinion."""
        labels = self.labels
        return np.full(len(labels), np.nan) if labels.p_signal is None else labels.p_signal

    @property
    def is_doubtful(self) -> np.ndarray:
        low, high = DOUBTFUL_BETWEEN
        return (self.p_signal > low) & (self.p_signal < high)

    @property
    def is_corrected(self) -> np.ndarray:
        return self._chosen.noise != (self.predicted or self._chosen).noise


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled(Verdict):
    """A verdict with all that a report shows of it. ``votes`` is (components, branches)."""

    predicted: Labels
    decomposition: Decomposition
    model: "Model"
    votes: np.ndarray
    gradcam: "GradCam | None"


def doubt(p_signal: np.ndarray) -> np.ndarray:
    """From 0 for a sure label to 1 for a coin toss."""
    return 1 - np.abs(2 * p_signal - 1)


def _predict(
    model: "Model", inputs: "Inputs", head: str | None, gradcam: str | None
) -> tuple["Prediction", "GradCam | None"]:
    from metaclean.classify.predict import predict

    if gradcam is None:
        return predict(model, inputs, head), None

    from metaclean.classify.gradcam import explain

    if gradcam == "all" or len(inputs) <= MAX_ALL_EXPLAINED:
        return explain(model, inputs, head)
    prediction = predict(model, inputs, head)
    rows = np.argsort(-doubt(prediction.p_signal), kind="stable")[:N_DOUBTFUL_EXPLAINED]
    return prediction, explain(model, inputs, head, rows)[1]


def classify(
    decomposition: Decomposition,
    model: "Model",
    head: str | None,
    threshold: float | None,
    gradcam: str | None = None,
) -> Labelled:
    """Run the network. ``gradcam`` explains "all" components, or at least the "doubtful" ones."""
    from metaclean.classify.inputs import network_inputs
    from metaclean.classify.novelty import unfamiliar_traits

    log.info("Labelling %d components", len(decomposition))
    inputs = network_inputs(decomposition, model.architecture)
    prediction, explained = _predict(model, inputs, head, gradcam)
    threshold = model.threshold if threshold is None else threshold
    labels = Labels.from_probabilities(prediction.p_signal.astype(float).round(6), threshold)

    warnings = label_warnings(labels)
    if traits := unfamiliar_traits(model, decomposition, inputs, prediction.features):
        warnings.append(
            f"this run is unlike the model's training data ({'; '.join(traits)}): "
            "review the labels, or adapt the model"
        )
    identity = {"name": model.name, "checksum": model.checksum, "head": head or model.default_head}
    details = {"model": identity, "threshold": threshold, "tr": decomposition.t_r}
    details |= {"unfamiliar": bool(traits), "warnings": warnings}
    return Labelled(
        predicted=labels,
        details=details,
        decomposition=decomposition,
        model=model,
        votes=prediction.votes,
        gradcam=explained,
    )


def label_warnings(labels: Labels) -> list[str]:
    checks = {
        "the decomposition is degenerate, with a single component": len(labels) == 1,
        "no component is noise, so none is removed": not labels.noise.any(),
        "no component is signal: review the run before using it": labels.noise.all(),
    }
    return [message for message, applies in checks.items() if applies]
