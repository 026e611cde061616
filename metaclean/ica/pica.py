"""From a run to its components."""

from dataclasses import dataclass

import numpy as np

from metaclean.clean.temporal import is_low_passed
from metaclean.core.errors import InputError
from metaclean.core.parallel import serial_blas
from metaclean.core.runtime import log
from metaclean.core.structures import Decomposition, Run
from metaclean.ica.consensus import consensus_rotation
from metaclean.ica.mixture import fit_null
from metaclean.ica.normalise import column_squares, normalise
from metaclean.ica.order import estimate_order, independent_voxels

DEFAULT_MAX_COMPONENTS = 200


@dataclass(frozen=True, eq=False)
class IcaFit:
    """``stats`` has the four columns of melodic_ICstats."""

    decomposition: Decomposition
    stats: np.ndarray
    estimated_order: int | None
    iterations: int | None
    converged: bool | None


@serial_blas()
def probabilistic_ica(run: Run, dim: int = 0, seed: int = 0) -> IcaFit:
    """Decompose the ordinary volumes. ``dim`` > 0 fixes the order; ``dim`` < 0 caps it."""
    series = run.ordinary()
    data, n_volumes = normalise(series), len(series)
    values, vectors = data.principal_axes()
    rank = max(1, min(n_volumes - 2, int((values > 1e-6 * values[0]).sum())))
    if dim > rank:
        cause = f"got {dim}, but this run supports at most {rank} components"
        raise InputError("--dim", cause, "Give fewer, or leave it out")
    estimated, order = None, dim
    if dim <= 0:
        is_filtered = is_low_passed(vectors[:, : n_volumes // 8 + 1])
        estimated = estimate_order(values, independent_voxels(series, run.mask), is_filtered)
        order = min(estimated, -dim or DEFAULT_MAX_COMPONENTS, rank)
    log.info("Finding %d components", order)

    whitened, squares = data.project(vectors[:, :order])
    whitened, squares = whitened.compress(data.used, axis=1), squares[data.used]
    residual_sd = np.sqrt(np.maximum(squares - column_squares(whitened), 0) / (n_volumes - 1))
    axis_sd = np.sqrt(values[:order])
    whitened /= axis_sd[:, None].astype(np.float32)
    rotation = consensus_rotation(whitened, seed)

    # Time courses get SD 1, so a map's SD is its share of the variance, which sets the order.
    mixing = vectors[:, :order] * axis_sd @ rotation.matrix
    amplitude = mixing.std(axis=0, ddof=1)
    ranking = np.argsort(-amplitude)
    amplitude = amplitude[ranking]
    maps = (rotation.matrix[:, ranking] * amplitude).T.astype(np.float32) @ whitened
    del whitened
    sign = np.where(maps.max(axis=1) >= -maps.min(axis=1), 1, -1).astype(np.float32)
    maps *= sign[:, None]
    mixing = mixing[:, ranking] / amplitude * sign

    mean, share = data.mean[data.used], 100 * amplitude / amplitude.sum()
    percent = 100 / (data.gain[data.used] * np.where(mean == 0, np.inf, mean))
    extremes = [(change.max(), change.min()) for change in (row * percent for row in maps)]
    stats = np.column_stack([share, share * values[:order].sum() / values.sum(), extremes])

    # The null fit sets each map's scale, so only the voxel's own noise level is needed here.
    maps /= np.where(residual_sd < 0.05, 1, residual_sd)
    null_mean, null_sd = fit_null(maps)
    maps -= null_mean[:, None].astype(np.float32)
    maps /= null_sd[:, None].astype(np.float32)

    padded = run.with_all_volumes(mixing)
    decomposition = Decomposition(maps, padded, mean, run.mask.subset(data.used), run.t_r)
    return IcaFit(decomposition, stats, estimated, rotation.iterations, rotation.converged)
