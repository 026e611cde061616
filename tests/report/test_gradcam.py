from dataclasses import replace

import numpy as np
import pytest
import torch

from metaclean.classify.gradcam import explain
from metaclean.classify.inputs import network_inputs
from metaclean.classify.predict import predict
from metaclean.core.structures import Decomposition
from metaclean.io.classifier import load_model
from metaclean.simulate.head import simulate_head

COUNT, SECONDS = 18, 900


@pytest.fixture(scope="module")
def planted():
    """Each component is noise but for one blob in its map and one burst in its time course."""
    rng = np.random.default_rng(11)
    head = simulate_head(rng, 4.0)
    voxels = np.array(np.unravel_index(head.mask.index, head.mask.grid.shape, order="F"))
    centres = voxels[:, rng.choice(np.flatnonzero(head.mask.pick(head.grey) > 0.6), COUNT)]
    mm = 4.0 * np.linalg.norm(voxels[:, None] - centres[..., None], axis=0)
    maps = rng.normal(size=mm.shape) + 10 * np.exp(-(mm**2) / 128)
    gaps = np.arange(SECONDS)[:, None] - rng.uniform(100, 800, COUNT)
    bursts = np.exp(-(gaps**2) / 800) * np.sin(2 * np.pi * rng.uniform(0.03, 0.2, COUNT) * gaps)
    mixing = 0.3 * rng.normal(size=gaps.shape) + 2 * bursts
    mean = head.mask.pick(head.mean)
    decomposition = Decomposition(maps.astype("f4"), mixing.astype("f4"), mean, head.mask, 1.0)
    model, inputs = load_model(), network_inputs(decomposition)
    return model, inputs, *explain(model, inputs), decomposition, voxels, mm, np.abs(gaps.T)


def test_the_map_s_peak_lands_on_the_planted_source(planted):
    *_, gradcam, decomposition, voxels, mm, _ = planted
    misses = mm[np.arange(COUNT), gradcam.at_voxels(decomposition, voxels).argmax(axis=1)]
    assert (misses < 20).mean() >= 0.8  # by chance, 0.02


def test_both_temporal_maps_dwell_on_the_planted_burst(planted):
    gradcam, is_burst = planted[3], planted[-1] < 30
    for cams in (gradcam.over_time(SECONDS), gradcam.over_wavelets(24, SECONDS).max(axis=1)):
        ratios = [c[at].mean() / c[~at].mean() for c, at in zip(cams, is_burst, strict=True)]
        assert np.median(ratios) > 1.2


def test_explaining_changes_no_prediction(planted):
    model, inputs, prediction, gradcam = planted[:4]
    assert torch.is_grad_enabled()
    np.testing.assert_allclose(predict(model, inputs).p_signal, prediction.p_signal, atol=1e-6)
    doubled = replace(model, members=[*model.members, *load_model().members])
    some = explain(doubled, inputs, rows=np.array([17, 2]))[1]
    np.testing.assert_allclose(some.maps, gradcam.maps[[17, 2]], atol=1e-3 * gradcam.maps.max())
