import json

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import metaclean
from metaclean.classify.labelling import Verdict
from metaclean.clean import local
from metaclean.clean.cleaner import build_cleaner
from metaclean.clean.scales import Scales
from metaclean.core.structures import Grid, Labels, Mask
from tests.bids.trees import save_cifti, save_gifti


def clean(simulation, series, mode="local", on_surface=False, confounds=None):
    shares, everywhere = 1.0 * ~simulation.is_signal, np.ones(len(series), bool)
    cleaner = build_cleaner(simulation.courses, shares, mode, confounds or {}, everywhere, 2.0)
    regression, lost = cleaner.fit(series, None if on_surface else simulation.run.mask)
    return regression.cleaned_at(series), lost


@given(st.integers(0, 1000))
def test_the_scales_add_up_to_the_maps(seed):
    rng = np.random.default_rng(seed)
    volume = rng.random(rng.integers(1, 9, 3)) < 0.7
    volume[0, 0, 0] = True
    mask = Mask(Grid(volume.shape, np.diag([*rng.uniform(0.3, 8, 3), 1])), volume)
    maps, scales = rng.normal(size=(len(mask), 3)).astype("f4"), Scales(mask)
    np.testing.assert_allclose(scales.join(scales.split(maps.copy())), maps, atol=1e-4)
    np.testing.assert_allclose(scales.split(np.ones_like(maps))[0], 0, atol=1e-4)


@given(st.integers(0, 1000))
def test_the_solver_gives_the_ridge_regression(seed):
    rng = np.random.default_rng(seed)
    courses, plain = rng.normal(size=(30, 5)), rng.normal(size=(4, 5))
    gram, variance = courses.T @ courses, rng.lognormal(-3, 2, plain.shape)
    rows = zip(plain, variance, strict=True)
    expected = [np.linalg.solve(gram + np.diag(1 / own), gram @ row) for row, own in rows]
    np.testing.assert_allclose(local._ridge(gram, plain, variance, 8)[0], expected, atol=1e-6)


@pytest.mark.parametrize("on_surface", [False, True])
def test_a_weak_effect_survives_and_the_artefacts_do_not(simulation, on_surface):
    rng, run = np.random.default_rng(0), simulation.run
    designs = ndimage.gaussian_filter1d(rng.normal(size=(len(run.series), 20)), 2, axis=0)
    maps = 1.0 * (rng.integers(400, size=len(run.mask)) == np.arange(20)[:, None])
    effect = ((designs - designs.mean(axis=0)) / designs.std() * 4 @ maps).astype("f4")
    lost = {}
    for mode in ("local", "soft"):
        plain, planted = (
            clean(simulation, run.series + own, mode, on_surface)[0] for own in (0, effect)
        )
        lost[mode] = 1 - np.vdot(planted - plain, effect) / np.vdot(effect, effect)
        artefacts = simulation.part(signal=False)
        assert np.vdot(run.series - plain, artefacts) / np.vdot(artefacts, artefacts) > 0.7
    assert lost["local"] < 0.6 * lost["soft"]


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([None, 0.4, 3.0]))
def test_any_small_run_comes_out_finite_and_no_noisier(seed, count, t_r):
    rng = np.random.default_rng(seed)
    volume, n_volumes = np.ones(rng.integers(1, 7, 3), bool), rng.integers(14, 40)
    mask, courses = (
        Mask(Grid(volume.shape, np.diag([3, 3, 3, 1])), volume),
        rng.normal(size=(n_volumes, count)),
    )
    series = 3 * courses @ rng.normal(size=(count, len(mask))) + rng.normal(
        size=(n_volumes, len(mask))
    )
    series = (500 + series * (rng.random(len(mask)) < 0.8)).astype("f4")  # some are constant
    confounds, fitted = {"repeat": courses[:, : seed % 2]}, np.arange(n_volumes) >= seed % 3
    cleaner = build_cleaner(courses, np.ones(count), "local", confounds, fitted, t_r)
    regression, lost = cleaner.fit(series, mask)
    cleaned = regression.cleaned_at(series)
    assert cleaned.var(axis=0).sum() <= 1.01 * series.var(axis=0).sum() + 1e-3
    assert lost.min() >= 0 and lost.max() <= count + 1e-3
    np.testing.assert_array_equal(cleaned[~fitted], series[~fitted])


def test_strong_noise_is_removed_whole(simulation):
    artefacts = 20 * simulation.part(signal=False)
    cleaned, _ = clean(simulation, simulation.run.series + artefacts)
    assert (cleaned - simulation.run.series).var() < 0.01 * artefacts.var()


@pytest.mark.parametrize("on_surface", [False, True])
def test_the_degrees_of_freedom_are_the_share_of_a_small_change_that_is_removed(
    simulation, on_surface
):
    series = simulation.run.series
    change = np.random.default_rng(0).normal(0, 0.5, series.shape).astype("f4")
    (plain, lost), (changed, _) = (
        clean(simulation, own, on_surface=on_surface) for own in (series, series + change)
    )
    removed = len(series) * (1 - np.vdot(changed - plain, change) / np.vdot(change, change))
    assert lost.mean() == pytest.approx(removed, rel=0.25)
    assert removed < 7  # soft cleaning costs 10


