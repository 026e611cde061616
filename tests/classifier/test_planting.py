import numpy as np
import pytest
from scipy import ndimage, signal

from metaclean.core.structures import Grid, Mask
from metaclean.simulate import planting
from metaclean.simulate.fit import fit_head
from metaclean.simulate.run import simulate_run
from metaclean.training import preprocessing
from metaclean.training.preprocessing import Pipeline, temporal_filter
from metaclean.training.variants import (
    Reference,
    Variant,
    _vary_mix,
    carried_shares,
    decompose_variant,
)


@pytest.fixture(scope="module")
def truth():
    return simulate_run(5, n_volumes=100, voxel_mm=4, n_networks=5, n_artefacts=8)


def test_the_fit_finds_the_template_in_a_head(truth):
    fitted = fit_head(truth.run.series.mean(axis=0), truth.run.mask)
    misses = np.linalg.norm(fitted.position - truth.head.position, axis=0)[truth.head.grey > 0.5]
    assert np.median(misses) < 4


def test_no_template_is_fitted_to_a_small_brain(truth):
    mask = truth.run.mask
    small = Mask(Grid(mask.grid.shape, np.diag([2.0, 2, 2, 1])), mask.volume)
    assert fit_head(truth.run.series.mean(axis=0), small) is None


def test_sources_cover_every_region_and_lie_in_it(truth):
    rng, peaks = np.random.default_rng(0), {}
    for _ in range(120):
        if source := planting.neural_source(truth.head, rng, 100, 2.0):
            at = [truth.run.mask.pick(axis)[source.values.argmax()] for axis in truth.head.position]
            peaks.setdefault(source.place, []).append([abs(at[0]), *at[1:]])
    assert set(peaks) == set(planting.REGIONS)
    known = {
        "cerebellum": (25, -62, -36),
        "medial temporal": (27, -20, -16),
        "brainstem": (4, -28, -22),
    }
    for region, centre in known.items():
        assert np.linalg.norm(np.median(peaks[region], axis=0) - centre) < 16


def test_rapid_designs_are_faster_than_blocks_but_within_the_haemodynamic_band():
    rng, shares = np.random.default_rng(0), {}
    for design in ("block", "rapid"):
        courses = [planting.neural_course(rng, design, 600, 0.5) for _ in range(40)]
        hz, power = signal.periodogram(courses, 2.0, "hann")
        shares[design] = [power[:, hz > edge].sum() / power.sum() for edge in (0.06, 0.35)]
    assert shares["rapid"][0] > 2 * shares["block"][0] and shares["rapid"][1] < 0.01


def test_carried_shares_are_what_a_regression_removes():
    rng = np.random.default_rng(0)
    mixing = signal.detrend(rng.normal(size=(80, 5)) @ rng.normal(size=(5, 5)), 0, "constant")
    course = signal.detrend(mixing[:, 0] + rng.normal(size=80), type="constant")
    left = course - mixing[:, :2] @ np.linalg.lstsq(mixing, course)[0][:2]
    removed = carried_shares(mixing, course[:, None])[0, :2].sum()
    assert 1 - removed == pytest.approx(left @ course / (course @ course))


def test_smoothing_matches_scipy(truth):
    mask = truth.run.mask
    expected = ndimage.gaussian_filter(mask.place(truth.maps[0]), 6 / 2.355 / 4, mode="constant")
    smoothed = preprocessing._smoothed(truth.maps[:1].T, mask, 6)[:, 0]
    np.testing.assert_allclose(smoothed, mask.pick(expected), atol=1e-3)


def test_resampling_keeps_a_ramp_straight(truth):
    mask = Mask(truth.run.mask.grid, np.ones_like(truth.run.mask.volume))
    ramp = mask.pick(np.indices(mask.grid.shape, "f4")[1])[:, None]
    values, moved = preprocessing._resampled(ramp, mask, np.random.default_rng(0))
    inner = ndimage.binary_erosion(moved.volume, iterations=3)
    assert np.ptp(np.gradient(moved.place(values[:, 0]), axis=1)[inner]) < 1e-3


@pytest.mark.parametrize(("name", "lost_hz"), [("high-pass", 0.0025), ("low-pass", 0.2)])
def test_a_filter_keeps_the_mean_and_its_band(name, lost_hz):
    waves = np.cos(2 * np.pi * np.outer(np.arange(400) + 0.5, [0, 0.05, lost_hz]))
    matrix = temporal_filter(Pipeline(False, 0, name), 400, 1.0, np.random.default_rng(0))
    np.testing.assert_allclose(matrix @ waves, waves * [1, 1, 0], atol=1e-4)


def test_labels_carry_over_to_the_right_components_and_to_planted_sources(truth):
    reference = Reference(truth.maps, truth.courses, truth.is_signal.astype(int))
    variants = [
        decompose_variant(truth.run, reference, truth.head, np.random.default_rng(seed))
        for seed in range(4)
    ]
    holders = np.concatenate([v.targets[(v.carried > 0.7).any(axis=0)] for v in variants])
    assert len(holders) >= 5 and (holders == 1).all()
    whole = [v for v in variants if len(v.decomposition.mixing) == 100]
    checked = set()
    for variant in whole:
        found, targets = variant.decomposition, variant.targets
        match = np.abs(np.corrcoef(found.mixing.T, truth.courses.T))[: len(found), len(found) :]
        clear = (match.max(axis=1) > 0.9) & (targets >= 0)
        assert (targets[clear] == truth.is_signal[match.argmax(axis=1)][clear]).all()
        checked |= set(targets[clear])
    assert checked == {0, 1}


def test_changing_the_mix_of_classes_keeps_each_label_with_its_component(simulated):
    found, targets = simulated[0]
    shares, variant = [], Variant(found, targets, carried=np.arange(len(found))[None])
    for seed in range(40):
        thinned = _vary_mix(variant, np.random.default_rng(seed))
        rows = thinned.carried[0]
        assert (thinned.decomposition.maps == found.maps[rows]).all()
        assert (thinned.decomposition.mixing == found.mixing[:, rows]).all()
        assert (thinned.targets == targets[rows]).all()
        shares.append((thinned.targets == 1).mean())
    assert min(shares) < np.median(shares) == (targets == 1).mean() < max(shares)
