import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct

from metaclean import Settings
from metaclean.clean.regression import build_noise_model, remove_noise
from metaclean.clean.temporal import spikes
from metaclean.core.errors import InputError
from metaclean.core.structures import OddVolumes
from metaclean.io.bold import marked_dummy_scans
from metaclean.layouts.plain import clean_layout
from metaclean.workflows.confounds import gather_confounds
from tests.bids.trees import DUMMIES, MOTION, T1W, TR, confounds_table, regress, series_of

BOLD, CLEANED = f"{T1W}_desc-preproc_bold.nii.gz", f"{T1W}_desc-metaclean_bold.nii.gz"


def steady_series(study):
    return (series_of(path)[DUMMIES:] for path in (study.source(BOLD), study.output(CLEANED)))


@pytest.mark.parametrize("mode", ["soft", "aggressive"])
def test_confounds_drifts_and_censoring_are_one_fit(study, mode):
    confounds = ("--confounds", "motion24", "WM,csf", "global", "a_comp_cor_*")
    censoring = ("--fd-threshold", 0.5, "--dvars-threshold", 2)
    assert study.clean(*confounds, *censoring, "--highpass", 50, "--mode", mode) == 0
    before, after = steady_series(study)
    table, n_steady = confounds_table(), len(before)
    linear = pd.concat([table[MOTION], table[MOTION].diff()], axis=1)[DUMMIES:]
    tissue = table.filter(regex="signal|csf|white|comp")[DUMMIES:]
    drifts = dct(np.eye(n_steady), axis=0)[1:6].T
    design = np.hstack([linear, linear**2, tissue, drifts])
    kept = ~np.isin(np.arange(n_steady) + DUMMIES, [20, 41, 60])

    mixing, noise = study.components
    expected = regress(before[kept], mixing[DUMMIES:][kept], noise, design[kept], mode != "soft")
    np.testing.assert_allclose(after[kept] - after.mean(0), expected - expected.mean(0), atol=0.02)
    np.testing.assert_allclose(after[~kept], [before.mean(axis=0)] * 3, atol=0.01)
    assert np.flatnonzero(study.table("outliers").censored).tolist() == [20, 41, 60]
    assert study.record["degrees_of_freedom"]["lost"] == {
        **{"censored volumes": 3, "high-pass": 5, "motion24": 24, "wm": 1, "csf": 1, "global": 1},
        **{"a_comp_cor_*": 2, "noise components": noise.sum()},
    }


def test_no_step_puts_filtered_frequencies_back(study):
    assert study.clean("--highpass", 50, "--lowpass", 6, "--confounds", "motion6") == 0
    before, after = steady_series(study)
    periods = 2 * len(after) * TR / np.arange(1, len(after))
    passed = (periods < 50) & (periods >= 6)
    spectra = [np.abs(dct(own, axis=0, norm="ortho")[1:]).max(axis=1) for own in (before, after)]
    assert spectra[1][~passed].max() < 0.01 < spectra[1][passed].min()
    assert spectra[0][~passed].min() > 10


def test_degrees_of_freedom_are_counted_before_any_ica(study, capsys, monkeypatch):
    monkeypatch.setattr("metaclean.workflows.decomposing.probabilistic_ica", None)
    assert study.clean("--confounds", "motion", "--lowpass", 12, "--fd-threshold", 0.5) == 1
    breakdown = "92 regressors (censored volumes: 2, low-pass: 65, motion: 24, mean: 1) for 88"
    assert breakdown in capsys.readouterr().err


@given(st.integers(0, 10_000), st.integers(1, 10))
def test_censored_values_do_not_reach_the_other_volumes(seed, n_censored):
    rng = np.random.default_rng(seed)
    censored = rng.permutation(40) < n_censored
    noise = np.array([True, False, True])
    model = build_noise_model(rng.normal(size=(40, 3)), noise, "soft", {"": spikes(censored)})
    series = rng.normal(size=(40, 5))
    plain, spiked = (remove_noise(model, series + size * censored[:, None]) for size in (0, 50))
    np.testing.assert_allclose(plain - plain.mean(0), spiked - spiked.mean(0), atol=1e-3)
    np.testing.assert_allclose(np.corrcoef(spiked.T), np.corrcoef(spiked[~censored].T), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "dummies"),
    [
        ("ciftify_sub-50005_task-rest_bold_confounds.tsv", 0),
        ("nilearn_test_desc-confounds_regressors.tsv", 1),
        ("nilearn_test-v21_desc-confounds_timeseries.tsv", 3),
    ],
)
def test_real_tables_of_every_age(shared_data, tmp_path, name, dummies):
    path = shared_data / "formats" / "confounds" / name
    table = pd.read_table(path)
    layout = clean_layout(tmp_path / "bold.nii", tmp_path / "out.nii", confounds_file=path)
    displacement = table.filter(regex="(?i)framewise").iloc[:, 0]
    settings = Settings(confounds="motion6 wm global", fd_threshold=displacement.nlargest(4).mean())
    design = gather_confounds(layout, settings, len(table), OddVolumes(dummies), 2)
    assert marked_dummy_scans(path, len(table), path) == dummies
    censored = displacement[dummies:] > settings.fd_threshold
    np.testing.assert_array_equal(~design.volumes.kept[dummies:], censored)
    white_matter = table["WhiteMatter" if "WhiteMatter" in table else "white_matter"]
    np.testing.assert_allclose(design.groups["wm"][:, 0], white_matter)


@pytest.mark.parametrize(
    "values",
    [{"lowpass": 0.1}, {"highpass": 10, "lowpass": 100}, {"fd_threshold": 0}, {"threshold": 0.3}],
)
def test_senseless_settings_are_refused_at_once(values):
    with pytest.raises(InputError, match=f"^{[*values][-1]}: "):
        Settings(**values)
