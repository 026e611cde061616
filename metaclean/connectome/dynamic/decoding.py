"""Which topics of the literature go with a set of regions, by Neurosynth's ROI association."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from metaclean.connectome.identification import correlate_rows

SPHERE_MM = 6.0
TOP_SHARE = 0.25
SIGNIFICANT_Z = 3.1  # p < 0.001


@dataclass(frozen=True)
class Literature:
    topics: list[str]
    weights: np.ndarray  # studies x topics
    peaks: np.ndarray  # peaks x 3, in MNI millimetres
    peak_studies: np.ndarray  # each peak's row of ``weights``


def active_voxels(
    literature: Literature, regions: np.ndarray, affine: np.ndarray, count: int
) -> np.ndarray:
    """Studies x regions: how many voxels lie within 6 mm of a peak of the study.

    ``regions`` is a volume of indices below ``count``, and -1 outside the atlas.
    """
    reach = np.ceil(SPHERE_MM * np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)).astype(int)
    box = np.indices(tuple(2 * reach + 1)).reshape(3, -1).T - reach
    sphere = box[np.linalg.norm(box @ affine[:3, :3].T, axis=1) <= SPHERE_MM + 1e-6]
    # With this margin, spheres around all peaks that can touch the atlas stay in the array.
    padded = np.pad(regions, np.transpose([2 * reach, 2 * reach]), constant_values=-1)
    centres = (
        np.round(apply_affine(np.linalg.inv(affine), literature.peaks)).astype(int) + 2 * reach
    )
    near = np.all((centres >= reach) & (centres < padded.shape - reach), axis=1)
    strides = np.array([padded.shape[1] * padded.shape[2], padded.shape[2], 1])
    studies = literature.peak_studies[near]
    order = np.argsort(studies, kind="stable")
    ends = np.cumsum(np.bincount(studies, minlength=len(literature.weights)))
    labels, offsets = padded.ravel(), sphere @ strides
    last_seen = np.empty(labels.size, dtype=np.int32)
    active = np.zeros((len(literature.weights), count))
    for row, own in zip(active, np.split(centres[near][order] @ strides, ends[:-1]), strict=True):
        voxels = (own[:, None] + offsets).ravel()
        positions = np.arange(len(voxels))
        last_seen[voxels] = positions  # counts overlapping spheres once, without a sort
        row[:] = np.bincount(
            labels[voxels[last_seen[voxels] == positions]] + 1, minlength=count + 1
        )[1:]
    return active


def top_regions(strengths: np.ndarray) -> np.ndarray:
    """In each row of windows x regions, the strongest quarter."""
    return strengths >= np.quantile(strengths, 1 - TOP_SHARE, axis=1, keepdims=True)


def topic_z(active: np.ndarray, weights: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Topics x masks: across studies, how a topic's weight goes with activation in the mask."""
    correlation = correlate_rows(weights.T, masks @ active.T)
    return np.arctanh(np.clip(correlation, -1 + 1e-12, 1 - 1e-12)) * np.sqrt(len(weights) - 3)


def topic_timescales(z: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Each topic's mean window, weighted by its significant z; NaN if it has none."""
    weights = np.where(z > SIGNIFICANT_Z, z, 0)
    return weights @ windows / np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)
