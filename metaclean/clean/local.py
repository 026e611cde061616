"""Each component's weight in each voxel, shrunk to 0 wherever the component is not.

Least squares gives k time courses about k/T of any effect, in every voxel, by chance. This fit is
a ridge regression whose penalty differs by component, place and spatial scale, and which leans on
the frequencies that BOLD lacks. docs/methods.md gives the equations.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaclean.clean.regressors import orthonormal_basis
from metaclean.clean.scales import Scales
from metaclean.clean.temporal import filter_columns
from metaclean.core.parallel import for_voxels
from metaclean.core.structures import Mask


class _Prior(NamedTuple):
    """A weight's prior variance is ``gain`` times what it has over ``bar`` squared errors."""

    bar: float
    gain: float


# Activations lie mostly at the middle scale, so it asks for the most evidence.
_PRIORS = [_Prior(1.5, 0.6), _Prior(5, 0.3), _Prior(0.7, 1)]
_PRIOR_WITHOUT_NEIGHBOURS = _Prior(1, 0.2)
_TASK_BAR = 5  # the z² from which a task's effect is set aside
_OWN_SHARE = 0.3  # of the evidence at a point; the rest is its neighbours'
_BOLD_HZ, _BOLD_PENALTY = 0.08, 15
_N_SLOW_PROBES, _N_FAST_PROBES = 24, 8
_SOLVER_STEPS = (8, 20, 30)  # by scale: broad noise is more collinear, and has fewer points
_CACHED_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class LocalModel:
    """What the fit needs of the time courses, which is the same in every space.

    A series times ``readers`` gives its weighted least-squares weights, then random probes of its
    slow and of its fast residual, then the effect of each condition of a task. The probes' two
    sums of squares times ``errors`` are the weights' squared errors and the noise level, and times
    ``task_errors`` the effects'. ``task_leak`` is what a unit of each effect adds to the weights.
    ``basis`` spans the whole model, and ``gram`` is the components' weighted Gram matrix.
    """

    readers: np.ndarray
    errors: np.ndarray
    gram: np.ndarray
    basis: np.ndarray
    shares: np.ndarray
    task_errors: np.ndarray
    task_leak: np.ndarray


def build_local_model(
    courses: np.ndarray,
    shares: np.ndarray,
    confounds: np.ndarray,
    fitted: np.ndarray,
    t_r: float | None,
    task: np.ndarray | None = None,
) -> LocalModel:
    """Arrays but ``shares`` have a row for each volume. With no TR, no frequency is favoured."""
    task = np.empty((len(courses), 0)) if task is None else task
    courses = np.hstack([courses, task])[fitted].astype(float)
    known = np.hstack([np.ones((len(courses), 1)), confounds[fitted]])

    def bold(hz: np.ndarray) -> np.ndarray:
        return 1 / (1 + (hz / _BOLD_HZ) ** 4) if t_r else np.full_like(hz, 0.5)

    def weigh(columns: np.ndarray) -> np.ndarray:
        return filter_columns(columns, t_r or 1, lambda hz: (1 + _BOLD_PENALTY * bold(hz)) ** -0.5)

    weighted, weighted_known = weigh(courses), np.linalg.qr(weigh(known))[0]
    weighted -= weighted_known @ (weighted_known.T @ weighted)
    gram, count = weighted.T @ weighted, len(shares)
    gram += 1e-7 * gram.trace() / len(gram) * np.eye(len(gram))
    inverse, weighted = np.linalg.inv(gram[:count, :count]), weigh(weighted)
    unmixing = weighted[:, :count] @ inverse
    effects = weighted @ np.linalg.inv(gram)[:, count:]
    basis = orthonormal_basis(np.hstack([known, courses]))

    rng, probes, by_band = np.random.default_rng(0), [], []
    bands = (lambda hz: np.sqrt(bold(hz)), lambda hz: np.sqrt(1 - bold(hz)))
    for band, n_probes in zip(bands, (_N_SLOW_PROBES, _N_FAST_PROBES), strict=True):
        probe = filter_columns(rng.normal(size=(len(courses), n_probes)), t_r or 1, band)
        probe -= basis @ (basis.T @ probe)
        probes.append(probe / max(np.linalg.norm(probe), 1e-9))
        by_band.append((filter_columns(np.hstack([unmixing, effects]), t_r or 1, band) ** 2).sum(0))
    errors, task_errors = np.hsplit(np.array(by_band, "f4"), [count])
    # The noise level is the one that gives those errors, on average over the components.
    errors = np.column_stack([errors, (errors / inverse.diagonal()).mean(axis=1)])

    def padded(columns: np.ndarray) -> np.ndarray:
        full = np.zeros((len(fitted), columns.shape[1]), np.float32)
        full[fitted] = columns
        return full

    return LocalModel(
        readers=padded(np.hstack([unmixing, *probes, effects])),
        errors=errors.astype("f4"),
        gram=gram[:count, :count].astype("f4"),
        basis=padded(basis),
        shares=shares.astype("f4"),
        task_errors=task_errors,
        task_leak=(gram[count:, :count] @ inverse).astype("f4"),
    )


