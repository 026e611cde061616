"""What fMRIPrep wrote for one subject, found from file names alone."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io.names import SPACE_ENTITIES, entities, without
from metaclean.io.surfaces import CIFTI_EXTENSION

NIFTI_EXTENSION = ".nii.gz"

_PAIRS = r"(?:_[a-z]+-[A-Za-z0-9+]+)*"
_HEAD = rf"(?P<name>sub-[A-Za-z0-9+]+{_PAIRS}?)"
_NIFTI = r"(?P<extension>\.nii(?:\.gz)?)"
_SURFACE = r"(?P<extension>\.dtseries\.nii|\.func\.gii)"
# The second form of each is fMRIPrep's before version 1.2.
_IMAGES = [
    re.compile(rf"{_HEAD}_desc-preproc_bold{_NIFTI}"),
    re.compile(rf"{_HEAD}_bold(?P<space>{_PAIRS})_preproc{_NIFTI}"),
    re.compile(rf"{_HEAD}(?:_desc-preproc)?(?:_bold)?{_SURFACE}"),
    re.compile(rf"{_HEAD}_bold(?P<space>{_PAIRS})(?:_preproc|\.(?P<hemi>[LR])){_SURFACE}"),
]
_CONFOUNDS = re.compile(rf"{_HEAD}_(desc-confounds_(timeseries|regressors)|bold_confounds)\.tsv")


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


@dataclass(frozen=True)
class BidsRun:
    """One acquisition in all of its spaces. ``folder`` is relative to ``root``."""

    root: Path
    folder: Path
    name: str
    images: tuple[Image, ...]
    confounds: Path | None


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
    files = {path.name: path for path in sorted(folder.iterdir())}
    # Of an old and a new table for one run, the new one sorts last and wins.
    confounds = {
        m["name"]: path for name, path in files.items() if (m := _CONFOUNDS.fullmatch(name))
    }
    images: dict[str, dict[str, Image]] = defaultdict(dict)
    for file_name in files:
        if image := _image(file_name, files):
            run = without(image.name, *SPACE_ENTITIES)
            if run not in confounds and without(run, "echo") in confounds:
                run = without(run, "echo")  # single echoes, saved beside their combination
            images[run][image.name + image.extension] = image
    return [
        BidsRun(
            root, folder.relative_to(root), name, (*images[name].values(),), confounds.get(name)
        )
        for name in sorted({*images, *confounds})
    ]


def _image(file_name: str, files: dict[str, Path]) -> Image | None:
    match = next(filter(None, (pattern.fullmatch(file_name) for pattern in _IMAGES)), None)
    if match is None or "desc" in entities(match["name"]):
        return None
    parts, stem = match.groupdict(), file_name.removesuffix(match["extension"])
    name = parts["name"] + (f"_hemi-{parts['hemi']}" if parts.get("hemi") else "")
    name += parts.get("space", "")
    if "smoothAROMA" in name:
        return None

    def first(*names: str) -> Path | None:
        return next((files[name] for name in names if name in files), None)

    sidecar = first(f"{stem}.json", f"{stem}.dtseries.json", f"{stem}.func.json")
    if not match["extension"].startswith(".nii"):
        return Image(files[file_name], name, match["extension"], None, sidecar)
    masks = [f"{own}_desc-brain_mask" for own in (name, without(name, "echo"))]
    masks.append(f"{stem.removesuffix('_preproc')}_brainmask")
    mask = first(*(f"{mask}{extension}" for mask in masks for extension in (".nii.gz", ".nii")))
    return Image(files[file_name], name, NIFTI_EXTENSION, mask, sidecar)
