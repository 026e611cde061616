"""Where each run of a study stands, read afresh from its files."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from metaclean.core.errors import InputError, StrPath
from metaclean.core.structures import mixing_checksum
from metaclean.io import names
from metaclean.io.corrections import Marks, applied_marks, read_marks
from metaclean.io.drafts import has_unsaved_labels
from metaclean.io.melodic import find_image, read_mixing
from metaclean.io.record import Record, read_record
from metaclean.io.references import has_changed
from metaclean.io.stamps import file_stamp, image_checksum
from metaclean.io.tables import read_json
from metaclean.layouts.bids.dataset import SOURCE_DATASET, read_failures
from metaclean.layouts.bids.discovery import find_root, find_runs
from metaclean.layouts.study import RunPlace, find_places, is_one_run
from metaclean.report.group import RunSummary, State, summarise_run

# What a JSON file that parses, but is not what we wrote, can raise.
_DAMAGE = (KeyError, TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError)


@dataclass(frozen=True, eq=False)
class StudyRun:
    """A run that is pending or has only failed has no ``place``.

    ``marks`` is empty unless its components can be opened.
    """

    summary: RunSummary
    place: RunPlace | None = None
    record: Record | None = None
    marks: Marks = field(default_factory=list)
    is_source_gone: bool = False
    is_unapplied: bool = False

    @staticmethod
    def key_of(where: StrPath) -> str:
        """Stands for a folder in addresses, which therefore hold no path."""
        return hashlib.sha256(os.fsencode(where)).hexdigest()[:12]

    @property
    def key(self) -> str:
        return self.key_of(self.place.ica_dir if self.place else self.summary.name)

    @property
    def ica_dir(self) -> Path:
        assert self.place is not None
        return self.place.ica_dir

    @property
    def bids_name(self) -> str:
        """The name without the space, as failures and fMRIPrep's runs have it."""
        name = self.summary.name.rpartition("/")[2]
        job = self.record.content.get("job", {}) if self.record else {}
        return job.get("run") or names.without(name, *names.SPACE_ENTITIES)

    @property
    def bids_names(self) -> list[str]:
        """A visit stands for each of its runs."""
        runs = self.record.content.get("runs", ()) if self.record else ()
        return [own["bids_run"] for own in runs if own["bids_run"]] or [self.bids_name]

    def each_run(self) -> list["StudyRun"]:
        """A visit's runs, each with its own figures. Only the first is offered for labelling."""
        if not (self.record and "runs" in self.record.content and self.summary.is_current):
            return [self]
        own, rows = self.summary, []
        for number, record in enumerate(self.record.run_records()):
            name = own.name.removesuffix(self.ica_dir.stem) + names.run_name(record.path.stem)
            summary = summarise_run(name, own.state, own.cause, record.content, self.marks)
            rows.append(replace(self, summary=replace(summary, need=None) if number else summary))
        return rows

    @property
    def can_be_cleaned(self) -> bool:
        """With the components that were reviewed: a stale run may need new ones."""
        return bool(self.record and self.marks and self.summary.is_current)

    def in_state(self, state: State, cause: str) -> "StudyRun":
        return replace(self, summary=replace(self.summary, state=state, cause=cause))


def read_study(paths: Sequence[StrPath]) -> list[StudyRun]:
    """Every run under ``paths``, with those of a BIDS derivative that failed or are to come."""
    runs = read_places(find_places(paths))
    for out in (Path(path).absolute() for path in paths if not is_one_run(path)):
        if (out / "dataset_description.json").is_file():
            is_inside = [bool(run.place and run.ica_dir.is_relative_to(out)) for run in runs]
            inside = [run for run, own in zip(runs, is_inside, strict=True) if own]
            runs = [run for run, own in zip(runs, is_inside, strict=True) if not own]
            runs += with_unfinished(inside, read_failures(out), _source_runs(out, inside))
    return sorted(runs, key=lambda run: run.summary.name)


def read_places(places: Sequence[RunPlace]) -> list[StudyRun]:
    runs = [read_run(place) for place in places]
    if all(run.is_source_gone for run in runs if run.record):
        return runs  # the results have travelled without their inputs, which is no fault
    cause = "the run that it was cleaned from is gone"
    return [run.in_state(State.STALE, cause) if run.is_source_gone else run for run in runs]


def with_unfinished(
    runs: Sequence[StudyRun], failures: Mapping[str, str], expected: Collection[str] | None = None
) -> list[StudyRun]:
    """One row for each run, however it went. ``expected`` names the source's runs, if known."""
    listed = {name for run in runs for name in run.bids_names}
    found = [
        run.in_state(State.FAILED, f"its last cleaning failed: {failures[run.bids_name]}")
        if run.bids_name in failures and not run.is_source_gone
        else run
        for run in runs
    ]
    for name in sorted({*(failures if expected is None else expected)} - listed):
        state = State.FAILED if name in failures else State.PENDING
        found.append(StudyRun(RunSummary(name, state, failures.get(name, "not cleaned yet"))))
    return found


def read_run(place: RunPlace) -> StudyRun:
    """Whatever is wrong with the run's files becomes its cause."""
    try:
        return _read_run(place)
    except (InputError, OSError) as error:
        cause = str(error)
    except _DAMAGE as error:
        cause = f"its record is damaged ({type(error).__name__}: {error}). Clean the run again"
    return StudyRun(RunSummary(place.name, State.FAILED, cause), place)


