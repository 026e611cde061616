import json
import sys

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from metaclean.connectome.estimators import edges, pearson
from metaclean.connectome.filtering import bandpass
from metaclean.connectome.fnirs.motion import spline_correct, wavelet_correct
from metaclean.connectome.fnirs.preprocessing import optical_density, remove_systemic
from metaclean.core.errors import InputError
from metaclean.io.connectome.snirf import read_snirf
from metaclean.workflows.connectome.fingerprints import fingerprint
from metaclean.workflows.connectome.fnirs import fnirs_connectome
from tests.connectome.cohorts import command
from tests.connectome.recordings import simulate_recording, write_snirf


def record(path, person=0, run=0, dark=0, **options):
    simulated = simulate_recording(person, run, **{"channels": 12, "rate": 4.0, **options})
    simulated.intensity[:, :dark, 0] = np.random.default_rng(0).random(
        (len(simulated.intensity), dark)
    )
    write_snirf(path, simulated.intensity, simulated.rate)
    return simulated


def test_beer_lambert_inverts_known_extinction(tmp_path):
    micromolar = np.random.default_rng(0).normal(size=(200, 2, 2))
    extinction = np.array([[586, 1548.52], [1058, 691.32]])
    density = np.log(10) * 3 * 6 * 1e-6 * micromolar @ extinction.T
    write_snirf(tmp_path / "a.snirf", 40 * np.exp(-density), 5)
    recording = read_snirf(tmp_path / "a.snirf")
    found = recording.to_haemoglobin(optical_density(recording.intensity), 6)
    np.testing.assert_allclose(
        found - found.mean(axis=0), micromolar - micromolar.mean(axis=0), atol=2e-3
    )


def test_splines_remove_shifts_and_wavelets_spikes_while_sparing_clean_data():
    times = np.arange(2000) / 10
    clean = (np.sin(0.2 * times) + np.random.default_rng(0).normal(0, 0.1, 2000))[:, None]
    shifted, spiked = clean + 8 * (times > 90)[:, None], clean.copy()
    spiked[[500, 1300]] += 10
    assert np.abs(spline_correct(shifted, 10) - clean)[1000:].max() < 1
    assert np.abs(wavelet_correct(spiked, 10) - clean).max() < 1
    np.testing.assert_array_equal(spline_correct(clean, 10), clean)
    assert (wavelet_correct(clean, 10) - clean).std() < 0.03
    for edge in (slice(0, 3), slice(-3, None)):
        spiked[edge] += 10
    assert np.isfinite(spline_correct(spiked, 10)).all()


def test_systemic_removal_equals_scikit_learns_pca(cohort):
    series = cohort.series[0]
    pca = PCA(2).fit(series)
    expected = series - pca.inverse_transform(pca.transform(series))
    np.testing.assert_allclose(remove_systemic(series, 2), expected, atol=1e-9)


def test_the_neural_connectome_is_recovered_from_under_the_scalp(tmp_path, rendering):
    simulated = record(tmp_path / "sub-01_nirs.snirf", channels=24, dark=1, movements=0)
    truth = edges(pearson(bandpass(simulated.neural_hbo[:, 1:], 0.25, 0.009, 0.08, mirror=True)))
    files = fnirs_connectome(tmp_path / "sub-01_nirs.snirf", tmp_path, prewhiten=False).runs
    matrix = pd.read_table(files["hbo"][0].matrix_file, index_col=0).to_numpy()
    assert np.isnan(matrix[0]).all()
    assert np.corrcoef(edges(matrix[1:, 1:]), truth)[0, 1] > 0.85
    hbo, hbr, hbt = (pd.read_table(own[0].timeseries_file) for own in files.values())
    np.testing.assert_allclose(hbo + hbr, hbt, atol=1e-6)
    assert pd.read_table(tmp_path / "sub-01_desc-quality_channels.tsv")["status"][:2].tolist() == [
        "pruned",
        "good",
    ]
    assert rendering(tmp_path / "sub-01_stat-pearsoncorrelation_relmat.png")


def test_a_simulated_cohort_goes_on_to_fingerprinting(tmp_path):
    lines = ["participant_id,run,path,site"]
    for person, run in [*np.ndindex(5, 2), (0, 2)]:
        name = f"{person}{run}.snirf"
        record(tmp_path / name, person, run, dark=7 * (run == 2), individuality=1.5, movements=1)
        lines.append(f"P {person},{run},{name},A")
    (tmp_path / "runs.csv").write_text("\n".join(lines))
    out = tmp_path / "out"
    assert command("fnirs", tmp_path / "runs.csv", "-o", out, "--no-figure") == 0
    assert list(json.loads((out / "summary.json").read_text())["excluded_runs"]) == [
        str(tmp_path / "02.snirf")
    ]
    assert pd.read_table(out / "hbo" / "runs.tsv")["site"].tolist() == ["A"] * 10
    summary = fingerprint([out / "hbr", out / "hbt"], tmp_path / "scores", match="geodesic")
    assert (summary["n_regions"], summary["n_runs"]) == (24, 10)
    assert summary["identification_rate"] >= 0.8


def test_bad_recordings_are_explained(tmp_path, monkeypatch):
    path, out = tmp_path / "a.snirf", tmp_path / "out"
    for prepare, message in (
        (lambda: None, "no such file"),
        (lambda: path.write_text("text"), "not a readable SNIRF"),
        (lambda: record(path, dark=7), "only 5 of 12 channels"),
        (lambda: record(path, seconds=10), "lasts 10 s"),
        (lambda: monkeypatch.setitem(sys.modules, "mne", None), r"metaclean-fmri\[fnirs\]"),
    ):
        prepare()
        with pytest.raises(InputError, match=message):
            fnirs_connectome(path, out)
        assert not out.exists()


@pytest.mark.parametrize("name", ["homer3", "neuro_run01"])
def test_real_recordings(tmp_path, shared_data, name):
    path = shared_data / "formats" / "snirf" / f"{name}.snirf"
    files = fnirs_connectome(path, tmp_path).runs["hbt"][0]
    good = pd.read_table(tmp_path / f"{name}_desc-quality_channels.tsv")["status"] == "good"
    matrix = pd.read_table(files.matrix_file, index_col=0).to_numpy()
    np.testing.assert_array_equal(np.isfinite(matrix), np.outer(good, good))

    with mne.use_log_level("error"):
        density = mne.preprocessing.nirs.optical_density(mne.io.read_raw_snirf(path))
        expected = mne.preprocessing.nirs.beer_lambert_law(density, ppf=6).get_data("S2_D3 hbr")[0]
    recording = read_snirf(path)
    found = recording.to_haemoglobin(optical_density(np.abs(recording.intensity)), 6)
    np.testing.assert_allclose(
        found[:, recording.channels.index("S2_D3"), 1], 1e6 * expected, atol=1e-6
    )
