import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage, stats

from metaclean import InputError
from metaclean.core.masking import brain_mask, covers_air
from metaclean.core.structures import Grid
from metaclean.io.bold import load_run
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


@pytest.mark.parametrize("offset", [-32768, -600, 700, 10_000])
@pytest.mark.parametrize("is_stripped", [False, True])
def test_an_offset_does_not_hide_the_brain(template, offset, is_stripped):
    mean, grid, distance = template
    found = brain_mask((mean if is_stripped else with_scalp(mean, distance, 20)) + offset, grid)
    assert found.volume[mean > 400].mean() > 0.99
    assert found.volume[distance > 9].mean() < 0.01
    assert not covers_air(found)


SCALED = {
    "percent": lambda run: 100 * run / run.mean(axis=3, keepdims=True),
    "percent change": lambda run: 100 * run / run.mean(axis=3, keepdims=True) - 100,
    "z": lambda run: stats.zscore(run, axis=3),
    "demeaned": lambda run: run - run.mean(axis=3, keepdims=True),
}


@pytest.mark.parametrize("scale", SCALED.values(), ids=SCALED)
def test_an_unstripped_run_without_anatomy_needs_a_mask(template, scale):
    mean, grid, distance = template
    head = with_scalp(mean, distance, 0)[::2, ::2, ::2, None] * np.linspace(1.03, 1, 24)
    real, imaginary = np.random.default_rng(0).normal(0, 20, (2, *head.shape))
    run, brain = scale(np.hypot(head + real, imaginary)), mean[::2, ::2, ::2] > 0

    def image(values):
        return nib.Nifti1Image(values.astype("f4"), grid.affine @ np.diag([2, 2, 2, 1]))

    with pytest.raises(InputError, match="`mask`"):
        load_run(image(run), t_r=2)
    for given in (
        {"source": image(run), "mask": image(brain)},
        {"source": image(run * brain[..., None])},
    ):
        np.testing.assert_array_equal(load_run(**given, t_r=2).run.mask.volume, brain)
