"""fMRIPrep's confounds table, made true of the cleaned run."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metaclean.clean.image_confounds import compcor, dvars, expansions, tissue_shares
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.core.structures import Mask, SampleMask
from metaclean.io.atomic import write_json, write_text
from metaclean.io.bold import load_voxels
from metaclean.io.confounds import MOTION_COLUMNS, confound_columns, has_column, read_confounds
from metaclean.io.images import open_image, read_mask
from metaclean.io.tables import read_json
from metaclean.layouts.bids.job import Job

# nilearn leaves out a volume for any column with "non_steady_state" in its name. XCP-D drops all
# volumes up to the last one in a column that starts so, which this one therefore must not.
CENSORED_COLUMN = "censored_as_non_steady_state"

# A column is carried over only if it is known not to come from the image's values.
_STILL_TRUE = re.compile(
    r"(trans|rot)_[xyz](_derivative1)?(_power2)?|framewise_displacement|rmsd|cosine_?\d+"
    r"|(cardiac|pulse|resp|hrv|rvt|retroicor|physio).*",
    re.IGNORECASE,
)
_MOTION_OUTLIER = re.compile(r"motion_outlier_?\d+")
_PURITIES = (0.99, 0.95, 0.9)  # with less, a tissue's signal would hold grey matter's
_MIN_TISSUE_VOXELS = 10
_TISSUE_NAMES = {"CSF": ("csf", "c"), "WM": ("white_matter", "w"), "combined": ("csf_wm", "a")}

Columns = dict[str, np.ndarray]
Sidecar = dict[str, Any]


def write_confounds_table(job: Job, staging: Path, volumes: SampleMask, t_r: float) -> list[str]:
    """Write it beside the cleaned images in ``staging``. Returns the columns that were dropped."""
    columns, sidecar = _from_image(job, staging, volumes, t_r)
    carried, described, flagged, present = _carried_over(job.run.confounds, volumes.n_volumes)
    flags, flags_described = _flags(volumes, flagged)
    table = pd.DataFrame(columns | carried | flags)
    path = staging / job.confounds_name
    write_text(path, table.to_csv(sep="\t", index=False, na_rep="n/a", lineterminator="\n"))
    write_json(path.with_suffix(".json"), sidecar | described | flags_described)
    return [name for name in present if name not in table and name.lower() not in table]


def _carried_over(path: Path | None, n_volumes: int) -> tuple[Columns, Sidecar, set, list[str]]:
    """Those columns and their descriptions, fMRIPrep's outliers, and all of its columns' names."""
    if path is None:
        return {}, {}, set(), []
    table, sidecar = read_confounds(path, n_volumes), path.with_suffix(".json")
    columns = {
        name.lower() if name.startswith("Cosine") else name: table.numbers(name)
        for name in table.names
        if _STILL_TRUE.fullmatch(name)
    }
    for name in (*MOTION_COLUMNS, "framewise_displacement"):  # under names from before version 1.2
        if name not in columns and has_column(table, name):
            columns[name] = confound_columns(table, [name])[:, 0]
    spikes = confound_columns(table, list(filter(_MOTION_OUTLIER.fullmatch, table.names)))
    described = read_json(sidecar) if sidecar.is_file() else {}
    described = {name: own for name, own in described.items() if name in columns}
    return columns, described, set(np.flatnonzero(spikes.any(axis=1))), list(table.names)


def _flags(volumes: SampleMask, flagged: set) -> tuple[Columns, Sidecar]:
    numbers, censored = np.arange(volumes.n_volumes), volumes.steady & ~volumes.kept
    columns, sidecar = {}, {}

    def add(name: str, marked: np.ndarray, description: str) -> None:
        columns[name], sidecar[name] = marked.astype(int), {"Description": description}

    for volume in numbers[~volumes.steady]:
        add(f"non_steady_state_outlier{volume:02d}", numbers == volume, "Not cleaned: leave out.")
    for index, volume in enumerate(sorted({*flagged, *numbers[censored]})):
        why = "Censored by metaclean." if censored[volume] else "An outlier before cleaning."
        add(f"motion_outlier{index:02d}", numbers == volume, why)
    if censored.any():
        add(CENSORED_COLUMN, censored, "All volumes that metaclean censored: leave them out.")
    return columns, sidecar


def _from_image(job: Job, staging: Path, volumes: SampleMask, t_r: float) -> tuple[Columns, dict]:
    image, maps = job.measured
    cleaned = open_image(staging / job.cleaned_file(image).name)
    if image.mask:
        brain = read_mask(image.mask, cleaned)
    else:
        brain = load_voxels(cleaned, None, t_r, volumes.dummy_scans).run.mask
    series, origin = cleaned.read(brain), f"Computed from the cleaned {cleaned.path.name}"

    columns = expansions("global_signal", series.mean(axis=1, dtype=float))
    columns["dvars"], columns["std_dvars"] = dvars(series, volumes.kept)
    sidecar: Sidecar = {name: {"Description": f"{origin}."} for name in columns}
    for tissue, voxels in _tissue_voxels(maps, brain).items():
        name, letter = _TISSUE_NAMES[tissue]
        described = {"Description": f"{origin}, in {voxels.sum()} voxels."}
        own = series[:, voxels]
        mean = own.mean(axis=1, dtype=float)
        means = {name: mean} if tissue == "combined" else expansions(name, mean)
        columns |= means
        sidecar |= {column: {"Method": "Mean", **described} for column in means}
        courses, shares = compcor(own, volumes, t_r)
        for index, course in enumerate(courses.T):
            columns[column := f"{letter}_comp_cor_{index:02d}"] = course
            sidecar[column] = {
                "Method": "aCompCor",
                "Mask": tissue,
                "Retained": True,
                "VarianceExplained": float(shares[index]),
                "CumulativeVarianceExplained": float(shares[: index + 1].sum()),
                **described,
            }
    return columns, sidecar


def _tissue_voxels(maps: dict[str, Path], brain: Mask) -> dict[str, np.ndarray]:
    """Which of the brain's voxels are CSF, white matter, and either."""
    lost, found = "The confounds table has no tissue signals or CompCor for", {}
    if not maps:
        log.warning("%s this run: no label-WM and label-CSF probseg is in a cleaned space", lost)
    for tissue, path in maps.items():
        try:
            file = open_image(path)
            probability = np.nan_to_num(file.read_volume())
        except InputError as error:
            log.warning("%s %s: %s", lost, tissue, error)
            continue
        shares = brain.pick(tissue_shares(probability, file.grid, brain.grid)).round(3)
        choices = (shares >= purity for purity in _PURITIES)
        voxels = next((own for own in choices if own.sum() >= _MIN_TISSUE_VOXELS), None)
        if voxels is None:
            log.warning("%s %s: too few voxels lie wholly inside %s", lost, tissue, path.name)
        else:
            found[tissue] = voxels
    return found | ({"combined": found["WM"] | found["CSF"]} if len(found) == 2 else {})
