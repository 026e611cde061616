"""Sources to plant in a run: activity anywhere in grey matter, and artefacts that resemble it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from metaclean.clean.regressors import standardise
from metaclean.simulate.head import Head
from metaclean.simulate.sources import ARTEFACTS, NETWORKS, Rng, network_map, slow_course

# Rough centres in template mm, in the right hemisphere.
_CENTRES = {
    "deep nuclei": (
        (11, -18, 8), (16, -28, 4), (13, 12, 10), (25, 4, 1), (28, -8, 3), (11, 11, -7),
    ),
    "medial temporal": (
        (23, -4, -19), (27, -16, -18), (29, -30, -8), (25, -32, -17), (35, -42, -20),
    ),
    "orbitofrontal": ((7, 42, -14), (24, 36, -15), (38, 34, -12), (22, 54, -10), (6, 24, -12)),
    "brainstem": ((6, -22, -11), (4, -31, -6), (5, -28, -30), (3, -36, -42)),
}  # fmt: skip
REGIONS = {"cortex": 0.36, "network": 0.1, "cerebellum": 0.14, "deep nuclei": 0.16}
REGIONS |= {"medial temporal": 0.12, "orbitofrontal": 0.08, "brainstem": 0.04}
DESIGNS = {"rest": 0.35, "block": 0.2, "rapid": 0.45}
_TICK_SECONDS, _RESPONSE_SECONDS = 0.25, 32


@dataclass(frozen=True, eq=False)
class Source:
    """``values`` (voxels,) peak near 1, and ``course`` has an SD of 1.

    ``place`` is one of ``REGIONS`` or ``ARTEFACTS``.
    """

    values: np.ndarray
    course: np.ndarray
    place: str
    design: str
    is_signal: bool


def pick(shares: dict[str, float], rng: Rng) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def neural_course(rng: Rng, design: str, n_volumes: int, t_r: float) -> np.ndarray:
    """A task's haemodynamic response over some spontaneous activity, or that activity alone."""
    course = slow_course(rng, n_volumes, t_r)
    if design != "rest":
        evoked = _evoked(rng, design, n_volumes, t_r)
        course = evoked + rng.choice([0, 0.3, 0.7]) * course
    if rng.random() < 0.25:
        drift = standardise(np.cumsum(np.cumsum(rng.normal(size=n_volumes)) + rng.normal(0, 5)))
        course = standardise(course) + rng.uniform(0.3, 1.5) * drift
    return standardise(course)


def _evoked(rng: Rng, design: str, n_volumes: int, t_r: float) -> np.ndarray:
    seconds = np.arange(-_RESPONSE_SECONDS, n_volumes * t_r, _TICK_SECONDS)
    if design == "block":
        duration = rng.uniform(6, 35)
        gap = duration * rng.uniform(0.6, 2)
    else:
        duration, gap = rng.uniform(0.3, 3), np.exp(rng.uniform(np.log(2), np.log(12)))
    regularity = rng.choice([1.5, 4, 15, 200], p=(0.25, 0.3, 0.35, 0.1))
    intervals = duration + rng.gamma(regularity, gap / regularity, len(seconds))
    onsets = seconds[0] + np.cumsum(intervals) - intervals[0]
    latest = np.searchsorted(onsets, seconds + 1e-6) - 1
    gains = rng.lognormal(0, rng.uniform(0, 0.4), len(onsets))
    stimulus = (seconds - onsets[latest] < duration) * gains[latest]
    lags = np.arange(0, _RESPONSE_SECONDS, _TICK_SECONDS) / rng.uniform(0.75, 1.2)
    response = stats.gamma.pdf(lags, 6) - rng.uniform(0, 0.35) * stats.gamma.pdf(lags, 15)
    evoked = np.convolve(stimulus, response)[: len(seconds)]
    return standardise(np.interp(np.arange(n_volumes) * t_r, seconds, evoked))


def _patches(head: Head, rng: Rng, region: str) -> np.ndarray:
    """(voxels,): a few round or elongated patches of ``region``, on one side or both."""
    position = np.stack([head.mask.pick(axis) for axis in head.position], axis=1)
    grey, (x, y, z) = head.mask.pick(head.grey), position.T
    if region in _CENTRES:
        centres = rng.permutation(_CENTRES[region])[: rng.choice([1, 1, 2, 3])]
        centres, widest = centres + rng.normal(0, 2, centres.shape), 7.5
    else:
        below_tentorium = (y < -42) & (z < -22 + 12 * (np.abs(x) < 15))
        eligible = (grey > 0.5) & (below_tentorium == (region == "cerebellum"))
        if not eligible.any():
            return np.zeros_like(grey)
        centres, widest = rng.choice(position[eligible], rng.choice([1, 1, 2, 2, 3, 5])), 13
    width = np.exp(rng.uniform(np.log(3.2), np.log(widest)))
    other_side = rng.choice([0, rng.uniform(0.3, 1), 1], p=(0.45, 0.3, 0.25))
    side, sharpness = rng.choice([-1, 1]), rng.choice([1, 1, 2])
    patches = np.zeros_like(grey)
    for centre in centres:
        shape = (np.eye(3) + rng.normal(0, rng.uniform(0, 0.3), (3, 3))) / width
        strength = rng.uniform(0.6, 1)
        for flip, gain in ((side, 1), (-side, other_side)):
            offsets = (position * np.array([flip, 1, 1], "f4") - np.float32(centre)) @ np.float32(
                shape
            )
            squared = np.einsum("ij,ij->i", offsets, offsets) / 2
            patch = strength * gain * np.exp(-np.minimum(squared**sharpness, 20))
            patches = np.maximum(patches, patch)
    # The template counts much of the thalamus and the brainstem as white matter.
    floor = 1 if region == "brainstem" else rng.choice([0.05, 0.3, 1])
    not_fluid = 1 - head.mask.pick(head.fluid) * (floor < 1)
    return patches * (floor + (1 - floor) * grey) * not_fluid


def neural_source(head: Head, rng: Rng, n_volumes: int, t_r: float) -> Source | None:
    """None if the region that was drawn lies outside the run's field of view."""
    region, design = pick(REGIONS, rng), pick(DESIGNS, rng)
    if region == "network":
        values = head.mask.pick(network_map(head, rng, int(rng.integers(len(NETWORKS)))))
    else:
        grain = head.mask.pick(head.random_field(rng, rng.uniform(1.5, 4)))
        values = _patches(head, rng, region) * np.exp(rng.choice([0, 0.2, 0.45]) * grain)
    values = values * np.clip(head.mask.pick(head.mean) / 400 - 0.75, 0, 1)  # none in dropout
    peak = np.sort(values)[-5]
    if peak < 0.25:
        return None
    return Source(values / peak, neural_course(rng, design, n_volumes, t_r), region, design, True)


def artefact_source(head: Head, rng: Rng, n_volumes: int, t_r: float) -> Source | None:
    """Some follow a neural time course, so that only their place and shape give them away."""
    kind = str(rng.choice(list(ARTEFACTS)))
    make_map, make_course = ARTEFACTS[kind]
    values = head.mask.pick(make_map(head, rng))
    peak = np.percentile(np.abs(values), 99.8)
    if peak < 0.02:
        return None
    # Beside the arteries and the dropout lies grey matter, which a neural course would mimic.
    if kind in ("artery", "dropout") or rng.random() < 0.5:
        design, course = "artefact", standardise(make_course(rng, n_volumes, t_r))
    else:
        design = pick(DESIGNS, rng)
        course = neural_course(rng, design, n_volumes, t_r)
    return Source(values / peak, course, kind, design, False)
