"""FEAT folders, as FIX reads and writes them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.cells import parse_number
from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import finish_publishing, write_json
from metaclean.io.confounds import read_regressors
from metaclean.io.images import open_image
from metaclean.io.melodic import find_image, read_design
from metaclean.io.names import FEAT_ICA, FIX_CLEANED, feat_around
from metaclean.io.references import locate, refer_to, refers_to
from metaclean.io.stamps import has_stamp, stamps_of
from metaclean.io.tables import is_path, read_json, read_text
from metaclean.layouts.plan import Layout, Target

FIX_RECORD = "metaclean_fix.json"
RECORD_VERSION = 2
RESIDUAL_SD = "filtered_func_data_clean_vn.nii.gz"
CLEANED_CIFTI = "Atlas_clean.dtseries.nii"
RESIDUAL_SD_CIFTI = "Atlas_clean_vn.dscalar.nii"
FILTERED_CIFTI = "Atlas_hp_preclean.dtseries.nii"
NOISE_LIST = ".fix"
MOTION_FILE = "mc/prefiltered_func_data_mcf.par"
PLAIN_MOTION = "mc/prefiltered_func_data_mcf_conf.nii.gz"
FILTERED_MOTION = "mc/prefiltered_func_data_mcf_conf_hp.nii.gz"
CLEANED_MOTION = "mc/prefiltered_func_data_mcf_conf_hp_clean.nii.gz"
_DATA = "filtered_func_data"


@dataclass(frozen=True)
class FeatFolder:
    path: Path
    bold: Path

    @classmethod
    def at(cls, path: StrPath) -> "FeatFolder":
        """The FEAT folder that ``path`` is, or whose ``filtered_func_data.ica`` it is."""
        folder = Path(path).absolute()
        folder = folder.parent if folder.name == FEAT_ICA else folder
        bold = find_image(folder, _DATA)
        if bold is None:
            cause = f"holds no {_DATA}.nii.gz" if folder.is_dir() else "no such folder"
            raise InputError(path, cause, "Give a FEAT or MELODIC folder, as for FIX")
        return cls(folder, bold)

    @classmethod
    def of_labels(cls, labels: Any) -> "FeatFolder":
        """The folder that a label file lies in, as for FIX. Its first line is the last resort."""
        if not is_path(labels):
            raise InputError("feat", "these labels lie in no folder", "Give the FEAT folder")
        place, first_line = Path(labels).absolute().parent, read_text(labels).partition("\n")[0]
        for folder in (place, place.parent):
            if find_image(folder, _DATA):
                return cls.at(folder)
        if bold := locate(_read_record(place).get("source"), place):
            return cls.at(bold.parent)
        named = Path(os.path.normpath(place / first_line.strip()))
        return cls.at(named if named.name == FEAT_ICA else place)

    @property
    def ica_dir(self) -> Path:
        return self.path / FEAT_ICA

    def ica_dir_for(self, out: Path, labels: Any = None) -> Path:
        """This folder's decomposition. One that we made for ``out`` lies there, with its labels."""
        beside = [Path(labels).parent / FEAT_ICA] if is_path(labels) else []
        return next((own for own in (self.ica_dir, *beside) if own.exists()), out / FEAT_ICA)

    @property
    def mask(self) -> Path | None:
        return find_image(self.path, "mask")

    @property
    def motion_file(self) -> Path:
        return self.path / MOTION_FILE

    @property
    def design_file(self) -> Path:
        return self.path / "design.fsf"

    @property
    def cifti_file(self) -> Path:
        return self.path / "Atlas.dtseries.nii"

    def output_folder(self, out: StrPath | None, is_locked: bool = False) -> Path:
        """``out``, or this folder. Every run's files have the same names, so no two may share."""
        folder = Path(out or self.path).absolute()
        if not is_locked:
            finish_publishing(folder, folder / FEAT_ICA)
        source = _read_record(folder).get("source")
        owner: Any
        if find_image(folder, _DATA):
            owner, is_own = folder, folder.samefile(self.path)
        else:
            found = locate(source, folder)
            owner = source and (found or Path(source["absolute"])).parent
            is_own = not source or refers_to(source, self.bold, folder)
            is_own = owner.samefile(self.path) if found else is_own
        if not is_own:
            raise InputError(folder, f"it is for the results of {owner}", "Choose another -o")
        return folder

    def layout(self, out: Path, motion: bool, highpass: float | None, overwrite: bool) -> Layout:
        """FIX cleans every voxel, whatever the masks say, and its results have our names."""
        results = [FIX_CLEANED, RESIDUAL_SD, CLEANED_CIFTI, RESIDUAL_SD_CIFTI]
        for name, is_ours in are_ours(out, results).items():
            if not (is_ours or overwrite):
                remedy = "Write elsewhere with -o, or replace it with --overwrite"
                raise InputError(out / name, "exists, and metaclean did not write it", remedy)
        targets = [Target(self.bold, out / FIX_CLEANED)]
        targets += [Target(self.cifti_file, out / CLEANED_CIFTI)] * self.cifti_file.is_file()
        motion_file = self.motion_file if motion else None
        return Layout("fix", targets, motion=motion_file, feat_highpass=highpass)

    def highpass(self) -> float | None:
        """The cutoff in seconds with which FEAT filtered the data: -1 for none, None if unsaid."""
        settings = read_design(self.path)
        try:
            is_on = parse_number(settings["temphp_yn"])
            return parse_number(settings["paradigm_hp"]) if is_on else -1
        except (KeyError, ValueError):
            return None

    def stored_motion(self, highpass: float, n_volumes: int) -> np.ndarray | None:
        """Regressors that HCP's multi-run script has filtered run by run, and joined.

        FIX leaves a file of this name too, so it gives way when there is a cutoff to filter with.
        """
        path = find_image(self.path, FILTERED_MOTION.removesuffix(".nii.gz"))
        is_stale = highpass >= 0 or any(are_ours(self.path, [FILTERED_MOTION]).values())
        if path is None or (is_stale and self.motion_file.is_file()):
            return None
        values = np.vstack([block for _, block in open_image(path).blocks()])
        return read_regressors(values, n_volumes, str(path))


