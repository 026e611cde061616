"""--multi-run, on simulated runs that share their sources."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.linalg import block_diag

import metaclean
from metaclean import InputError
from metaclean.cli import main
from metaclean.core.options.review import PageOptions
from metaclean.simulate.run import simulate_run
from metaclean.workflows.denoise import Result
from metaclean.workflows.ica_folder import IcaFolder
from tests.bids.trees import MNI, SURFACES, T1W, add_run, make_atlas, save, save_cifti, series_of

TR, LENGTHS, DUMMIES, BLANK = 2.0, (70, 50), 2, 30
BLOCKS = "onset\tduration\n10\t15\n50\t15\n"


@dataclass
class Visit:
    folder: Path
    data: list
    mask: np.ndarray
    affine: np.ndarray

    @property
    def bolds(self):
        return [self.folder / f"run{number}" / "bold.nii.gz" for number in (1, 2)]

    def save(self):
        for path, data in zip(self.bolds, self.data, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            save(path, data, self.affine, TR)
        save(self.folder / "mask.nii.gz", self.mask, self.affine)
        return self

    def run(self, **options):
        options = {"mask": self.folder / "mask.nii.gz", "report": False, **options}
        return metaclean.run(self.bolds, self.folder / "out", multi_run=True, **options)


@pytest.fixture(scope="module")
def simulated():
    run = simulate_run(1, sum(LENGTHS), TR, voxel_mm=8, n_networks=4, n_artefacts=5).run
    data = np.moveaxis(run.mask.place(run.series), 0, -1)
    return np.split(data, LENGTHS[:1], axis=-1), run.mask.volume, run.mask.grid.affine


@pytest.fixture
def visit(simulated, tmp_path):
    """The second run has another gain, dummy scans and a blank volume."""
    (first, second), mask, affine = simulated
    second = 3 * second
    second[..., :DUMMIES] *= 1.4
    second[..., BLANK] = 0
    return Visit(tmp_path / "study", [first.copy(), second], mask, affine).save()


def joint_regression(sources, results, noise, confounds=((), ()), aggressive=False):
    """One least-squares fit of all runs' kept volumes. Yields each run's, expected and found."""
    records, kept, series, known = [own.record for own in results], [], [], []
    for source, record, columns in zip(sources, records, confounds, strict=True):
        times = np.arange(record["NumberOfVolumes"])
        is_kept = (times >= record["NonSteadyStateVolumes"]) & ~np.isin(
            times, record["CensoredVolumes"]
        )
        kept.append(is_kept)
        series.append(series_of(source)[is_kept] / record["visit"]["scale"])
        known.append(np.column_stack([times**0, times, times**2, *columns])[is_kept])
    mixing = np.loadtxt(results[0].files.ica_dir / "melodic_mix")[np.concatenate(kept)]
    known, is_noise = block_diag(*known), np.isin(np.arange(mixing.shape[1]) + 1, noise)
    courses, rest = (
        own - known @ np.linalg.lstsq(known, own)[0] for own in (mixing, np.vstack(series))
    )
    design = np.hstack([courses[:, is_noise], courses[:, ~is_noise & (not aggressive)]])
    rest -= design[:, : len(noise)] @ np.linalg.lstsq(design, rest)[0][: len(noise)]
    parts = np.split(rest, np.cumsum([len(own) for own in series])[:-1])
    for part, own, record, is_kept in zip(parts, series, records, kept, strict=True):
        yield (part + own.mean(axis=0)) * record["visit"]["scale"], is_kept


def assert_same_series(found, expected):
    """Outside the brain, the volume before a blank one counts twice in the mean."""
    means = [own.mean(axis=0) for own in (found, expected)]
    np.testing.assert_allclose(found - means[0], expected - means[1], atol=0.05)
    assert abs(means[0] - means[1]).mean() < 2e-4 * means[1].mean()


@pytest.mark.parametrize("mode", ["soft", "aggressive"])
def test_each_run_is_its_part_of_one_regression(visit, mode):
    """With no mask, and air around the head: every voxel is cleaned."""
    rng = np.random.default_rng(0)
    visit.data = [own + rng.rayleigh(3, own.shape) * own.any(axis=(0, 1, 2)) for own in visit.data]
    signals = [rng.normal(size=count) for count in LENGTHS]
    tables = [visit.folder / f"confounds{number}.tsv" for number in (1, 2)]
    for path, signal in zip(tables, signals, strict=True):
        pd.DataFrame({"csf": signal}).to_csv(path, sep="\t", index=False)
    options = {"mask": None, "mode": mode, "confounds": "csf", "confounds_file": tables, "dim": 56}
    results = visit.save().run(**options)  # more components than the second run has volumes
    assert [own.out_file.name for own in results] == [
        f"run{number}_bold_desc-metaclean_bold.nii.gz" for number in (1, 2)
    ]
    assert results[1].record["NonSteadyStateVolumes"] == DUMMIES
    assert [own.record["CensoredVolumes"] for own in results] == [[], [BLANK]]
    noise, confounds = results[0].labels.noise_numbers, [[own] for own in signals]
    assert noise
    fits = joint_regression(visit.bolds, results, noise, confounds, mode == "aggressive")
    for result, (expected, kept) in zip(results, fits, strict=True):
        assert_same_series(series_of(result.out_file)[kept], expected)
    dummies = (series_of(own)[:DUMMIES] for own in (results[1].out_file, visit.bolds[1]))
    np.testing.assert_array_equal(*dummies)
    lost = [own.dof_lost for own in results]
    assert sum(own["noise components"] for own in lost) == pytest.approx(len(noise), abs=1)
    assert all(own["drift"] == 2 and own["csf"] == 1 for own in lost)


def test_gains_drifts_and_shifts_do_not_become_components(simulated, tmp_path):
    (first, second), mask, affine = simulated
    plain = Visit(tmp_path / "plain", [first, second], mask, affine).save().run(dim=9)
    mean = second.mean(axis=-1, keepdims=True)
    moved = ndimage.shift(mean, (0.1, 0.05, 0, 0), order=1) - mean
    changed = 40 * (second + moved + 0.03 * mean * np.linspace(-1, 1, LENGTHS[1]))
    odd = Visit(tmp_path / "odd", [first, changed], mask, affine).save().run(dim=9)

    mixings = [np.loadtxt(own[0].files.ica_dir / "melodic_mix") for own in (plain, odd)]
    assert abs(np.corrcoef(*(own.T for own in mixings))[:9, 9:]).max(axis=1).min() > 0.99
    inside = mask.ravel()
    was, now = (series_of(own[1].out_file)[:, inside] for own in (plain, odd))
    np.testing.assert_allclose(now.mean(axis=0), changed[mask].mean(axis=1), rtol=1e-4)
    error = (now - now.mean(axis=0)) / 40 - (was - was.mean(axis=0))
    assert error.std() < 0.05 * was.std(axis=0).mean()


def test_a_visit_is_reviewed_as_one_and_each_run_stands_alone(visit, tmp_path, capsys):
    events = [visit.folder / "rest.tsv", visit.folder / "task.tsv"]
    events[0].write_text("onset\tduration\n")
    events[1].write_text(BLOCKS)
    command = ["run", *visit.bolds, "--multi-run", "-o", visit.folder / "out", "--mode", "soft"]
    assert main([*map(str, [*command, "--events", *events])]) == 0
    visit.folder = Path(shutil.move(visit.folder, tmp_path / "moved"))
    out = visit.folder / "out"
    [ica_dir], [page] = out.glob("*.ica"), out.glob("*.html")
    assert "run2_bold (from volume 70)" in page.read_text()

    (ica_dir / "metaclean_corrections.txt").write_text("[1, 3]\n")
    assert main(["review", str(out), "--apply"]) == 0
    cleaned = sorted(out.glob("*_bold.nii.gz"))
    records = [json.loads(own.with_name(own.name[:-7] + ".json").read_text()) for own in cleaned]
    assert ["task_effects" in own for own in records] == [False, True]
    results = [Result(*own) for own in zip(cleaned, "12", records, strict=True)]
    for path, (expected, kept) in zip(
        cleaned, joint_regression(visit.bolds, results, [1, 3]), strict=True
    ):
        assert_same_series(series_of(path)[kept], expected)

    report = IcaFolder(PageOptions(ica_dir)).report()
    assert report.comparison.series[1].shape[0] == sum(LENGTHS)
    assert metaclean.write_report(ica_dir) == page
    table = pd.read_table(metaclean.write_report(out).with_suffix(".tsv"))
    assert table.run.tolist() == ["run1_bold", "run2_bold"]
    assert set(table.state) == {"applied"}
    assert table.dof_left.tolist() == [own["degrees_of_freedom"]["left"] for own in records]

    made = metaclean.extract_connectome(cleaned[1], tmp_path / "connectome", figure=False)
    shape = LENGTHS[1] - DUMMIES - 1, records[1]["components"] - 2
    assert pd.read_table(made.timeseries_file).dropna().shape == shape

    cleaned[1].unlink()
    assert pd.read_table(metaclean.write_report(out).with_suffix(".tsv")).state.tolist() == [
        "stale"
    ]
    with pytest.raises(InputError, match="cleaned together"):
        metaclean.clean_run(visit.bolds[0], ica_dir, out=tmp_path / "one.nii.gz")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda own: save(own.bolds[1], own.data[1][1:], own.affine, TR), r"run2.*its grid"),
        (lambda own: save(own.bolds[1], own.data[1], own.affine, 1.5), r"run2.*TR is 1\.5 s"),
        (lambda own: shutil.copy(*own.bolds), r"run2.*the same run"),
        (lambda own: {"motion": own.bolds[0]}, "motion: got 1 for 2 runs"),
        (lambda own: {"events": [*own.bolds, own.bolds[0]]}, "events: got 3 for 2 runs"),
    ],
)
def test_runs_that_do_not_fit_are_refused_by_name(visit, spoil, message):
    options = spoil(visit)
    with pytest.raises(InputError, match=message):
        visit.run(**options if isinstance(options, dict) else {})
    assert not (visit.folder / "out").exists()


def test_several_runs_need_the_flag_and_names_of_their_own(visit):
    with pytest.raises(InputError, match="multi_run"):
        metaclean.run(visit.bolds, visit.folder / "out")
    with pytest.raises(InputError, match="same names"):
        metaclean.run(visit.bolds[:1] * 2, visit.folder / "out", multi_run=True)


def test_the_node_gives_a_file_for_each_run(visit, tmp_path):
    from nipype import Node

    from nipype_interfaces import MetaClean

    interface = MetaClean(in_file=visit.bolds, multi_run=True, report=False)
    outputs = Node(interface, "clean", base_dir=tmp_path).run().outputs
    assert [len(series_of(own)) for own in outputs.out_file] == [*LENGTHS]
    assert Path(outputs.ica_dir).name == "bold_visit.ica"


@pytest.mark.parametrize("layout", ["metaclean", "fmriprep"])
def test_bids_cleans_a_session_together_in_every_space(tmp_path, capsys, layout):
    root, out = tmp_path / "prep", tmp_path / "out"
    runs = [f"sub-01_task-rest_run-{number}" for number in (1, 2)]
    for seed, name in enumerate(runs):
        folder = add_run(root, name, seed, (T1W, MNI))
        series = series_of(folder / f"{name}_{T1W}_desc-preproc_bold.nii.gz")
        save_cifti(folder / f"{name}_{SURFACES[0]}", series[:, ::20])
    atlas = make_atlas(tmp_path / f"atlas-a_{T1W}_dseg.nii.gz")

    def bids(*options, level="participant"):
        words = ["bids", root, out, level, "--nprocs", 1, "--no-report", "--mode", "soft"]
        return main([*map(str, [*words, "--layout", layout, "--atlas", atlas, *options])])

    assert bids("--multi-run") == 0
    func = out / "sub-01" / "func"
    [ica_dir] = func.glob("*.ica")
    assert ica_dir.name == f"sub-01_task-rest_{T1W}_visit.ica"
    metaclean.apply_corrections(ica_dir, [2, 3])
    assert bids("--multi-run") == 0
    assert "2 up to date" in capsys.readouterr().out
    assert len(list(func.glob("*_relmat.tsv"))) == len(runs)

    desc = "preproc" if layout == "fmriprep" else "metaclean"
    paths = [func / f"{name}_{T1W}_desc-{desc}_bold.json" for name in runs]
    results = [Result(p, None, json.loads(p.read_text())) for p in paths]
    cifti = SURFACES[0].replace("_bold", "_desc-metaclean_bold" if desc == "metaclean" else "_bold")
    for source, cleaned in [
        (f"{MNI}_desc-preproc_bold.nii.gz", f"{MNI}_desc-{desc}_bold.nii.gz"),
        (SURFACES[0], cifti),
    ]:
        sources = [folder / f"{name}_{source}" for name in runs]
        for name, (expected, kept) in zip(
            runs, joint_regression(sources, results, [2, 3]), strict=True
        ):
            found, has_data = series_of(func / f"{name}_{cleaned}")[kept], expected.mean(axis=0) > 1
            np.testing.assert_allclose(found[:, has_data], expected[:, has_data], atol=0.05)
            assert not found[:, ~has_data].any()

    assert bids(level="group") == 0
    table = pd.read_table(out / "group_desc-metaclean_qc.tsv")
    assert table.run.tolist() == [f"{name}_{T1W}" for name in runs]
    assert "joined in time" in (out / "logs" / "CITATION.md").read_text()
    assert bids() == 1
    assert "was cleaned together with other runs" in capsys.readouterr().err