def test_units_and_means_do_not_matter_and_confounds_go_whole(simulation):
    series, ramp = simulation.run.series, np.linspace(-1, 1, 120)[:, None]
    plain, _ = clean(simulation, series, confounds={"ramp": ramp})
    other, _ = clean(
        simulation, (series / 1000 + 5 * ramp - 1).astype("f4"), confounds={"ramp": ramp}
    )
    np.testing.assert_allclose(1000 * (other + 1), plain, atol=1)
    np.testing.assert_allclose(plain.mean(axis=0), series.mean(axis=0), atol=0.01)


def test_doubt_removes_in_part_and_a_persons_label_in_full():
    p_signal = np.linspace(0, 1, 101)
    predicted, details = Labels.from_probabilities(p_signal, 30), {"threshold": 30}
    shares = Verdict(predicted, details).removed_shares("local")
    assert (shares[0], shares[30], shares[-1]) == pytest.approx((1, 0.5, 0))
    assert (np.diff(shares) <= 0).all() and np.diff(shares).min() > -0.06
    np.testing.assert_array_equal(
        Verdict(predicted, details).removed_shares("soft"), predicted.noise
    )
    unseen = np.arange(101) % 2 == 0
    personal = Labels(~predicted.noise, predicted.noise, unseen=unseen)
    mixed = Verdict(predicted, details, personal).removed_shares("local")
    np.testing.assert_array_equal(mixed, np.where(unseen, shares, ~predicted.noise))


def test_clean_repeats_run_and_maps_what_each_voxel_lost(
    simulation, as_image, as_series, tmp_path, opinions
):
    opinions[:] = [0.99, 0.01, 0.3, 0.5]
    as_image(simulation.run.series).to_filename(bold := tmp_path / "bold.nii")
    first = metaclean.run(bold, tmp_path, highpass=100)
    again = metaclean.clean_run(bold, first.files.ica_dir, out=tmp_path / "again.nii", highpass=100)
    np.testing.assert_allclose(as_series(again.out_file), as_series(first.out_file), atol=1e-3)
    assert first.record["DenoisingMode"] == "local"
    assert 0 < first.record["removed_shares"][3] < first.record["removed_shares"][2] < 1

    lost = as_series(tmp_path / "bold_desc-metaclean_dof.nii.gz")[0] - first.dof_lost["high-pass"]
    assert 0 <= lost.min() < lost.max() <= sum(first.record["removed_shares"])
    assert lost.mean() == pytest.approx(first.dof_lost["noise components"], abs=0.5)
    assert set(first.record["comparison"]) == {"none", "compcor", "metaclean"}
    assert "Did it help?" in first.files.report_file.read_text()
    metaclean.run(bold, tmp_path, mode="soft", report=False)
    assert not list(tmp_path.glob("bold*_dof.nii.gz"))


@pytest.mark.parametrize(
    ("save", "ending", "of_map"),
    [(save_cifti, "dtseries.nii", "dscalar.nii"), (save_gifti, "func.gii", "func.gii")],
)
def test_surfaces_are_cleaned_locally(simulation, tmp_path, save, ending, of_map):
    def values(path):
        image = nib.load(path)
        return np.atleast_2d(image.agg_data().T if ending == "func.gii" else image.get_fdata())

    series, noise = simulation.run.series[:, ::4].copy(), ~simulation.is_signal
    save(bold := tmp_path / f"in.{ending}", series)
    out = metaclean.clean_run(bold, simulation.courses, noise, tmp_path / f"out.{ending}", tr=2)
    expected, lost = clean(simulation, series, on_surface=True)
    np.testing.assert_allclose(values(out.out_file), expected, atol=1e-2)
    np.testing.assert_allclose(values(tmp_path / f"out_dof.{of_map}")[0], lost, atol=1e-3)
    assert json.loads(out.record_file.read_text())["DenoisingMode"] == "local"


def test_the_comparison_is_not_flattered_by_lost_degrees_of_freedom(simulation, as_image, tmp_path):
    image, noise = as_image(simulation.run.series), ~simulation.is_signal
    junk = np.random.default_rng(0).normal(size=(120, 60))
    records = [
        metaclean.clean_run(
            image, simulation.courses, noise, tmp_path / "x.nii", confounds=own
        ).record
        for own in ((), junk)
    ]
    plain, wasteful = (own["comparison"]["metaclean"] for own in records)
    assert records[1]["quality"]["tsnr_after"] > 1.2 * records[0]["quality"]["tsnr_after"]
    assert wasteful["detection"] < 0.9 * plain["detection"]
    assert wasteful["effect_kept"] < 0.7 < 0.9 < plain["effect_kept"]
