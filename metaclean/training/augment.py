"""Random changes that another head, scanner or pipeline would make, and no label depends on."""

import torch
from torch import Tensor
from torch.nn import functional as F

from metaclean.classify.inputs import GRID_MM, GRID_SHAPE, SAMPLE_SECONDS

_LEAK_CHANCE = 0.6


class _Dice:
    """One draw per item of a batch, shaped to broadcast over it."""

    def __init__(self, like: Tensor) -> None:
        self.shape, self.device = (len(like), *[1] * (like.ndim - 1)), like.device

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.shape, device=self.device).uniform_(low, high)

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(0, 1) < probability).float()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.shape[0], *shape, device=self.device)


def _interpolated(coarse: Tensor) -> Tensor:
    """Spread values on a coarse, cubic lattice over the grid."""
    knots = torch.arange(coarse.shape[-1], device=coarse.device)
    points = [torch.linspace(0, len(knots) - 1, n, device=coarse.device) for n in GRID_SHAPE]
    return _along_axes(coarse, *[(1 - (p[:, None] - knots).abs()).clamp_min(0) for p in points])


def _along_axes(volumes: Tensor, along_x: Tensor, along_y: Tensor, along_z: Tensor) -> Tensor:
    planes = along_y @ (volumes @ along_z.T)
    return (along_x @ planes.flatten(3)).unflatten(3, GRID_SHAPE[1:])


def _blurred(volumes: Tensor) -> Tensor:
    def kernel(size: int) -> Tensor:
        index = torch.arange(size, device=volumes.device)
        return (2 - (index[:, None] - index).abs()).clamp_min(0) / 4

    return _along_axes(volumes, *map(kernel, GRID_SHAPE))


def _warp(volumes: Tensor) -> Tensor:
    """Turn, stretch, shift, bend and mirror. Nearest neighbours keep the maps sharp."""
    dice, device = _Dice(volumes), volumes.device
    pitch, roll, yaw = 0.16 * dice.normal(), 0.06 * dice.normal(), 0.06 * dice.normal()
    zero = torch.zeros_like(pitch)
    skew = torch.stack([zero, -yaw, roll, yaw, zero, -pitch, -roll, pitch, zero], 1).view(-1, 3, 3)
    turn = torch.eye(3, device=device) + skew + skew @ skew / 2
    stretch = (0.06 * dice.normal(1) + 0.04 * dice.normal(3) - 0.02).exp()
    stretch[:, 0] *= dice.normal().sign()
    # The move is worked out on a coarse lattice, in mm, and interpolated from there.
    axes = [torch.linspace(-1, 1, 5, device=device) * (n - 1) / 2 * GRID_MM for n in GRID_SHAPE]
    lattice = torch.stack(torch.meshgrid(*axes, indexing="ij")).flatten(1)
    moved = (turn * stretch[:, None]) @ lattice + 4 * dice.normal(3, 1) + 2.5 * dice.normal(3, 125)
    # Indexing is four times as fast as grid_sample. What lies outside reads a border of zeros.
    points = _interpolated(((moved + lattice[:, -1:]) / GRID_MM + 1).unflatten(2, (5, 5, 5)))
    index = torch.zeros_like(points[:, :1])
    for along_axis, size in zip(points.round_().split(1, 1), GRID_SHAPE, strict=True):
        index.mul_(size + 2).add_(along_axis.clamp_(0, size + 1))
    sources = index.long().flatten(2).expand(-1, volumes.shape[1], -1)
    return F.pad(volumes, [1] * 6).flatten(2).gather(2, sources).view_as(volumes)


def _asinh(values: Tensor) -> Tensor:
    """Several times as fast as torch's own, which is not vectorised."""
    return values.square().add_(1).sqrt_().add_(values).log_()


def augment_volumes(stored: Tensor, steps: Tensor) -> Tensor:
    """``stored`` is (n, 4, x, y, z): map, peaks, brain and mean, in ``steps`` per unit.

    They come back in those units, channels-last.
    """
    volumes = _warp(stored).float().div_(steps)
    soft = volumes[: len(volumes) // 3]
    soft.lerp_(_blurred(soft), _Dice(soft).uniform(0.2, 1))
    z, peaks, brain, mean = volumes.split(1, 1)
    dice, grown = _Dice(z), z.exp()

    z = grown.sub_(grown.reciprocal()).mul_(dice.uniform(-0.45, 0.35).exp() / 2)  # from sinh
    noise = torch.randn(GRID_SHAPE, device=z.device) * (dice.chance(0.4) * dice.uniform(0, 0.3))
    z.addcmul_(noise, brain)
    z *= z.abs().gt_(dice.chance(0.1) * dice.uniform(0.5, 1.0))  # as in a thresholded map
    peaks *= dice.uniform(-0.6, 0.45).exp()
    # Tissue contrast runs from strong to absent or reversed, with the TR and the flip angle.
    mean.lerp_(brain, dice.uniform(-0.6, 0.6) + 0.7 * dice.chance(0.1)).clamp_min_(0)
    mean *= _interpolated((0.12 * dice.normal(1, 4, 4, 4)).exp())

    height = torch.linspace(-1, 1, GRID_SHAPE[2], device=z.device)
    above_floor = height >= dice.chance(0.12) * dice.uniform(0.2, 0.6) - 1
    below_top = height <= 1 - dice.chance(0.12) * dice.uniform(0.2, 0.45)
    in_mask = _blurred(brain).ge_(dice.chance(0.25) * dice.uniform(0.3, 0.75) - 1e-6)
    kept = in_mask.mul_((above_floor & below_top).float())
    result = torch.empty_like(volumes, memory_format=torch.channels_last_3d)
    for channel, values in enumerate((_asinh(z), peaks, brain, mean)):
        torch.mul(values, kept, out=result[:, channel : channel + 1])
    return result


def augment_series(series: Tensor, n_maps: int) -> Tensor:
    """``series`` is (n, 2, time); the first ``n_maps`` also have a map."""
    dice, course = _Dice(series), series[:, :1]
    # Noise rides on real networks and slow waves on artefacts, so a clear map has to prevail.
    leak = dice.chance(_LEAK_CHANCE) * dice.uniform(0.3, 1)
    leak[n_maps:] = 0
    stranger = course[torch.randperm(len(course), device=course.device)]
    course = (1 - leak**2).sqrt() * course + leak * stranger
    hz = torch.fft.rfftfreq(series.shape[-1], SAMPLE_SECONDS, device=series.device)
    gain = ((hz + 0.02) / 0.08) ** (dice.chance(0.3) * dice.uniform(-0.15, 0.15))
    gain = gain * (hz >= dice.chance(0.2) * dice.uniform(0.004, 0.012))
    drift = torch.fft.rfft(torch.randn_like(course)) * (hz < 0.004) * (hz > 0) * 11
    spectrum = torch.fft.rfft(course) * gain + drift * dice.chance(0.15) * dice.uniform(0, 0.8)
    course = torch.fft.irfft(spectrum, series.shape[-1])
    return torch.cat([course / course.std(-1, keepdim=True).clamp_min(1e-3), series[:, 1:]], 1)
