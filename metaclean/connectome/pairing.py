"""Which runs and regions of a cohort can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from metaclean.connectome.cohort import Cohort, natural_key
from metaclean.core.errors import InputError
from metaclean.core.runtime import log

MIN_REGIONS = 3
_MIN_COMPLETE_SHARE = 0.8  # below this, dropping regions costs more than filling them in
_MAX_MISSING_SHARE = 0.7  # Novi et al.'s rule for consistently bad channels


@dataclass(frozen=True)
class RunPair:
    """Two runs of each of ``people``, as row numbers in the same order."""

    names: tuple[str, str]
    people: list[str]
    first: list[int]
    second: list[int]


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def repeated_rows(cohort: Cohort, runs: Sequence[str] | None = None) -> list[int]:
    """The rows of people with two or more runs, counting only the named ``runs`` if given."""
    unknown = [run for run in runs or () if run not in cohort.runs]
    if unknown:
        known = some(sorted(set(cohort.runs), key=natural_key), 12)
        raise InputError(cohort.source, f"no run is named {unknown[0]!r}", f"Choose from {known}")
    rows = {
        person: [row for row in own if not runs or cohort.runs[row] in runs]
        for person, own in cohort.runs_by_participant().items()
    }
    single = [person for person, own in rows.items() if len(own) < 2]
    if len(rows) - len(single) < 2:
        cause = f"only {len(rows) - len(single)} of {len(rows)} participants have two runs or more"
        raise InputError(cohort.source, cause, "Identification needs at least two who do")
    if single:
        log.warning("left out, with fewer than two runs: %s", some(single))
    return [row for own in rows.values() if len(own) > 1 for row in own]


def run_slots(cohort: Cohort, by_name: bool = False) -> dict[str, dict[str, int]]:
    """For each run, everyone's row: by name if everyone shares two names, else by position."""
    people = cohort.runs_by_participant()
    shared = set.intersection(*({cohort.runs[row] for row in own} for own in people.values()))
    slots: dict[str, dict[str, int]] = {}
    for person, own in people.items():
        for position, row in enumerate(own, 1):
            name = cohort.runs[row] if by_name or len(shared) > 1 else f"position {position}"
            slots.setdefault(name, {})[person] = row
    return {name: slots[name] for name in sorted(slots, key=natural_key)}


def pair_up(slots: dict[str, dict[str, int]], first: str, second: str) -> RunPair:
    people = [person for person in slots[first] if person in slots[second]]
    rows = [[slots[name][person] for person in people] for name in (first, second)]
    return RunPair((first, second), people, *rows)


def all_pairs(cohort: Cohort) -> list[RunPair]:
    """Every pair of runs that half of the people have: a few are too easy to tell apart."""
    slots = run_slots(cohort)
    pairs = (pair_up(slots, *names) for names in combinations(slots, 2))
    least = max(2, len(cohort.participants) / 2)
    return [pair for pair in pairs if len(pair.people) >= least]


def chance_rate(pairs: Sequence[RunPair]) -> float:
    """The identification rate of guessing, with each pair weighted by its people."""
    return len(pairs) / sum(len(pair.people) for pair in pairs)


def usable_regions(cohort: Cohort, missing: str = "drop") -> Cohort:
    """Without the regions that lack signal: in any run (drop), or in most (fill)."""
    share = cohort.flat.mean(axis=0)
    if missing == "auto":
        some_signal = share[share <= _MAX_MISSING_SHARE]
        complete = np.sum(share == 0) >= _MIN_COMPLETE_SHARE * len(some_signal)
        missing = "drop" if complete else "fill"
    keep = share <= (_MAX_MISSING_SHARE if missing == "fill" else 0)
    if keep.sum() < MIN_REGIONS:
        cause = f"only {keep.sum()} of {len(keep)} regions have signal in enough runs"
        raise InputError(cohort.source, cause, f"Give {MIN_REGIONS} or more, or drop the bad runs")
    names = np.array(cohort.regions)
    if np.any(keep & (share > 0)):
        log.warning("filled in from the cohort where flat: %s", some(names[keep & (share > 0)]))
    if keep.all():
        return cohort
    log.warning("left out of all runs, because flat in some: %s", some(names[~keep]))
    return cohort.select_regions(np.flatnonzero(keep))


def same_runs(cohorts: Sequence[Cohort]) -> list[Cohort]:
    """The cohorts with their runs in the first one's order; an error unless all have the same."""
    keys = [list(zip(one.participant_ids, one.runs, strict=True)) for one in cohorts]
    ordered = []
    for cohort, own in zip(cohorts, keys, strict=True):
        if unshared := sorted(set(own) ^ set(keys[0])):
            person, run = unshared[0]
            cause = f"run {run} of {person} is in only one of this and {cohorts[0].source}"
            raise InputError(cohort.source, cause, "List the same runs in both")
        rows = {key: row for row, key in enumerate(own)}
        ordered.append(cohort.select(rows[key] for key in keys[0]))
    return ordered
