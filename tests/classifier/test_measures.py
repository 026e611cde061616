from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn.linear_model import LogisticRegression

from metaclean.classify import measures
from metaclean.classify.inputs import network_inputs
from metaclean.classify.measures import N_MEASURES, N_TEMPORAL, temporal_measures
from metaclean.classify.network import Network, branch_logits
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
    np.testing.assert_allclose(measures._blurred(volume, sigma), expected, atol=1e-5)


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


def fitted_votes(values, targets, like, steps):
    """The branch's vote on the second half, after fitting it to the first."""
    half = len(values) // 2
    run = CachedRun(like.origin, "", targets[:half], None, values[:half], like.anatomy)
    network = Network()
    if not steps:
        network.heads.data[:] = 0  # silences the perceptron
    fit_measure_branch(network, Pool([run]).items, steps, 0)
    branch = network.extractor.measures
    with torch.no_grad():
        z = branch.standardised(torch.tensor(values[half:]))
        features = branch(z, torch.tensor(float(like.anatomy is not None)))
        return branch_logits(features, network.heads[0, -1]).numpy()


def test_the_regression_matches_scikit_learn(cached):
    rng = np.random.default_rng(0)
    values = rng.normal(3, 2, (2000, N_MEASURES)).astype("f4")
    targets = (values[:, -1] - values[:, 0] + rng.normal(-1, 2, 2000) > 0).astype(int)
    z = (values - values[:1000].mean(axis=0)) / values[:1000].std(axis=0)
    reference = LogisticRegression(tol=1e-8).fit(z[:1000].astype(float), targets[:1000])
    votes = fitted_votes(values, targets, cached[0], 0)
    np.testing.assert_allclose(votes, reference.decision_function(z[1000:]), atol=0.03)


def test_without_maps_the_perceptron_learns_what_no_line_separates(cached):
    values = np.zeros((4000, N_MEASURES), "f4")
    values[:, :2] = np.random.default_rng(0).normal(size=(4000, 2))
    targets = (values[:, 0] * values[:, 1] > 0).astype(int)
    votes = fitted_votes(values, targets, cached[-1], 400)
    assert ((votes > 0) == targets[2000:]).mean() > 0.9
