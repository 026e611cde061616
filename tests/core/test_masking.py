import numpy as np
import pytest
from scipy import ndimage

from metaclean.core.masking import brain_mask
from metaclean.core.structures import Grid
from metaclean.simulate.head import simulate_head


@pytest.fixture(scope="module")
def template():
    """A template-space brain, its grid, and each voxel's distance from it in mm."""
    head = simulate_head(np.random.default_rng(0), 3.0)
    brain, mean = (np.pad(volume, 7) for volume in (head.depth > 0, head.mean))
    distance = ndimage.distance_transform_edt(~brain, sampling=3.0)
    return mean * brain, Grid(brain.shape, head.mask.grid.affine), distance


def with_scalp(mean, distance, noise, bias=0):
    head = (
        mean + 150 * ((distance > 0) & (distance <= 5)) + 800 * ((distance > 5) & (distance < 13))
    )
    head *= np.exp(bias * np.linspace(-1, 1, head.shape[1]))[:, None]
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *head.shape))
    return np.hypot(head + real, imaginary)


@pytest.mark.parametrize(
    ("noise", "bias", "reach"),
    [(20, 0, np.inf), (80, 0, np.inf), (30, 0.6, np.inf), (20, 0, 15), (20, 0, 30)],
    ids=["scalp", "noisy air", "coil shading", "air set to 0", "resampled field of view"],
)
def test_an_unstripped_head_gives_its_brain(template, noise, bias, reach):
    mean, grid, distance = template
    found = brain_mask(with_scalp(mean, distance, noise, bias) * (distance < reach), grid).volume
    assert found[mean > 400].mean() > 0.99
    assert found[distance > 9].mean() < 0.01


@pytest.mark.parametrize("demeaned", [False, True])
def test_a_stripped_image_keeps_all_of_its_voxels(template, demeaned):
    mean, grid, _ = template
    mean = (mean > 0) * np.random.default_rng(0).normal(size=mean.shape) if demeaned else mean
    np.testing.assert_array_equal(brain_mask(mean, grid).volume, mean != 0)


def test_a_slab_keeps_its_outer_slices(template):
    mean, grid, distance = template
    slab = with_scalp(mean, distance, 20)[..., 34:40]
    found = brain_mask(slab, Grid(slab.shape, grid.affine)).volume
    assert found[mean[..., 34:40] > 400].mean() > 0.99
