"""Centring and variance normalisation, a block of voxels at a time: the run is never copied."""

from dataclasses import dataclass, replace

import numpy as np

from metaclean.core.parallel import for_voxels, map_voxels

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

    def _block(self, voxels: slice) -> np.ndarray:
        block = self.series[:, voxels] - self.mean[voxels]
        block *= self.gain[voxels]
        return block

    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, descending, and eigenvectors of the covariance between volumes."""

        def moments(voxels: slice) -> tuple[np.ndarray, np.ndarray]:
            block = self._block(voxels)
            return block @ block.T, block.sum(axis=1)

        n_volumes, n_voxels = len(self.series), self.used.sum()
        products, sums = np.zeros((n_volumes, n_volumes)), np.zeros(n_volumes)
        for block_products, block_sums in map_voxels(moments, len(self.gain)):
            products += block_products
            sums += block_sums
        values, vectors = np.linalg.eigh(products / n_voxels - np.outer(sums, sums) / n_voxels**2)
        # A fixed sign keeps the seeded start the same across LAPACK builds.
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_volumes)])
        return np.maximum(values[::-1], 0), vectors[:, ::-1]

    def project(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's scores on ``axes``, as (axes, voxels), and its sum of squares."""
        rows = np.ascontiguousarray(axes.T, np.float32)
        scores = np.empty((len(rows), len(self.gain)), np.float32)
        squares = np.empty(len(self.gain), np.float32)

        def fill(voxels: slice) -> None:
            block = self._block(voxels)
            scores[:, voxels], squares[voxels] = rows @ block, column_squares(block)

        for_voxels(fill, len(self.gain))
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