def _read_run(place: RunPlace) -> StudyRun:
    ica_dir, is_whole = place.ica_dir, (place.ica_dir / "melodic_mix").is_file()
    record = read_record(place.record_file) if place.record_file.is_file() or not is_whole else None
    if record and not is_whole:
        cause = f"its components ({ica_dir.name}) are not beside it"
        return StudyRun(
            summarise_run(place.name, State.STALE, cause, record.content, []), place, record
        )

    checksum, count = _identity(ica_dir, record)
    marks = read_marks(ica_dir, count, checksum)
    cause = _why_stale(record, checksum) if record else ""
    applied = applied_marks(record.content, marks) if record and not cause else [None] * count
    # Labels that were given to `clean` need never have been in the folder.
    is_given = record and record.content["pipeline"] == "clean" and not any(marks)
    is_unapplied = marks != applied and not is_given
    if cause:
        state = State.STALE
    elif has_unsaved_labels(ica_dir, checksum, marks):
        state = State.IN_PROGRESS
    elif is_unapplied:
        state = State.SAVED
        cause = "" if any(marks) else "the labels that it was cleaned with have been removed"
    else:
        state = State.APPLIED if any(marks) else State.NOT_REVIEWED
    if not record:
        values = {"components": count, "reviewed_components": sum(map(bool, marks))}
        summary = RunSummary(place.name, state, "no cleaning is recorded beside it", values)
        return StudyRun(summary, place, None, marks)
    summary = summarise_run(place.name, state, cause, record.content, marks)
    source = record.content["inputs"].get("source", {})
    is_gone = "path" in source and not _find(source, record)
    return StudyRun(summary, place, record, marks, is_gone, is_unapplied)


def _identity(ica_dir: Path, record: Record | None) -> tuple[str, int]:
    """The checksum and the number of components. Reading a thousand matrices would take long."""
    own = ica_dir / names.ICA_RECORD
    stated = read_json(own).get("decomposition") if own.is_file() else None
    if record and stated == record.content["decomposition"]:
        return record.content["decomposition"], record.content["components"]
    mixing = read_mixing(ica_dir)
    return mixing_checksum(mixing), mixing.shape[1]


def _why_stale(record: Record, checksum: str) -> str:
    content, written = record.content, record.path.stat().st_mtime_ns
    if "runs" in content:
        try:
            causes = (_why_stale(own, checksum) for own in record.run_records())
            return next(filter(None, causes), "")
        except InputError as error:
            return f"the record of one of its runs cannot be read ({error.subject})"
    if content["decomposition"] != checksum:
        return "it was decomposed again after it was cleaned"
    cleaned = find_image(record.path.parent, record.path.stem)
    if cleaned is None:
        return "its cleaned image is gone"
    if _may_differ(cleaned, content, written) and image_checksum(cleaned) != content["checksum"]:
        return "its cleaned image has been replaced"
    stamps = content.get("signature", {}).get("inputs", {})
    for name, reference in content["inputs"].items():
        if name in ("ica", "model") or not (path := _find(reference, record)):
            continue
        if "checksum" not in reference:  # a version 1 record: only bids stamped its inputs
            stamp = stamps.get(path.name, "@")
            differs = "@" not in stamp and _is_newer(path, written) and stamp != file_stamp(path)
        else:
            differs = _may_differ(path, reference, written) and bool(
                has_changed(reference, path, record.path.parent)
            )
        if differs:
            return f"{path.name} has changed since it was cleaned"
    return ""


def _is_newer(path: Path, written: int) -> bool:
    return path.stat().st_mtime_ns > written


def _may_differ(path: Path, reference: Mapping[str, object], written: int) -> bool:
    """A quick look that spares reading most files: gzip's own checksum, or else the date."""
    if not (checksum := reference.get("checksum")):
        return False
    if path.suffix != ".gz":
        return _is_newer(path, written)
    trailer = bytes.fromhex(str(file_stamp(path)).partition(":")[2])
    return not str(checksum).startswith(trailer[3::-1].hex())


def _find(reference: Mapping[str, str], record: Record) -> Path | None:
    """As ``Record.find``, but with no checksums."""
    paths = (
        record.path.parent / reference[key] for key in ("path", "absolute") if key in reference
    )
    return next((path for path in paths if path.is_file()), None)


def _source_runs(out: Path, runs: Sequence[StudyRun]) -> set[str] | None:
    """The runs in the fMRIPrep folder that ``out`` was made from, if that can be found."""

    def from_a_record() -> Path:
        record = next(run.record for run in runs if run.record and not run.is_source_gone)
        depth = len(Path(record.content["job"]["folder"]).parts)
        return Path(record.find("source") or "").parents[depth]

    def from_the_description() -> Path:
        links = read_json(out / "dataset_description.json")["DatasetLinks"]
        return Path(unquote(urlsplit(links[SOURCE_DATASET]).path))

    ways: tuple[Callable[[], Path], ...] = from_a_record, from_the_description
    for way in ways:
        with suppress(OSError, StopIteration, *_DAMAGE):
            root = find_root(way())
            subjects = (path.name for path in root.glob("sub-*") if path.is_dir())
            return {run.name for subject in subjects for run in find_runs(root, subject)}
    return None
