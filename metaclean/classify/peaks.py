"""Measures of a map around its highest voxels, which say the same of a small source as of a large
one: is it a blob, a tube or a sheet, and does it follow an edge of the mean image?"""

import numpy as np

N_PEAK_MEASURES = 45
_COUNTS = (12, 150)  # the summit, and the bulk of a typical source
_REACH = 3
_OFFSETS = np.array(list(np.ndindex(*[2 * _REACH + 1] * 3))) - _REACH
_SQUARED = (_OFFSETS**2).sum(axis=1)
_RINGS = np.array([_SQUARED == 1, (_SQUARED > 1) & (_SQUARED < 4), (_SQUARED > 3) & (_SQUARED < 9)])
_NEAR = _OFFSETS[_SQUARED <= 3]
# Least squares for a quadric through the 27 nearest voxels: its rows give the Hessian.
_PAIRS = (_NEAR[:, :, None] * _NEAR[:, None]).reshape(-1, 9) / 2
_TO_HESSIAN = np.linalg.pinv(np.column_stack([_PAIRS, _NEAR, np.ones(len(_NEAR))]))[:9]


def peak_measures(anatomy: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """(components, N_PEAK_MEASURES), from the network's ``anatomy`` and ``maps``."""
    brain, mean = np.pad(anatomy, [(0, 0), *[(_REACH, _REACH)] * 3])
    edges = np.array(np.gradient(mean)).reshape(3, -1)
    strides = np.array([brain[0].size, brain.shape[2], 1])
    places = np.indices(brain.shape).reshape(3, -1).T - (np.array(brain.shape) - 1) / 2
    inside = np.flatnonzero(np.pad(anatomy[0] > 0.05 * anatomy[0].max(), _REACH))
    brain, mean = brain.ravel(), mean.ravel()
    z = np.pad(3 * np.sinh(maps[:, 0]), [(0, 0), *[(_REACH, _REACH)] * 3]).reshape(len(maps), -1)
    total_energy = np.einsum("ij,ij->j", z, z)

    def around(values: np.ndarray, top: np.ndarray) -> list[float]:
        heights = np.maximum(values[top], 0) + 1
        weights = heights**2 / (heights**2).sum()
        box, near = top[:, None] + _OFFSETS @ strides, top[:, None] + _NEAR @ strides
        relative = values[box] / heights[:, None]
        hessians = (values[near] / heights[:, None] @ _TO_HESSIAN.T).reshape(-1, 3, 3)
        # Motion leaves the mean image's gradient as its map.
        along_edges = np.einsum("ij,kij->ik", values[near], edges[:, near])
        scale = np.sqrt((values[near] ** 2).sum(axis=1) * (edges[:, near] ** 2).sum(axis=(0, 2)))
        each = np.column_stack(
            [
                relative @ (_RINGS / _RINGS.sum(axis=1, keepdims=True)).T,
                relative.min(axis=1),
                np.arcsinh(values[box].min(axis=1)),
                np.linalg.eigvalsh(hessians),
                np.diagonal(hessians, axis1=1, axis2=2),
                np.linalg.norm(along_edges, axis=1) / (scale + 1e-3),
                np.linalg.norm(edges[:, top], axis=0),
                mean[near].min(axis=1),
                mean[top] - mean[near].mean(axis=1),
                brain[box].mean(axis=1),
                np.log1p(np.maximum(total_energy[top] - values[top] ** 2, 0) / len(z)),
                np.abs(places[top, 0]) < 1.6,
                np.linalg.norm(places[top], axis=1) / 20,
                np.log(heights),
            ]
        )
        return [*(weights @ each)]

    def describe(values: np.ndarray) -> list[float]:
        count = min(_COUNTS[-1], len(inside))
        top = inside[np.argpartition(-values[inside], count - 1)[:count]]
        top = top[np.argsort(-values[top])]
        weights = np.maximum(values[top] - values[top[-1]], 0) + 1e-3
        folded = np.column_stack([np.abs(places[top, 0]), places[top, 1:]])
        spread = np.linalg.eigvalsh(np.cov(folded.T, aweights=weights, ddof=0))
        distance = np.linalg.norm(folded - folded[0], axis=1)
        closeness = [np.average(distance < radius, weights=weights) for radius in (2.5, 6)]
        parts = [value for count in _COUNTS for value in around(values, top[:count])]
        return [*parts, *np.log(spread + 0.2), *closeness]

    return np.array([describe(values) for values in z], np.float32)
