"""MELODIC folders: ours, FSL's, and the one inside a FEAT folder."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.core.errors import InputError, StrPath
from metaclean.core.masking import has_anatomy
from metaclean.core.structures import Decomposition, Mask
from metaclean.io import names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.atomic import finish_publishing, write_json, write_text
from metaclean.io.images import ImageFile, open_image, read_mask, write_image
from metaclean.io.names import FEAT_ICA
from metaclean.io.predictions import protect_edited_labels
from metaclean.io.references import relocation
from metaclean.io.tables import MAX_MATRIX_LINES, read_matrix, read_table
from metaclean.io.text import names_like, read_json, read_lines, read_text
from metaclean.io.timing import TR_REMEDY, Stated, choose_tr, stated_by

FORMAT_VERSION = 2
MAX_COMPONENTS = 2000
_OWN_FILES = {
    *(f"{name}.nii.gz" for name in ("melodic_IC", "mask", "mean")),
    *("melodic_mix", "melodic_FTmix", "melodic_ICstats", "log.txt", names.ICA_RECORD),
}


def find_ica_dir(path: StrPath) -> Path:
    """The MELODIC folder that ``path`` is, or that it holds as a FEAT folder."""
    finish_publishing(Path(path).absolute().parent, Path(path), Path(path) / FEAT_ICA)
    for folder in (Path(path), Path(path) / FEAT_ICA):
        if (folder / "melodic_mix").is_file():
            return folder
    cause = "holds no melodic_mix" if Path(path).is_dir() else "no such folder"
    raise InputError(path, cause, f"Give a MELODIC folder, or a FEAT folder with {FEAT_ICA}")


def find_image(folder: Path, stem: str) -> Path | None:
    paths = (folder / f"{stem}{extension}" for extension in (".nii.gz", ".nii", ".img", ".img.gz"))
    return next((path for path in paths if path.is_file()), None)


def read_mixing(path: Path) -> np.ndarray:
    """Time courses as (volumes, components), from a MELODIC folder or a text file."""
    path = path / "melodic_mix" if path.is_dir() else path
    if path.name == "melodic_mix":
        _refuse_group(path.parent)
    with np.errstate(over="ignore"):
        mixing = _component_columns(path).astype(np.float32)
    if mixing.shape[1] > MAX_COMPONENTS:
        cause = f"{mixing.shape[1]} components is over the limit of {MAX_COMPONENTS}"
        raise InputError(path, cause, "Decompose again with fewer")
    if not (len(mixing) and np.isfinite(mixing).all()) or not np.ptp(mixing, axis=0).all():
        raise InputError(path, "a time course is constant or has missing values", "Run ICA again")
    return mixing


def _component_columns(path: Path) -> np.ndarray:
    """Labels count columns, so none may be out of order, or be a column of row numbers."""
    named = names_like(r"ica?_?\d{1,9}", read_lines(path, MAX_MATRIX_LINES))
    if 1 < len(named) <= MAX_COMPONENTS:
        table = read_table(path, named)
        named.sort(key=lambda name: int(re.sub(r"\D", "", name)))
        return np.column_stack([table.numbers(name) for name in named])
    values = read_matrix(path)[0]
    if len(values) > 3 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
        raise InputError(path, "its first column seems to number the rows", "Remove that column")
    return values


def _last_log(ica_dir: Path) -> str:
    """MELODIC adds to the log if it is run into the same folder again."""
    path = ica_dir / "log.txt"
    return read_text(path).rpartition("Melodic Version")[2] if path.is_file() else ""


def _refuse_group(ica_dir: Path) -> None:
    """The rows of a group's melodic_mix are principal components, or several runs end to end."""
    log = _last_log(ica_dir)
    runs = set(re.findall(r"Reading data file (.*?) +\.\.\.", log))
    is_asked = re.search(r" (-a |--approach=)(concat|tica)\b| (-i |--in=)\S+,\S", log)
    if len(runs) > 1 or "Reducing data matrix" in log or (is_asked and not runs):
        cause = "a group decomposition, whose melodic_mix is not one run's time courses"
        raise InputError(ica_dir, cause, "Decompose each run on its own")


