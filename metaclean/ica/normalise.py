"""Centring and variance normalisation, a block of voxels at a time: the run is never copied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

_BLOCK_VOXELS = 4096
_SIGNAL_COMPONENTS = 30
_SIGNAL_Z = 2.3


@dataclass(frozen=True, eq=False)
class Normalised:
    """Stands for ``(series - mean) * gain``. Voxels with a gain of 0 are left out."""

    series: np.ndarray
    mean: np.ndarray
    gain: np.ndarray

    @property
    def used(self) -> np.ndarray:
        return self.gain > 0

    def blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self.gain), _BLOCK_VOXELS):
            voxels = slice(start, start + _BLOCK_VOXELS)
            block = self.series[:, voxels] - self.mean[voxels]
            block *= self.gain[voxels]
            yield block

    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, descending, and eigenvectors of the covariance between volumes."""
        n_volumes, n_voxels = len(self.series), self.used.sum()
        products, sums = np.zeros((n_volumes, n_volumes)), np.zeros(n_volumes)
        for block in self.blocks():
            products += block @ block.T
            sums += block.sum(axis=1)
        values, vectors = np.linalg.eigh(products / n_voxels - np.outer(sums, sums) / n_voxels**2)
        # A fixed sign keeps the seeded start the same across BLAS builds and thread counts.
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_volumes)])
        return np.maximum(values[::-1], 0), vectors[:, ::-1]

    def project(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's scores on ``axes``, as (axes, voxels), and its sum of squares."""
        rows = np.ascontiguousarray(axes.T, np.float32)
        scores = np.empty((len(rows), len(self.gain)), np.float32)
        squares = np.empty(len(self.gain), np.float32)
        for index, block in enumerate(self.blocks()):
            voxels = slice(index * _BLOCK_VOXELS, (index + 1) * _BLOCK_VOXELS)
            scores[:, voxels] = rows @ block
            squares[voxels] = column_squares(block)
        return scores, squares


def column_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values)


def normalise(series: np.ndarray) -> Normalised:
    """Scale each voxel by the SD of what its strongest principal components leave unexplained."""
    spread = np.ptp(series, axis=0)
    varies = spread > 0
    # Working in units of the typical spread makes every floor below independent of scaling.
    gain = varies / np.median(spread[varies])
    centred = Normalised(series, series.mean(axis=0, dtype=float).astype("f4"), gain.astype("f4"))

    values, vectors = centred.principal_axes()
    n_axes = min(_SIGNAL_COMPONENTS, len(series) - 1)
    scores, squares = centred.project(vectors[:, :n_axes])
    scores[np.abs(scores) < _SIGNAL_Z * np.sqrt(values[:n_axes, None])] = 0
    residual = np.maximum(squares - column_squares(scores), 1e-5 * squares)
    noise_sd = np.sqrt(residual / (len(series) - 1))
    usable = noise_sd > 1e-3 * np.median(noise_sd[varies])
    gain = np.divide(centred.gain, noise_sd, out=np.zeros_like(noise_sd), where=usable)
    return replace(centred, gain=gain)
