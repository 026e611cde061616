"""FEAT folders, as FIX reads and writes them."""

import re
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import write_json
from metaclean.io.melodic import FEAT_ICA, find_image
from metaclean.io.stamps import file_stamp
from metaclean.io.tables import parse_number, read_json, read_text

FIX_RECORD = "metaclean_fix.json"
RECORD_VERSION = 1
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
    def of_labels(cls, labels: StrPath) -> "FeatFolder":
        """The folder that a label file names on its first line, or else lies in."""
        folder, first_line = Path(labels).absolute().parent, read_text(labels).partition("\n")[0]
        return cls.at(
            folder / first_line.strip() if first_line.strip().endswith(FEAT_ICA) else folder
        )

    @property
    def ica_dir(self) -> Path:
        return self.path / FEAT_ICA

    @property
    def mask(self) -> Path | None:
        return find_image(self.path, "mask")

    @property
    def motion_file(self) -> Path:
        return self.path / "mc" / "prefiltered_func_data_mcf.par"

    @property
    def design_file(self) -> Path:
        return self.path / "design.fsf"

    @property
    def cifti_file(self) -> Path:
        return self.path / "Atlas.dtseries.nii"

    def output_folder(self, out: StrPath | None) -> Path:
        """``out``, or this folder. Every run's files have the same names, so no two may share."""
        folder = Path(out or self.path).absolute()
        recorded = Path(_read_record(folder).get("feat", self.path))
        owner = folder if find_image(folder, _DATA) else recorded
        if owner.is_dir() and not owner.samefile(self.path):
            raise InputError(folder, f"it is for the results of {owner}", "Choose another -o")
        return folder

    def highpass(self) -> float:
        """The cutoff in seconds with which FEAT filtered the data; -1 if it did not."""
        text = read_text(self.design_file) if self.design_file.is_file() else ""
        settings = dict(re.findall(r'(?m)^\s*set\s+fmri\((\w+)\)\s+"?([^\s"]+)', text))
        try:
            is_on = parse_number(settings["temphp_yn"])
            return parse_number(settings["paradigm_hp"]) if is_on else -1
        except (KeyError, ValueError) as error:
            cause = (
                "it does not say how the data was high-pass filtered" if text else "no such file"
            )
            remedy = "Give that cutoff in seconds with -h, or -h -1 if there was no filter"
            raise InputError(self.design_file, cause, remedy) from error


def are_ours(folder: Path, names: list[str]) -> dict[str, bool]:
    """For those of these files that exist, whether they are still as we left them."""
    written = _read_record(folder).get("files", {})
    stamps = {name: file_stamp(folder / name) for name in names}
    return {name: stamp == written.get(name) for name, stamp in stamps.items() if stamp}


def record_files(staging: Path, folder: Path, **details: object) -> None:
    """Add the staged files to ``folder``'s record of what we wrote."""
    record = _read_record(folder)
    staged = {path.name: file_stamp(path) for path in staging.iterdir() if path.is_file()}
    record |= {"format_version": RECORD_VERSION, "files": record.get("files", {}) | staged}
    write_json(staging / FIX_RECORD, record | details)


def _read_record(folder: Path) -> dict:
    return read_json(folder / FIX_RECORD) if (folder / FIX_RECORD).is_file() else {}
