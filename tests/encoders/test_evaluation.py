import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import f_oneway, hmean

from metaclean import InputError
from metaclean.connectome.estimators import edges
from metaclean.connectome.pairing import all_pairs
from metaclean.encoders.baselines import identification_baselines
from metaclean.encoders.evaluation import Variation, evaluate
from metaclean.encoders.tuning import search, split_people
from metaclean.encoders.varconet import VarCoNet
from tests.encoders.simulated import SMALL, make_cohort


@given(st.integers(3, 20), st.integers(0, 99))
def test_icc_is_that_of_a_one_way_anova(n_people, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_people, 1, 3)) + rng.normal(size=(n_people, 2, 3))
    f = f_oneway(*values).statistic
    np.testing.assert_allclose(Variation.of(values[:, 0], values[:, 1]).icc, (f - 1) / (f + 1))


def test_variances_are_recovered():
    rng = np.random.default_rng(0)
    found = Variation.of(*(rng.normal(0, 2, (20_000, 1)) + rng.normal(0, 0.5, (2, 20_000, 1))))
    np.testing.assert_allclose([found.within, found.between], [[0.25], [4]], rtol=0.05)


def test_everyone_competes_with_everyone_at_every_pair_of_durations():
    cohort = make_cohort(10)
    extract = identification_baselines()["pearson"]
    result = evaluate(extract, cohort, all_pairs(cohort), [60, 30], n_windows=2)

    def rate(first, second):
        a = [edges(np.corrcoef(series[first].T)) for series in cohort.series[::2]]
        b = [edges(np.corrcoef(series[second].T)) for series in cohort.series[1::2]]
        similarity = np.corrcoef(a, b)[:10, 10:]
        return np.mean([similarity.argmax(axis) == np.arange(10) for axis in (0, 1)])

    windows = [(slice(20), slice(40)), (slice(-20, None), slice(-40, None))]
    expected = {
        (30, 30): [rate(short, short) for short, _ in windows],
        (30, 60): [(rate(short, long) + rate(long, short)) / 2 for short, long in windows],
        (60, 60): [rate(long, long) for _, long in windows],
    }
    assert list(result.rates) == list(expected)
    np.testing.assert_allclose(list(result.rates.values()), list(expected.values()))
    means = np.mean(list(expected.values()), axis=1)
    assert result.objective == pytest.approx(hmean([means.mean(), means.min()]))


def test_tuning_keeps_the_best_model_and_validates_on_other_people():
    cohort = make_cohort(12)
    train, validation = split_people(cohort, 0)
    assert not set(train.participants) & set(validation.participants)
    found = search(VarCoNet(**SMALL["varconet"] | {"steps": 2}), cohort, 3, fixed=["layers"])
    assert found.validation_people == validation.participants
    assert found.trials[0]["temperature"] == VarCoNet().temperature
    assert len({trial["temperature"] for trial in found.trials}) == 3
    assert "layers" not in found.best_trial
    again = evaluate(found.encoder.transform, validation, all_pairs(validation), [30, 45, 60])
    assert again.objective == max(trial["objective"] for trial in found.trials)
    assert found.encoder.provenance_.has_seen(cohort).all()


def test_tuning_needs_repeated_runs():
    with pytest.raises(InputError, match="0 of them with two runs"):
        search(VarCoNet(), make_cohort(9, n_runs=1), 2)
