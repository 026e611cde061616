from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st

from metaclean.classify.inputs import (
    GRID_MM,
    SERIES_LENGTH,
    Resampler,
    network_inputs,
    temporal_inputs,
    window,
)
from metaclean.classify.wavelets import CYCLES, MorletBank
from metaclean.core.structures import Grid, Mask


def reoriented(decomposition, codes):
    old = decomposition.mask
    change = nib.orientations.ornt_transform(
        nib.io_orientation(old.grid.affine), nib.orientations.axcodes2ornt(codes)
    )

    def turn(volume):
        return nib.Nifti1Image(volume.astype("f4"), old.grid.affine).as_reoriented(change)

    image = turn(old.volume)
    mask = Mask(Grid(image.shape, image.affine), image.get_fdata() > 0)

    def move(values):
        return mask.pick(turn(old.place(values)).get_fdata(dtype="f4"))

    maps = np.array([move(z) for z in decomposition.maps])
    return replace(decomposition, maps=maps, mean=move(decomposition.mean), mask=mask)


def assert_same(first, second):
    for name in ("anatomy", "maps", "series", "measures"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=2e-3)


@pytest.mark.parametrize("codes", ["LAS", "LPI", "ASL", "SRP"])
def test_axis_order_changes_nothing(simulated, codes):
    found = simulated[0][0]
    assert_same(network_inputs(found), network_inputs(reoriented(found, codes)))


def test_sign_and_units_change_nothing(simulated):
    found = simulated[0][0]
    changed = replace(found, maps=-found.maps, mixing=-7 * found.mixing, mean=found.mean / 300)
    assert_same(network_inputs(found), network_inputs(changed))


@pytest.mark.parametrize("scale", [0.1, 0.7])
def test_the_size_of_the_brain_changes_nothing(simulated, scale):
    found = simulated[0][0]
    grid = Grid(found.mask.grid.shape, np.diag([scale] * 3 + [1]) @ found.mask.grid.affine)
    small = replace(found, mask=Mask(grid, found.mask.volume))
    assert_same(network_inputs(found), network_inputs(small))


def test_a_coils_shading_leaves_the_brains_outline(simulated):
    found = simulated[0][0]
    front = found.mask.pick(np.indices(found.mask.grid.shape)[1])
    shaded = replace(found, mean=found.mean * np.exp(front / front.std() / 2, dtype="f4"))
    before, after = (network_inputs(one).anatomy[0] > 0.5 for one in (found, shaded))
    assert (before != after).sum() < 0.04 * before.sum()


def test_air_in_a_loose_mask_changes_nothing(simulated):
    found = simulated[0][0]
    loose = Mask(found.mask.grid, np.ones_like(found.mask.volume))
    air = ~loose.pick(found.mask.volume)
    maps = np.array([loose.pick(found.mask.place(z)) for z in found.maps])
    maps[:, air] = np.random.default_rng(0).normal(size=(len(maps), air.sum()))
    changed = replace(found, mask=loose, maps=maps, mean=loose.pick(found.mask.place(found.mean)))
    assert_same(network_inputs(found), network_inputs(changed))


@pytest.mark.parametrize("voxel_mm", [(2, 2, 2), (3, 3, 5), (1.5, 4, 2.4)])
def test_a_point_lands_at_its_place_in_millimetres(voxel_mm):
    grid = Grid(tuple(int(120 / mm) for mm in voxel_mm), np.diag([*voxel_mm, 1.0]))
    position = (np.indices(grid.shape).T - (np.array(grid.shape) - 1) / 2) * voxel_mm
    blob = np.exp(-((position - [20, -30, 10]) ** 2).sum(axis=-1).T / 72).astype("f4")
    resampler = Resampler(grid, np.ones(grid.shape))
    moved = resampler.to_network(blob)
    target = (np.indices(moved.shape).T - (np.array(moved.shape) - 1) / 2) * GRID_MM
    np.testing.assert_allclose(
        np.tensordot(moved.T, target, 3) / moved.sum(), [20, -30, 10], atol=0.3
    )
    assert np.corrcoef(resampler.to_run(moved).ravel(), blob.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("t_r", [0.4, 0.72, 1.0, 2.0, 3.0])
def test_a_sine_keeps_its_frequency_at_any_tr(t_r):
    mixing = np.sin(2 * np.pi * 0.05 * t_r * np.arange(round(600 / t_r)))[:, None]
    series = temporal_inputs(mixing, t_r)[0, 0]
    assert np.fft.rfftfreq(len(series))[np.abs(np.fft.rfft(series)).argmax()] == pytest.approx(0.05)
    assert series.std() == pytest.approx(1, abs=0.02)


def test_a_heartbeat_above_the_new_nyquist_stays_fast():
    noise = 0.1 * np.random.default_rng(0).normal(size=1000)
    series = temporal_inputs((np.sin(2 * np.pi * 0.4 * np.arange(1000)) + noise)[:, None], 0.4)[
        0, 0
    ]
    power = np.abs(np.fft.rfft(series)) ** 2
    assert power[np.fft.rfftfreq(len(series)) >= 0.25].sum() > 0.95 * power.sum()
    assert series.std() == pytest.approx(1, abs=0.1)


@given(st.integers(4, 3000), st.integers(0, 6000))
def test_a_window_stays_inside_and_never_jumps(length, start):
    indices = window(length, start)
    assert len(indices) == SERIES_LENGTH
    assert indices.min() >= 0 and indices.max() < length
    assert np.abs(np.diff(indices)).max() <= 1


def test_wavelet_power_matches_pywavelets():
    series, bank = np.random.default_rng(0).normal(size=4096), MorletBank()
    ours = bank.power(torch.tensor(series, dtype=torch.float32)[None])[0].detach().numpy()
    hz = bank.log_hz.exp().detach().numpy()
    wavelet = f"cmor2.0-{CYCLES / (2 * np.pi)}"
    theirs = (
        np.abs(pywt.cwt(series, pywt.frequency2scale(wavelet, hz), wavelet, precision=16)[0]) ** 2
    )
    theirs = (theirs[:, :-1] + theirs[:, 1:]) / 2  # its output is half a sample late
    for index in np.flatnonzero(hz < 0.12):  # PyWavelets samples faster wavelets too coarsely
        assert np.corrcoef(ours[index, 500:3500], theirs[index, 500:3500])[0, 1] > 0.98
