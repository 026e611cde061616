from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import logm, sqrtm
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics.pairwise import cosine_similarity

from metaclean import InputError
from metaclean.connectome.estimators import edge_matrix, edges
from metaclean.connectome.identification import correlate_rows, identify
from metaclean.core.options.encoders import Ablation
from metaclean.encoders import varconet
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.segments import pad, resample
from metaclean.encoders.varconet import VarCoNet
from tests.encoders.simulated import SMALL, make_cohort


def small(**settings):
    return VarCoNet(**SMALL["varconet"] | settings)


@pytest.mark.parametrize("ablation", get_args(Ablation))
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("filler", [0, 1e4, np.nan])
def test_padding_cannot_change_a_result(ablation, training, filler):
    cohort = make_cohort(4)
    network = small(ablation=ablation, heads=2).fit(cohort).network_.train(training)
    segments = [cohort.series[0][:21], cohort.series[1][:40]]
    series, lengths = map(torch.tensor, pad(segments))
    series[0, 21:] = filler
    with torch.no_grad():
        alone = network(*map(torch.tensor, pad(segments[:1])))
        np.testing.assert_allclose(network(series, lengths)[:1], alone, atol=1e-5)


def test_network_equals_the_papers_layers_applied_one_by_one():
    network = make_encoder("varconet", "paper").build_network(6).eval()
    series = torch.randn(1, 100, 6) * 5 + 3
    with torch.no_grad():
        network.positions.normal_()
        normed = torch.nn.functional.instance_norm(series.mT)
        maps = network.convolution(normed.reshape(6, 1, 100))
        assert maps.shape == (6, 16, 24)
        tokens = network.layers[0]((maps.mean(1).T + network.positions[:24])[None])[0]
        found = network(series, torch.tensor([100]))[0]
    np.testing.assert_allclose(found, edges(cosine_similarity(tokens.T)), atol=1e-5)


@pytest.mark.parametrize("tr", [0.5, 0.75, 2.0, 3.0])
def test_resampling_gives_the_same_signal_at_the_new_times(tr):
    def signal(step):
        seconds = np.arange(0, 300, step)[:, None]
        return np.sin(2 * np.pi * 0.04 * seconds) + seconds / 100

    np.testing.assert_allclose(resample(signal(tr), tr, 1.5)[5:-5], signal(1.5)[5:-5], atol=0.01)


def test_a_run_gives_the_same_connectome_at_another_tr():
    cohort = make_cohort(4)
    faster = gaussian_filter1d(np.repeat(cohort.series, 3, axis=1), 4, axis=1)
    cohort = replace(cohort, series=tuple(faster[:, ::3]))
    encoder = small().fit(cohort)
    found = encoder.transform(replace(cohort, series=tuple(faster), trs=cohort.trs / 3))
    np.testing.assert_allclose(found, encoder.transform(cohort), atol=0.02)


@given(st.integers(10, 90), st.integers(0, 99))
def test_segments_are_stretches_within_the_limits(n_frames, seed):
    runs = [np.arange(n_frames)[:, None] + 1000 * run for run in range(3)]
    for pairs, n_sources in (("run", 1), ("person", 2)):
        views = varconet.segment_pair(runs, small(pairs=pairs), np.random.default_rng(seed))
        assert len({view[0, 0] // 1000 for view in views}) == n_sources
        for view in views:
            assert min(20, n_frames) <= len(view) <= min(40, n_frames)
            assert (np.diff(view[:, 0]) == 1).all()


def test_fixed_crops_are_the_first_and_last_nine_tenths():
    settings, rng = small(ablation="fixed-crops"), np.random.default_rng(0)
    first, last = varconet.segment_pair([np.arange(40)], settings, rng)
    assert (list(first), list(last)) == (list(range(36)), list(range(4, 40)))


def test_nobody_is_twice_in_a_batch(monkeypatch):
    batches, forward = [], varconet._Contrast.forward

    def spy(self, people, rng):
        batches.append([id(run) for runs in people for run in runs])
        assert [len(runs) for runs in people] == [3] * 4
        return forward(self, people, rng)

    monkeypatch.setattr(varconet._Contrast, "forward", spy)
    small(steps=8, batch_size=4).fit(make_cohort(5, n_runs=3))
    assert [len(set(batch)) for batch in batches] == [12] * 8


def test_a_long_run_is_used_to_its_end():
    cohort = make_cohort(4, n_frames=200)
    encoder = small(t_r=1.5).fit(cohort)
    changed = cohort.series[0].copy()
    changed[-30:, 3] = changed[-30:, 4] * 3
    before, after = map(edge_matrix, encoder.transform([cohort.series[0], changed]))
    assert abs(after[3, 4] - before[3, 4]) > 0.02


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_flat_region_has_no_connections(share):
    cohort = make_cohort(4)
    cohort.series[0][:, 2] = 0
    matrix = edge_matrix(small(tangent_share=share).fit_transform(cohort)[0])
    assert not matrix[2].any()
    assert np.count_nonzero(matrix) == 7 * 6


def test_a_full_tangent_share_gives_the_matrix_logarithm():
    cohort = make_cohort(4)
    encoder = small(tangent_share=1).fit(cohort)
    reference = encoder.network_.reference.double().numpy()
    whitener = np.linalg.inv(sqrtm(reference))
    shrunk = 0.8 * np.corrcoef(cohort.series[0].T) + 0.2 * reference
    expected = edges(logm(whitener @ shrunk @ whitener))
    found = encoder.transform(cohort)[0]
    np.testing.assert_allclose(found, expected / np.sqrt(np.mean(expected**2)), atol=1e-3)


def test_training_learns_to_ignore_a_nuisance_in_new_people():
    def noisy(seed):
        cohort, rng = make_cohort(20, n_regions=12, seed=seed), np.random.default_rng(seed)
        drift = [rng.normal(size=(60, 3)) * rng.uniform(0, 4, 3) for _ in cohort.series]
        return replace(cohort, series=tuple(np.add(cohort.series, drift @ nuisance)))

    def rate(steps):
        settings = {"learning_rate": 1e-2, "feedforward": 32, "whitening": 0, "temperature": 0.1}
        features = small(steps=steps, **settings).fit(noisy(0)).transform(noisy(1))
        return identify(correlate_rows(features[::2], features[1::2])).identification_rate

    nuisance = np.random.default_rng(5).normal(size=(3, 12)) / 2
    assert rate(150) > rate(0) + 0.15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": 3}, "heads: 3 heads cannot share 8 regions equally. Choose from 1, 2, 4, 8"),
        ({"min_frames": 41}, "min_frames: got 41"),
        ({"common_tr": 10, "kernel": 8}, "run 1 of p0 gives 60 time points. Give at least 80"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        small(**settings).fit(make_cohort(4))


def test_a_diverged_training_gives_no_model(monkeypatch):
    monkeypatch.setattr(varconet, "simclr_loss", lambda first, *_: first.sum() * np.nan)
    with pytest.raises(InputError, match="training diverged"):
        small().fit(make_cohort(4))


def test_no_tr_is_assumed():
    with pytest.raises(InputError, match="t_r"):
        small().fit(make_cohort(4).series)
