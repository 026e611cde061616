"""Which subjects, runs and spaces the NiPreps flags ask for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.bids import SelectionOptions
from metaclean.core.options.denoising import words_of
from metaclean.core.runtime import log
from metaclean.io.names import SPACE_ENTITIES, entities
from metaclean.io.tables import read_json
from metaclean.layouts.bids.discovery import BidsRun, Image, find_runs

Rule = tuple[str, Sequence[str | None]]  # an entity, and the values it may have; None is absent

_SHORT_NAMES = {
    "subject": "sub",
    "session": "ses",
    "acquisition": "acq",
    "ceagent": "ce",
    "reconstruction": "rec",
    "direction": "dir",
    "resolution": "res",
    "density": "den",
}
_FILTERED = {*_SHORT_NAMES.values(), *SPACE_ENTITIES, "task", "run", "echo", "part"}
_FIXED_BY_US = {"datatype", "suffix", "extension", "desc"}
_ANY = "*"
_PYBIDS_QUERIES: dict[str, list[str | None]] = {
    "ANY": [_ANY],
    "REQUIRED": [_ANY],
    "NONE": [None],
    "OPTIONAL": [_ANY, None],
}
_SPACE_ALIASES = {"anat": "t1w", **dict.fromkeys(["func", "run", "boldref", "sbref", "native"], "")}


def labels_of(given: Sequence[str], key: str) -> list[str]:
    """Labels, whether or not they were written with ``key-``."""
    return list(dict.fromkeys(word.rstrip("/").removeprefix(f"{key}-") for word in words_of(given)))


def _same(key: str, wanted: str | None, found: str | None) -> bool:
    if wanted is None or found is None:
        return wanted is found
    if key in ("run", "echo", "res") and wanted.isdigit() and found.isdigit():
        return int(wanted) == int(found)
    return wanted in (_ANY, found)


@dataclass(frozen=True)
class Selection(SelectionOptions):
    """Which runs to take; by default, all. ``filter_file`` is NiPreps' BIDS filter file."""

    @cached_property
    def rules(self) -> list[Rule]:
        rules = _read_filter(self.filter_file) if self.filter_file else []
        flags = {"ses": self.sessions, "task": self.tasks}
        return rules + [(key, labels_of(given, key)) for key, given in flags.items() if given]

    def subjects(self, root: Path) -> list[str]:
        """The chosen ``sub-*`` folders of ``root``."""
        if not self.participants:
            return sorted(path.name for path in root.glob("sub-*") if path.is_dir())
        labels = labels_of(self.participants, "sub")
        if not labels:  # an array job past the end of its list must not take every subject
            raise InputError("--participant-label", "it is empty", "Give a label, such as 01")
        for label in labels:
            if not (re.fullmatch(r"[A-Za-z0-9+]+", label) and (root / f"sub-{label}").is_dir()):
                raise InputError(root, f"holds no folder sub-{label}", "Check --participant-label")
        return [f"sub-{label}" for label in labels]

    def admits(self, name: str, ignoring: Sequence[str] = ()) -> bool:
        found = entities(name)
        return all(
            key in ignoring or any(_same(key, value, found.get(key)) for value in values)
            for key, values in self.rules
        )

    def runs(self, root: Path) -> list[BidsRun]:
        chosen = []
        for subject in self.subjects(root):
            own = [run for run in find_runs(root, subject) if self._admits_run(run)]
            if not own:
                log.warning("%s has no preprocessed BOLD run%s", subject, self._proviso)
            chosen += own
        if not chosen:
            remedy = "Check the labels and filters. For raw BIDS data, add --run-fmriprep"
            raise InputError(root, f"holds no preprocessed BOLD run{self._proviso}", remedy)
        return chosen

    @property
    def _proviso(self) -> str:
        return f" with the chosen {', '.join(key for key, _ in self.rules)}" if self.rules else ""

    def _admits_run(self, run: BidsRun) -> bool:
        """A run that has no image at all is chosen by its name, so that it gets reported."""
        if run.images:
            return any(self.admits(image.name) for image in run.images)
        return self.admits(run.name, ignoring=SPACE_ENTITIES)


def _read_filter(path: StrPath) -> list[Rule]:
    """The ``bold`` entry of a NiPreps filter file."""
    content = read_json(path)
    query = content.get("bold", {})
    if not isinstance(query, dict) or not all(isinstance(own, dict) for own in content.values()):
        raise InputError(path, "not a BIDS filter file", 'Write it as {"bold": {"task": "rest"}}')
    rules: list[Rule] = []
    for name, given in query.items():
        key = _SHORT_NAMES.get(name, name)
        if key in _FILTERED:
            values = given if isinstance(given, list) else [given]
            rules.append((key, [own for value in values for own in _filter_values(key, value)]))
        elif key not in _FIXED_BY_US and given:
            remedy = f"Use {', '.join(sorted(_FILTERED))}"
            raise InputError(path, f"cannot filter on {name!r}", remedy)
    return rules


def _filter_values(key: str, value: object) -> Sequence[str | None]:
    if value is None:
        return [None]
    if isinstance(value, float):
        return [f"{value:g}"]
    query = re.search(r"Query\.([A-Z]+)", str(value))
    return _PYBIDS_QUERIES.get(query[1], []) if query else [str(value).removeprefix(f"{key}-")]


def in_space(image: Image, space: str) -> bool:
    """Whether ``image`` is in a space written as for fMRIPrep: ``MNI152NLin6Asym:res-2``."""
    name, *modifiers = space.split(":")
    found = entities(image.name)
    if _SPACE_ALIASES.get(name.lower(), name.lower()) != found.get("space", "").lower():
        return False
    wanted: dict[str, list[str | None]] = {}
    for key, _, value in (modifier.partition("-") for modifier in modifiers):
        wanted.setdefault(key, []).append(None if value == "native" else value)
    return all(any(_same(key, own, found.get(key)) for own in wanted[key]) for key in wanted)
