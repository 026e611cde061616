"""What fMRIPrep wrote for one subject, found from file names alone.

Names are compared by their entities, whose order and zero-padding differ between versions, and
even between the files of one run.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io.names import SPACE_ENTITIES, entities, without
from metaclean.io.surfaces import CIFTI_EXTENSION

NIFTI_EXTENSION = ".nii.gz"
NUMBERED_ENTITIES = ("run", "echo", "res")

Key = frozenset[tuple[str, str]]

_FILE_NAME = re.compile(
    r"(?P<stem>sub-[A-Za-z0-9+_-]+)(?:\.(?P<hemi>[LR]))?"
    r"(?P<extension>\.nii(?:\.gz)?|\.dtseries\.nii|\.func\.gii|\.tsv)"
)
# A name's desc and its words without a key. Those with no desc are from before version 1.2.
_VOLUMES = {("preproc", "bold"), (None, "bold_preproc")}
_SURFACES = {*_VOLUMES, (None, "bold"), (None, ""), ("preproc", "")}
_MASKS = {("brain", "mask"), (None, "bold_brainmask")}
_TABLES = [(None, "bold_confounds"), ("confounds", "regressors"), ("confounds", "timeseries")]


def key_of(name: str, *ignored: str) -> Key:
    """A name's entities, in a form in which ``run-01`` is ``run-1``."""
    return frozenset(
        (key, str(int(value)) if key in NUMBERED_ENTITIES and value.isdigit() else value)
        for key, value in entities(name).items()
        if key not in ignored
    )


def acquisition_of(name: str) -> Key:
    """What all files of a run share. fMRIPrep leaves ``echo`` and ``part`` out of some."""
    return key_of(name, *SPACE_ENTITIES, "echo", "part", "desc", "from", "to", "mode", "label")


@dataclass(frozen=True)
class Image:
    """A run in one space. ``name`` is its entities, and ``extension`` that of its cleaned copy."""

    path: Path
    name: str
    extension: str
    mask: Path | None
    sidecar: Path | None

    @property
    def is_volume(self) -> bool:
        return self.extension == NIFTI_EXTENSION

    @property
    def is_cifti(self) -> bool:
        return self.extension == CIFTI_EXTENSION

    @property
    def space(self) -> tuple[str, ...]:
        """What the same image of another run has in common with it."""
        kept = (*SPACE_ENTITIES, "echo")
        return *sorted(f"{k}-{v}" for k, v in key_of(self.name) if k in kept), self.extension

    @property
    def echo(self) -> int | None:
        number = entities(self.name).get("echo", "")
        return int(number) if number.isdigit() else None


@dataclass(frozen=True)
class BidsRun:
    """One acquisition in all of its spaces and echoes. ``folder`` is relative to ``root``."""

    root: Path
    folder: Path
    name: str
    images: tuple[Image, ...]
    confounds: Path | None

    @property
    def volumes(self) -> list[Image]:
        return [image for image in self.images if image.is_volume]

    def require_volumes(self) -> list[Image]:
        if not self.volumes:
            cause, remedy = "the run has no preprocessed NIfTI image", "Run fMRIPrep again with "
            if self.images:
                cause += " to decompose, only surfaces"
                remedy += "a volume among its `--output-spaces`"
            else:
                cause += ": fMRIPrep stopped early, or had `--level` minimal or resampling"
                remedy += "`--level full`"
            raise InputError(self.root / self.folder / self.name, cause, remedy)
        return self.volumes


def echo_rank(echo: int | None) -> int:
    """The combination of the echoes comes first, then the second: the first has little BOLD."""
    return {None: -1, 2: 0}.get(echo, echo or 0)


@dataclass(frozen=True)
class _File:
    """``name`` is the entities but for desc, and ``kind`` is the desc and the other words."""

    path: Path
    name: str
    kind: tuple[str | None, str]
    extension: str

    @cached_property
    def run_name(self) -> str:
        return without(self.name, *SPACE_ENTITIES)


def find_root(path: StrPath) -> Path:
    """The folder that holds ``sub-*``: ``path``, or its fmriprep folder in the legacy layout."""
    for folder in (Path(path, "fmriprep"), Path(path)):
        if any(entry.is_dir() for entry in folder.glob("sub-*")):
            return folder.absolute()
    cause = "holds no sub-* folder" if Path(path).is_dir() else "no such folder"
    raise InputError(path, cause, "Give fMRIPrep's output folder")


