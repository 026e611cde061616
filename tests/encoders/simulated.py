"""Small cohorts in which each person, class and site has connectivity of its own."""

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.io.tables import write_table

SMALL = {
    "varconet": {"steps": 3, "feedforward": 8, "min_frames": 20, "max_frames": 40},
    "hfmca": {"steps": 3, "width": 8, "position_width": 2, "projection": 4, "walk_steps": 4},
}


def make_cohort(n_people=8, n_runs=2, n_regions=8, n_frames=60, effect=1.0, prefix="p", seed=0):
    """In patients, region 2 follows region 1 by ``effect``."""
    rng = np.random.default_rng(seed)
    rows = [(person, run) for person in range(n_people) for run in range(n_runs)]
    mixings = np.eye(n_regions) + rng.normal(0, 0.2, (n_people, n_regions, n_regions))
    mixings[1::2, 0, 1] += effect
    return Cohort(
        participant_ids=tuple(f"{prefix}{person}" for person, _ in rows),
        runs=tuple(str(run + 1) for _, run in rows),
        trs=np.full(len(rows), 1.5),
        regions=tuple(f"area{region + 1}" for region in range(n_regions)),
        series=tuple(rng.normal(size=(n_frames, n_regions)) @ mixings[p] for p, _ in rows),
        columns={
            "diagnosis": tuple(("control", "ASD")[person % 2] for person, _ in rows),
            "site": tuple(("north", "south")[person // 2 % 2] for person, _ in rows),
        },
    )


def write_cohort(cohort, folder):
    rows = []
    for row, (person, run) in enumerate(zip(cohort.participant_ids, cohort.runs, strict=True)):
        write_table(folder / f"{person}_{run}.tsv", cohort.regions, cohort.series[row])
        others = [cells[row] for cells in cohort.columns.values()]
        rows.append([person, run, f"{person}_{run}.tsv", cohort.trs[row], *others])
    write_table(folder / "runs.tsv", ["participant_id", "run", "path", "tr", *cohort.columns], rows)
    return folder / "runs.tsv"


def flags(method):
    return [f"--{name.replace('_', '-')}={value}" for name, value in SMALL[method].items()]
