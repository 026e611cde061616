"""What a run loses besides its noise components: confounds, frequencies and volumes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.regressors import (
    MOTION_SETS,
    cosine_drifts,
    expand_motion,
    framewise_displacement,
)
from metaclean.clean.temporal import fast_cosines, running_line_highpass, spikes
from metaclean.core.errors import InputError
from metaclean.core.options.denoising import CleanSettings, words_of
from metaclean.core.runtime import log
from metaclean.core.structures import OddVolumes, SampleMask
from metaclean.io.confounds import (
    MOTION_COLUMNS,
    confound_columns,
    find_confounds,
    has_column,
    read_confounds,
    read_regressors,
)
from metaclean.io.images import image_path
from metaclean.io.motion import Motion, open_motion
from metaclean.io.tables import Table, column_key
from metaclean.layouts.plan import Layout

_TISSUE_COLUMNS = {"wm": "white_matter", "csf": "csf", "global": "global_signal"}


@dataclass(frozen=True, eq=False)
class Confounds:
    """``groups`` are (volumes, columns) by cause, and ``fd`` is framewise displacement.

    ``given`` is the ``confounds`` option as names and numbers, for the record.
    """

    groups: dict[str, np.ndarray]
    volumes: SampleMask
    motion: np.ndarray | None
    given: list[Any]
    odd: OddVolumes

    @property
    def fd(self) -> np.ndarray | None:
        return None if self.motion is None else framewise_displacement(self.motion)


class ConfoundSources:
    """A run's motion and its confounds table, each read when it is first needed."""

    def __init__(self, bold: Path, n_volumes: int, motion: Any, table: Any) -> None:
        self.bold, self.n_volumes = bold, n_volumes
        self.table_source = find_confounds(bold) if table is None else table
        self.given_motion = None if motion is None else open_motion(motion, n_volumes)
        self.wanted: list[str] = []

    @cached_property
    def table(self) -> Table:
        if self.table_source is None:
            remedy = "Give it with --confounds-file, or ask for no confounds or censoring"
            raise InputError(self.bold, "the run's confounds table is missing", remedy)
        return read_confounds(self.table_source, self.n_volumes, self.wanted)

    def motion(self) -> Motion:
        return self.given_motion or Motion(confound_columns(self.table, MOTION_COLUMNS))

    def motion_if_known(self) -> np.ndarray | None:
        if self.given_motion and self.given_motion.doubt:
            log.warning("No framewise displacement from %s", self.given_motion.doubt)
        with suppress(InputError):
            return self.motion().in_known_units()
        return None

    def has(self, column: str) -> bool:
        return self.table_source is not None and has_column(self.table, column)

    def columns(self, name: str, brain: np.ndarray | None) -> np.ndarray:
        """The regressors of a named set, a column, or a pattern such as ``a_comp_cor_0[0-4]``."""
        column = _TISSUE_COLUMNS.get(name, name)
        if name in MOTION_SETS:
            return expand_motion(self.motion().columns)[:, : MOTION_SETS[name]]
        if name == "global" and brain is not None and not self.has(column):
            return brain.mean(axis=1, dtype=float, keepdims=True)
        if column == "framewise_displacement" and not self.has(column):
            return framewise_displacement(self.motion().in_known_units())[:, None]
        matches = [own for own in self.table.names if fnmatchcase(column_key(own), name)]
        if not matches and "outlier" in name and re.search(r"[*?\[]", name):
            return np.empty((self.n_volumes, 0))  # fMRIPrep writes none for a person who lay still
        return confound_columns(self.table, matches or [column])


def gather_confounds(
    layout: Layout,
    settings: CleanSettings,
    n_volumes: int,
    odd: OddVolumes,
    t_r: float | None,
    brain: np.ndarray | None = None,
) -> Confounds:
    """Build every regressor. ``brain`` is the run's (volumes, voxels), for its global signal."""
    bold, dummy_scans = layout.targets[0].source, odd.dummy_scans
    steady = SampleMask(n_volumes, dummy_scans)
    sources = ConfoundSources(image_path(bold), n_volumes, layout.motion, layout.confounds_file)
    sources.wanted, numbers = _split(settings.confounds, n_volumes)

    limits = {
        "framewise_displacement": settings.fd_threshold,
        "std_dvars": settings.dvars_threshold,
    }
    censored = np.isin(np.arange(n_volumes), list(odd.causes))
    for column, limit in limits.items():
        if limit:
            censored |= (sources.columns(column, brain)[:, 0] > limit) & steady.steady
    groups = {}

    filters = {
        "high-pass": (cosine_drifts, settings.highpass),
        "low-pass": (fast_cosines, settings.lowpass),
    }
    for name, (cosines, cutoff) in filters.items():
        if cutoff:
            waves = cosines(n_volumes - dummy_scans, t_r, cutoff)  # type: ignore[arg-type]
            groups[name] = np.pad(waves, ((dummy_scans, 0), (0, 0)))
    if sources.given_motion is not None:
        groups["motion"] = expand_motion(sources.given_motion.columns)
    groups |= {name: sources.columns(name, brain) for name in sources.wanted}
    groups |= {"confounds": np.hstack(numbers)} if numbers else {}
    if t_r and (cutoff := layout.feat_highpass) is not None:
        groups = {name: running_line_highpass(own, t_r, cutoff) for name, own in groups.items()}
    if odd.steps:
        groups = {"steps": 1.0 * np.greater_equal.outer(np.arange(n_volumes), odd.steps), **groups}
    if censored.any():
        groups = {"censored volumes": spikes(censored), **groups}

    volumes = SampleMask(n_volumes, dummy_scans, tuple(np.flatnonzero(censored).tolist()))
    _require_degrees_of_freedom(groups, n_volumes - dummy_scans, sources.bold)
    given = [*sources.wanted, *(own.tolist() for own in numbers)]
    return Confounds(groups, volumes, sources.motion_if_known(), given, odd)


def _split(confounds: Any, n_volumes: int) -> tuple[list[str], list[np.ndarray]]:
    """Names apart from numbers, which come as one table or as a list of tables and files."""
    is_one = hasattr(confounds, "shape") or any(
        np.ndim(item) < 2 and not isinstance(item, str | PathLike) and len(confounds) == n_volumes
        for item in confounds
    )
    items = [confounds] if is_one else confounds
    words = words_of([item.lower() for item in items if isinstance(item, str)])
    numbers = [read_regressors(item, n_volumes) for item in items if not isinstance(item, str)]
    return list(dict.fromkeys(words)), numbers


def _require_degrees_of_freedom(groups: dict[str, np.ndarray], n_steady: int, bold: Path) -> None:
    """Stop before any ICA if the confounds alone leave none."""
    counts = {name: columns.shape[1] for name, columns in groups.items()} | {"mean": 1}
    if sum(counts.values()) >= n_steady:
        parts = ", ".join(f"{name}: {count}" for name, count in counts.items())
        cause = f"{sum(counts.values())} regressors ({parts}) for {n_steady} steady volumes"
        remedy = "Use fewer confounds, less filtering or less censoring, or exclude the run"
        raise InputError(bold, f"{cause} leave no degrees of freedom", remedy)
