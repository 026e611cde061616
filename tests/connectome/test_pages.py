"""The page of each analysis says what its summary says, offline, with users' text as text."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import metaclean
from metaclean.connectome.quality import chance_correlation
from metaclean.connectome.structure import Structure
from tests.connectome.cohorts import simulate_cohort, write_cohort

MARKUP = "<i>$x"


@pytest.fixture
def figures(monkeypatch):
    """Each figure by its file's name, without rendering it."""
    drawn, save = {}, Figure.savefig

    def keep(figure, target, **options):
        drawn[getattr(target, "name", None)] = figure
        save(figure, target, **options)

    monkeypatch.setattr(Figure, "savefig", keep)
    return drawn


def finding_of(path):
    text = path.read_text(encoding="utf-8")
    assert MARKUP not in text
    assert html.escape(MARKUP) in text
    links = re.findall(r'(?:src|href)="(?!data:)([^"]*)"', text)
    assert links
    assert all((path.parent / link).is_file() for link in links)
    return html.unescape(re.search(r"<h2>(.*?)</h2>", text)[1])


def assert_labelled(figures):
    for figure in figures.values():
        for axes in (own for own in figure.axes if own.axison):
            assert axes.get_legend() is None  # it would hide data
            assert all(image.colorbar.ax.get_ylabel() for image in axes.images if image.colorbar)


@pytest.fixture
def hard_table(tmp_path):
    cohort = simulate_cohort(people=12, runs=3, individuality=0.12)
    return write_cohort(tmp_path / MARKUP, replace(cohort, runs=(MARKUP, "b", "c") * 12))


@pytest.mark.parametrize("match", ["correlation", "geodesic", "ridge"])
def test_fingerprints_picture_shows_the_rate_that_it_states(tmp_path, hard_table, figures, match):
    plain = metaclean.fingerprint(hard_table, tmp_path / "plain", kind="pearson", window=120)
    summary = metaclean.fingerprint(hard_table, tmp_path / "out", match=match, window=120)
    rate, baseline = summary["identification_rate"], plain["identification_rate"]
    assert 0 < rate < 1
    assert finding_of(tmp_path / "out" / "fingerprint.html") == (
        f"People were identified in {rate:.1%} of attempts, against 8.3% by chance "
        f"and {baseline:.1%} with plain correlations."
    )
    attempts, pair, _ = figures["identifiability.png"].axes
    rival, own = np.vstack([line.get_xydata() for line in attempts.lines[:2]]).T
    assert (len(own), np.mean(own > rival)) == (72, pytest.approx(rate))
    matrix = pair.images[0].get_array()
    assert set(np.diag(matrix)) <= set(own)
    assert f"{np.sum(matrix.argmax(axis=1) != np.arange(12))} of 12 missed" in pair.get_title()
    assert_labelled(figures)


def test_dynamic_draws_its_main_result(tmp_path, hard_table, figures):
    summary = metaclean.dynamic_fingerprint(
        hard_table, tmp_path / "out", windows=[20, 100], step=40
    )
    didiffs = [row["didiff"] for row in summary["by_window"]]
    finding = finding_of(tmp_path / "out" / "dynamic.html")
    assert f"windows of {summary['best_window']:g} s: dIdiff is {max(didiffs):.1f}" in finding
    assert figures["identifiability_by_window.png"].axes[0].lines[0].get_ydata().tolist() == didiffs
    frames = figures["dynamic_identifiability.png"].axes
    assert len({image.get_clim() for axes in frames for image in axes.images}) == 1
    assert_labelled(figures)


def test_compare_says_which_way_cleaning_went(tmp_path):
    noisy = metaclean.example_cohort(tmp_path / MARKUP, noise=2)
    clean = metaclean.example_cohort(tmp_path / "clean")
    for tables, verb in (((noisy, clean), "lowered"), ((clean, noisy), "raised")):
        own = metaclean.compare_cleaning(*tables, tmp_path / verb)["measures"][
            "qcfc_median_absolute"
        ]
        assert finding_of(tmp_path / verb / "comparison.html").startswith(
            f"Cleaning {verb} dependence on motion ({own['before']:.3f} to {own['after']:.3f};"
        )
    unrelated = np.corrcoef(np.random.default_rng(0).normal(size=(300, 12)))
    assert chance_correlation(12, 0.5) == pytest.approx(np.median(np.abs(unrelated)), abs=0.01)


def test_a_connectomes_chance_level_allows_for_slow_series():
    rng = np.random.default_rng(0)
    series = lfilter([1], [1, -0.8], rng.normal(size=(300, 80)), axis=0)
    networks = ["a"] * 40 + ["b"] * 40
    unrelated = Structure.of(series, networks)
    assert unrelated.share_beyond_chance == pytest.approx(0.05, abs=0.015)
    assert abs(unrelated.split_half) < 0.1
    series[:, :40] += 3 * rng.normal(size=(300, 1))
    related = Structure.of(series, networks)
    assert related.share_beyond_chance > 0.25
    assert related.measured[related.within_network].mean() > 0.3


def test_connectome_writes_a_page_with_its_pictures(tmp_path, make_bold, atlas, rendering):
    rows = "".join(f"{code}\t{MARKUP}{code}\n" for code in range(10, 100, 10))
    (tmp_path / "blocks.tsv").write_text(f"index\tname\n{rows}")
    page = metaclean.extract_connectome(make_bold(), tmp_path / "out", atlas=atlas).report_file
    assert finding_of(page).endswith("against 5% by chance.")
    assert page.read_text(encoding="utf-8").count("data:image/png;base64,iVBOR") == 2


def test_the_encoders_pages_give_baselines_spread_and_chance(tmp_path, figures):
    table = metaclean.example_cohort(tmp_path / MARKUP)
    table.write_text(table.read_text().replace("patient", MARKUP))
    runs, model = np.random.default_rng(0).normal(size=(4, 100, 10)), tmp_path / "m.safetensors"
    metaclean.save_encoder(metaclean.VarCoNet(t_r=2.0, steps=0).fit(runs), model)
    summary = metaclean.evaluate_encoder(
        table, tmp_path / "e", model=model, windows=1, seconds=[40]
    )
    own, pearson, tangent = (line["identification_rate"] for line in summary["identification"])
    assert finding_of(tmp_path / "e" / "evaluation.html") == (
        f"From 40 s of data, varconet identifies {own:.1%} of people, against {tangent:.1%} for "
        f"tangent space, {pearson:.1%} for Pearson and 8.3% by chance."
    )
    summary = metaclean.probe_encoder(table, tmp_path / "p", model=model, label="group", folds=2)
    own, *baselines = (line["auc"] for line in summary["scores"])
    finding = finding_of(tmp_path / "p" / "probe.html")
    assert f"AUC of {own:.2f}, against {max(baselines):.2f} for the best baseline" in finding
    splits, *_, chance = figures["scores.png"].axes[0].lines
    assert (len(splits.get_xdata()), splits.get_xdata().mean()) == (4, pytest.approx(own))
    assert chance.get_xdata()[0] == summary["chance_accuracy"] == 0.5
    assert_labelled(figures)
