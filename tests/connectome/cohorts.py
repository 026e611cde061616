"""Small cohorts with known individuality, in memory and on disk."""

import numpy as np

from metaclean.cli import main
from metaclean.connectome.cohort import Cohort


def simulate_cohort(people=6, runs=2, frames=120, regions=10, individuality=0.8, seed=0, tr=2.0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(4, regions))
    ids, labels, series = [], [], []
    for person in range(people):
        loadings = shared + individuality * rng.normal(size=shared.shape)
        for run in range(runs):
            ids.append(f"sub-{person + 1:02}")
            labels.append(str(run + 1))
            series.append(
                rng.normal(size=(frames, 4)) @ loadings + rng.normal(size=(frames, regions))
            )
    names = tuple(f"region{number}" for number in range(1, regions + 1))
    return Cohort(tuple(ids), tuple(labels), np.full(len(ids), tr), names, tuple(series))


def write_cohort(folder, cohort, **columns):
    folder.mkdir(exist_ok=True, parents=True)
    lines = ["\t".join(["participant_id", "run", "path", "tr", *columns])]
    for row, (person, run) in enumerate(zip(cohort.participant_ids, cohort.runs, strict=True)):
        name = f"{person}_{run}.tsv"
        write_series(folder / name, cohort.series[row], cohort.regions)
        cells = [person, run, name, cohort.trs[row], *(own[row] for own in columns.values())]
        lines.append("\t".join(map(str, cells)))
    (folder / "runs.tsv").write_text("\n".join(lines) + "\n")
    return folder / "runs.tsv"


def write_series(path, series, names=()):
    np.savetxt(path, series, delimiter="\t", header="\t".join(names), comments="")


def command(*arguments):
    return main([*map(str, arguments), "-q"])
