import numpy as np
import pytest
from scipy import ndimage

import metaclean
from metaclean.clean.odd_volumes import find_odd_volumes
from metaclean.core.structures import OddVolumes
from metaclean.ica.order import estimate_order


def spoiled(series):
    series = series.copy()
    series[:2] *= np.float32([[1.3], [1.04]])
    series[20] /= 2
    series[30] = 0
    series[40, :500] = np.nan
    series[70:] *= 1.1
    series[-3:] = np.random.default_rng(0).rayleigh(8, series[-3:].shape)
    return series


CAUSES = {20: "too dark", 30: "blank", 40: "non-finite", 117: "no RF", 118: "no RF", 119: "no RF"}


def test_each_kind_is_found_and_an_ordinary_run_has_none(simulation):
    series = simulation.run.series
    assert find_odd_volumes(spoiled(series), 0, True) == OddVolumes(2, CAUSES, (70,))
    assert find_odd_volumes(spoiled(series), 0, False).dummy_scans == 0
    for ordinary in (series, series - series.mean(axis=0), series / series.mean(axis=0)):
        assert find_odd_volumes(ordinary, 0, True) == OddVolumes()


def test_real_runs_have_none(shared_data):
    from metaclean.io.bold import load_run

    for name in ("decnef1", "ds205", "pyneal"):
        assert load_run(shared_data / "runs" / name / "bold.nii.gz").odd == OddVolumes()


def test_they_stay_out_of_the_fit_by_every_route(
    simulation, as_image, as_series, tmp_path, opinions, caplog
):
    series = spoiled(simulation.run.series)
    as_image(series).to_filename(bold := tmp_path / "bold.nii")
    result = metaclean.run(bold, tmp_path, mode="soft")
    record, cleaned = result.record, as_series(result.out_file)
    assert (record["NonSteadyStateVolumes"], record["CensoredVolumes"]) == (2, list(CAUSES))
    assert record["OddVolumes"]["steps"] == [70]
    assert abs(record["components"] - len(simulation.kinds)) <= 3

    kept = np.setdiff1d(np.arange(2, 120), list(CAUSES))
    mixing = np.loadtxt(result.files.ica_dir / "melodic_mix")[kept]
    design = np.column_stack([mixing, (kept >= 70) - (kept >= 70).mean(), np.ones(len(kept))])
    removed = np.append(result.labels.noise, [True, False])
    expected = series[kept] - design[:, removed] @ np.linalg.lstsq(design, series[kept])[0][removed]
    np.testing.assert_allclose(cleaned[kept], expected, atol=0.02)
    np.testing.assert_allclose(cleaned[40], expected.mean(axis=0), atol=0.02)

    again = metaclean.clean_run(bold, result.files.ica_dir, out=tmp_path / "again.nii", mode="soft")
    np.testing.assert_allclose(as_series(again.out_file), cleaned, atol=1e-3)
    page = result.files.report_file.read_text().lower()
    assert len(record["warnings"]) >= 6
    for warning in record["warnings"]:
        assert warning in caplog.text and warning.lower().split("'")[0] in page


def test_huge_directions_do_not_collapse_the_order():
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(100, 20_000))
        + rng.normal(size=(100, 12)) @ rng.normal(size=(12, 20_000)) / 4
    )
    values = np.linalg.eigvalsh(np.cov(data))[::-1]
    assert estimate_order(values, 20_000) == 12
    for count in (1, 8):
        assert estimate_order(values * np.where(np.arange(100) < count, 1e3, 1), 20_000) == 12


@pytest.mark.parametrize("mm", [0, 3])
def test_uncorrected_motion_is_named(simulation, as_image, opinions, mm):
    mask, moves = simulation.run.mask, np.sin(np.outer(np.arange(120), [0.05, 0.11, 0.17]))
    volumes = zip(mask.place(simulation.run.series), moves * mm / 6, strict=True)
    series = np.array([mask.pick(ndimage.shift(own, by, order=1)) for own, by in volumes])
    page = metaclean.Denoiser(dim=10).fit(as_image(series)).generate_report()
    assert ("seems not to be motion-corrected" in page) == bool(mm)


def test_our_own_output_is_named_and_its_losses_carry_over(
    simulation, as_image, tmp_path, opinions
):
    first = metaclean.run(
        as_image(simulation.run.series), tmp_path / "1", report=False, highpass=50
    )
    second = metaclean.run(first.out_file, tmp_path / "2", report=False)
    assert "cleaned it already" in " ".join(second.record["warnings"])
    assert "cleaned it already" not in " ".join(first.record["warnings"])
    assert second.dof_lost["earlier cleaning"] == sum(first.dof_lost.values())