def func_folders(root: Path, subject: str) -> list[Path]:
    return sorted([*(root / subject).glob("func"), *(root / subject).glob("ses-*/func")])


def find_runs(root: Path, subject: str) -> list[BidsRun]:
    """The runs of ``subject`` (``sub-01``). No other subject's folder is opened."""
    return [run for folder in func_folders(root, subject) for run in runs_in(root, folder)]


def runs_in(root: Path, folder: Path) -> list[BidsRun]:
    paths = {path.name: path for path in sorted(folder.iterdir())}
    acquisitions: dict[Key, list[_File]] = defaultdict(list)
    for file in filter(None, map(_parse, paths.values())):
        acquisitions[acquisition_of(file.name)].append(file)
    runs = (
        _run(root, own, paths) for files in acquisitions.values() for own in _apart_by_part(files)
    )
    return sorted(filter(None, runs), key=lambda run: run.name)


def _parse(path: Path) -> _File | None:
    """None also for a phase image, and for what ICA-AROMA has cleaned."""
    match = _FILE_NAME.fullmatch(path.name)
    if not match or "AROMA" in entities(match["stem"]).get("variant", ""):
        return None
    words, found = match["stem"].split("_"), entities(match["stem"])
    if found.get("part", "mag") != "mag":
        return None
    pairs = [word for word in words if "-" in word and not word.startswith("desc-")]
    if match["hemi"]:
        pairs.insert(len(without("_".join(pairs), "space").split("_")), f"hemi-{match['hemi']}")
    kind = (found.get("desc"), "_".join(word for word in words if "-" not in word))
    return _File(path, "_".join(pairs), kind, match["extension"])


def _is_image(file: _File) -> bool:
    if file.extension.startswith(".nii"):
        return file.kind in _VOLUMES
    return file.extension != ".tsv" and file.kind in _SURFACES


def _is_table(file: _File) -> bool:
    return file.extension == ".tsv" and file.kind in _TABLES


def _apart_by_part(files: list[_File]) -> Iterable[list[_File]]:
    """Files with and without ``part-mag`` are of one run, unless each kind has its own table."""
    parts: dict[bool, list[_File]] = defaultdict(list)
    for file in files:
        parts["part" in entities(file.name)].append(file)
    return parts.values() if all(any(map(_is_table, own)) for own in parts.values()) else [files]


def _run(root: Path, files: list[_File], paths: dict[str, Path]) -> BidsRun | None:
    """A table or a reference image alone also makes a run, so that it gets reported."""
    sources, tables = list(filter(_is_image, files)), list(filter(_is_table, files))
    references = [own for own in files if own.kind[1] == "boldref" and "_task-" in own.name]
    if not (sources or tables or references):
        return None
    masks = [own for own in files if own.kind in _MASKS and own.extension.startswith(".nii")]
    images = [_image(source, masks, paths) for source in sources]
    # Of an image that is there both zipped and unzipped, the zipped one sorts last and wins.
    unique = {(key_of(image.name), image.extension): image for image in images}

    def table_rank(table: _File) -> tuple[int, int]:
        echo = entities(table.name).get("echo", "")
        return echo_rank(int(echo) if echo.isdigit() else None), -_TABLES.index(table.kind)

    table = min(tables, key=table_rank, default=None)
    naming = tables or [own for own in sources if own.kind in _VOLUMES] or sources or references
    name = (table or naming[0]).run_name
    if len({entities(own.name).get("echo") for own in naming}) > 1:
        name = without(name, "echo")
    folder = files[0].path.parent.relative_to(root)
    return BidsRun(root, folder, name, (*unique.values(),), table.path if table else None)


def _image(source: _File, masks: list[_File], paths: dict[str, Path]) -> Image:
    stem = source.path.name.removesuffix(source.extension)
    endings = (".json", ".dtseries.json", ".func.json")
    sidecar = next((paths[stem + own] for own in endings if stem + own in paths), None)
    if not source.extension.startswith(".nii"):
        return Image(source.path, source.name, source.extension, None, sidecar)
    fitting = (
        mask.path
        for ignored in ((), ("part",), ("part", "echo"))
        for mask in reversed(masks)
        if key_of(mask.name, *ignored) == key_of(source.name, *ignored)
    )
    return Image(source.path, source.name, NIFTI_EXTENSION, next(fitting, None), sidecar)
