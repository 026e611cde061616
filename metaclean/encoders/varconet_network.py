"""VarCoNet's network: instance norm, 1D CNN, Transformer, and a cosine connectome."""

from typing import cast

import torch
from torch import Tensor, nn

from metaclean.core.options.encoders import VarCoNetSettings

N_KERNELS = 16


def instance_norm(series: Tensor, lengths: Tensor) -> Tensor:
    """Standardise each region of runs x frames x regions over its real frames; zero the padding."""
    real = _real(lengths, series.shape[1])[..., None]
    counts = lengths[:, None, None]
    series = torch.where(real, series, 0)
    centred = (series - series.sum(1, keepdim=True) / counts) * real
    return centred * torch.rsqrt(centred.square().sum(1, keepdim=True) / counts + 1e-5)


def cosine_connectome(gram: Tensor) -> Tensor:
    """Cosine similarities between regions, from their inner products (runs x regions x regions)."""
    scale = torch.rsqrt(gram.diagonal(dim1=1, dim2=2).clamp_min(1e-12))
    return gram * scale[:, :, None] * scale[:, None, :]


def upper_triangle(matrices: Tensor) -> Tensor:
    size = matrices.shape[-1]
    rows, columns = torch.triu_indices(size, size, 1, device=matrices.device)
    return matrices.flatten(1).index_select(1, rows * size + columns)


def _real(lengths: Tensor, padded_length: int) -> Tensor:
    return torch.arange(padded_length, device=lengths.device) < lengths[:, None]


class VarCoNetNetwork(nn.Module):
    """Tokens are time steps, and the Transformer is as wide as the atlas.

    Padding is known from ``lengths`` alone, so neither its amount nor its values change a result.
    """

    whitener: Tensor  # mixes the regions before the convolution
    reference: Tensor  # the training runs' mean correlation matrix

    def __init__(self, n_regions: int, settings: VarCoNetSettings) -> None:
        super().__init__()
        self.register_buffer("whitener", torch.eye(n_regions))
        self.register_buffer("reference", torch.eye(n_regions))
        use_cnn = settings.ablation != "no-cnn"
        self.kernel, self.stride = (settings.kernel, settings.stride) if use_cnn else (1, 1)
        self.convolution = nn.Conv1d(1, N_KERNELS, self.kernel, self.stride) if use_cnn else None
        n_layers = 0 if settings.ablation == "no-transformer" else settings.layers
        n_tokens = (settings.max_frames - self.kernel) // self.stride + 1
        self.positions = nn.Parameter(torch.zeros(n_tokens, n_regions)) if n_layers else None
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                n_regions, settings.heads, settings.feedforward, settings.dropout, batch_first=True
            )
            for _ in range(n_layers)
        )

    def tokens(self, series: Tensor, lengths: Tensor) -> Tensor:
        """Runs x tokens x regions, zero at each token that overlaps the padding."""
        tokens = instance_norm(series, lengths) @ self.whitener
        if self.convolution is not None:
            # The mean of the kernels' outputs is the output of their mean, at 1/16 of the cost.
            kernel = self.convolution.weight.mean((0, 1))
            taps = tokens.unfold(1, self.kernel, self.stride)
            bias = cast(Tensor, self.convolution.bias).mean()
            tokens = (taps * kernel).sum(-1) + bias
        real = _real((lengths - self.kernel) // self.stride + 1, tokens.shape[1])
        if self.positions is not None:
            tokens = tokens + self.positions[: tokens.shape[1]]
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=~real)
        return torch.where(real[..., None], tokens, 0)

    def gram(self, series: Tensor, lengths: Tensor) -> Tensor:
        tokens = self.tokens(series, lengths)
        return tokens.mT @ tokens

    def forward(self, series: Tensor, lengths: Tensor) -> Tensor:
        return upper_triangle(cosine_connectome(self.gram(series, lengths)))
