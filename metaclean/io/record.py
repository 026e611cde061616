"""The record beside every cleaned image. Later steps read it, and guess nothing from names."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.core.structures import Labels, SampleMask, mixing_checksum
from metaclean.io import names
from metaclean.io.bold import marked_dummy_scans
from metaclean.io.images import image_path, reading
from metaclean.io.melodic import read_mixing
from metaclean.io.references import locate, relocation
from metaclean.io.stamps import image_checksum
from metaclean.io.tables import read_json, read_matrix

RECORD_VERSION = 2
_DUMMY, _CENSORED, _VOLUMES = "NonSteadyStateVolumes", "CensoredVolumes", "NumberOfVolumes"


@dataclass(frozen=True, eq=False)
class Record:
    """``content`` is the JSON, in today's format. docs/formats.md lists its fields."""

    path: Path
    content: dict[str, Any]

    @property
    def t_r(self) -> float | None:
        return self.content["RepetitionTime"]

    @property
    def mean_fd(self) -> float | None:
        return self.content.get("quality", {}).get("mean_fd")

    @property
    def sample_mask(self) -> SampleMask:
        count = self.content.get(_VOLUMES) or len(self._mixing())
        return _sample_mask(self.content, count, self.path)

    @property
    def labels(self) -> Labels:
        """Those that were applied."""
        noise = np.isin(np.arange(self.content["components"]) + 1, self.content["noise_components"])
        return Labels(noise, np.zeros_like(noise))

    @property
    def kept_for_task(self) -> list[int]:
        """The components, from 1, that follow the task and were kept whatever the model said."""
        followers = self.content.get("task_effects", {}).get("components", ())
        return [own["component"] for own in followers if own["kept"]]

    @property
    def ica_dir(self) -> Path | None:
        return self.find("ica")

    def find(self, name: str) -> Path | None:
        """Where an input is now, if it was given and is still there."""
        return locate(self.content["inputs"].get(name), self.path.parent)

    def require(self, name: str) -> Path | None:
        """Where an input is now; None only if it was not given."""
        reference, found = self.content["inputs"].get(name), self.find(name)
        if reference and not found:
            where = reference.get("absolute")
            cause = f"its {name}, {where}, is gone" if where else f"its {name} was not a file"
            raise InputError(
                self.path,
                cause,
                "Clean the run again from the start; your corrections will be applied",
            )
        return found

    def each_run(self) -> list["Record"]:
        """A visit's record with the inputs of each of its runs in turn; or else just this one."""
        runs = self.content.get("runs") or [self.content]
        return [Record(self.path, self.content | {"inputs": own["inputs"]}) for own in runs]

    def run_records(self) -> list["Record"]:
        """The records beside a visit's cleaned runs, or else just this one."""
        cleaned = [self.path.with_name(own["cleaned"]) for own in self.content.get("runs", ())]
        return [read_record(names.sidecar_path(own)) for own in cleaned] or [self]

    def component_series(self) -> np.ndarray:
        """Every component's time course, without the run's confounds and filtered as it was."""
        if name := self.content.get("filtered_mixing"):
            return read_matrix(self.path.with_name(name))[0]
        if set(self.content["degrees_of_freedom"]["lost"]) - {"noise components"}:
            cause = "it does not hold the components' time courses without the confounds"
            raise InputError(self.path, cause, "Clean the run again with metaclean run or clean")
        return self._mixing().astype(float)

    def _mixing(self) -> np.ndarray:
        source = self.require("ica")
        mixing = read_mixing(source) if source else None
        if mixing is None or mixing_checksum(mixing) != self.content["decomposition"]:
            cause = "the decomposition that cleaned this run is not there any more"
            raise InputError(self.path, cause, "Clean the run again")
        return np.pad(mixing, ((self.content.get(_VOLUMES, len(mixing)) - len(mixing), 0), (0, 0)))


def read_record(path: StrPath) -> Record:
    path = Path(path)
    content = read_json(path)
    if content.get("format_version") not in (1, RECORD_VERSION) or "components" not in content:
        cause = f"not a run's record in format 1 to {RECORD_VERSION}"
        raise InputError(path, cause, "Clean the run again with this version of metaclean")
    return Record(path, content if "inputs" in content else _from_version_1(content, path))