def are_ours(folder: Path, names: list[str]) -> dict[str, bool]:
    """For those of these files that exist, whether they are still as we left them."""
    written = _read_record(folder).get("files", {})
    present = (name for name in names if (folder / name).is_file())
    return {name: has_stamp(folder / name, written.get(name)) for name in present}


def predicted_label_files(ica_dir: Path) -> list[Path]:
    """What ``fix -c`` wrote for this decomposition. Stops at any that is someone else's work."""
    feat = feat_around(ica_dir)
    paths = sorted(feat.glob("fix4melview_*.txt")) if feat else []
    for path in paths:
        if not are_ours(path.parent, [path.name])[path.name]:
            cause = f"{path.name} labels its components, which a new ICA would invalidate"
            raise InputError(ica_dir, cause, "Choose another -o, or move those labels away")
    return paths


def record_files(staging: Path, out: Path, feat: FeatFolder, **details: object) -> None:
    """Add the staged files to ``out``'s record of what we wrote."""
    record: dict[str, Any] = _read_record(out) | {"format_version": RECORD_VERSION}
    record["files"] = record.get("files", {}) | stamps_of(staging, staging.rglob("*"))
    write_json(staging / FIX_RECORD, record | {"source": refer_to(feat.bold, out), **details})


def _read_record(folder: Path) -> dict:
    record = read_json(folder / FIX_RECORD) if (folder / FIX_RECORD).is_file() else {}
    # Version 1 named the FEAT folder, which says nothing once it has moved.
    if bold := "feat" in record and find_image(Path(record.pop("feat")), _DATA):
        record["source"] = refer_to(bold, folder)
    return record
