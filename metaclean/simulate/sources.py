"""The maps and time courses of brain networks and of the usual artefacts."""

from collections.abc import Callable, Sequence

import numpy as np

from metaclean.clean.regressors import standardise
from metaclean.simulate.head import Head

Rng = np.random.Generator

# Rough centres in template mm; each is mirrored to the other hemisphere.
NETWORKS = (
    ((6, -52, 28), (4, 52, 4), (46, -64, 32)),  # default mode
    ((8, -82, 6), (14, -66, 4)),  # medial visual
    ((34, -86, 2), (44, -70, -6)),  # lateral visual
    ((38, -24, 56), (6, -18, 56)),  # sensorimotor
    ((56, -8, 30),),  # face motor
    ((54, -22, 8), (60, -34, 10)),  # auditory
    ((38, 18, 2), (4, 22, 36), (32, 48, 24)),  # salience
    ((26, -60, 52), (28, -4, 56), (42, -36, 46)),  # dorsal attention
    ((44, 22, 34), (44, -54, 46), (60, -42, -10)),  # frontoparietal
    ((50, 26, 2), (56, -40, 2)),  # language
    ((26, -64, -30),),  # cerebellum
    ((24, 4, 2), (12, 12, 8)),  # striatum
    ((8, -68, 42),),  # precuneus
    ((26, 54, 10),),  # frontal pole
)
_SINUSES = (
    (
        (0, 60, 34),
        (0, 30, 62),
        (0, -15, 77),
        (0, -55, 72),
        (0, -85, 44),
        (0, -99, 5),
        (0, -92, -18),
    ),
    ((0, -92, -18), (30, -86, -22), (52, -60, -27), (50, -42, -42)),
    ((0, -28, 6), (0, -46, 6), (0, -66, -2), (0, -90, -16)),
)
_ARTERIES = (
    ((0, -26, -50), (0, -12, -30), (0, -8, -18), (16, -20, -14), (22, -34, -6)),
    ((12, 2, -20), (32, 8, -18), (42, 6, -8), (44, -12, 4)),
    ((8, 2, -18), (1, 18, -10), (1, 34, 6), (1, 22, 26)),
)


def near(head: Head, points: np.ndarray, sigma_mm: float) -> np.ndarray:
    position = head.position[:, head.mask.volume].T
    squared = (position**2).sum(axis=1)[:, None] - 2 * position @ points.T + (points**2).sum(axis=1)
    volume = np.zeros_like(head.mean)
    volume[head.mask.volume] = np.exp(-np.minimum(squared.min(axis=1) / (2 * sigma_mm**2), 20))
    return volume


def network_map(head: Head, rng: Rng, index: int) -> np.ndarray:
    """Patches of grey matter: a well-known network, or random ones once those run out."""
    if index < len(NETWORKS):
        centres = np.array(NETWORKS[index]) + rng.normal(0, 3, (len(NETWORKS[index]), 3))
    else:
        cortex = head.position[:, (head.grey > 0.7) & (head.position[2] > -10)].T
        centres = rng.choice(cortex, rng.integers(1, 4))
    sides = rng.permutation([1, rng.choice([1, 0.9, 0.7, 0.2])])
    patches = sum(
        gain * near(head, centres * [side, 1, 1], rng.uniform(7, 14))
        for side, gain in zip((1, -1), sides, strict=True)
    )
    return patches * head.grey**2 * np.exp(0.55 * head.random_field(rng, rng.uniform(2.5, 5)))


def _motion_map(head: Head, rng: Rng) -> np.ndarray:
    """What a small rigid shift, varying a little across the head, does to the mean image."""
    shift = rng.normal(size=(3, 1, 1, 1)) + np.cross(rng.normal(0, 0.02, 3), head.position, axis=0)
    change = (np.array(np.gradient(head.mean / 1000)) * shift).sum(axis=0)
    return change * np.exp(rng.uniform(0.3, 0.9) * head.random_field(rng, 25))


def _rim_map(head: Head, rng: Rng) -> np.ndarray:
    rim = np.exp(-((head.depth / rng.uniform(2, 4)) ** 2)) * np.minimum(head.mean / 400, 1)
    return rim * np.maximum(head.random_field(rng, rng.uniform(12, 30)), -0.3) ** 3


