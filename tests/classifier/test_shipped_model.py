from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import metaclean
from metaclean.classify import SHIPPED_MODEL
from metaclean.classify.inputs import network_inputs
from metaclean.classify.novelty import unfamiliar_traits
from metaclean.classify.predict import predict
from metaclean.core.structures import Grid, Mask
from metaclean.io.classifier import load_model


@pytest.fixture(scope="module")
def model():
    return load_model()


def traits(model, found):
    inputs = network_inputs(found)
    return unfamiliar_traits(model, found, inputs, predict(model, inputs).features)


def test_it_is_small_meta_trained_calibrated_and_leans_toward_signal(model):
    assert SHIPPED_MODEL.stat().st_size < 5e6
    assert model.details["stages"] == "A+B+C"
    assert model.details["calibrated_on"]
    assert model.threshold < 50


def test_it_labels_simulations_that_it_never_saw(model, simulated):
    kept = np.concatenate([predict(model, network_inputs(d)).p_signal >= 0.3 for d, _ in simulated])
    targets = np.concatenate([targets for _, targets in simulated])
    assert kept[targets == 1].mean() >= 0.95
    assert kept[targets == 0].mean() <= 0.15


def test_a_small_head_a_slow_tr_and_scrambled_maps_are_flagged(model, simulated):
    found = simulated[0][0]
    assert traits(model, found) == []
    grid = Grid(found.mask.grid.shape, np.diag([0.4, 0.4, 0.4, 1]))
    assert "voxels of 0.4 mm" in traits(model, replace(found, mask=Mask(grid, found.mask.volume)))
    assert "a TR of 8 s" in traits(model, replace(found, t_r=8.0))
    smooth = np.sin(np.arange(len(found.mask)) / 300, dtype="f4") * np.ones_like(found.maps)
    assert "maps of an unfamiliar kind" in traits(model, replace(found, maps=40 * smooth**9))


def test_a_low_pass_leaves_most_artefacts_found(model, simulated):
    removed = []
    for found, targets in simulated:
        low_pass = signal.butter(5, 0.1, fs=1 / found.t_r, output="sos")
        filtered = replace(found, mixing=signal.sosfiltfilt(low_pass, found.mixing, axis=0))
        removed += list(predict(model, network_inputs(filtered)).p_signal[targets == 0] < 0.3)
    assert np.mean(removed) >= 0.8


def test_the_weights_still_fit_the_inputs_that_they_were_trained_on(shared_data, tmp_path):
    """No measure of accuracy: it catches a change to the inputs that needs new weights."""
    folders = [shared_data / f"runs/{name}/plain.ica" for name in ("forrest", "opennft")]
    [summary] = metaclean.evaluate(folders, tmp_path)["summary"].itertuples()
    assert summary.setting == "trained on"
    assert summary.acc > 0.95
