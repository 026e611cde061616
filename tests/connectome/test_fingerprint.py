import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from sklearn.linear_model import Ridge

from metaclean.connectome.draws import Saturation, draw_accuracies, fit_saturation
from metaclean.connectome.estimators import edges
from metaclean.connectome.identification import correlate_rows, identify
from metaclean.connectome.matching import Features, Method
from metaclean.core.errors import InputError
from metaclean.workflows.connectome.fingerprints import fingerprint
from tests.connectome.cohorts import command, simulate_cohort, write_cohort

GALLERY, PROBES = [[0, 1], [3], [6, 7], [9, 10]], [2, 5, 8, 11]
SCORES = ("identification_rate", "iself", "iothers", "idiff")


@pytest.fixture
def matrices():
    return np.array([np.corrcoef(run.T) for run in simulate_cohort(people=4, runs=3).series])


def scores_of(summary):
    return pytest.approx([summary[key] for key in SCORES])


def test_correlation_matches_against_mean_connectomes(matrices):
    vectors = edges(matrices)
    means = [vectors[rows].mean(axis=0) for rows in GALLERY]
    found = Features([vectors]).matcher("correlation").scores(GALLERY, PROBES)
    np.testing.assert_allclose(found, np.corrcoef(means, vectors[PROBES])[:4, 4:])


def test_ridge_equals_scikit_learns(matrices):
    vectors, rows = edges(matrices), np.concatenate(GALLERY)
    expected = Ridge().fit(vectors[rows], np.eye(4)[rows // 3]).predict(vectors[PROBES])
    found = Features([vectors]).matcher("ridge").scores(GALLERY, PROBES)
    np.testing.assert_allclose(found, expected.T, atol=1e-9)


def test_geodesic_blocks_act_as_one_block_diagonal_matrix(matrices):
    blocks = [matrices, matrices[::-1, :6, :6]]
    joined = np.array([linalg.block_diag(a, b) + np.eye(16) for a, b in zip(*blocks, strict=True)])
    roots = [linalg.inv(linalg.sqrtm(joined[rows].mean(axis=0))) for rows in GALLERY]
    expected = [
        [linalg.norm(linalg.logm(root @ joined[p] @ root)) for p in PROBES] for root in roots
    ]
    matcher = Features([edges(block) for block in blocks]).matcher("geodesic")
    np.testing.assert_allclose(-matcher.scores(GALLERY, PROBES), expected, rtol=1e-5)
    assert -matcher.scores([[8]], [3])[0, 0] == pytest.approx(expected[1][2], rel=1e-5)


def test_the_command_equals_a_plain_calculation(tmp_path, rendering):
    cohort = simulate_cohort(people=12, individuality=0.12)
    table, out = write_cohort(tmp_path, cohort), tmp_path / "out"
    assert command("fingerprint", table, "-o", out, "--kind", "pearson") == 0
    vectors = np.array([np.corrcoef(run.T)[np.triu_indices(10, 1)] for run in cohort.series])
    similarity = np.corrcoef(vectors[::2], vectors[1::2])[:12, 12:]
    rate = np.mean([similarity.argmax(axis) == np.arange(12) for axis in (0, 1)])
    iself, iothers = np.trace(similarity) / 12, (similarity.sum() - np.trace(similarity)) / 132
    assert 0.2 < rate < 1
    summary = json.loads((out / "summary.json").read_text())
    assert [rate, iself, iothers, 100 * (iself - iothers)] == scores_of(summary)
    written = pd.read_table(out / "identifiability_matrix.tsv", index_col=0)
    np.testing.assert_allclose(written, similarity, atol=1e-7)
    by_person = pd.read_table(out / "identification_by_participant.tsv")
    assert by_person[list(SCORES)].mean().tolist() == scores_of(summary)
    assert rendering(out / "identifiability.png")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "partial"},
        {"shrinkage": "ledoit-wolf"},
        {"match": "geodesic"},
        {"match": "ridge"},
    ],
)
def test_people_are_identified_only_if_they_differ(tmp_path, options):
    for individuality, low, high in ((1, 0.95, 1), (0, 0, 0.25)):
        table = write_cohort(tmp_path, simulate_cohort(people=15, individuality=individuality))
        assert low <= fingerprint(table, tmp_path / "out", **options)["identification_rate"] <= high


def test_row_order_and_single_runs_change_nothing(tmp_path, cohort, caplog):
    expected = fingerprint(write_cohort(tmp_path / "a", cohort.select(range(10))), tmp_path / "out")
    shuffled = cohort.select(np.random.default_rng(0).permutation(11))
    summary = fingerprint(write_cohort(tmp_path / "b", shuffled), tmp_path / "out")
    assert [summary[key] for key in SCORES] == scores_of(expected)
    assert summary["excluded_participants"] == ["sub-06"]
    assert "sub-06" in caplog.text


def test_runs_pair_by_name_or_else_by_position(tmp_path):
    cohort = simulate_cohort(runs=3)
    table = write_cohort(tmp_path / "a", cohort.select([0, *range(2, 18)]))
    fingerprint(table, tmp_path)
    assert pd.read_table(tmp_path / "identification_by_pair.tsv")["n"].tolist() == [5, 6, 5]
    assert fingerprint(table, tmp_path, runs=[1, 3])["n_runs"] == 12
    dated = replace(cohort, runs=tuple(f"day{row}" for row in range(18)))
    assert fingerprint(write_cohort(tmp_path / "b", dated), tmp_path)["n_run_pairs"] == 3


