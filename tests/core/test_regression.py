import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.signal import create_cosine_drift

from metaclean import InputError
from metaclean.clean.regression import MODES, Regression, build_noise_model, remove_noise
from metaclean.clean.regressors import cosine_drifts, expand_motion, framewise_displacement
from tests.core.samples import soft_reference


@st.composite
def problems(draw):
    """Series, correlated time courses and noise flags."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    noise = np.array(draw(st.lists(st.booleans(), min_size=1, max_size=8)))
    n_volumes = draw(st.integers(40, 130))
    mixing = rng.normal(size=(n_volumes, len(noise))) + rng.normal(size=(n_volumes, 1))
    series = mixing @ rng.normal(size=(len(noise), 7)) + rng.normal(size=(n_volumes, 7))
    return (series + draw(st.sampled_from([0, 1000]))).astype("f4"), mixing, noise


def residual(columns, values):
    design = np.column_stack([columns, np.ones(len(columns))])
    return values - design @ np.linalg.lstsq(design, values.astype(float))[0]


def noisy(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@given(problems())
def test_both_modes_equal_least_squares(problem):
    series, mixing, noise = problem
    soft, aggressive = (remove_noise(build_noise_model(mixing, noise, m), series) for m in MODES)
    np.testing.assert_allclose(soft, soft_reference(series, mixing, noise.nonzero()[0]), atol=1e-3)
    expected = residual(mixing[:, noise], series) + series.mean(axis=0)
    np.testing.assert_allclose(aggressive, expected, atol=1e-3)


@given(problems(), st.sampled_from(MODES), st.booleans())
def test_cleaning_is_idempotent_and_keeps_the_mean(problem, mode, with_motion):
    series, mixing, noise = problem
    confounds = {"motion": expand_motion(noisy(len(series), 6))} if with_motion else {}
    model = build_noise_model(mixing, noise, mode, confounds)
    once = remove_noise(model, series)
    np.testing.assert_allclose(remove_noise(model, once), once, atol=1e-3)
    np.testing.assert_allclose(once.mean(0, float), series.mean(0, float), atol=1e-3)


@given(problems(), st.sampled_from(MODES))
def test_with_no_noise_the_input_comes_back(problem, mode):
    series, mixing, noise = problem
    model = build_noise_model(mixing, np.zeros_like(noise), mode)
    np.testing.assert_array_equal(remove_noise(model, series), series)


@given(problems(), st.sampled_from(MODES))
def test_neither_confounds_nor_noise_come_back(problem, mode):
    series, mixing, noise = problem
    columns = noisy(len(series), 3) + mixing[:, :1]
    cleaned = remove_noise(build_noise_model(mixing, noise, mode, {"tissue": columns}), series)
    courses = residual(columns, mixing)
    modelled = courses if mode == "soft" else courses[:, noise]
    chosen = noise if mode == "soft" else slice(None)
    data = residual(columns, series)
    expected = data - modelled[:, chosen] @ np.linalg.lstsq(modelled, data)[0][chosen]
    np.testing.assert_allclose(cleaned - series.mean(axis=0), expected, atol=2e-3)


@given(problems(), st.integers(1, 5))
def test_unfitted_volumes_pass_through_and_do_not_bias_the_rest(problem, n_dummies):
    series, mixing, noise = problem
    series[:n_dummies] += 300
    fitted = np.arange(len(series)) >= n_dummies
    cleaned = remove_noise(build_noise_model(mixing, noise, fitted=fitted), series)
    np.testing.assert_array_equal(cleaned[~fitted], series[~fitted])
    expected = soft_reference(series[fitted], mixing[fitted], noise.nonzero()[0])
    np.testing.assert_allclose(cleaned[fitted], expected, atol=2e-3)


@given(problems(), st.integers(1, 60))
def test_the_size_of_the_blocks_does_not_matter(problem, step):
    series, mixing, noise = problem
    model = build_noise_model(mixing, noise)
    blocks = [(slice(i, i + step), series[i : i + step]) for i in range(0, len(series), step)]
    regression = Regression(model, blocks)
    cleaned = np.vstack(list(regression.clean(blocks)))
    np.testing.assert_allclose(cleaned, remove_noise(model, series), atol=1e-3)
    removed = 1 - cleaned.var(0, float).sum() / series.var(0, float).sum()
    assert regression.variance_removed() == pytest.approx(removed, abs=1e-4)


@pytest.mark.parametrize("level", [0, 0.1, 1 / 3, 1234.567])
def test_a_constant_confound_costs_nothing(level):
    series, mixing, noise = 100 + noisy(50, 4), noisy(50, 2), np.array([True, False])
    model = build_noise_model(mixing, noise, confounds={"motion": np.full((50, 1), level)})
    assert model.lost == {"motion": 0, "noise components": 1}
    np.testing.assert_allclose(
        remove_noise(model, series), soft_reference(series, mixing, [0]), atol=1e-4
    )


@pytest.mark.parametrize("mode", MODES)
def test_noise_that_is_also_a_confound_is_removed_once(mode):
    series, mixing = 100 + noisy(50, 4), noisy(50, 2)
    model = build_noise_model(mixing, np.array([True, False]), mode, {"motion": mixing[:, :1]})
    expected = residual(mixing[:, :1], series) + series.mean(axis=0)
    np.testing.assert_allclose(remove_noise(model, series), expected, atol=1e-4)


def test_too_many_regressors_are_refused_with_a_breakdown():
    with pytest.raises(
        InputError, match=r"motion: 24, noise components: 10, signal components: 10"
    ):
        build_noise_model(noisy(40, 20), np.arange(20) < 10, confounds={"motion": noisy(40, 24)})


def test_a_noise_course_that_repeats_a_signal_one_is_refused():
    mixing = noisy(50, 2)[:, [0, 1, 1]]
    with pytest.raises(InputError, match="cannot be split"):
        build_noise_model(mixing, np.array([True, True, False]))


def test_drifts_are_nilearns():
    ours, theirs = cosine_drifts(150, 2.0, 100), create_cosine_drift(0.01, 2.0 * np.arange(150))
    np.testing.assert_allclose(ours * np.sqrt(2 / 150), theirs[:, :-1], atol=1e-10)


@pytest.mark.parametrize("cutoff", [0.01, 0, -1, np.nan])
def test_a_cutoff_in_hertz_is_refused(cutoff):
    with pytest.raises(InputError, match="period in seconds"):
        cosine_drifts(150, 2.0, cutoff)


def test_motion_regressors_span_the_parameters_differences_and_squares():
    motion = noisy(80, 6)
    linear = np.hstack([motion, np.vstack([np.zeros(6), np.diff(motion, axis=0)])])
    assert np.abs(residual(expand_motion(motion), np.hstack([linear, linear**2]))).max() < 1e-9


def test_displacement_counts_rotations_at_50_mm():
    motion = np.array([np.zeros(6), [0.01, 0, -0.01, 0.5, 0, -0.25]])
    assert framewise_displacement(motion) == pytest.approx([0, 1.75])
