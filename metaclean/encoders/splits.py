"""Dividing people into training and test sets."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.core.options.encoders import SCHEMES
from metaclean.core.runtime import log
from metaclean.encoders.linear import INNER_FOLDS
from metaclean.learning.loop import seed_everything


@dataclass(frozen=True)
class Split:
    """Row numbers. Nobody has runs on both sides."""

    scheme: str
    name: str
    train: np.ndarray
    test: np.ndarray


def make_splits(
    cohort: Cohort,
    labels: np.ndarray,
    sites: np.ndarray | None = None,
    *,
    schemes: Collection[str] = SCHEMES,
    folds: int = 5,
    repeats: int = 2,
    untestable: np.ndarray | None = None,
    seed: int = 0,
) -> list[Split]:
    """Runs that are ``untestable`` only ever train. Without ``sites``, no site is left out."""
    people = np.array(cohort.participant_ids)
    rows = np.arange(len(cohort)) if untestable is None else np.flatnonzero(~untestable)
    tests = []
    if "k-fold" in schemes:
        check_class_sizes(labels[rows], people[rows], folds, cohort.source)
        tests += [("k-fold", *fold) for fold in _folds(rows, labels, people, folds, repeats, seed)]
    if "leave-site-out" in schemes and sites is not None:
        names = sorted(set(sites[rows].tolist()) - {""})
        tests += [("leave-site-out", name, rows[sites[rows] == name]) for name in names]
    splits = []
    for scheme, name, test in tests:
        train = np.flatnonzero(~np.isin(people, people[test]))
        least = min(len(set(people[train][labels[train] == one])) for one in set(labels))
        if least >= INNER_FOLDS:
            splits.append(Split(scheme, name, train, test))
        elif scheme == "leave-site-out":
            log.warning("%s is not left out: the other sites have too few of some class", name)
        else:
            cause = f"fold {name} leaves {least} people of a class to train on"
            raise InputError(cohort.source, cause, "Add people, or mark that class n/a")
    if not splits:
        remedy = "Use k-fold, or give --site a column with two or more sites"
        raise InputError(cohort.source, "no site can be left out", remedy)
    return splits


def _folds(
    rows: np.ndarray, labels: np.ndarray, people: np.ndarray, folds: int, repeats: int, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    for repeat in range(1, repeats + 1):
        state = int(seed_everything(seed, repeat).integers(2**32))
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=state)
        for fold, (_, test) in enumerate(splitter.split(rows, labels[rows], people[rows]), 1):
            yield f"{repeat}.{fold}", rows[test]


def check_class_sizes(labels: np.ndarray, people: np.ndarray, least: int, source: str) -> None:
    sizes = Counter(label for label, _ in sorted(set(zip(labels.tolist(), people, strict=True))))
    if len(sizes) < 2:
        raise InputError(source, "there is only one class to train on", "Give 2 or more")
    name, size = sizes.most_common()[-1]
    if size < least:
        cause = f"the class {name!r} has {size} people where {least} are needed"
        raise InputError(source, cause, "Add people, use fewer folds, or mark that class n/a")
