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

    def field(self, channels: int, knots: int) -> Tensor:
        """Normal draws on a coarse lattice, interpolated over the grid."""
        lattice = torch.arange(knots, device=self.device)
        points = [torch.linspace(0, knots - 1, size, device=self.device) for size in GRID_SHAPE]
        tents = [(1 - (along[:, None] - lattice).abs()).clamp_min(0) for along in points]
        return _along_axes(self.normal(channels, knots, knots, knots), *tents)


def _along_axes(volumes: Tensor, along_x: Tensor, along_y: Tensor, along_z: Tensor) -> Tensor:
    planes = along_y @ (volumes @ along_z.T)
    return (along_x @ planes.flatten(3)).unflatten(3, GRID_SHAPE[1:])


def _blurred(volumes: Tensor) -> Tensor:
    def kernel(size: int) -> Tensor:
        index = torch.arange(size, device=volumes.device)
        return (2 - (index[:, None] - index).abs()).clamp_min(0) / 4

    return _along_axes(volumes, *map(kernel, GRID_SHAPE))


def _warp(volumes: Tensor, dice: _Dice) -> Tensor:
    """Turn, stretch, shift, bend and mirror."""
    n, device = len(volumes), volumes.device
    pitch, roll, yaw = 0.16 * dice.normal(), 0.06 * dice.normal(), 0.06 * dice.normal()
    zero = torch.zeros_like(pitch)
    skew = torch.stack([zero, -yaw, roll, yaw, zero, -pitch, -roll, pitch, zero], 1).view(n, 3, 3)
    turn = torch.eye(3, device=device) + skew + skew @ skew / 2
    stretch = (0.06 * dice.normal(1) + 0.04 * dice.normal(3) - 0.02).exp()
    stretch[:, 0] *= dice.normal().sign()
    axes = [(torch.arange(size, device=device) - (size - 1) / 2) * GRID_MM for size in GRID_SHAPE]
    position = torch.stack(torch.meshgrid(*axes, indexing="ij")).flatten(1)
    moved = (turn * stretch[:, None]) @ position + 4 * dice.normal(3, 1)
    moved = moved + 2.5 * dice.field(3, 5).flatten(2)
    points = (moved / position[:, -1:]).flip(1).mT.reshape(n, *GRID_SHAPE, 3)
    # Half of the batch stays as sharp as the inputs are at prediction time.
    halves = zip((slice(0, None, 2), slice(1, None, 2)), ("nearest", "bilinear"), strict=True)
    warped = torch.empty_like(volumes)
    for rows, mode in halves:
        warped[rows] = F.grid_sample(volumes[rows], points[rows], mode, align_corners=True)
    return warped


def augment_volumes(volumes: Tensor) -> Tensor:
    """``volumes`` is (n, 4, x, y, z): map, peaks, brain, mean."""
    dice = _Dice(volumes)
    volumes = _warp(volumes, dice)
    blurred = _blurred(volumes)
    volumes.lerp_(blurred, dice.chance(0.3) * dice.uniform(0, 0.8))
    z, peaks, brain, mean = volumes.split(1, 1)

    z = z.sinh() * dice.uniform(-0.45, 0.35).exp()
    z = z + dice.chance(0.4) * dice.uniform(0, 0.3) * torch.randn_like(z) * brain
    z = z * (z.abs() > dice.chance(0.1) * dice.uniform(0.5, 1.0))  # as in a thresholded map
    peaks = peaks.sinh() * dice.uniform(-0.8, 0.6).exp()
    # Tissue contrast runs from strong to absent or reversed, with the TR and the flip angle.
    mean = mean.lerp(brain, dice.uniform(-0.6, 0.6) + 0.7 * dice.chance(0.1)).clamp_min(0)
    mean = mean * (0.12 * dice.field(1, 4)).exp()

    height = torch.linspace(-1, 1, GRID_SHAPE[2], device=volumes.device)
    in_view = (height >= dice.chance(0.25) * dice.uniform(0.2, 0.6) - 1) & (
        height <= 1 - dice.chance(0.12) * dice.uniform(0.2, 0.45)
    )
    in_mask = blurred[:, 2:3] >= dice.chance(0.25) * dice.uniform(0.3, 0.75) - 1e-6
    return torch.cat([z.asinh(), peaks.asinh(), brain, mean], 1).mul_(in_view & in_mask)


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
