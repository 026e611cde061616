from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from metaclean import InputError
from metaclean.core.options.encoders import CONTROLS
from metaclean.encoders import linear
from metaclean.encoders.probe import probe, score
from metaclean.encoders.splits import make_splits
from metaclean.encoders.varconet import VarCoNet
from metaclean.io.encoders.phenotype import labelled_runs, positive_class
from tests.encoders.simulated import SMALL, make_cohort


def columns(cohort):
    return np.array(cohort.column("diagnosis")), np.array(cohort.column("site"))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_probe_equals_scikit_learns(n_classes, monkeypatch):
    monkeypatch.setattr(linear, "_STRENGTHS", np.array([3.0]))
    codes = np.arange(60) % n_classes
    features = np.random.default_rng(0).normal(50, 7, (60, 5)) + 5 * codes[:, None]
    scaled = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).sum())
    expected = LogisticRegression(C=3).fit(scaled, codes).predict_proba(scaled)
    found = linear.fit_linear(features, codes, np.arange(60)).probabilities(features)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_site_centring_uncovers_a_signal_and_tolerates_a_new_site():
    rng, codes = np.random.default_rng(0), np.arange(400) % 2
    sites = rng.choice(list("abcd"), 400)
    offsets = np.searchsorted(list("abcd"), sites) * 3
    features = (codes + offsets + rng.normal(0, 0.3, 400))[:, None]

    def auc(own):
        model = linear.fit_linear(features[:300], codes[:300], np.arange(300), own)
        assert np.isfinite(model.probabilities(features[:1], np.array(["new"]))).all()
        found = model.probabilities(features[300:], sites[300:])
        return metrics.roc_auc_score(codes[300:], found[:, 1])

    assert auc(None) < 0.75 < 0.95 < auc(sites[:300])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_equal_scikit_learns(n_classes):
    p, codes = np.random.default_rng(0).dirichlet([1] * n_classes, 40), np.arange(40) % n_classes
    average = "binary" if n_classes == 2 else "macro"
    assert score(p, codes, 1) == pytest.approx(
        {
            "auc": metrics.roc_auc_score(
                codes, p[:, 1] if n_classes == 2 else p, multi_class="ovr"
            ),
            "accuracy": metrics.accuracy_score(codes, p.argmax(axis=1)),
            "f1": metrics.f1_score(codes, p.argmax(axis=1), average=average),
            "cross_entropy": metrics.log_loss(codes, p),
        }
    )


def test_auc_is_undefined_for_a_site_with_one_class():
    assert np.isnan(score(np.array([[0.3, 0.7]] * 2), np.array([1, 1]), 1)["auc"])


@settings(max_examples=10)
@given(st.integers(2, 4), st.integers(1, 3), st.integers(0, 99))
def test_every_run_is_tested_once_a_repeat_and_nobody_is_on_both_sides(folds, n_runs, seed):
    cohort = make_cohort(24, n_runs, n_frames=3)
    labels, sites = columns(cohort)
    sites[0] = "south"  # with several runs, this person is at both sites
    people, untestable = np.array(cohort.participant_ids), np.arange(len(cohort)) >= 22 * n_runs
    splits = make_splits(cohort, labels, sites, folds=folds, untestable=untestable, seed=seed)
    assert [split.name for split in splits[2 * folds :]] == ["north", "south"]
    assert not any(set(people[split.train]) & set(people[split.test]) for split in splits)
    tested = np.bincount(np.concatenate([split.test for split in splits]), minlength=len(cohort))
    np.testing.assert_array_equal(tested, 3 * ~untestable)


def test_no_test_person_is_in_any_training(monkeypatch):
    cohort, trained_on = make_cohort(32, 1), []
    labels, _ = columns(cohort)
    for name in ("fit", "fine_tune"):

        def spy(self, runs, *labels, original=getattr(VarCoNet, name)):  # noqa: B008
            trained_on.append(set(runs.participants))
            return original(self, runs, *labels)

        monkeypatch.setattr(VarCoNet, name, spy)
    splits = make_splits(cohort, labels, folds=2, repeats=1)
    encoders = {"net": VarCoNet(**SMALL["varconet"], tuning_steps=2)}
    result = probe(cohort, labels, "ASD", splits, encoders, controls=CONTROLS)
    allowed = [set(cohort.select(split.train).participants) for split in splits]
    assert trained_on == [allowed[0]] * 4 + [allowed[1]] * 4
    assert [line["features"] for line in result.table()] == [
        *("net", "net fine-tuned", "net untrained", "net supervised"),
        *("pearson", "pearson-framewise", "tangent"),
    ]


def test_repeated_runs_do_not_leak_a_meaningless_label():
    cohort = make_cohort(60, n_runs=3, n_regions=14, effect=0)
    labels, _ = columns(cohort)
    result = probe(cohort, labels, "ASD", make_splits(cohort, labels, folds=2, repeats=1), {})
    assert all(line["auc"] < 0.7 for line in result.table())


def test_a_strong_effect_is_found_and_stable():
    cohort = make_cohort(30, 1, n_frames=200, effect=3)
    labels, _ = columns(cohort)
    result = probe(cohort, labels, "ASD", make_splits(cohort, labels, folds=2, repeats=1), {})
    pearson = result.table()[0]
    assert pearson["auc"] > 0.95
    assert pearson["changed_by_crops"] < 0.1
    assert result.importance["pearson"].argmax() == 0


def test_labels_are_read_as_people_type_them():
    cells = ("ASD", "asd", "n/a", "1", "1.0", "")
    cohort, labels = labelled_runs(replace(make_cohort(3), columns={"group": cells}), "Group")
    assert labels.tolist() == ["ASD", "ASD", "1", "1"]
    assert cohort.participant_ids == ("p0", "p0", "p1", "p2")


@pytest.mark.parametrize(
    ("classes", "chosen", "expected"),
    [(["ASD", "Control"], None, "ASD"), (["0", "1"], None, "1"), (["F", "M"], "f", "F")],
)
def test_positive_class(classes, chosen, expected):
    assert positive_class(classes, chosen) == expected


def test_a_site_that_holds_a_whole_class_is_not_left_out():
    cohort = make_cohort(12, 1)
    labels, _ = columns(cohort)
    with pytest.raises(InputError, match="no site can be left out"):
        make_splits(cohort, labels, labels, schemes=["leave-site-out"])
