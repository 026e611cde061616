from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn import signal
from nilearn.connectome import ConnectivityMeasure
from scipy import linalg
from scipy.signal import lfilter
from sklearn.covariance import EmpiricalCovariance

from metaclean.connectome.estimators import (
    Connectivity,
    cohort_tangent,
    edge_matrix,
    edges,
    fill_missing,
    pearson,
    standardize,
)
from metaclean.connectome.filtering import ar_residuals, bandpass, whiten
from metaclean.connectome.geodesic import geodesic_distances
from metaclean.connectome.identification import identify
from metaclean.connectome.matching import Method
from metaclean.core.errors import InputError
from metaclean.core.options.connectome import Kind
from tests.connectome.cohorts import simulate_cohort

seeds = st.integers(0, 1000)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("pearson", {"kind": "correlation", "cov_estimator": EmpiricalCovariance()}),
        ("partial", {"kind": "partial correlation"}),
        ("tangent", {"kind": "tangent"}),
    ],
)
def test_matrices_equal_nilearns(cohort, kind, options):
    runs = [standardize(series) for series in cohort.series]
    expected = ConnectivityMeasure(**options).fit(runs[:8]).transform(runs[8:])
    found = Connectivity(kind).fit(cohort.series[:8]).transform(cohort.series[8:])
    np.testing.assert_allclose(found, expected, atol=1e-7)


@given(seeds, st.sampled_from(get_args(Kind)), st.integers(3, 30))
def test_matrices_ignore_units_and_survive_short_runs_and_flat_regions(seed, kind, frames):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(frames, 12))
    series[:, 3] = 7
    rescaled = series * 10 ** rng.uniform(-6, 3, 12) + rng.normal(size=12)
    first, second = Connectivity(kind).transform([series, rescaled])
    np.testing.assert_allclose(first, second, atol=1e-6, equal_nan=False)
    np.testing.assert_allclose(np.delete(first[3], 3), 0, atol=1e-9)
    np.testing.assert_allclose(
        edge_matrix(edges(first)), first - np.diag(np.diag(first)), atol=1e-9
    )


def test_cohort_tangent_follows_its_definition(cohort):
    matrices = np.array([np.corrcoef(series.T) for series in cohort.series])
    mean = (matrices.sum(axis=0) + 5 * np.eye(10)) / (len(matrices) + 5)
    whitener = linalg.inv(linalg.sqrtm(mean))
    logs = np.array([linalg.logm(whitener @ (own + mean) @ whitener / 2) for own in matrices])
    np.testing.assert_allclose([*cohort_tangent(matrices)], logs, atol=1e-8)
    found = Method().edges(cohort.series)
    np.testing.assert_allclose(found, edges(logs - logs.mean(axis=0)), atol=1e-8)


def test_filling_keeps_measured_entries_and_predicts_the_rest():
    cohort = simulate_cohort(individuality=0.2)
    whole = np.array([pearson(series) for series in cohort.series])
    missing = np.zeros((len(whole), 10), bool)
    missing[0, :2] = True
    holed = whole.copy()
    holed[0] = pearson(cohort.series[0] * ~missing[0])
    filled = np.array([*fill_missing(holed, missing)])
    np.testing.assert_allclose(filled[0, 2:, 2:], whole[0, 2:, 2:], atol=1e-12)
    np.testing.assert_array_equal(filled[1:], whole[1:])
    assert np.linalg.eigvalsh(filled[0]).min() > 0
    assert np.abs(filled - whole).sum() < np.abs(holed - whole).sum()


@given(seeds, st.sampled_from([3, 20, 70]), st.floats(0, 30))
def test_geodesic_distance_equals_scipys_eigenvalues(seed, size, shared):
    rng = np.random.default_rng(seed)
    runs = rng.normal(size=(3, 15, size)) + shared * rng.normal(size=(3, 15, 1)) * [
        [[0]],
        [[1]],
        [[1]],
    ]
    matrices = np.array([pearson(run) + np.eye(size) for run in runs])
    expected = [[np.linalg.norm(np.log(linalg.eigvalsh(a, b))) for b in matrices] for a in matrices]
    np.testing.assert_allclose(
        geodesic_distances(matrices, matrices), expected, rtol=1e-5, atol=2e-5
    )


def test_identification_counts_both_directions_and_no_ties():
    scores = identify(np.array([[0.9, 0.8, 0.0], [0.1, 0.5, 0.2], [0.0, 0.1, 0.7]]))
    assert (scores.forward_rate, scores.backward_rate) == (1, pytest.approx(2 / 3))
    assert (scores.iself, scores.iothers, scores.idiff) == pytest.approx((0.7, 0.2, 50))
    assert identify(np.ones((3, 3))).identification_rate == 0


@pytest.mark.parametrize(("low", "high"), [(0.01, 0.1), (0, 0.1), (0.01, 0)])
def test_bandpass_equals_nilearns(cohort, low, high):
    series = cohort.series[0]
    expected = signal.butterworth(series.copy(), 0.5, high or None, low or None)
    np.testing.assert_allclose(bandpass(series, 2.0, low, high), expected, atol=1e-9)


@pytest.mark.parametrize("band", [(0.1, 0.01), (0.01, 0.3), (0, 0), (-1, 0.1), (np.nan, 0.1)])
def test_impossible_bands_are_refused(cohort, band):
    with pytest.raises(InputError, match=r"0\.25 Hz"):
        bandpass(cohort.series[0], 2.0, *band)


def test_bic_finds_the_true_orders_and_the_least_squares_residuals():
    noise = np.random.default_rng(0).normal(size=(1500, 3))
    models = ([1], [1, -0.7], [1, -0.5, 0.2, -0.4])
    series = np.transpose(
        [lfilter([1], model, own) for model, own in zip(models, noise.T, strict=True)]
    )
    residuals, orders = ar_residuals(series + 50, 10)
    assert orders.tolist() == [0, 1, 3]
    design = np.column_stack([np.ones(1490), *(series[10 - lag : -lag, 2] for lag in (1, 2, 3))])
    expected = series[10:, 2] - design @ linalg.lstsq(design, series[10:, 2])[0]
    np.testing.assert_allclose(residuals[:, 2], expected, atol=1e-9)


def test_whitening_a_filtered_series_keeps_its_correlations():
    rng = np.random.default_rng(0)
    series = rng.normal(size=(8000, 2)) + rng.normal(size=(8000, 1))
    filtered = bandpass(series, 0.1, 0.009, 0.08, mirror=True)
    white = whiten(filtered, 0.1, 0.08)
    assert white.series.std() > 0.3 * filtered.std()
    assert pearson(white.series)[0, 1] == pytest.approx(0.5, abs=0.15)
