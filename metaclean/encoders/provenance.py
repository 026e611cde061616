"""What an encoder remembers of its training runs: their atlas, and who they were."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.estimators import edges, pearson, standardize
from metaclean.connectome.identification import correlate_rows
from metaclean.core.cells import column_key
from metaclean.core.errors import InputError
from metaclean.encoders.segments import spread_sample

# Unnamed regions are judged by their connectivity, where the training runs had a clear pattern.
_MIN_REGIONS_TO_JUDGE = 20
_MIN_TRAINING_LIKENESS = 0.3
_MIN_RELATIVE_LIKENESS = 0.5
_MAX_RUNS_TO_JUDGE = 100


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _person_digest(participant_id: str) -> str:
    return _digest(participant_id.casefold().removeprefix("sub-").encode())


def run_digest(series: np.ndarray) -> str:
    """The same for a run in any units, precision or order of regions, short of rounding ties."""
    return _digest(np.sort(np.packbits(standardize(series) > 0, axis=0), axis=1).tobytes())


def _are_named(regions: Sequence[str]) -> bool:
    numberings = ([str(first + i) for i in range(len(regions))] for first in (0, 1))
    return list(regions) not in numberings


def _sample_edges(cohort: Cohort) -> np.ndarray:
    sample = spread_sample(cohort, _MAX_RUNS_TO_JUDGE)
    return np.array([edges(pearson(series)) for series in sample.series])


@dataclass(frozen=True)
class Provenance:
    regions: tuple[str, ...]
    seen: frozenset[str]  # digests of the participants' ids and of their runs
    pattern: np.ndarray  # the mean Pearson connectome's edges
    likeness: float  # how a training run typically correlates with the mean of the others

    @classmethod
    def of(cls, cohort: Cohort) -> "Provenance":
        sample = _sample_edges(cohort)
        own, others = standardize(sample.T), standardize((sample.sum(axis=0) - sample).T)
        likeness = float(np.median((own * others).mean(axis=0)))
        return cls(cohort.regions, digests(cohort), sample.mean(axis=0), likeness)

    def has_seen(self, cohort: Cohort) -> np.ndarray:
        """For each run, whether its person was in training, by their id or by any of their runs."""
        people = {
            person
            for person, series in zip(cohort.participant_ids, cohort.series, strict=True)
            if _person_digest(person) in self.seen or run_digest(series) in self.seen
        }
        return np.array([person in people for person in cohort.participant_ids])

    def align(self, cohort: Cohort) -> Cohort:
        """The cohort with its regions in the training order. Another atlas is refused."""
        remedy = "Use the atlas that the model was trained on, or train a model on this one"
        if len(cohort.regions) != len(self.regions):
            cause = f"has {len(cohort.regions)} regions, but the model has {len(self.regions)}"
            raise InputError(cohort.source, cause, remedy)
        if not (_are_named(self.regions) and _are_named(cohort.regions)):
            return cohort
        own, wanted = (list(map(column_key, names)) for names in (cohort.regions, self.regions))
        if own == wanted:
            return cohort
        if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
            pairs = zip(cohort.regions, self.regions, strict=True)
            found, expected = next((a, b) for a, b in pairs if column_key(a) != column_key(b))
            cause = f"has the region {found!r} where the model's atlas has {expected!r}"
            raise InputError(cohort.source, cause, remedy)
        return cohort.select_regions(own.index(key) for key in wanted)

    def check_unnamed(self, cohort: Cohort) -> None:
        """Refuse another atlas of the same size, or another order, where no names can tell."""
        if (
            (_are_named(self.regions) and _are_named(cohort.regions))
            or len(self.regions) < _MIN_REGIONS_TO_JUDGE
            or self.likeness < _MIN_TRAINING_LIKENESS
        ):
            return
        mean = _sample_edges(cohort).mean(axis=0)
        likeness = correlate_rows(mean[None], self.pattern[None]).item()
        if likeness < _MIN_RELATIVE_LIKENESS * self.likeness:
            cause = (
                "its regions seem to be of another atlas, or in another order: its connectivity "
                f"correlates {likeness:.2f} with the model's, against {self.likeness:.2f} expected"
            )
            remedy = "Use the model's atlas, and name the regions in every file, in training too"
            raise InputError(cohort.source, cause, remedy)


def digests(cohort: Cohort) -> frozenset[str]:
    return frozenset([*map(_person_digest, cohort.participants), *map(run_digest, cohort.series)])
