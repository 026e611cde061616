"""The runs under some folders, whichever command wrote them, found from file names alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io import names
from metaclean.io.names import SPACE_ENTITIES, RunFiles, without
from metaclean.io.text import read_json

MAX_FOLDERS = 200_000
_RECORD_ENDING = RunFiles(Path(), "").record_file.name


@dataclass(frozen=True)
class RunPlace:
    """Where one run's results are, or would be. ``name`` is unique in its study."""

    name: str
    ica_dir: Path
    record_file: Path
    report_file: Path

    @classmethod
    def of(cls, ica_dir: Path, name: str) -> "RunPlace":
        folder = ica_dir.parent
        if ica_dir.name == names.FEAT_ICA:
            record = names.sidecar_path(folder / names.FIX_CLEANED)
            return cls(name, ica_dir, record, ica_dir / names.FOLDER_REPORT)
        files = RunFiles(folder, ica_dir.name.removesuffix(".ica"))
        return cls(name, ica_dir, files.record_file, files.report_file)

    def with_record(self, record_file: Path) -> "RunPlace":
        return replace(self, record_file=record_file)


def is_one_run(path: StrPath) -> bool:
    """Whether ``path`` is a MELODIC folder, or a FEAT folder around one."""
    return any(Path(path, inner, "melodic_mix").is_file() for inner in ("", names.FEAT_ICA))


def common_folder(paths: Sequence[StrPath]) -> Path:
    """The study's folder: the one that holds all of ``paths``."""
    given = (Path(os.path.normpath(Path(path).absolute())) for path in paths)
    return Path(os.path.commonpath([own.parent if is_one_run(own) else own for own in given]))


def find_places(paths: Sequence[StrPath]) -> list[RunPlace]:
    """Every run in ``paths``, by name. Links to folders are not followed: they lead outside."""
    found: dict[str, Path] = {}
    for path in paths:
        if not Path(path).is_dir():
            raise InputError(path, "no such folder", "Give a study's folder, or .ica folders")
        top = Path(os.path.normpath(Path(path).absolute()))
        if is_one_run(top):
            inside = [top if (top / "melodic_mix").is_file() else top / names.FEAT_ICA]
        else:
            inside = list(_ica_folders(top))
        real = top.resolve()
        found |= {f"{real}{str(own)[len(str(top)) :]}": own for own in inside}
    return name_places(list(found.values()))


def name_places(ica_dirs: Sequence[Path]) -> list[RunPlace]:
    """Runs go by their own names if those say whose they are, or else by their paths."""
    stems = [
        str(own.parent) if own.name == names.FEAT_ICA else str(own).removesuffix(".ica")
        for own in ica_dirs
    ]
    titles = [stem.rpartition(os.sep)[2] for stem in stems]
    if len(set(titles)) < len(titles) or not all("sub-" in title for title in titles):
        start = len(os.path.commonpath([stem.rpartition(os.sep)[0] or os.sep for stem in stems]))
        titles = [stem[start:].lstrip(os.sep).replace(os.sep, "/") for stem in stems]
    return sorted(map(RunPlace.of, ica_dirs, titles), key=lambda place: place.name)


def _runs_of_visit(record: Path) -> set[str]:
    """Their names without a space. A damaged record lists none, and is reported as it is read."""
    with suppress(InputError, KeyError, TypeError):
        return {_any_space(names.run_name(own["cleaned"])) for own in read_json(record)["runs"]}
    return set()


def _any_space(name: str) -> str:
    return without(name, *SPACE_ENTITIES, "echo")


def _ica_folders(top: Path) -> Iterator[Path]:
    """A record stands for its folder even if that is gone, so that the loss shows."""
    for count, (where, folders, files) in enumerate(os.walk(top)):
        if count > MAX_FOLDERS:
            raise InputError(
                top,
                f"holds over {MAX_FOLDERS:,} folders",
                "Give the study's own folder, not one above it",
            )
        here = Path(where)
        folders[:] = [own for own in folders if own[0] != "." and not (here / own).is_symlink()]
        own_icas = {own for own in folders if os.path.isfile(f"{where}/{own}/melodic_mix")}  # noqa: PTH113
        folders[:] = sorted(set(folders) - own_icas)
        yield from (here / own for own in own_icas)
        # The other spaces of a BIDS run have records too, and share its decomposition.
        runs = {_any_space(own.removesuffix(".ica")) for own in own_icas}
        stems = [own.removesuffix(_RECORD_ENDING) for own in files if own.endswith(_RECORD_ENDING)]
        for name in (own for own in files if own.endswith(names.VISIT_RECORD_ENDING)):
            runs |= _runs_of_visit(here / name)
            stems.append(name.removesuffix(names.VISIT_RECORD_ENDING))
        for stem in sorted(stems, key=lambda own: (f"{own}.ica" not in folders, own)):
            if stem[:1] != "." and (run := _any_space(stem)) not in runs:
                runs.add(run)
                yield here / f"{stem}.ica"
