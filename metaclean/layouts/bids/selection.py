"""Which subjects, runs and spaces the NiPreps flags ask for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.bids import SelectionOptions
from metaclean.core.options.declare import with_parameters
from metaclean.core.options.denoising import words_of
from metaclean.core.runtime import log
from metaclean.io.names import SPACE_ENTITIES, entities
from metaclean.io.tables import read_json
from metaclean.layouts.bids.dataset import is_derivative
from metaclean.layouts.bids.discovery import NUMBERED_ENTITIES, BidsRun, Image, find_root, find_runs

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
_BOLD_ENTRIES = ("bold", "func")
# The other entries of fMRIPrep's, sMRIPrep's, QSIPrep's, ASLPrep's and XCP-D's filter files.
_OTHER_ENTRIES = re.compile(r"t[12]w.*|anat.*|template.*|fmap|sbref|flair|roi|dwi|asl.*|pet|mask")
_SPACE_ALIASES = {
    **dict.fromkeys(["anat", "t2w"], "t1w"),
    **dict.fromkeys(["func", "run", "boldref", "sbref", "native", "orig"], ""),
}
_FSAVERAGE_DENSITIES = {"3": "642", "4": "3k", "5": "10k", "6": "41k", "7": "164k"}


def labels_of(given: Sequence[str], key: str) -> list[str]:
    """Labels, whether or not they were written with ``key-``."""
    return list(dict.fromkeys(word.rstrip("/").removeprefix(f"{key}-") for word in words_of(given)))


def _same(key: str, wanted: str | None, found: str | None) -> bool:
    if wanted is None or found is None:
        return wanted is found
    if key in NUMBERED_ENTITIES and wanted.isdigit() and found.isdigit():
        return int(wanted) == int(found)
    return wanted in (_ANY, found)


@with_parameters
@dataclass(frozen=True)
class Selection(SelectionOptions):
    """Which runs ``clean_dataset`` takes; by default, all.

    Examples
    --------
    >>> metaclean.Selection(participants=["01", "02"], tasks="rest").tasks
    ('rest',)
    """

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
            remedy = "Check the labels and filters. " + (
                "fMRIPrep writes no runs with `--anat-only`"
                if is_derivative(root)
                else "For raw BIDS data, add --run-fmriprep"
            )
            raise InputError(root, f"holds no preprocessed BOLD run{self._proviso}", remedy)
        return chosen

    @property
    def _proviso(self) -> str:
        chosen = (
            f"{key} ({' or '.join(value or 'none' for value in values)})"
            for key, values in self.rules
        )
        return f" with the chosen {', '.join(chosen)}" if self.rules else ""

    def _admits_run(self, run: BidsRun) -> bool:
        """A run that has no image at all is chosen by its name, so that it gets reported."""
        if run.images:
            return any(self.admits(image.name) for image in run.images)
        return self.admits(run.name, ignoring=SPACE_ENTITIES)


def _read_filter(path: StrPath) -> list[Rule]:
    """The ``bold`` entry of a NiPreps filter file. Nothing meant for it is ignored."""
    content, example = read_json(path), 'Write it as {"bold": {"task": "rest"}}'
    if not all(isinstance(own, dict) for own in content.values()):
        raise InputError(path, "not a BIDS filter file", example)
    queries = [own for name, own in content.items() if name.strip().lower() in _BOLD_ENTRIES]
    if len(queries) > 1:
        raise InputError(path, "it has two entries for the BOLD runs", 'Keep one, named "bold"')
    if not queries:
        for name in content:
            if not _OTHER_ENTRIES.fullmatch(name.strip().lower()):
                raise InputError(path, f'it has an entry {name!r}, and none named "bold"', example)
        log.warning('%s has no "bold" entry, so it leaves no run out', path)
        return []
    rules: list[Rule] = []
    for name, given in queries[0].items():
        key = _short_name(name)
        if key in _FILTERED:
            values = given if isinstance(given, list) else [given]
            rules.append((key, [own for value in values for own in _values(path, key, value)]))
        elif key not in _FIXED_BY_US and given:
            remedy = f"Use {', '.join(sorted(_FILTERED))}"
            raise InputError(path, f"cannot filter on {name!r}", remedy)
    return rules


def _short_name(entity: str) -> str:
    return _SHORT_NAMES.get(entity.strip().lower(), entity.strip().lower())


def _values(path: StrPath, key: str, value: object) -> Sequence[str | None]:
    if value is None:
        return [None]
    text = f"{value:g}" if isinstance(value, float) else str(value).strip().removeprefix(f"{key}-")
    if (query := re.search(r"Query\.([A-Z]+)", text)) and query[1] in _PYBIDS_QUERIES:
        return _PYBIDS_QUERIES[query[1]]
    label = r"\d+" if key in ("run", "echo") else r"[A-Za-z0-9+]+"
    if isinstance(value, bool) or not re.fullmatch(rf"{label}|\*", text):
        remedy = 'Give a label, a list of labels, null for none or "*" for any'
        raise InputError(path, f"{value!r} is not a label of {key}", remedy)
    return [text]


def choose_derivatives(given: Sequence[str]) -> tuple[Path, list[Path]]:
    """Of NiPreps' ``[NAME=]DIR`` words, fMRIPrep's folder and those that hold anatomy."""
    folders = {}
    for word in given:
        named = None if Path(word).exists() else re.fullmatch(r"([\w.-]+)=(.+)", word)
        folder = Path(named[2] if named else word).expanduser()  # no shell expands name=~
        if not folder.is_dir():
            raise InputError(folder, "no such folder", "Check --derivatives")
        folders[folder] = (named[1] if named else "").lower()

    def has_runs(folder: Path) -> bool:
        roots = (folder / "fmriprep", folder)
        return any(find_runs(root, own.name) for root in roots for own in root.glob("sub-*"))

    chosen = [folder for folder, name in folders.items() if name == "fmriprep"]
    chosen = chosen or (list(filter(has_runs, folders)) if len(folders) > 1 else list(folders))
    if len(chosen) != 1:
        cause = f"{len(chosen) or 'none'} of these folders hold preprocessed runs"
        raise InputError("--derivatives", cause, "Name the one to clean, as in fmriprep=DIR")
    others = (folder for folder in folders if folder != chosen[0])
    return chosen[0], [find_root(own) for own in others if _has_anatomy(own)]


def _has_anatomy(root: Path) -> bool:
    return any(root.glob("sub-*/anat")) or any(root.glob("sub-*/ses-*/anat"))


def in_space(image: Image, space: str) -> bool:
    """Whether ``image`` is in a space written as for fMRIPrep: ``MNI152NLin6Asym:res-2``."""
    name, *modifiers = space.split(":")
    found = entities(image.name)
    own_name, implied = _template(found.get("space", ""))
    found = {**implied, **found}
    name, asked = _template(name)
    if name == "fsaverage":  # with no density, it is the full one
        found.setdefault("den", _FSAVERAGE_DENSITIES["7"])
        if implied and not modifiers:
            asked.setdefault("den", _FSAVERAGE_DENSITIES["7"])
    wanted: dict[str, list[str | None]] = {key: [value] for key, value in asked.items()}
    for key, _, value in (modifier.partition("-") for modifier in modifiers):
        values = wanted.setdefault(_short_name(key), [])
        values += [value, None] if value == "native" else [value]
    return name == own_name and all(
        any(_same(key, own, found.get(key)) for own in wanted[key]) for key in wanted
    )


def _template(space: str) -> tuple[str, dict[str, str]]:
    """A space's plain name, and the entities in it: ``fsaverage5`` is ``fsaverage:den-10k``."""
    name, _, cohort = space.lower().partition("+")
    if name[:-1] == "fsaverage" and name[-1] in _FSAVERAGE_DENSITIES:
        return "fsaverage", {"den": _FSAVERAGE_DENSITIES[name[-1]]}
    return _SPACE_ALIASES.get(name, name), {"cohort": cohort} if cohort else {}
