"""A whole run: networks, artefacts and thermal noise on one head."""

from dataclasses import dataclass

import numpy as np

from metaclean.clean.regressors import standardise
from metaclean.core.errors import refuse_negative
from metaclean.core.structures import Run
from metaclean.simulate.head import Head, simulate_head
from metaclean.simulate.sources import ARTEFACTS, network_map, slow_course

_THERMAL_SD = 12.0  # on a mean of about 1000


@dataclass(frozen=True, eq=False)
class Simulation:
    """The run, and its true sources: ``maps`` (sources, voxels), ``courses`` (volumes, sources)."""

    run: Run
    maps: np.ndarray
    courses: np.ndarray
    kinds: list[str]
    head: Head

    @property
    def is_signal(self) -> np.ndarray:
        return np.array(self.kinds) == "network"

    def part(self, signal: bool) -> np.ndarray:
        """What the networks, or else the artefacts, add to the run."""
        chosen = self.is_signal == signal
        return self.courses[:, chosen] @ self.maps[chosen]


def simulate_run(
    seed: int = 0,
    n_volumes: int = 200,
    t_r: float = 2.0,
    voxel_mm: float = 3.5,
    n_networks: int = 10,
    n_artefacts: int = 16,
) -> Simulation:
    refuse_negative("--seed", seed)
    rng = np.random.default_rng(seed)
    head = simulate_head(rng, voxel_mm)
    kinds = ["network"] * n_networks + [
        list(ARTEFACTS)[i % len(ARTEFACTS)] for i in range(n_artefacts)
    ]
    networks = iter(rng.permutation(max(n_networks, 17)))
    maps, courses = [], []
    for kind in kinds:
        if kind == "network":
            volume, make_course, peak = network_map(head, rng, next(networks)), slow_course, 0.9
        else:
            make_map, make_course = ARTEFACTS[kind]
            volume, peak = make_map(head, rng), 1.3
        values = head.mask.pick(volume)
        strongest = np.percentile(np.abs(values), 99.8)
        maps.append(values / strongest * peak * _THERMAL_SD * rng.lognormal(0, 0.35))
        courses.append(standardise(make_course(rng, n_volumes, t_r)))

    true_maps, true_courses = np.array(maps, np.float32), np.array(courses, np.float32).T
    series = rng.standard_normal((n_volumes, len(head.mask)), np.float32)
    series *= _THERMAL_SD
    series += head.mask.pick(head.mean)
    series += true_courses @ true_maps
    return Simulation(Run(series, head.mask, t_r), true_maps, true_courses, kinds, head)
