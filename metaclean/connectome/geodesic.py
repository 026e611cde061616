"""Affine-invariant distances, ``||log(A^-1/2 B A^-1/2)||``, without finding eigenvalues.

For any x > 0, ``log(x)^2 = 2 * integral over 0 < s < 1 of (g(s) + g(1/s) - g(0)) / s``, where
``g(c) = log((x + c) / (1 + c))``. Summed over the eigenvalues of a matrix, g is a log
determinant, which takes linear time once the matrix is tridiagonal.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import blas, lapack

_BLOCK_SIZE = 16
# With s = t^2, these nodes are good to 1e-7 for eigenvalues between 1/2000 and 2000.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(28)
_T = (_NODES + 1) / 2
_SHIFTS = np.concatenate([_T**2, _T**-2, [0]])
_SHIFT_WEIGHTS = 2 * np.concatenate([_WEIGHTS / _T, _WEIGHTS / _T, [-np.sum(_WEIGHTS / _T)]])


def geodesic_distances(first: Iterable[np.ndarray], second: Iterable[np.ndarray]) -> np.ndarray:
    """Distances between two stacks of well-conditioned matrices, such as correlations plus I.

    They are good to about six digits.

    >>> geodesic_distances(np.eye(4)[None], np.e * np.eye(4)[None]).round(4)
    array([[2.]])
    """
    others = [np.ascontiguousarray(matrix, dtype=np.float32) for matrix in second]
    return np.sqrt([np.maximum(_squared_distances(matrix, others), 0) for matrix in first])


def _squared_distances(matrix: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    size = len(matrix)
    inverse_root, _ = lapack.dtrtri(np.linalg.cholesky(matrix), lower=1)
    whitener = np.asfortranarray(inverse_root, dtype=np.float32)
    diagonals, off_diagonals = np.empty((size, len(others))), np.zeros((size, len(others)))
    for column, other in enumerate(others):
        half = blas.strmm(1, whitener, other.T, lower=1)
        whitened = blas.strmm(1, whitener, half, side=1, lower=1, trans_a=1, overwrite_b=1)
        reduced = lapack.ssytrd(whitened, lower=1, lwork=_BLOCK_SIZE * size, overwrite_a=1)
        diagonals[:, column], off_diagonals[1:, column] = reduced[1:3]
    shifts = _SHIFTS[:, None]
    pivots = np.ones((len(shifts), len(others)))
    product, log_determinants = pivots.copy(), np.zeros_like(pivots)
    for row, (diagonal, off_diagonal) in enumerate(zip(diagonals, off_diagonals, strict=True)):
        pivots = diagonal + shifts - off_diagonal**2 / pivots
        product *= pivots / (1 + shifts)
        if row % 32 == 31 or row == size - 1:  # logarithms are slow, but products overflow
            log_determinants += np.log(product)
            product[:] = 1
    return _SHIFT_WEIGHTS @ log_determinants
