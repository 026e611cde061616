"""What a run loses besides its noise components: confounds, frequencies and volumes."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from metaclean.clean.regression import NoiseModel, build_noise_model
from metaclean.clean.regressors import cosine_drifts, expand_motion
from metaclean.clean.temporal import fast_cosines, spikes
from metaclean.core.errors import InputError
from metaclean.io.bold import find_dummy_scans
from metaclean.io.confounds import (
    MOTION_COLUMNS,
    confound_columns,
    count_non_steady,
    read_confounds,
)
from metaclean.io.images import ImageFile
from metaclean.io.tables import Table, column_key
from metaclean.layouts.bids.discovery import BidsRun
from metaclean.workflows.bids.settings import Settings

MOTION_SETS: dict[str, int] = {"motion6": 6, "motion12": 12, "motion24": 24, "motion": 24}
TISSUE_COLUMNS = {"wm": "white_matter", "csf": "csf", "global": "global_signal"}


@dataclass(frozen=True, eq=False)
class Design:
    """``groups`` are (volumes, columns) by cause; ``censored`` flags steady volumes only."""

    groups: dict[str, np.ndarray]
    dummy_scans: int
    censored: np.ndarray

    def with_components(self, mixing: np.ndarray, noise: np.ndarray, mode: str) -> NoiseModel:
        fitted = np.arange(len(mixing)) >= self.dummy_scans
        return build_noise_model(mixing, noise, mode, self.groups, fitted)


def build_design(run: BidsRun, bold: ImageFile, t_r: float, settings: Settings) -> Design:
    """Gather the regressors, and stop before any ICA if they leave no degrees of freedom."""
    n_volumes, dummy_scans = bold.n_volumes, settings.dummy_scans
    limits = {
        "framewise_displacement": settings.fd_threshold,
        "std_dvars": settings.dvars_threshold,
    }
    censored, chosen = np.zeros(n_volumes, bool), {}
    if settings.confounds or any(limits.values()) or dummy_scans is None:
        table = _require_table(run, n_volumes)
        dummy_scans = count_non_steady(table) if dummy_scans is None else dummy_scans
        chosen = {name: _columns(table, name) for name in settings.confound_names}
        for column, limit in limits.items():
            if limit:
                censored |= confound_columns(table, [column])[:, 0] > limit
    dummy_scans = find_dummy_scans(bold, dummy_scans)
    censored[:dummy_scans] = False

    groups = {"censored volumes": spikes(censored)} if censored.any() else {}
    filters = {
        "high-pass": (cosine_drifts, settings.highpass),
        "low-pass": (fast_cosines, settings.lowpass),
    }
    for name, (cosines, cutoff) in filters.items():
        if cutoff:
            steady = cosines(n_volumes - dummy_scans, t_r, cutoff)
            groups[name] = np.pad(steady, ((dummy_scans, 0), (0, 0)))
    design = Design(groups | chosen, dummy_scans, censored)
    _count_degrees_of_freedom(design, bold)
    return design


def _count_degrees_of_freedom(design: Design, bold: ImageFile) -> None:
    counts = {name: columns.shape[1] for name, columns in design.groups.items()} | {"mean": 1}
    n_steady = bold.n_volumes - design.dummy_scans
    if sum(counts.values()) >= n_steady:
        parts = ", ".join(f"{name}: {count}" for name, count in counts.items())
        cause = f"{sum(counts.values())} regressors ({parts}) for {n_steady} steady volumes"
        remedy = "Use fewer confounds, less filtering or less censoring, or exclude the run"
        raise InputError(bold.path, f"{cause} leave no degrees of freedom", remedy)


def _require_table(run: BidsRun, n_volumes: int) -> Table:
    if run.confounds is None:
        path = run.root / run.folder / f"{run.name}_desc-confounds_timeseries.tsv"
        remedy = "Restore it, or give --dummy-scans and ask for no confounds or censoring"
        raise InputError(path, "the run's confounds table is missing", remedy)
    return read_confounds(run.confounds, n_volumes)


def _columns(table: Table, name: str) -> np.ndarray:
    """The regressors of a named set, a column, or a pattern such as ``a_comp_cor_0[0-4]``."""
    if name in MOTION_SETS:
        return expand_motion(confound_columns(table, MOTION_COLUMNS))[:, : MOTION_SETS[name]]
    matches = [own for own in table.names if fnmatchcase(column_key(own), name)]
    return confound_columns(table, matches or [TISSUE_COLUMNS.get(name, name)])
