"""``metaclean label``"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metaclean.errors import InputError, StrPath
from metaclean.io import names
from metaclean.io.atomic import staged_files
from metaclean.io.melodic import find_ica_dir, read_decomposition
from metaclean.io.predictions import protect_edited_labels, write_predictions
from metaclean.runtime import limit_threads, log
from metaclean.structures import Decomposition, Labels

if TYPE_CHECKING:
    from metaclean.classify.model import Model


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
    decomposition = read_decomposition(ica_dir, tr)
    classifier = load_classifier(model, head)
    with limit_threads(nthreads):
        labels, details = classify(decomposition, classifier, head, threshold)
    with staged_files(out) as staging:
        relative = Path(os.path.relpath(ica_dir.resolve(), out.resolve()))
        write_predictions(staging, relative, decomposition.checksum, labels, details)
    for warning in details["warnings"]:
        log.warning("%s: %s", ica_dir, warning)
    return LabelResult(labels, out / names.LABELS, out / names.COMPONENTS, details["warnings"])


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and (not 0 <= threshold <= 100 or 0 < threshold < 1):
        remedy = "Give a percentage, 0 or from 1 to 100, as for FIX"
        raise InputError("--threshold", f"got {threshold:g}", remedy)


def load_classifier(path: StrPath | None, head: str | None) -> "Model":
    from metaclean.classify.model import load_model  # torch takes a second to import

    model = load_model(path)
    model.head_index(head)
    return model


def classify(
    decomposition: Decomposition, model: "Model", head: str | None, threshold: float | None
) -> tuple[Labels, dict[str, Any]]:
    """The labels, and the record of how they came about."""
    from metaclean.classify.inputs import network_inputs
    from metaclean.classify.novelty import unfamiliar_traits
    from metaclean.classify.predict import predict

    log.info("Labelling %d components", len(decomposition))
    inputs = network_inputs(decomposition)
    prediction = predict(model, inputs, head)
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
    return labels, {**details, "unfamiliar": bool(traits), "warnings": warnings}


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