def _from_version_1(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Its paths were absolute and among the settings, and only ``bids`` had a sample mask."""
    settings, as_reference = dict(content["settings"]), relocation(content["source"], path.parent)
    paths = {name: settings.pop(name, None) for name in ("mask", "model", "motion")}
    if content["pipeline"] == "bids":
        paths["confounds_file"] = paths.pop("motion")
        job = content["job"]
        job["atlases"] = [
            as_reference(own) if Path(own).is_absolute() else own for own in job["atlases"]
        ]
        job["settings"]["find_odd_volumes"] = False
    settings["find_odd_volumes"] = False  # its decomposition has seen every volume
    paths["source"] = content["source"]
    inputs = {name: as_reference(own) for name, own in paths.items() if own}
    inputs["ica"] = {"path": f"{names.run_name(path.stem)}.ica"}
    return {_DUMMY: settings["dummy_scans"], **content, "settings": settings, "inputs": inputs}


def record_at(path: Path) -> Record | None:
    """None if there is no such file, or it is only a sidecar."""
    is_record = path.is_file() and "noise_components" in read_json(path)
    return read_record(path) if is_record else None


def find_record(image: Any) -> Record | None:
    """The record of a cleaned image, unless the image has been replaced since."""
    record = record_at(names.sidecar_path(image_path(image)))
    return record if record and _describes(record.content, image) else None


def earlier_cleaning(image: Any, path: Path) -> int | None:
    """If we cleaned this image, the degrees of freedom that it lost: 0 if its record is gone."""
    with suppress(InputError):
        if path.is_file() and (record := find_record(path)):
            return record.content["degrees_of_freedom_lost"]
    description = image.header["descrip"].item() if isinstance(image, nib.AnalyzeImage) else b""
    return 0 if re.fullmatch(rb"metaclean .* cleaning", description) else None


def find_folder_record(ica_dir: Path, checksum: str) -> Record | None:
    """The record of the cleaning that used this decomposition, if it lies beside the folder."""
    feat = names.feat_around(ica_dir)
    paths = [names.RunFiles.of_ica(ica_dir).record_file]
    paths += [names.sidecar_path(feat / names.FIX_CLEANED)] if feat else []
    records = filter(None, map(record_at, paths))
    return next((own for own in records if own.content["decomposition"] == checksum), None)


def require_free_sidecar(out: Path, source: Path) -> None:
    """Stop if the record of ``out`` would replace a JSON file that is not a record."""
    path = names.sidecar_path(out)
    is_ours = not path.is_file() or {"noise_components", "DenoisingMode"} & set(read_json(path))
    if not is_ours or path.resolve() == names.sidecar_path(source).resolve():
        raise InputError(out, f"its record would replace {path.name}", "Choose another -o")


def require_same_visit(out: Path, ica_dir: Path) -> None:
    """Stop if a run would leave a visit or join one, while its old components are still there."""
    earlier = None
    with suppress(InputError):  # a damaged record is simply replaced
        record = record_at(names.sidecar_path(out))
        earlier = record and record.ica_dir
    if not earlier or earlier.name == ica_dir.name or not out.with_name(earlier.name).is_dir():
        return
    if names.is_visit(earlier.stem) or names.is_visit(ica_dir.stem):
        how = "together with other runs" if names.is_visit(earlier.stem) else "on its own"
        cause = f"it was cleaned {how}, with the components in {earlier.name}"
        raise InputError(out, cause, "Choose another output folder, or move those components away")


def earlier_outputs(out: Path) -> list[Path]:
    """What was made from the image that is now being replaced, and would mislead."""
    record = None
    with suppress(InputError):  # a damaged record is simply replaced
        record = record_at(names.sidecar_path(out))
    content = record.content if record else {}
    derived = (own["outputs"] for own in content.get("connectomes", {}).values())
    listed = [*content.get("outputs", ()), *(name for own in derived for name in own)]
    tables = [name for name in listed if not re.search(r"/|_(bold|clean|fix)\b(?!\.tsv)", name)]
    files = names.RunFiles(out.parent, names.run_name(out))
    page = (
        [files.report_file]
        if files.record_file == names.sidecar_path(out) or files.out_file == out
        else []
    )
    return [*(out.with_name(name) for name in tables), *page]


def _describes(content: Mapping[str, Any], image: Any) -> bool:
    return "checksum" not in content or content["checksum"] == image_checksum(image)


def sample_mask_fields(volumes: SampleMask) -> dict[str, Any]:
    return {
        _VOLUMES: volumes.n_volumes,
        _DUMMY: volumes.dummy_scans,
        _CENSORED: list(volumes.censored),
    }


def find_sample_mask(
    image: Any, n_volumes: int, dummy_scans: int | None = None, record: Record | None = None
) -> SampleMask:
    """From the record or sidecar, then the image's own header, then fMRIPrep's confounds."""
    path = record.path if record else names.sidecar_path(image_path(image))
    record = record or record_at(path)
    stated = record.content if record else read_json(path) if path.is_file() else {}
    if not _describes(stated, image):
        in_header = _header_fields(image, n_volumes)
        if not in_header and dummy_scans is None and (stated[_DUMMY] or stated[_CENSORED]):
            cause = f"it lists volumes to leave out, but {image_path(image).name} has changed since"
            raise InputError(path, cause, "Say how many are left with --dummy-scans")
        stated = in_header or (stated if stated[_VOLUMES] == n_volumes else {})
    elif _DUMMY not in stated:
        stated = {**_header_fields(image, n_volumes), **stated}
    if dummy_scans is None and _DUMMY not in stated:
        dummy_scans = marked_dummy_scans(image_path(image), n_volumes)
    given = {} if dummy_scans is None else {_DUMMY: dummy_scans}
    return _sample_mask({**stated, **given}, n_volumes, path)


def _header_fields(image: Any, n_volumes: int) -> dict[str, Any]:
    """A copy of the sample mask is in the header, for an image that travels alone."""
    with reading(image_path(image)):
        header = (image if hasattr(image, "header") else nib.load(image)).header
    texts = (bytes(own.content).rstrip(b"\0") for own in getattr(header, "extensions", ()))
    found = [json.loads(text) for text in texts if text.startswith(f'{{"{_VOLUMES}"'.encode())]
    return found[0] if found and found[0][_VOLUMES] == n_volumes else {}


def _sample_mask(stated: Mapping[str, Any], n_volumes: int, path: Path) -> SampleMask:
    dummy_scans, censored = stated.get(_DUMMY) or 0, stated.get(_CENSORED) or []
    numbers = [dummy_scans, *censored] if isinstance(censored, list) else [censored, None]
    if not all(isinstance(own, int) and 0 <= own < n_volumes for own in numbers):
        cause = f"its {_DUMMY} or {_CENSORED} do not fit a run of {n_volumes} volumes"
        raise InputError(path, cause, "Correct them, or give --dummy-scans")
    return SampleMask(n_volumes, dummy_scans, tuple(censored))
