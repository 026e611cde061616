"""``metaclean label``"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.core.parallel import importing
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Decomposition, Labels
from metaclean.io import names
from metaclean.io.atomic import staged_files
from metaclean.io.melodic import find_ica_dir, read_decomposition
from metaclean.io.predictions import protect_edited_labels, with_corrections, write_predictions

if TYPE_CHECKING:
    from metaclean.classify.gradcam import GradCam
    from metaclean.classify.inputs import Inputs
    from metaclean.classify.model import Model
    from metaclean.classify.predict import Prediction

DOUBTFUL_BETWEEN = (0.1, 0.9)
# Explaining every one of a few hundred components would add seconds to a run.
MAX_ALL_EXPLAINED, N_DOUBTFUL_EXPLAINED = 64, 24


@dataclass(frozen=True, eq=False)
class Labelled:
    """A decomposition with the model's opinion of it, and a person's if there is one.

    ``details`` is the record of the prediction, and ``votes`` is (components, branches).
    """

    decomposition: Decomposition
    model: "Model"
    predicted: Labels
    details: dict[str, Any]
    votes: np.ndarray
    gradcam: "GradCam | None"
    corrected: Labels | None = None

    @property
    def labels(self) -> Labels:
        """The labels to apply."""
        return self.corrected or self.predicted

    @property
    def warnings(self) -> list[str]:
        """A person's labels answer any doubt about the model."""
        return label_warnings(self.corrected) if self.corrected else self.details["warnings"]

    @property
    def p_signal(self) -> np.ndarray:
        assert self.predicted.p_signal is not None
        return self.predicted.p_signal

    @property
    def is_doubtful(self) -> np.ndarray:
        low, high = DOUBTFUL_BETWEEN
        return (self.p_signal > low) & (self.p_signal < high)


@dataclass(frozen=True, eq=False)
class LabelResult:
    labels: Labels
    labels_file: Path
    components_file: Path
    warnings: list[str]


def label(
    ica: StrPath,
    out: StrPath | None = None,
    *,
    tr: float | None = None,
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    nthreads: int | None = None,
) -> LabelResult:
    """Label the components of a MELODIC or FEAT folder, into that folder or into ``out``."""
    check_threshold(threshold)
    ica_dir, out = find_ica_dir(ica), Path(out or ica)
    protect_edited_labels(out)
    with limit_threads(nthreads), loading_classifier(model, head) as classifier:
        decomposition = read_decomposition(ica_dir, tr)
        labelled = classify(decomposition, classifier(), head, threshold)
    labels, details = labelled.predicted, labelled.details
    with staged_files(out) as staging:
        relative = Path(os.path.relpath(ica_dir.resolve(), out.resolve()))
        write_predictions(staging, relative, decomposition.checksum, labels, details)
    for warning in details["warnings"]:
        log.warning("%s: %s", ica_dir, warning)
    if (corrections := ica_dir / names.CORRECTIONS).is_file():
        log.warning("%s is kept, and wins over these labels: clean with it", corrections)
    return LabelResult(labels, out / names.LABELS, out / names.COMPONENTS, details["warnings"])


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and (not 0 <= threshold <= 100 or 0 < threshold < 1):
        remedy = "Give a percentage, 0 or from 1 to 100, as for FIX"
        raise InputError("--threshold", f"got {threshold:g}", remedy)


def load_classifier(path: StrPath | None, head: str | None) -> "Model":
    from metaclean.io.classifier import load_model  # torch takes a second to import

    model = load_model(path)
    model.head_index(head)
    return model


@contextmanager
def loading_classifier(path: StrPath | None, head: str | None) -> Iterator[Callable[[], "Model"]]:
    """Load the model beside the block, inside ``limit_threads``. Yields a wait for it."""
    with importing(lambda: load_classifier(path, head)) as wait:
        if path or head:
            wait()  # a wrong --model or --head must not cost a whole ICA
        yield wait


def label_run(
    decomposition: Decomposition,
    model: "Model",
    head: str | None,
    threshold: float | None,
    ica_dir: Path,
    staged_dir: Path,
    explain: bool = False,
) -> Labelled:
    """Write the predictions to ``staged_dir``, and take up any corrections in ``ica_dir``."""
    labelled = classify(decomposition, model, head, threshold, "doubtful" if explain else None)
    predicted = labelled.predicted
    write_predictions(staged_dir, Path(), decomposition.checksum, predicted, labelled.details)
    labels = with_corrections(ica_dir, decomposition, predicted)
    return labelled if labels is predicted else replace(labelled, corrected=labels)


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
    inputs = network_inputs(decomposition)
    prediction, explained = _predict(model, inputs, head, gradcam)
    threshold = model.threshold if threshold is None else threshold
    labels = Labels.from_probabilities(prediction.p_signal.astype(float).round(6), threshold)

    warnings = label_warnings(labels)
    if traits := unfamiliar_traits(model.familiar, decomposition, inputs, prediction.features):
        warnings.append(
            f"this run is unlike the model's training data ({'; '.join(traits)}): "
            "review the labels, or adapt the model"
        )
    identity = {"name": model.name, "checksum": model.checksum, "head": head or model.default_head}
    details = {"model": identity, "threshold": threshold, "tr": decomposition.t_r}
    details |= {"unfamiliar": bool(traits), "warnings": warnings}
    return Labelled(decomposition, model, labels, details, prediction.votes, explained)


def label_warnings(labels: Labels) -> list[str]:
    checks = {
        "the decomposition is degenerate, with a single component": len(labels) == 1,
        "no component is noise, so none is removed": not labels.noise.any(),
        "no component is signal: review the run before using it": labels.noise.all(),
    }
    return [message for message, applies in checks.items() if applies]


def summarise(labels: Labels) -> str:
    n_noise, n_unsure = int(labels.noise.sum()), int(labels.unknown.sum())
    kept = f"{len(labels) - n_noise} signal" + (f" ({n_unsure} of them unsure)" if n_unsure else "")
    return f"{len(labels)} components: {kept}, {n_noise} noise"