def test_a_flat_region_is_left_out_of_every_run(tmp_path, cohort):
    expected = fingerprint(write_cohort(tmp_path / "a", cohort.select_regions(range(9))), tmp_path)
    cohort.series[3][:, 9] = np.nan
    summary = fingerprint(write_cohort(tmp_path / "b", cohort), tmp_path)
    assert [summary[key] for key in SCORES] == scores_of(expected)
    assert summary["excluded_regions"] == ["region10"]


@pytest.mark.parametrize("options", [{}, {"kind": "pearson"}, {"match": "geodesic"}])
def test_scattered_flat_regions_are_filled_without_giving_people_away(tmp_path, options):
    for individuality, low, high in ((1, 0.9, 1), (0, 0, 0.35)):
        cohort = simulate_cohort(people=20, regions=20, individuality=individuality)
        for row, series in enumerate(cohort.series):
            series[:, row // 2] = 0
        summary = fingerprint(write_cohort(tmp_path, cohort), tmp_path / "out", **options)
        assert summary["n_regions"] == 20
        assert low <= summary["identification_rate"] <= high


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (range(12), {"window": 500}, r"500 s window is longer than run 1 of sub-01 \(240 s\)"),
        (range(12), {"window": 3}, "spans 2 time points"),
        (range(0, 12, 2), {}, "only 0 of 6 participants have two runs"),
        (range(12), {"runs": [1, 7]}, "no run is named '7'"),
        (range(12), {"kind": "tangent", "match": "geodesic"}, "defined on Pearson"),
        (range(12), {"draws": 5, "region_counts": [11]}, "from 3 to 10"),
        (range(12), {"model": "m", "kind": "pearson"}, "its own features"),
    ],
)
def test_refusals_leave_no_output(tmp_path, cohort, rows, options, message):
    with pytest.raises(InputError, match=message):
        fingerprint(write_cohort(tmp_path, cohort.select(rows)), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_replaced(table):
    table = table.rename(table.with_name("identification_by_pair.tsv"))
    with pytest.raises(InputError, match="would replace an input"):
        fingerprint(table, table.parent)
    assert table.read_text().startswith("participant_id")


@pytest.mark.parametrize("kind", ["tangent", "partial"])
def test_a_large_cohort_is_held_once_in_single_precision(monkeypatch, kind):
    runs = simulate_cohort(people=150, frames=70, regions=60).series
    runs[0][:, 3] = 0
    expected = np.corrcoef(Method(kind).edges(runs))[:1]
    monkeypatch.setattr("metaclean.connectome.estimators._MAX_DOUBLES", 0)
    monkeypatch.setattr("metaclean.connectome.matching._VALUES_PER_PASS", 20_000)
    tracemalloc.start()
    features = Features([Method(kind).edges(runs)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4 * 300 * 1770
    np.testing.assert_allclose(features.correlation.scores([[0]], range(300)), expected, atol=1e-5)


def test_draws_never_train_on_the_probe():
    noise = np.random.default_rng(0).normal(size=(60, 50))
    people = np.arange(60).reshape(20, 3).tolist()
    matcher = Features([noise]).matcher("correlation")
    assert draw_accuracies(matcher, people, 2, 50, np.random.default_rng(0)).mean() < 0.15


def test_draws_improve_with_runs_and_regions(tmp_path, rendering):
    table = write_cohort(
        tmp_path, simulate_cohort(people=8, runs=4, regions=16, individuality=0.12)
    )
    draws = fingerprint(table, tmp_path / "out", kind="pearson", draws=20)["draws"]
    for key in ("by_training_runs", "by_regions"):
        assert draws[key][0]["mean"] < draws[key][-1]["mean"]
    assert 0 < draws["saturation"]["alpha"] <= 1
    assert len(pd.read_table(tmp_path / "out" / "draws.tsv")) == 20 * (3 + 4 * 10 + 1)
    assert rendering(tmp_path / "out" / "draws.png")


@pytest.mark.parametrize(
    ("alpha", "gamma", "half", "quarter"), [(0.88, 0.05, 44, 58), (0.98, 0.046, 48, 63)]
)
def test_saturation_gives_the_thresholds_that_novi_et_al_tabulate(alpha, gamma, half, quarter):
    regions = np.array([10, 20, 30, 40, 48])
    fit = fit_saturation(regions, Saturation(alpha, gamma, 0).accuracy(regions))
    assert (fit.alpha, fit.gamma) == pytest.approx((alpha, gamma), rel=1e-4)
    assert (fit.regions_until(0.005), fit.regions_until(0.0025)) == (half, quarter)


def test_hcp_identification(shared_data):
    with np.load(shared_data / "connectome" / "hcp" / "timeseries.npz") as arrays:
        runs = [arrays[key] / 16 for run in "13" for key in sorted(arrays) if key.endswith(run)]

    def score(method, frames):
        vectors = method.edges([run[:frames] for run in runs])
        return identify(correlate_rows(vectors[:100], vectors[100:]))

    pearson = score(Method("pearson"), None)
    assert (pearson.identification_rate, round(pearson.idiff, 1)) == (pytest.approx(0.7), 18.9)
    assert score(Method(), 83).identification_rate >= 0.97
