import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from metaclean.core.errors import InputError
from metaclean.workflows.connectome.comparison import compare_cleaning
from tests.connectome.cohorts import command, simulate_cohort, write_cohort


@pytest.fixture
def study(tmp_path):
    """Motion adds a signal that neighbouring regions share, in proportion to mean displacement."""
    clean, rng = simulate_cohort(people=30, regions=12, individuality=0.3), np.random.default_rng(1)
    motion = np.repeat(rng.uniform(0, 1, 30), 2)
    spread = np.exp(-(np.subtract.outer(np.arange(12), np.arange(12)) ** 2) / 4)
    noise = [3 * size * rng.normal(size=(120, 12)) @ spread for size in motion]
    noisy = replace(clean, series=tuple(np.add(clean.series, noise)))
    rows = "".join(f"{name}\t{10 * i}\t0\t0\n" for i, name in enumerate(clean.regions))
    (tmp_path / "regions.tsv").write_text(f"name\tx\ty\tz\n{rows}")
    before = write_cohort(tmp_path / "before", noisy, mean_fd=motion)
    return before, write_cohort(tmp_path / "after", clean.select(range(59, -1, -1))), noisy, motion


def test_cleaning_that_helps_is_told_from_cleaning_that_harms(tmp_path, study, rendering):
    before, after, noisy, motion = study
    out = tmp_path / "out"
    assert command("compare", before, after, "-o", out, "--regions", tmp_path / "regions.tsv") == 0
    measures = json.loads((out / "summary.json").read_text())["measures"]
    assert measures["qcfc_median_absolute"]["verdict"] == "better"

    vectors = np.array([np.corrcoef(run.T)[np.triu_indices(12, 1)] for run in noisy.series])
    expected = stats.pearsonr((vectors[::2] + vectors[1::2]).T, motion[::2], axis=1)
    by_edge = pd.read_table(out / "comparison_by_edge.tsv")
    np.testing.assert_allclose(by_edge["qcfc_before"], expected.statistic, atol=1e-6)
    assert measures["qcfc_significant_share"]["before"] == np.mean(expected.pvalue < 0.05)
    median = np.median(np.abs(expected.statistic))
    assert measures["qcfc_median_absolute"]["before"] == pytest.approx(median)
    slope = stats.spearmanr(expected.statistic, by_edge["distance_mm"]).statistic
    assert measures["qcfc_distance_dependence"]["before"] == pytest.approx(slope)
    assert slope < -0.3
    assert all(rendering(path) for path in out.glob("*.png"))

    reverse = compare_cleaning(after, before, out)
    assert reverse["measures"]["qcfc_median_absolute"]["verdict"] == "worse"
    assert list(reverse["skipped"]) == ["distance"]


def test_removing_noise_improves_identifiability(tmp_path):
    clean = simulate_cohort(people=12)
    noise = np.random.default_rng(0).normal(0, 8, (24, 120, 10))
    before = write_cohort(tmp_path / "before", replace(clean, series=tuple(clean.series + noise)))
    after = write_cohort(tmp_path / "after", clean)
    measures = compare_cleaning(before, after, tmp_path / "out")["measures"]
    assert {own["verdict"] for own in measures.values()} == {"better"}
    by_person = pd.read_table(tmp_path / "out" / "comparison_by_participant.tsv")
    test = stats.ttest_rel(by_person["pearson_idiff_after"], by_person["pearson_idiff_before"])
    found = measures["pearson_idiff"]
    assert (found["low"], found["high"]) == pytest.approx(tuple(test.confidence_interval()))


def test_no_change_is_no_verdict(tmp_path, table):
    summary = compare_cleaning(table, table, tmp_path / "out")
    assert {own["verdict"] for own in summary["measures"].values()} == {"no clear change"}
    assert list(summary["skipped"]) == ["motion", "distance"]


def test_cohorts_that_cannot_be_compared(tmp_path, table, cohort):
    for other, message in (
        (cohort.select(range(11)), "run 2 of sub-06 is in only one"),
        (cohort.select_regions(range(9)), "9 regions are not the 10"),
    ):
        with pytest.raises(InputError, match=message):
            compare_cleaning(table, write_cohort(tmp_path / "other", other), tmp_path / "out")
    single = write_cohort(tmp_path / "single", cohort.select(range(0, 12, 2)))
    with pytest.raises(InputError, match="nothing can be compared"):
        compare_cleaning(single, single, tmp_path / "out")
    assert not (tmp_path / "out").exists()