def read_design(feat_dir: Path) -> dict[str, str]:
    """The ``fmri`` settings of design.fsf, if there is one. As in Tcl, the last of each counts."""
    path = feat_dir / "design.fsf"
    text = read_text(path).lower() if path.is_file() else ""
    return dict(re.findall(r'(?m)^\s*set\s+fmri\((\w+)\)[^\S\n]+["{]?([^\s";}]+)', text))


def read_ica_record(ica_dir: Path) -> dict[str, Any]:
    """How we made the folder; empty for a folder made by FSL."""
    path = ica_dir / names.ICA_RECORD
    record = read_json(path) if path.is_file() else {}
    if record.get("format_version") == 1:
        return {**record, "source": relocation(record["source"], ica_dir)(record["source"])}
    if record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        cause = f"written in format {record['format_version']}"
        raise InputError(path, cause, "Upgrade metaclean to read it")
    return record


def ica_summary(ica_dir: Path) -> dict[str, Any]:
    own = ("format_version", "decomposition", "recipe", "source")
    return {key: value for key, value in read_ica_record(ica_dir).items() if key not in own}


def stated_trs(ica_dir: Path) -> Stated:
    """What the folder's log says, and the FEAT folder around it.

    The header of melodic_IC is never asked: it says 1 whatever the TR was.
    """
    in_log = re.search(r"--tr[= ](\S+)", _last_log(ica_dir))
    stated: dict[str, object] = {str(ica_dir / "log.txt"): in_log and in_log[1]}
    if feat_dir := names.feat_around(ica_dir):
        stated[str(feat_dir / "design.fsf")] = read_design(feat_dir).get("tr")
        if bold := find_image(feat_dir, "filtered_func_data"):
            with suppress(InputError):  # labelling needs no readable run
                stated |= stated_by(open_image(bold))
    return stated


def find_folder_tr(ica_dir: Path, t_r: float | None = None) -> float | None:
    return choose_tr(t_r, stated_trs(ica_dir))


def require_folder_tr(ica_dir: Path, t_r: float | None = None) -> float:
    found = find_folder_tr(ica_dir, t_r)
    if found is None:
        raise InputError(ica_dir, "no repetition time (TR) in its log.txt", TR_REMEDY)
    return found


def open_components(ica_dir: Path) -> tuple[np.ndarray, ImageFile, ImageFile, Mask]:
    """The time courses, maps, mean and mask, checked against each other. No map is read yet."""
    read_ica_record(ica_dir)
    mixing, maps = read_mixing(ica_dir), open_image(_require_image(ica_dir, "melodic_IC"))
    if maps.n_volumes != mixing.shape[1]:
        cause = f"melodic_IC has {maps.n_volumes} maps, and melodic_mix {mixing.shape[1]} columns"
        raise InputError(ica_dir, cause, "Give a complete folder from one ICA")
    mean = open_image(_require_image(ica_dir, "mean", in_feat="mean_func"))
    mean.require_grid(maps)
    return mixing, maps, mean, read_mask(_require_image(ica_dir, "mask", in_feat="mask"), maps)


def read_decomposition(path: StrPath, t_r: float | None = None) -> Decomposition:
    """Read the maps and time courses of a MELODIC folder.

    Parameters
    ----------
    path : path
        A MELODIC folder, or a FEAT folder that holds one.
    t_r : float, optional
        The repetition time in seconds. By default, what the folder says.

    Returns
    -------
    Decomposition
        ``maps`` (components, voxels) in z units, ``mixing`` (volumes, components), ``mean``
        (voxels,), ``t_r``, and ``mask``, whose ``place`` puts voxels back on the grid.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> components = metaclean.read_decomposition(ica)
    >>> components.mixing.shape, components.mask.place(components.maps).ndim
    ((120, 8), 4)
    """
    ica_dir = find_ica_dir(path)
    t_r = require_folder_tr(ica_dir, t_r)
    mixing, maps, mean, mask = open_components(ica_dir)
    anatomy = _anatomy(ica_dir, mean, mask)
    return Decomposition(_finite(maps, mask), mixing, anatomy, mask, t_r)


