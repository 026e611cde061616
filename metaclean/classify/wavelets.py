"""A bank of Morlet wavelets whose frequencies are learned."""

import math

import torch
from torch import Tensor, nn

from metaclean.classify.inputs import SAMPLE_SECONDS

LOWEST_HZ, HIGHEST_HZ = 0.008, 0.45
CYCLES = 5.0  # the angular frequency times the SD of the envelope


class MorletBank(nn.Module):
    """Filters by FFT, so that a slow wavelet can be as long as it needs to be."""

    def __init__(self, n_filters: int = 24, pooling: int = 4) -> None:
        super().__init__()
        self.pooling = pooling
        self.log_hz = nn.Parameter(
            torch.linspace(math.log(LOWEST_HZ), math.log(HIGHEST_HZ), n_filters)
        )

    def power(self, series: Tensor) -> Tensor:
        """(batch, time) -> (batch, filters, time). A sine of amplitude a gives a² at its filter."""
        hz = torch.fft.fftfreq(
            series.shape[-1], SAMPLE_SECONDS, dtype=series.dtype, device=series.device
        )
        exponent = -0.5 * (CYCLES * (hz / self.log_hz.exp()[:, None] - 1)) ** 2
        gain = 2 * exponent.clamp_min(-30).exp()  # the floor avoids slow denormal numbers
        analytic = torch.fft.ifft(torch.fft.fft(series)[:, None] * gain)
        return analytic.real**2 + analytic.imag**2

    def forward(self, series: Tensor) -> Tensor:
        """The log-power image, as (batch, 1, filters, time / pooling)."""
        pooled = self.power(series).unflatten(-1, (-1, self.pooling)).mean(-1)
        return (0.5 * torch.log(pooled + 0.01) + 1)[:, None]
