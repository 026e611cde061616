"""Splitting runs into what is trained on and what is scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaclean.core.errors import InputError
from metaclean.training.cache import CachedRun
from metaclean.training.entries import NOISE, SIGNAL, UNLABELLED


@dataclass(frozen=True, eq=False)
class Fold:
    """``target`` names the scored dataset if some of it is trained on."""

    train: list[CachedRun]
    test: list[CachedRun]
    target: str | None = None


def scorable(runs: Sequence[CachedRun], datasets: Sequence[str] = ()) -> list[CachedRun]:
    """The original, labelled runs of ``datasets``, or of every dataset."""
    found = [run for run in runs if not run.is_derived and (run.targets >= 0).any()]
    available = sorted({run.origin.dataset for run in found})
    for name in datasets:
        if name not in available:
            remedy = f"Give one of {', '.join(available)}"
            raise InputError("--target", f"no labelled dataset is named {name!r}", remedy)
    return [run for run in found if not datasets or run.origin.dataset in datasets]


def source_folds(runs: Sequence[CachedRun], scored: Sequence[CachedRun]) -> Iterator[Fold]:
    """Leave out each source whole: its labels, its unlabelled runs and its variants."""
    for source in dict.fromkeys(run.origin.source for run in scored):
        train = [run for run in runs if run.origin.source != source]
        if not any((run.targets >= 0).any() for run in train):
            cause = "there is no other labelled source to train on"
            raise InputError(f"source {source}", cause, "Add one, or split by subject")
        yield Fold(train, [run for run in scored if run.origin.source == source])


def thin_labels(
    runs: Sequence[CachedRun], fraction: float, rng: np.random.Generator
) -> list[CachedRun]:
    """Keep a share of each class's labels, and at least one."""
    targets = np.concatenate([run.targets for run in runs])
    for target in (SIGNAL, NOISE):
        members = rng.permutation(np.flatnonzero(targets == target))
        targets[members[max(1, round(fraction * len(members))) :]] = UNLABELLED
    parts = np.split(targets, np.cumsum([len(run.targets) for run in runs])[:-1])
    return [replace(run, targets=part) for run, part in zip(runs, parts, strict=True)]


def subject_folds(
    runs: Sequence[CachedRun],
    target: str,
    fraction: float,
    n_folds: int,
    test_subjects: Sequence[str],
    seed: int,
) -> Iterator[Fold]:
    """Cross-validate ``target`` by subject, training on ``fraction`` of the others' labels.

    A dataset of one person is instead scored on the components whose labels were withheld.
    Nothing else from the target's source is trained on, as it may hold the same people.
    """
    own = [run for run in runs if run.origin.dataset == target and not run.is_derived]
    others = [run for run in runs if run.origin.source != own[0].origin.source]
    subjects = sorted({run.origin.subject for run in scorable(own)})
    rng = np.random.default_rng(seed)
    if len(subjects) == 1:
        if fraction == 1:
            cause = "it has one subject, so with every label nothing is left to score"
            raise InputError(f"dataset {target}", cause, "Give --fractions below 1")
        given = thin_labels(own, fraction, rng)
        withheld = [
            replace(run, targets=np.where(part.targets < 0, run.targets, UNLABELLED))
            for run, part in zip(own, given, strict=True)
        ]
        yield Fold(others + given, withheld, target)
        return

    groups = [
        set(group)
        for group in np.array_split(rng.permutation(subjects), min(n_folds, len(subjects)))
    ]
    if test_subjects:
        groups = [set(test_subjects)]
        if not groups[0] < set(subjects):
            remedy = f"Give some, but not all, of {', '.join(subjects)}"
            raise InputError("--test-subjects", f"got {', '.join(test_subjects)}", remedy)
    for group in groups:
        given = thin_labels([run for run in own if run.origin.subject not in group], fraction, rng)
        yield Fold(others + given, scorable([r for r in own if r.origin.subject in group]), target)
