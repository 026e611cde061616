import base64
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from metaclean.clean.quality import measure, variance_shares
from metaclean.core.structures import Grid, Mask
from metaclean.report.packing import pack
from metaclean.report.volumes import View


def test_white_noise_has_the_textbook_figures_whatever_the_dummy_scans_hold():
    series = np.random.default_rng(0).normal(1000, 10, (400, 2000)).astype("f4")
    series[:3] *= 2
    quality = measure(series, np.arange(400) >= 3, np.zeros(400))
    assert np.isnan(quality.dvars[:4]).all()
    assert quality.figures == {
        "tsnr": pytest.approx(100, rel=0.01),
        "dvars": pytest.approx(np.sqrt(2), rel=0.01),
        "dvars_fd": None,
    }


def test_demeaned_data_has_no_tsnr_but_its_dvars_follows_motion():
    rng = np.random.default_rng(0)
    fd = rng.exponential(size=100)
    series = (fd[:, None] * rng.normal(size=(100, 500))).cumsum(axis=0)
    quality = measure(series - series.mean(axis=0), np.ones(100, bool), fd)
    assert quality.tsnr is None
    assert quality.dvars_fd > 0.99


def test_variance_shares_of_known_sources():
    mixing = np.sin(2 * np.pi * np.outer(np.arange(100), [0.03, 0.1]))
    series = 50 + mixing @ [[3.0, 0], [0, 1]]
    np.testing.assert_allclose(variance_shares(mixing, series), [0.9, 0.1])


@given(st.lists(st.floats(-30, 30), min_size=1))
def test_packing_loses_at_most_half_a_step(values):
    codes = zlib.decompress(base64.b64decode(pack(np.array(values), 0.25)["data"]))
    np.testing.assert_allclose(np.frombuffer(codes, np.int8) * 0.25, values, atol=0.1251)


@given(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([-2.0, 3.0])] * 3))
def test_the_view_is_ras_and_keeps_each_voxel_in_its_place(axes, steps):
    affine = np.diag([*steps, 1])[[*axes, 3]]
    volume = np.pad(np.random.default_rng(0).random((4, 5, 6)) > 0.3, (1, 2))
    mask = Mask(Grid(volume.shape, affine), volume)
    view = View(mask)
    places = np.argwhere(view.inside)
    voxels = np.unravel_index(mask.index[view.slots[view.inside]], volume.shape, order="F")
    assert (np.diag(view.affine) > 0).all()
    np.testing.assert_array_equal(view.run_voxels(places.T), voxels)
    expected = apply_affine(affine, np.transpose(voxels))
    np.testing.assert_allclose(apply_affine(view.affine, places), expected)