def _vessel_map(head: Head, rng: Rng, paths: Sequence[Sequence[Sequence[int]]]) -> np.ndarray:
    path = np.array(paths[int(rng.integers(len(paths)))], np.float64)
    points = np.linspace(path[:-1], path[1:], 8).reshape(-1, 3) + rng.normal(0, 1.5, 3)
    both_sides = np.vstack([points, points * [-1, 1, 1]]) if rng.random() < 0.7 else points
    texture = 1 + rng.uniform(0.3, 1.2) * head.random_field(rng, rng.uniform(1.5, 5))
    return near(head, both_sides, rng.uniform(1.5, 3)) * texture


def _ventricle_map(head: Head, rng: Rng) -> np.ndarray:
    central = near(head, np.array([[0, -10, 15], [0, -40, rng.uniform(-35, 15)]]), 20)
    return central * head.fluid**2 * (head.depth > 10) * (1 + 0.6 * head.random_field(rng, 5))


def _white_matter_map(head: Head, rng: Rng) -> np.ndarray:
    return head.smooth(head.white, 3) ** 4 * np.exp(0.5 * head.random_field(rng, 20))


def _slice_map(head: Head, rng: Rng) -> np.ndarray:
    """Interleaved or multiband slices that brighten together, or a single spiking one."""
    n_slices = head.mean.shape[2]
    period = rng.choice([2, int(rng.integers(6, 14)), n_slices])
    chosen = (np.arange(n_slices) - rng.integers(n_slices // 3, 2 * n_slices // 3)) % period == 0
    return (chosen - chosen.mean()) * head.mean * (0.7 + head.random_field(rng, rng.uniform(6, 30)))


def _dropout_map(head: Head, rng: Rng) -> np.ndarray:
    centres = np.array([[[0, 32, -24]] * 2, [[-48, -14, -36], [48, -14, -36]]][rng.integers(2)])
    return near(head, centres, 12) * (0.6 + head.random_field(rng, 6))


def _coloured(rng: Rng, n_volumes: int, t_r: float, gain: Callable[..., np.ndarray]) -> np.ndarray:
    hz = np.fft.rfftfreq(2 * n_volumes, t_r)
    spectrum = np.fft.rfft(rng.normal(size=2 * n_volumes)) * gain(hz)
    return standardise(np.fft.irfft(spectrum)[:n_volumes])


def slow_course(rng: Rng, n_volumes: int, t_r: float) -> np.ndarray:
    """Spontaneous activity, as the haemodynamic response leaves it."""
    knee = rng.uniform(0.04, 0.09)
    return _coloured(
        rng, n_volumes, t_r, lambda hz: 1 / (1 + (hz / knee) ** 3) / (hz + 0.02) ** 0.3
    )


def _pulse_course(rng: Rng, n_volumes: int, t_r: float) -> np.ndarray:
    """The heartbeat or breathing, aliased by the TR."""
    hz = rng.choice([1.1, 1.1, 0.3]) * (
        rng.uniform(0.85, 1.15) + 0.06 * slow_course(rng, n_volumes, t_r)
    )
    return np.sin(2 * np.pi * np.cumsum(hz) * t_r) + 0.3 * rng.normal(size=n_volumes)


def _jerky_course(rng: Rng, n_volumes: int, t_r: float) -> np.ndarray:
    """Drift, steps and spikes."""
    jerks = rng.standard_t(1.8, n_volumes)
    parts = standardise(
        np.column_stack([np.cumsum(jerks), jerks, _pulse_course(rng, n_volumes, t_r)])
    )
    return parts @ (rng.uniform(0.1, 1, 3) * [1, 1, 0.5])


def _mixed_course(rng: Rng, n_volumes: int, t_r: float) -> np.ndarray:
    return rng.uniform(0, 1.5) * slow_course(rng, n_volumes, t_r) + _pulse_course(
        rng, n_volumes, t_r
    )


ARTEFACTS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "motion": (_motion_map, _jerky_course),
    "artery": (lambda head, rng: _vessel_map(head, rng, _ARTERIES), _pulse_course),
    "rim": (_rim_map, _jerky_course),
    "vein": (lambda head, rng: _vessel_map(head, rng, _SINUSES), _mixed_course),
    "slices": (_slice_map, _jerky_course),
    "ventricles": (_ventricle_map, _mixed_course),
    "dropout": (_dropout_map, _jerky_course),
    "white matter": (_white_matter_map, _mixed_course),
}