def fit_locally(
    model: LocalModel, series: np.ndarray, mask: Mask | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weights to remove, as (removed components, voxels), and what each voxel's cost it.

    That cost is in degrees of freedom: the share of each weight that the ridge lets through,
    summed over components, and averaged over scales by their part in the voxel's residual.
    """
    readings, residual_sd = _read(model, series)
    scales = Scales(mask)
    if len(model.task_leak):
        readings = _set_task_aside(model, readings, scales)
    weights, cost, total = [], 0.0, 1e-20
    by_scale = scales.split(readings)
    del readings  # at the finest scale each of these arrays is as large as the ICA's maps
    for scale in range(len(by_scale)):
        prior = _PRIORS[scale] if mask else _PRIOR_WITHOUT_NEIGHBOURS
        shrunk, lost, variance = _fit_scale(model, by_scale.pop(0), prior, scales, scale)
        weights.append(shrunk)
        spent = scales.at_voxels(np.column_stack([lost * variance, variance]), scale)
        cost, total = cost + spent[:, 0], total + spent[:, 1]
    joined = scales.join(weights)
    joined *= residual_sd[:, None]
    return joined.T, np.asarray(cost / total, np.float32)


def _read(model: LocalModel, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(voxels, readers) in units of each voxel's residual, so that neighbours can be pooled."""
    readings = np.empty((series.shape[1], model.readers.shape[1]), np.float32)
    residual_sd = np.empty(series.shape[1], np.float32)
    fitted = model.basis.any(axis=1)
    stacked = np.hstack([model.readers, model.basis])[fitted]

    def read(voxels: slice) -> None:
        block = series[fitted, voxels]
        block -= block.mean(axis=0)
        values, in_model = np.hsplit(block.T @ stacked, [readings.shape[1]])
        squares = np.einsum("ij,ij->j", block, block)
        unexplained = np.maximum(
            squares - np.einsum("ij,ij->i", in_model, in_model), 1e-5 * squares
        )
        residual_sd[voxels] = np.sqrt(unexplained)
        readings[voxels] = values / np.maximum(residual_sd[voxels, None], 1e-30)

    for_voxels(read, len(readings))
    return readings, residual_sd


def _probe_squares(probes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(probes**2, [0, _N_SLOW_PROBES], axis=1)


def _set_task_aside(model: LocalModel, readings: np.ndarray, scales: Scales) -> np.ndarray:
    """Take the task's effect out of the weights, but only where it is clear.

    Elsewhere that would spare the noise that resembles the task, and add false positives.
    """
    count, n_task = len(model.gram), len(model.task_leak)
    probes, effects = np.hsplit(scales.around(readings[:, count:], 0), [-n_task])
    errors = _probe_squares(probes) @ model.task_errors
    is_clear = 1 - np.minimum(1, _TASK_BAR * errors / (effects**2 + 1e-20)) ** 2
    readings[:, :count] -= (is_clear * readings[:, -n_task:]) @ model.task_leak
    return readings[:, :-n_task]


def _fit_scale(
    model: LocalModel, readings: np.ndarray, prior: _Prior, scales: Scales, scale: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each point of one scale: the weights, the degrees of freedom removed, and the residual.

    The weights are written over ``readings``.
    """
    count, removed = len(model.gram), model.shares > 0

    def squares(values: np.ndarray) -> np.ndarray:
        result = values[:, : count + 2] ** 2
        result[:, count:] = _probe_squares(values[:, count:])
        return result

    nearby = scales.around(squares(readings), scale)
    own_share = _OWN_SHARE if scales.has_neighbours else 1
    lost, steps = np.empty(len(readings), np.float32), _SOLVER_STEPS[scale]

    def solve(points: slice) -> None:
        own = own_share * squares(readings[points])
        pooled = own + (1 - own_share) * nearby[points]
        errors = pooled[:, count:] @ model.errors
        excess = np.maximum(pooled[:, :count] - prior.bar * errors[:, :count], 0)
        rate = prior.gain / (errors[:, count:] + 1e-12)
        weights, held_back = _ridge(model.gram, readings[points, :count], rate * excess, steps)
        # A larger weight also loosens its own penalty, which costs freedom too (Stein, 1981).
        loosening = 2 * own[:, :count] * rate * model.gram.diagonal() * (excess > 0)
        passed = 1 - held_back + loosening * held_back**2
        lost[points] = np.minimum(passed @ model.shares, model.shares.sum())
        readings[points, : removed.sum()] = (weights * model.shares)[:, removed]

    for_voxels(solve, len(readings), _CACHED_VALUES // count + 1)
    return readings[:, : removed.sum()], lost, nearby[:, count:].sum(axis=1)


def _ridge(
    gram: np.ndarray, plain: np.ndarray, variance: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (G + 1/variance) w = G plain in every row at once, by conjugate gradients.

    Also gives the share of each weight that would be held back if no time courses correlated.
    """
    held_back = 1 / (1 + variance * gram.diagonal())
    scale = np.sqrt(variance * held_back)  # gives the system a diagonal of ones
    residual = scale * (plain @ gram)
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->i", residual, residual)
    for _ in range(steps):
        product = (scale * direction) @ gram
        product *= scale
        product += held_back * direction
        step = (size / (np.einsum("ij,ij->i", direction, product) + 1e-20))[:, None]
        solution += step * direction
        residual -= step * product
        previous, size = size, np.einsum("ij,ij->i", residual, residual)
        direction *= (size / (previous + 1e-20))[:, None]
        direction += residual
    return scale * solution, held_back
