"""A small run of a motor task, with regions to make a connectome from."""

from dataclasses import dataclass, replace

import numpy as np

from metaclean.clean.task import response
from metaclean.core.structures import Run
from metaclean.simulate.run import simulate_run

HAND_AREAS_MM = {"left": (38, -24, 56), "right": (-38, -24, 56)}
AMPLITUDE = 25.0  # at the peak, on a mean of about 1000
_SD_MM, _BLOCK_S, _CYCLE_S = 8, 14, 28
_DUMMY_GAINS = (1.12, 1.06, 1.03)
_REGIONS_PER_SIDE = 10
_MOTION_SD = np.repeat([0.05, 0.001], 3)


@dataclass(frozen=True, eq=False)
class TaskSimulation:
    """``events`` are onset, duration and condition. ``regions`` has each voxel's code, from 1.

    ``motion`` is three translations in mm, then three rotations in radians.
    """

    run: Run
    events: list[tuple[int, int, str]]
    regions: np.ndarray
    names: list[str]
    motion: np.ndarray


def simulate_task_run(seed: int = 0) -> TaskSimulation:
    rest = simulate_run(seed, n_volumes=120, voxel_mm=5, n_networks=6, n_artefacts=8)
    run, rng = rest.run, np.random.default_rng(seed)
    run.series[:] += rest.part(signal=True)  # twice as strong, to be found in so short a run
    n_volumes, grid = len(run.series), run.mask.grid
    indices = run.mask.voxel_indices()
    places = indices @ grid.affine[:3, :3].T + grid.affine[:3, 3]

    onsets = range(_BLOCK_S, int(n_volumes * run.t_r) - _BLOCK_S, _CYCLE_S)
    events = [(onset, _BLOCK_S, [*HAND_AREAS_MM][n % 2]) for n, onset in enumerate(onsets)]
    for condition, centre in HAND_AREAS_MM.items():
        blocks = np.array([(onset, length, 1) for onset, length, own in events if own == condition])
        blob = np.exp(-((places - centre) ** 2).sum(axis=1) / (2 * _SD_MM**2))
        run.series[:] += AMPLITUDE * np.outer(response(blocks, n_volumes, run.t_r), blob)
    run.series[: len(_DUMMY_GAINS)] *= np.array(_DUMMY_GAINS)[:, None]

    # Each voxel joins the nearest of some random centres, which both hemispheres share.
    mirrored = np.column_stack([abs(places[:, 0]), places[:, 1:]])
    centres = rng.choice(mirrored, _REGIONS_PER_SIDE, replace=False)
    nearest = ((mirrored[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    regions = 1 + nearest + _REGIONS_PER_SIDE * (places[:, 0] > 0)
    names = [f"{side}{n + 1:02}" for side in "LR" for n in range(_REGIONS_PER_SIDE)]

    moves = np.outer(rest.courses[:, rest.kinds.index("motion")], rng.normal(size=6))
    motion = _MOTION_SD * (moves + 0.2 * rng.normal(size=moves.shape))
    return TaskSimulation(
        replace(run, dummy_scans=len(_DUMMY_GAINS)), events, regions, names, motion
    )