def _anatomy(ica_dir: Path, mean: ImageFile, mask: Mask) -> np.ndarray:
    """HCP decomposes demeaned runs, and leaves a reference image beside them as mean_func."""
    values, feat_dir = np.nan_to_num(mean.read(mask)[0]), names.feat_around(ica_dir)
    if not has_anatomy(values) and feat_dir and (path := find_image(feat_dir, "mean_func")):
        reference = open_image(path)
        mean = reference if reference.grid.matches(mean.grid) else mean
    return _finite(mean, mask)[0]


def _require_image(ica_dir: Path, stem: str, in_feat: str | None = None) -> Path:
    path = find_image(ica_dir, stem)
    if path is None and in_feat and ica_dir.name == FEAT_ICA:
        path = find_image(ica_dir.parent, in_feat)
    if path is None:
        raise InputError(ica_dir, f"{stem}.nii.gz is missing", "Give a complete MELODIC folder")
    return path


def _finite(image: ImageFile, mask: Mask) -> np.ndarray:
    values = image.read(mask)
    values[~np.isfinite(values)] = 0
    if not values.any():
        raise InputError(image.path, "it is empty inside the mask", "Run ICA again")
    return values


def is_whole(ica_dir: Path) -> bool:
    """Whether the folder has every file that we write."""
    return all(
        (ica_dir / name).is_file() or (ica_dir / name.removesuffix(".gz")).is_file()
        for name in _OWN_FILES
    )


def check_replaceable(ica_dir: Path) -> None:
    """Stop unless a new decomposition can go here without costing anyone their work."""
    if labels := personal_labels(ica_dir):
        cause = f"{labels} labels its components, which a new ICA would invalidate"
        raise InputError(ica_dir, cause, "Choose another -o, or move those labels away")
    if not ica_dir.exists():
        return
    remedy = "Choose another -o, or move the folder away"
    if not ica_dir.is_dir():
        raise InputError(ica_dir, "this is a file", "Choose another -o")
    entries = {entry.name for entry in ica_dir.iterdir() if not entry.name.startswith(".")}
    log_file = ica_dir / "log.txt"
    if entries and not (log_file.is_file() and read_text(log_file).startswith("metaclean")):
        raise InputError(ica_dir, "holds files that metaclean's ICA did not write", remedy)
    protect_edited_labels(ica_dir)
    if added := sorted(n for n in entries - _OWN_FILES - {*names.PREDICTIONS} if ".html" not in n):
        raise InputError(ica_dir, f"holds {added[0]}, which a new ICA would invalidate", remedy)


def write_decomposition(
    ica_dir: Path,
    decomposition: Decomposition,
    stats: np.ndarray,
    like: ImageFile,
    record: Mapping[str, Any],
) -> None:
    mask, t_r = decomposition.mask, decomposition.t_r
    write_image(ica_dir / "melodic_IC.nii.gz", like, [decomposition.maps], len(decomposition), mask)
    write_image(ica_dir / "mean.nii.gz", like, [decomposition.mean[None]], None, mask)
    write_image(ica_dir / "mask.nii.gz", like, [np.ones((1, len(mask)))], None, mask)
    mixing = decomposition.mixing
    power = np.abs(np.fft.rfft(mixing, len(mixing) + len(mixing) % 2, axis=0))[1:] ** 2
    for name, matrix in (("mix", mixing), ("FTmix", power), ("ICstats", stats)):
        rows = ("".join(f"{value:.10g}  " for value in row) + "\n" for row in matrix.tolist())
        write_text(ica_dir / f"melodic_{name}", "".join(rows))
    write_text(ica_dir / "log.txt", f"metaclean {__version__}\n\nmetaclean ica --tr={t_r}\n")
    identity = {"format_version": FORMAT_VERSION, "decomposition": decomposition.checksum}
    write_json(ica_dir / names.ICA_RECORD, {**identity, **record})
