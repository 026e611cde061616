import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from metaclean.training.evaluation import result_tables
from metaclean.training.folds import scorable, source_folds, subject_folds
from metaclean.training.metrics import SIGNAL_COST, calibration_error, fit_calibration, scores


@given(st.integers(0, 10**6), st.integers(1, 99))
def test_scores_equal_scikit_learn(seed, threshold):
    rng = np.random.default_rng(seed)
    truth, p_signal = np.append(rng.random(30) < 0.3, [True, False]), rng.random(32).round(1)
    found, kept = scores(truth, p_signal, threshold), p_signal >= threshold / 100
    recall = metrics.recall_score(truth, kept, average=None)
    expected = {
        "acc": metrics.accuracy_score(truth, kept),
        "sen": recall[1],
        "spec": recall[0],
        "f1": metrics.f1_score(truth, kept),
        "gm": np.sqrt(recall.prod()),
        "auc": metrics.roc_auc_score(truth, p_signal),
    }
    assert found == pytest.approx(expected)


def test_calibration_undoes_overconfidence_and_weighs_the_odds_by_the_cost():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 20_000)
    truth = rng.random(len(logits)) < special.expit(logits)
    expected = (2.5, np.log(SIGNAL_COST))
    assert fit_calibration(truth, 2.5 * logits) == pytest.approx(expected, rel=0.07)
    assert calibration_error(truth, special.expit(logits)) < 0.015
    assert calibration_error(truth, special.expit(2.5 * logits)) > 0.08


def test_tables_hold_fix_scores_and_wilcoxon_tests():
    rows = [
        {"setting": setting, "run": f"run {run}", "component": k + 1, "is_signal": k < 10}
        | {"logit": 9.0 if errors <= k < 10 else -9.0}
        for run in range(8)
        for setting, errors in (("target only", run + 1), ("A+B+C", 0))
        for k in range(20)
    ]
    predictions = pd.DataFrame(rows).assign(dataset="d", subject="s", fraction=0.1, seed=0)
    tables = result_tables(predictions, 30)
    fix = tables["thresholds"].query("setting == 'target only' and threshold == 20").iloc[0]
    assert (fix.tpr_mean, fix.tnr_mean, fix.score_mean) == pytest.approx((55, 100, 66.25))
    ablation = tables["ablation"].set_index("setting")
    assert ablation.acc_p["target only"] == pytest.approx(stats.wilcoxon(np.arange(1, 9)).pvalue)
    assert tables["summary"].errors.tolist() == [36, 0]


def test_no_source_is_on_both_sides(cached):
    folds = list(source_folds(cached, scorable(cached)))
    assert sum(len(fold.test) for fold in folds) == len(cached)
    for fold in folds:
        assert not {r.origin.source for r in fold.train} & {r.origin.source for r in fold.test}


def test_no_subject_is_on_both_sides_and_labels_are_thinned(cached):
    folds = list(subject_folds(cached, "courses", 1 / 3, 2, (), seed=0))
    assert sorted(r.origin.subject for f in folds for r in f.test) == [f"sub-{n}" for n in range(4)]
    for fold in folds:
        own = [run for run in fold.train if run.origin.dataset == "courses"]
        assert not {r.origin.subject for r in own} & {r.origin.subject for r in fold.test}
        assert np.bincount(np.concatenate([r.targets for r in own]) + 1).tolist() == [8, 2, 2]


def test_one_subject_is_scored_only_on_withheld_labels(cached):
    [fold] = subject_folds(cached, "b", 0.3, 5, (), seed=0)
    assert ((fold.train[-1].targets >= 0) != (fold.test[0].targets >= 0)).all()
