from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from metaclean.classify import measures
from metaclean.classify.inputs import network_inputs
from metaclean.classify.measures import N_MEASURES, N_TEMPORAL, temporal_measures
from metaclean.classify.network import Network, branch_logits
from metaclean.classify.peaks import peak_measures
from metaclean.training.cache import CachedRun
from metaclean.training.measure_branch import fit_measure_branch
from metaclean.training.sampling import Pool

N_BANDS = 8


@pytest.mark.parametrize("t_r", [0.5, 1.0, 2.0])
def test_a_sine_lies_in_its_band_at_any_tr(t_r):
    hz = np.array([0.006, 0.018, 0.035, 0.06, 0.085, 0.12, 0.16, 0.22])
    mixing = np.cos(2 * np.pi * hz * t_r * np.arange(1000 / t_r)[:, None])
    shares = np.exp(temporal_measures(mixing, t_r)[:, :N_BANDS])
    np.testing.assert_allclose(shares, np.eye(N_BANDS), atol=0.02)


def test_moments_match_scipy():
    mixing = np.random.default_rng(0).gamma(2, size=(300, 4))
    skew, kurtosis = temporal_measures(mixing, 2.0)[:, N_BANDS + 1 : N_BANDS + 3].T
    np.testing.assert_allclose(np.sinh(skew), stats.skew(mixing), rtol=1e-4)
    np.testing.assert_allclose(np.exp(kurtosis) - 0.1, stats.kurtosis(mixing) + 3, rtol=1e-4)


@pytest.mark.parametrize("sigma", [1, 2])
def test_blur_matches_scipy(sigma):
    volume = np.random.default_rng(0).normal(size=(14, 17, 15)).astype("f4")
    expected = ndimage.gaussian_filter(volume, sigma, mode="constant", truncate=3)
    np.testing.assert_allclose(measures.blurred(volume, sigma), expected, atol=1e-5)


def test_depth_is_the_distance_to_the_surface():
    brain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 30, 30)), 4) > -0.02
    expected = ndimage.distance_transform_cdt(np.pad(brain, 1), "taxicab")[1:-1, 1:-1, 1:-1]
    assert expected.max() > 8
    np.testing.assert_array_equal(measures._depth(brain), np.minimum(expected, 8))


@settings(max_examples=40)
@given(st.integers(4, 200), st.integers(1, 30), st.floats(0.1, 10), st.integers(0, 99))
def test_temporal_measures_are_finite_even_for_flat_and_repeated_courses(length, count, t_r, seed):
    mixing = np.random.default_rng(seed).normal(size=(length, count))
    mixing[:, -1], mixing[:, 0] = mixing[:, count // 2], seed % 2 * mixing[:, 0]
    found = temporal_measures(mixing, t_r)
    assert found.shape == (count, N_TEMPORAL) and np.isfinite(found).all()


def test_the_order_of_components_changes_nothing(simulated):
    found = simulated[0][0]
    order = np.random.default_rng(0).permutation(len(found))
    shuffled = replace(found, maps=found.maps[order], mixing=found.mixing[:, order])
    expected = network_inputs(found).measures[order]
    np.testing.assert_allclose(network_inputs(shuffled).measures, expected, atol=1e-3)


@pytest.mark.parametrize("count", [1, 3])
def test_an_empty_map_in_a_demeaned_run_has_finite_measures(simulated, count):
    found = simulated[0][0]
    maps = found.maps[:count] * np.arange(count, dtype="f4")[:, None]
    bare = replace(found, maps=maps, mixing=found.mixing[:, :count], mean=0 * found.mean)
    values = network_inputs(bare).measures
    assert values.shape == (count, N_MEASURES) and np.isfinite(values).all()


def test_the_peak_measures_tell_a_ball_from_a_tube_and_a_sheet():
    """A Gaussian's curvature over its height is -1 / SD² across it, and 0 along it."""
    offsets = np.indices((21, 21, 21)).T - 10.0
    widths = np.array([[3, 3, 3], [3, 3, 30], [3, 30, 30]])
    z = 40 * np.exp(-((offsets / widths[:, None, None, None]) ** 2).sum(axis=-1) / 2)
    maps = np.stack([np.arcsinh(z / 3), z], 1).astype("f4")
    curvatures = peak_measures(np.ones((2, 21, 21, 21), "f4"), maps)[:, 5:8]
    np.testing.assert_allclose(curvatures, -1 / widths**2, atol=0.03)


@pytest.mark.parametrize(("run", "first"), [(0, N_TEMPORAL), (-1, 0)])
def test_with_or_without_maps_the_branch_learns_what_no_line_separates(cached, run, first):
    values = np.zeros((4000, N_MEASURES), "f4")
    causes = np.random.default_rng(0).normal(size=(4000, 2))
    values[:, first : first + 60] = np.tile(causes, 30)
    targets, like = (causes.prod(axis=1) > 0).astype(int), cached[run]
    network = Network()
    half = CachedRun(like.origin, "", targets[:2000], None, values[:2000], like.anatomy)
    fit_measure_branch(network, Pool([half]).items, 400, 0)
    branch = network.extractor.measures
    hidden = branch(branch.standardised(torch.tensor(values[2000:])), like.anatomy is not None)
    votes = branch_logits(branch.summary(hidden), network.heads[0, -1]).detach().numpy()
    assert ((votes > 0) == targets[2000:]).mean() > 0.85
