import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import FastICA

import metaclean
from metaclean import InputError
from metaclean.core import parallel
from metaclean.core.runtime import limit_threads
from metaclean.ica import consensus, pica
from metaclean.ica.fastica import fastica
from metaclean.ica.mixture import active_probability, fit_null
from metaclean.ica.order import noise_spectrum
from metaclean.ica.pica import probabilistic_ica
from tests.core.samples import BRAIN, as_run, make_volumes, matched_correlations


def whitened_sources(n_sources=6, n_samples=20_000):
    rng = np.random.default_rng(0)
    sources = rng.gamma(np.linspace(0.5, 8, n_sources), size=(n_samples, n_sources))
    mixed = (sources - sources.mean(axis=0)) @ rng.normal(size=(n_sources, n_sources))
    return np.linalg.svd(mixed, full_matrices=False)[0] * np.sqrt(n_samples), sources


@pytest.mark.parametrize("seed", range(3))
def test_fastica_reaches_scikit_learns_fixed_point(seed):
    whitened, sources = whitened_sources()
    start = np.linalg.qr(np.random.default_rng(seed).normal(size=(6, 6)))[0] if seed else None
    rotation = fastica(whitened.T.astype("f4"), start)
    peer = FastICA(
        whiten=False, fun=lambda u: (u**2, 2 * u.mean(axis=-1)), tol=1e-9, random_state=0
    )
    found = whitened @ rotation.matrix
    assert rotation.converged
    assert matched_correlations(found, peer.fit_transform(whitened)).min() > 0.9999
    assert matched_correlations(found, sources).min() > 0.99


def test_iterations_are_bounded_and_the_outcome_is_reported(monkeypatch, caplog, sample, tmp_path):
    monkeypatch.setattr(
        consensus, "fastica", lambda data, *_, **__: fastica(data, max_iterations=2)
    )
    fit = probabilistic_ica(as_run(make_volumes()[0]))
    assert (fit.iterations, fit.converged) == (2, False)
    metaclean.decompose(sample.bold, tmp_path / "x.ica")
    assert "had not converged" in caplog.text


@pytest.mark.parametrize("n_sources", [3, 8])
def test_the_sources_and_their_number_are_found(n_sources):
    volumes, courses = make_volumes(80, n_sources)
    found = probabilistic_ica(as_run(volumes)).decomposition
    assert n_sources <= len(found) <= n_sources + 1
    assert matched_correlations(courses, found.mixing).min() > 0.98
    assert found.mixing.std(axis=0, ddof=1) == pytest.approx(1, abs=1e-4)
    assert (found.maps.max(axis=1) > -found.maps.min(axis=1)).all()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_intensity_does_not_matter(scale):
    volumes = make_volumes()[0]
    plain, scaled = (probabilistic_ica(as_run(volumes * k)).decomposition for k in (1, scale))
    np.testing.assert_allclose(scaled.mixing, plain.mixing, atol=0.02)
    np.testing.assert_allclose(scaled.maps, plain.maps, atol=0.2)


def test_a_seed_gives_the_same_components_on_one_and_two_threads(monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VOXELS", 500)
    run, checksums = as_run(make_volumes(80, 8)[0]), set()
    for count in (1, 2):
        with limit_threads(count):
            checksums.add(probabilistic_ica(run, 20, seed=3).decomposition.checksum)
    assert len(checksums) == 1


def test_the_order_is_capped_with_a_warning(monkeypatch, caplog, sample, tmp_path):
    run = as_run(make_volumes(80, 8)[0])
    monkeypatch.setattr(pica, "DEFAULT_MAX_COMPONENTS", 4)
    assert len(probabilistic_ica(run).decomposition) == 4
    metaclean.decompose(sample.bold, tmp_path / "x.ica")
    assert "Capping" in caplog.text
    assert [len(probabilistic_ica(run, dim).decomposition) for dim in (-6, 12)] == [6, 12]


def test_filtered_data_gets_no_more_components_than_its_rank():
    volumes = make_volumes()[0]
    spectrum = np.fft.rfft(volumes)
    spectrum[..., 8:] = 0
    run = as_run(np.fft.irfft(spectrum).astype("f4"))
    found = probabilistic_ica(run).decomposition
    assert len(found) <= 14
    assert np.isfinite(found.maps).all()
    with pytest.raises(InputError, match="at most 14 components"):
        probabilistic_ica(run, 20)


def test_dummy_scans_are_zero_rows_and_change_nothing_else():
    volumes = make_volumes()[0]
    volumes[..., :3] *= 3
    padded = probabilistic_ica(as_run(volumes, 3)).decomposition.mixing
    assert not padded[:3].any()
    trimmed = probabilistic_ica(as_run(volumes[..., 3:])).decomposition.mixing
    np.testing.assert_allclose(padded[3:], trimmed, atol=1e-4)


def test_constant_voxels_are_left_out():
    volumes = make_volumes()[0]
    volumes[9, 10, 6:9] = 500
    found = probabilistic_ica(as_run(volumes)).decomposition
    assert len(found.mask) == BRAIN.sum() - 3
    assert np.isfinite(found.maps).all()


def test_the_null_fit_ignores_the_tails():
    rng = np.random.default_rng(0)
    z = rng.normal(0.7, 2.0, (3, 50_000))
    z[1:, :4000] = 0.7 + rng.gamma(9, 1.4, 4000)
    z[2, 4000:6000] = 0.7 - rng.gamma(9, 1.4, 2000)
    mean, sd = fit_null(z.astype("f4"))
    assert mean == pytest.approx(0.7, abs=0.06)
    assert sd == pytest.approx(2.0, rel=0.06)


def test_the_probability_of_activation_is_bayes_rules():
    rng = np.random.default_rng(0)
    z = np.concatenate([rng.normal(size=90_000), rng.gamma(12, 0.4, 10_000)]).astype("f4")
    active, null = 0.1 * stats.gamma.pdf(z, 12, scale=0.4), 0.9 * stats.norm.pdf(z)
    error = active_probability(z[None])[0] - active / (active + null)
    assert np.abs(error).mean() < 0.02


def test_the_noise_spectrum_is_that_of_white_noise():
    noise = np.random.default_rng(0).normal(size=(200, 2000))
    measured = np.linalg.eigvalsh(np.cov(noise))[::-1]
    np.testing.assert_allclose(noise_spectrum(200, 2000), measured, rtol=0.04)
