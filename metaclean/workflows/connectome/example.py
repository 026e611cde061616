"""A small simulated cohort, on which to try the analyses."""

from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.io.connectome.listing import RUNS_TABLE
from metaclean.io.connectome.outputs import output_folder, write_rows
from metaclean.io.tables import write_table

_PEOPLE, _RUNS, _TIME_POINTS, _REGIONS, _NETWORKS = 12, 2, 100, 10, 3
_TR = 2.0


def example_cohort(out: StrPath, noise: float = 0.0, seed: int = 0) -> Path:
    """Write simulated region time series: two runs of each of 12 people, in two groups.

    Parameters
    ----------
    out : path
        A folder that is new or empty.
    noise : float
        The strength of an artefact that all regions share, and that grows with head motion.
    seed : int
        The same seed gives the same people and runs, whatever the noise.

    Returns
    -------
    pathlib.Path
        The table of runs, with the further columns ``group`` and ``mean_fd``.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> table = metaclean.example_cohort(tempfile.mkdtemp())
    >>> table.read_text().splitlines()[0].split()
    ['participant_id', 'run', 'path', 'tr', 'group', 'mean_fd']
    """
    if any(Path(out).glob("*")):
        raise InputError(out, "this folder is not empty", "Choose a new one")
    rng, rows = np.random.default_rng(seed), []
    shared, of_patients = rng.normal(size=(2, _NETWORKS, _REGIONS))
    names = [f"region{number + 1}" for number in range(_REGIONS)]
    with output_folder(out, []) as folder:
        for index in range(_PEOPLE):
            person, is_patient, motion = f"sub-{index + 1:02}", index % 2, rng.uniform(0.05, 0.4)
            loadings = shared + is_patient * of_patients + 0.6 * rng.normal(size=shared.shape)
            for run in range(1, _RUNS + 1):
                series = rng.normal(size=(_TIME_POINTS, _NETWORKS)) @ loadings
                series += rng.normal(size=series.shape)
                series += 10 * noise * motion * rng.normal(size=(_TIME_POINTS, 1))
                write_table(folder / (name := f"{person}_run-{run}.tsv"), names, series.tolist())
                about = {"group": ("control", "patient")[is_patient], "mean_fd": motion}
                rows.append(
                    {"participant_id": person, "run": run, "path": name, "tr": _TR, **about}
                )
        write_rows(folder / RUNS_TABLE, rows)
    return Path(out, RUNS_TABLE)
