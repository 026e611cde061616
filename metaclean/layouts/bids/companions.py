"""fMRIPrep's files that cleaning leaves true, and that its readers expect beside a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.io.links import is_linked
from metaclean.io.names import SPACE_ENTITIES, entities, image_stem
from metaclean.io.tables import read_json
from metaclean.layouts.bids.dataset import completed_sidecar
from metaclean.layouts.bids.discovery import BidsRun, Image, acquisition_of, key_of

Companion = Path | dict[str, Any]  # a file to link, or the fields of a sidecar

TISSUES = ("WM", "CSF")
# No series is among them: what was not cleaned must not pass for cleaned.
_RUN_SUFFIXES = {"mask", "boldref", "sbref", "xfm", "dseg", "probseg", "T2starmap", "events"}
_FIGURES_OF_CONFOUNDS = {"carpetplot", "compcorvar", "confoundcorr", "rois", "aroma"}
_ROOT_PATTERNS = ("*_dseg.tsv", "task-*_bold.json")


def find_companions(run: BidsRun, anatomy: Sequence[Path]) -> dict[Path, Companion]:
    """Each file by its place in a dataset. ``anatomy`` is further datasets, such as sMRIPrep's."""
    subject = run.folder.parts[0]
    found: dict[Path, Path] = {}
    for root in (*anatomy, run.root):
        paths = [path for pattern in _ROOT_PATTERNS for path in root.glob(pattern)]
        for kind in ("anat", "fmap", "figures"):
            paths += [path for own in _folders(root, subject, kind) for path in own.glob("sub-*")]
        found |= {
            path.relative_to(root): path
            for path in paths
            if entities(path).get("desc") not in _FIGURES_OF_CONFOUNDS and not path.is_dir()
        }
    for path in (run.root / run.folder).glob("sub-*"):
        stem = path.name.partition(".")[0]
        if stem.rpartition("_")[2] in _RUN_SUFFIXES and _serves(stem, run):
            found[run.folder / path.name] = path
    for image in run.images:
        if image.mask and "desc" not in entities(image.mask):  # named as before version 1.2
            name = f"{image.name}_desc-brain_mask{''.join(image.mask.suffixes)}"
            found[run.folder / name] = image.mask
    if absent := [path.name for path in found.values() if not path.is_file()]:
        log.warning("%d files such as %s are links to nothing: fetch them", len(absent), absent[0])
    return _with_sidecars({place: path for place, path in found.items() if path.is_file()})


def _with_sidecars(files: dict[Path, Path]) -> dict[Path, Companion]:
    sidecars = {}
    for place in (own for own in files if own.name.endswith((".nii", ".nii.gz"))):
        sidecar = place.with_name(f"{image_stem(place)}.json")
        if fields := completed_sidecar(files.get(sidecar), place.name, f"bids::{place.as_posix()}"):
            sidecars[sidecar] = fields
    return {**files, **sidecars}


def is_in_place(companion: Companion, target: Path) -> bool:
    if isinstance(companion, Path):
        return is_linked(companion, target)
    try:
        return read_json(target) == companion
    except InputError:
        return False


def _serves(name: str, run: BidsRun) -> bool:
    """Whether a file is the run's own, or its whole session's."""
    own = acquisition_of(name)
    return own == acquisition_of(run.name) or "task" not in dict(own)


def _folders(root: Path, subject: str, kind: str) -> list[Path]:
    return [*(root / subject).glob(kind), *sorted((root / subject).glob(f"ses-*/{kind}"))]


def find_tissue_maps(run: BidsRun, image: Image, anatomy: Sequence[Path]) -> dict[str, Path]:
    """The probability maps of white matter and CSF in the image's space, or nothing."""
    wanted = dict(key_of(image.name))
    space = wanted.get("space")
    if space is None:  # the scanner's grid, which only a transform relates to the anatomy
        return {}
    is_native = space in ("T1w", "T2w", "anat")
    pairs = []
    for root in (run.root, *anatomy):
        for folder in _folders(root, run.folder.parts[0], "anat"):
            for path in sorted(folder.glob("sub-*_label-WM_*probseg.nii*")):
                own = dict(key_of(path.name))
                maps = {t: folder / path.name.replace("label-WM", f"label-{t}") for t in TISSUES}
                in_space = own.get("space", space if is_native else None) == space
                if in_space and own.get("cohort") == wanted.get("cohort"):
                    pairs.append((own, maps))
    for session in (wanted.get("ses"), None):
        if chosen := [pair for pair in pairs if pair[0].get("ses") == session]:
            pairs = chosen
            break
    if is_native and len({key_of(maps["WM"].name, *SPACE_ENTITIES) for _, maps in pairs}) > 1:
        return {}  # several anatomies, and nothing says which one the run was aligned to
    pairs.sort(key=lambda pair: pair[0].get("res") != wanted.get("res"))
    return pairs[0][1] if pairs else {}
