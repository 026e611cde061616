"""How well a phenotype can be read from each kind of connectome, in people held out of all fits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import f1_score, roc_auc_score

from metaclean.connectome.cohort import Cohort
from metaclean.core.runtime import log
from metaclean.encoders.base import Encoder
from metaclean.encoders.baselines import Extractor, probe_baselines
from metaclean.encoders.linear import cross_entropy, fit_linear
from metaclean.encoders.segments import crop, durations
from metaclean.encoders.splits import Split

N_CONNECTIONS = 20
METRICS = ("auc", "accuracy", "f1", "cross_entropy", "changed_by_crops")
# The paper takes 3 and 4 minutes of 5, from the start, the middle and the end.
_CROP_SHARES, _CROP_POSITIONS = (0.6, 0.8), (0, 0.5, 1)


class Row(NamedTuple):
    """What a line of the results is about."""

    scheme: str
    features: str
    site_centred: bool


@dataclass(frozen=True)
class Outcome:
    split: Split
    probabilities: np.ndarray  # test runs x classes
    scores: dict[str, float]


@dataclass
class ProbeResult:
    classes: list[str]
    positive: str
    outcomes: dict[Row, list[Outcome]] = field(default_factory=dict)
    # For each kind of connectome, the positive class's mean weight less the other classes'.
    importance: dict[str, np.ndarray] = field(default_factory=dict)

    def strongest(self, name: str, n_regions: int) -> tuple[np.ndarray, np.ndarray]:
        """The most important edges of a kind of connectome: their two regions, and weights."""
        top = np.argsort(-np.abs(self.importance[name]))[:N_CONNECTIONS]
        return np.transpose(np.triu_indices(n_regions, 1))[top], self.importance[name][top]

    def table(self) -> list[dict[str, Any]]:
        """Each score's mean and standard deviation over the splits in which it is defined."""
        lines = []
        for row, outcomes in self.outcomes.items():
            line: dict[str, Any] = {**row._asdict(), "n_splits": len(outcomes)}
            for metric in METRICS:
                values = [v for one in outcomes if np.isfinite(v := one.scores[metric])]
                line[metric] = float(np.mean(values)) if values else None
                line[f"{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
            lines.append(line)
        return lines


def score(probabilities: np.ndarray, codes: np.ndarray, positive: int) -> dict[str, float]:
    """With over two classes, AUC and F1 are means over each class against the rest.

    The likeliest class is predicted: no threshold is chosen on the test set.
    """
    n_classes, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
    targets = [positive] if n_classes == 2 else range(n_classes)
    aucs = [
        roc_auc_score(codes == one, probabilities[:, one])
        for one in targets
        if 0 < np.mean(codes == one) < 1
    ]
    f1 = f1_score(codes, predicted, labels=list(targets), average="macro", zero_division=np.nan)
    return {
        "auc": float(np.mean(aucs)) if aucs else np.nan,
        "accuracy": float(np.mean(predicted == codes)),
        "f1": float(f1),
        "cross_entropy": cross_entropy(probabilities, codes),
    }


def probe(
    cohort: Cohort,
    labels: np.ndarray,
    positive: str,
    splits: Sequence[Split],
    encoders: Mapping[str, Encoder],
    *,
    controls: Collection[str] = (),
    sites: np.ndarray | None = None,
    seed: int = 0,
) -> ProbeResult:
    """An unfitted encoder is trained anew in each split, on its training people alone.

    With ``sites``, k-fold splits are scored a second time, with site means removed.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    result = ProbeResult(classes.tolist(), positive)
    target, people = result.classes.index(positive), np.array(cohort.participant_ids)
    # Weights are averaged over the first scheme, which is k-fold if that is run.
    weighed = [split for split in splits if split.scheme == splits[0].scheme]

    def record(split: Split, name: str, centred: bool, answers: list[np.ndarray]) -> None:
        """``answers`` holds the probabilities for the whole runs, and then for each crop."""
        predicted = np.argmax(answers, axis=2)
        scores = score(answers[0], codes[split.test], target)
        scores["changed_by_crops"] = float(np.mean(predicted[1:] != predicted[0]))
        row = Row(split.scheme, name, centred)
        result.outcomes.setdefault(row, []).append(Outcome(split, answers[0], scores))

    for number, split in enumerate(splits, 1):
        log.info("split %d of %d: %s %s", number, len(splits), split.scheme, split.name)
        train, test = cohort.select(split.train), cohort.select(split.test)
        crops = product(_CROP_SHARES, _CROP_POSITIONS)
        views = [test, *(crop(test, share * durations(test), where) for share, where in crops)]
        site_choices = [None] if sites is None or split.scheme != "k-fold" else [None, sites]
        for name, source in _sources(train, labels[split.train], encoders, controls):
            if isinstance(source, _Classifier):
                record(split, name, False, [source.encoder.predict_proba(view) for view in views])
                continue
            features, tested = source.extract(train), [source.extract(view) for view in views]
            for own in site_choices:
                known, asked = (None, None) if own is None else (own[split.train], own[split.test])
                model = fit_linear(features, codes[split.train], people[split.train], known, seed)
                answers = [model.probabilities(view, asked) for view in tested]
                record(split, name, own is not None, answers)
            if source.is_connectome and number <= len(weighed):
                contrast = model.weights[target] - np.delete(model.weights, target, 0).mean(axis=0)
                result.importance[name] = result.importance.get(name, 0) + contrast / len(weighed)
    return result


class _Features(NamedTuple):
    extract: Extractor
    is_connectome: bool


class _Classifier(NamedTuple):
    encoder: Encoder


def _sources(
    train: Cohort, labels: np.ndarray, encoders: Mapping[str, Encoder], controls: Collection[str]
) -> Iterator[tuple[str, _Features | _Classifier]]:
    for name, encoder in encoders.items():
        fitted = encoder if hasattr(encoder, "provenance_") else clone(encoder).fit(train)
        yield name, _Features(fitted.transform, encoder.gives_connectome)
        if "fine-tuned" in controls:
            yield f"{name} fine-tuned", _Classifier(fitted.fine_tune(train, labels))
        if {"untrained", "supervised"} & set(controls):
            untrained = clone(encoder).set_params(steps=0).fit(train)
        if "untrained" in controls:
            yield f"{name} untrained", _Features(untrained.transform, False)
        if "supervised" in controls:
            yield f"{name} supervised", _Classifier(untrained.fine_tune(train, labels))
    for name, extract in probe_baselines(train).items():
        yield name, _Features(extract, True)
