"""``metaclean label``"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from metaclean.classify.labelling import classify
from metaclean.core.errors import StrPath
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import LabelOptions, LabelSettings
from metaclean.core.parallel import importing
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.atomic import finish_publishing, staged_files
from metaclean.io.melodic import find_ica_dir, read_decomposition
from metaclean.io.predictions import protect_edited_labels, write_predictions

if TYPE_CHECKING:
    from metaclean.classify.model import Model


@dataclass(frozen=True, eq=False)
class LabelResult:
    labels: Labels
    labels_file: Path
    components_file: Path
    warnings: list[str]


@with_options(LabelOptions)
def label(options: LabelOptions) -> LabelResult:
    """Label the components of a MELODIC or FEAT folder, into that folder or into ``out``.

    Returns
    -------
    LabelResult
        ``labels`` has ``noise`` and ``p_signal`` for each component, and ``noise_numbers`` from 1.
        ``labels_file`` is in FIX's format, ``components_file`` is a table, and ``warnings`` a list.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> metaclean.label(ica, threshold=20).labels.p_signal.shape
    (8,)
    """
    ica_dir, out = find_ica_dir(options.ica), Path(options.out or options.ica)
    finish_publishing(out)
    protect_edited_labels(out)
    with limit_threads(options.nthreads), loading_classifier(options) as classifier:
        decomposition = read_decomposition(ica_dir, options.tr)
        labelled = classify(decomposition, classifier(), options.head, options.threshold)
    labels, details = labelled.predicted, labelled.details
    with staged_files(out) as staging:
        relative = Path(os.path.relpath(ica_dir.resolve(), out.resolve()))
        write_predictions(staging, relative, decomposition.checksum, labels, details)
    for warning in details["warnings"]:
        log.warning("%s: %s", ica_dir, warning)
    if personal := personal_labels(ica_dir):
        log.warning("%s is kept, and wins over these labels: clean with it", personal)
    return LabelResult(labels, out / names.LABELS, out / names.COMPONENTS, details["warnings"])


def load_classifier(path: StrPath | None, head: str | None) -> "Model":
    from metaclean.io.classifier import load_model  # torch takes a second to import

    model = load_model(path)
    model.head_index(head)
    return model


@contextmanager
def loading_classifier(settings: LabelSettings) -> Iterator[Callable[[], "Model"]]:
    """Load the model beside the block, inside ``limit_threads``. Yields a wait for it."""
    with importing(lambda: load_classifier(settings.model, settings.head)) as wait:
        if settings.model or settings.head:
            wait()  # a wrong --model or --head must not cost a whole ICA
        yield wait
