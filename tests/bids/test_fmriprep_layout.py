"""``--layout fmriprep``: its files, its confounds, and the programs that read them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import first_level_from_bids
from nilearn.interfaces.fmriprep import load_confounds

from metaclean import Settings, apply_corrections, clean_dataset
from metaclean.clean.image_confounds import tissue_shares
from metaclean.core.structures import Grid
from tests.bids.conftest import RUN, Study
from tests.bids.trees import (
    DUMMIES,
    MNI,
    MOTION,
    N_VOLUMES,
    SURFACES,
    T1W,
    TR,
    add_anatomy,
    add_run,
    confounds_table,
    dates_of,
    make_atlas,
    regress,
    save,
    series_of,
    simulated,
    tissues,
)

BOLD, TABLE = "desc-preproc_bold.nii.gz", "desc-confounds_timeseries.tsv"
OPTIONS = ("--layout", "fmriprep", "--mode", "soft", "--fd-threshold", 0.5)
CENSORED = [20, 41]


def make_study(folder):
    """Raw events, and fMRIPrep's output with a few files that must not be passed on."""
    study = Study(folder / "derivatives" / "fmriprep", folder / "derivatives" / "metaclean")
    add_run(study.root, spaces=(T1W, MNI), surfaces=True)
    add_anatomy(study.root)
    data, _, affine = simulated()
    save(study.source(f"{MNI}_boldref.nii.gz"), data[::-1, ..., -1], affine)
    save(study.source(f"{MNI}_desc-smoothAROMAnonaggr_bold.nii.gz"), data, affine)
    study.source("from-boldref_to-T1w_mode-image_desc-coreg_xfm.txt").write_text("transform")
    study.source("desc-MELODIC_mixing.tsv").write_text("1\t2\n")
    table = confounds_table()
    table["cosine00"] = np.cos(np.pi * (table.index + 0.5) / N_VOLUMES)
    table["motion_outlier00"] = (table.index == 60).astype(int)
    for name in ("t_comp_cor_00", "edge_comp_00", "aroma_motion_01", "dvars", "unheard_of"):
        table[name] = table.csf
    table.to_csv(study.source(TABLE), sep="\t", index=False, na_rep="n/a")
    (folder / "sub-01" / "func").mkdir(parents=True)
    events = "onset\tduration\ttrial_type\n15\t15\ton\n75\t15\ton\n"
    (folder / "sub-01" / "func" / f"{RUN}_events.tsv").write_text(events)
    return study


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table_of(study):
    return pd.read_table(study.output(TABLE))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Only to be read."""
    study = make_study(tmp_path_factory.mktemp("layout"))
    assert study.clean(*OPTIONS) == 0
    return study


@pytest.fixture
def fresh(tmp_path):
    return make_study(tmp_path)


@pytest.fixture(scope="module")
def kept(written):
    record = json.loads(written.output(f"{T1W}_desc-preproc_bold.json").read_text())
    assert set(CENSORED) <= set(record["CensoredVolumes"])
    return np.setdiff1d(np.arange(DUMMIES, N_VOLUMES), record["CensoredVolumes"])


@pytest.mark.parametrize("ending", [f"{T1W}_{BOLD}", f"{MNI}_{BOLD}", *SURFACES])
def test_cleaned_images_have_fmripreps_names_and_say_so(written, kept, ending):
    mixing, noise = written.components
    expected = regress(series_of(written.source(ending))[kept], mixing[kept], noise)
    after = series_of(written.output(ending))[kept]
    np.testing.assert_allclose(after - after.mean(0), expected - expected.mean(0), atol=0.02)
    fields = json.loads(written.output(f"{ending.split('.')[0]}.json").read_text())
    assert "Denoised by metaclean" in fields["Description"] and fields["StartTime"] == 0.7


def test_all_that_is_still_true_is_linked_and_nothing_else(written):
    sources = {path.relative_to(written.root) for path in written.root.glob("sub-01/*/*")}
    missing = {path.name for path in sources if not (written.out / path).is_file()}
    assert missing == {
        f"{RUN}_{MNI}_desc-smoothAROMAnonaggr_bold.nii.gz",
        f"{RUN}_desc-MELODIC_mixing.tsv",
    }
    mask = f"{MNI}_desc-brain_mask.nii.gz"
    assert written.output(mask).samefile(written.source(mask))
    assert [path.name for path in written.out.rglob("*_timeseries.tsv")] == [f"{RUN}_{TABLE}"]
    description = json.loads((written.out / "dataset_description.json").read_text())
    assert "metaclean has denoised them" in description["GeneratedBy"][0]["Description"]


def test_no_confound_of_the_image_is_stale(written):
    before, after = pd.read_table(written.source(TABLE)), table_of(written)
    same = [name for name in before if name in after and before[name].equals(after[name])]
    dummies = [f"non_steady_state_outlier{index:02d}" for index in range(DUMMIES)]
    assert same == [*MOTION, "framewise_displacement", *dummies, "cosine00"]
    record = json.loads(written.output(f"{T1W}_desc-preproc_bold.json").read_text())
    dropped = ["t_comp_cor_00", "edge_comp_00", "aroma_motion_01", "unheard_of"]
    assert record["dropped_confounds"] == dropped == [name for name in before if name not in after]

    data = nib.load(written.output(f"{T1W}_{BOLD}")).get_fdata()
    regions = {"global_signal": simulated()[1], "csf": tissues()["CSF"]}
    for name, region in (regions | {"white_matter": tissues()["WM"]}).items():
        mean = data[region].mean(axis=0)
        np.testing.assert_allclose(after[name], mean, rtol=1e-6)
        squares = after[f"{name}_derivative1_power2"]
        np.testing.assert_allclose(squares, [np.nan, *np.diff(mean) ** 2], rtol=1e-5, atol=1e-8)


def test_dvars_is_nichols(written, kept):
    voxels = nib.load(written.output(f"{T1W}_{BOLD}")).get_fdata()[simulated()[1]]
    steps = np.sqrt((np.diff(voxels) ** 2).mean(axis=0))
    expected = []
    for voxel in voxels:
        centred = np.where(np.isin(range(N_VOLUMES), kept), voxel - voxel[kept].mean(), 0)
        lag_one = centred[1:] @ centred[:-1] / (centred @ centred)
        low, high = np.percentile(voxel[kept], [25, 75], method="lower")
        expected.append((high - low) / 1.349 * np.sqrt(2 - 2 * lag_one))
    table = table_of(written)
    np.testing.assert_allclose(table.std_dvars, [np.nan, *steps / np.mean(expected)], rtol=1e-5)
    np.testing.assert_allclose(table.dvars[1:], 1000 * steps / np.median(voxels), rtol=0.01)


def test_compcor_is_nipypes(fresh):
    from nipype.algorithms.confounds import compute_noise_components

    assert fresh.clean("--layout", "fmriprep", "--output-spaces", "T1w") == 0
    table, image = table_of(fresh), nib.load(fresh.output(f"{T1W}_{BOLD}"))
    _, kept = load_confounds(str(fresh.output(f"{T1W}_{BOLD}")), ["wm_csf"])
    assert len(kept) == N_VOLUMES - DUMMIES
    mask = nib.Nifti1Image(tissues()["WM"].astype("u1"), image.affine)
    data = image.get_fdata()[..., DUMMIES:]
    expected = compute_noise_components(data, [mask], 0.5, "cosine", 1, 128, TR)[0]
    ours = table.filter(like="w_comp_cor").to_numpy()
    assert ours.shape[1] == max(6, expected.shape[1]) and not ours[:DUMMIES].any()
    count = min(3, expected.shape[1])
    np.testing.assert_allclose(abs(expected.T @ ours[DUMMIES:]).diagonal()[:count], 1, atol=1e-4)


def test_tissue_shares_of_a_coarser_grid_are_its_blocks_means():
    fine = np.random.default_rng(0).random((12, 9, 6))
    coarse = np.array([[-3, 0, 0, 10], [0, 3, 0, 1], [0, 0, 3, 1], [0, 0, 0, 1.0]])
    shares = tissue_shares(fine, Grid(fine.shape, np.eye(4)), Grid((4, 3, 2), coarse))
    np.testing.assert_allclose(shares, fine.reshape(4, 3, 3, 3, 2, 3).mean((1, 3, 5))[::-1])


@pytest.mark.parametrize("ending", [f"{MNI}_{BOLD}", SURFACES[0]])
def test_load_confounds_leaves_out_what_the_record_does(written, kept, ending):
    strategy = ["motion", "high_pass", "wm_csf", "global_signal", "compcor"]
    options = {"motion": "basic", "wm_csf": "full", "compcor": "anat_separated", "n_compcor": 5}
    confounds, sample_mask = load_confounds(str(written.output(ending)), strategy, **options)
    np.testing.assert_array_equal(sample_mask, kept)
    assert confounds.shape == (N_VOLUMES, 6 + 1 + 8 + 1 + 10) and confounds.notna().all(axis=None)
    spikes = table_of(written).filter(regex=r"^motion_outlier\d+$")
    assert {*np.flatnonzero(spikes.any(axis=1))} == {*range(DUMMIES, N_VOLUMES)} - {*kept} | {60}


def test_first_level_from_bids_takes_the_cleaned_runs(written):
    [model], [images], [events], [confounds] = first_level_from_bids(
        written.out.parents[1],
        "rest",
        "MNI152NLin6Asym",
        derivatives_folder="derivatives/metaclean",
        mask_img="derivatives",
        confounds_strategy=["motion", "wm_csf"],
        confounds_motion="basic",
    )
    assert images == [str(written.output(f"{MNI}_{BOLD}"))]
    assert (model.t_r, model.slice_time_ref) == (TR, 0.7 / TR)
    effect = model.fit(images, events, confounds).compute_contrast("on")
    assert np.count_nonzero(effect.get_fdata()) == simulated()[1].sum()


def test_xcp_ds_queries_each_find_one_file(written):
    bids = pytest.importorskip("bids")
    layout = bids.BIDSLayout(written.out, validate=False, config=["bids", "derivatives"])
    space, anat = "MNI152NLin6Asym", {"datatype": "anat", "subject": "01"}
    for query in (
        {"desc": "brain", "suffix": "mask", "extension": ".nii.gz", "space": space},
        {"desc": "preproc", "suffix": "T1w", "extension": ".nii.gz", "space": None},
        {"suffix": "xfm", "from": ["T1w", "T2w"], "to": space},
        {"suffix": "xfm", "to": ["T1w", "T2w"], "from": space},
    ):
        assert len(layout.get(**anat, **query)) == 1, query
    bold = {"datatype": "func", "suffix": "bold", "desc": ["preproc", None]}
    [cifti] = layout.get(**bold, space="fsLR", extension=".dtseries.nii")
    [nifti] = layout.get(**bold, space=space, extension=".nii.gz")
    for run in (cifti, nifti):
        assert run.get_metadata()["DenoisingMode"] == "soft"
        table = {"desc": "confounds", "suffix": "timeseries", "extension": ".tsv"}
        assert layout.get_nearest(run.path, strict=False, **table) == str(written.output(TABLE))
    for ending, query in {"boldref": {}, "desc-brain_mask": {"desc": "brain"}}.items():
        query |= {"suffix": ending.split("_")[-1], "extension": ".nii.gz"}
        found = layout.get_nearest(nifti.path, strict=False, **query)
        assert found == str(written.output(f"{MNI}_{ending}.nii.gz"))
    # --dummy-scans auto drops every volume up to the last that such a column marks.
    marks = table_of(written).filter(regex="^non_steady_state_outlier")
    assert np.flatnonzero(marks.any(axis=1)).max() + 1 == DUMMIES


@pytest.mark.parametrize("study_name", ["written", "finished"])
def test_bids_validator_finds_no_error_in_either_layout(request, study_name, tmp_path):
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (validator := shutil.which("bids-validator-deno", path=folders)):
        pytest.skip("needs bids-validator-deno")
    command = [validator, request.getfixturevalue(study_name).out, "--json"]
    offline = {**os.environ, "DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(tmp_path)}
    result = json.loads(subprocess.run(command, capture_output=True, env=offline).stdout)
    assert [own for own in result["issues"]["issues"] if own["severity"] == "error"] == []
    assert result["summary"]["subjects"] == ["01"]


def test_reruns_corrections_connectomes_and_group_leave_fmriprep_alone(fresh, tmp_path, capsys):
    before = contents(fresh.root)
    atlas = make_atlas(tmp_path / "atlas-slabs_space-MNI152NLin6Asym_dseg.nii.gz")
    options = ("--mode", "soft", "--atlas", atlas)
    assert fresh.clean("--layout", "fmriprep", *options, report=True) == 0
    dates = dates_of(fresh.out)
    assert fresh.clean(*options) == 0  # the folder keeps its layout
    assert dates_of(fresh.out) == dates and "1 up to date" in capsys.readouterr().out

    [matrix] = fresh.out.rglob("*_relmat.tsv")
    first = matrix.read_text(), table_of(fresh).global_signal
    apply_corrections(fresh.output(f"{T1W}.ica"), [2])
    mixing, noise = fresh.components
    assert np.flatnonzero(noise).tolist() == [1]
    expected = regress(series_of(fresh.source(f"{T1W}_{BOLD}"))[DUMMIES:], mixing[DUMMIES:], noise)
    signal = expected[:, simulated()[1].ravel()].mean(axis=1)
    np.testing.assert_allclose(table_of(fresh).global_signal[DUMMIES:], signal, atol=0.01)
    assert matrix.read_text() != first[0] and not table_of(fresh).global_signal.equals(first[1])

    assert fresh.clean(level="group") == 0
    [row] = pd.read_table(fresh.out / "group_desc-metaclean_qc.tsv").itertuples()
    assert row.run.startswith(RUN) and "not cleaned" not in str(row.warnings)
    assert fresh.clean("--mode", "aggressive") == 0
    assert not [*fresh.out.rglob("*_report.html"), *fresh.out.rglob("*_desc-metaclean_bold*")]
    assert contents(fresh.root) == before


def test_links_follow_fmriprep_and_are_never_written_through(fresh, monkeypatch, tmp_path):
    assert fresh.clean(*OPTIONS) == 0
    name = "from-boldref_to-T1w_mode-image_desc-coreg_xfm.txt"
    fresh.source(name).rename(tmp_path / "earlier")
    fresh.source(name).write_text("registered again")
    fresh.output(TABLE).unlink()
    fresh.output(TABLE).symlink_to(fresh.source(TABLE))
    before = contents(fresh.root)

    def on_another_disk(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", on_another_disk)
    assert fresh.clean(*OPTIONS) == 0
    assert fresh.output(name).read_text() == "registered again" and "unheard_of" not in table_of(
        fresh
    )
    assert (tmp_path / "earlier").read_text() == "transform" and contents(fresh.root) == before


@pytest.mark.parametrize("linked", ["sub-01", "sub-01/func"])
def test_folder_that_leads_into_fmripreps_is_refused(fresh, capsys, linked):
    (fresh.out / linked).parent.mkdir(parents=True)
    ours = {"GeneratedBy": [{"Name": "metaclean"}], "MetacleanLayout": "fmriprep"}
    (fresh.out / "dataset_description.json").write_text(json.dumps(ours))
    (fresh.out / linked).symlink_to(fresh.root / linked)
    before = contents(fresh.root)
    assert fresh.clean(*OPTIONS) == 1
    assert "leads into the input folder" in capsys.readouterr().err
    assert contents(fresh.root) == before and not fresh.output(f"{T1W}.ica").exists()


def test_folders_that_would_be_mixed_up_are_refused(written, finished, tmp_path, capsys):
    copy = shutil.copytree(written.root / "sub-01", tmp_path / "copy" / "sub-01").parent
    for study, cause in [
        (Study(written.root, copy), "another BIDS dataset"),
        (finished, "written with --layout=metaclean"),
        (Study(written.out, tmp_path / "twice"), "metaclean has cleaned this dataset"),
    ]:
        assert study.clean(*OPTIONS) == 1
        assert cause in capsys.readouterr().err


def test_without_tissue_maps_their_signals_are_dropped(study, caplog):
    settings = Settings(dummy_scans=4)
    result = clean_dataset(study.root, study.out, None, settings, layout="fmriprep", report=False)
    assert result.cleaned == [RUN] and "no tissue signals" in caplog.text
    assert not table_of(study).filter(regex="csf|white|comp_cor").size
    _, kept = load_confounds(str(study.output(f"{T1W}_{BOLD}")), ["global_signal"])
    assert kept[0] == 4


def test_anatomy_from_another_dataset_and_session(study, tmp_path):
    add_anatomy(tmp_path / "smriprep", session="ses-1")
    given = ("-d", f"fmriprep={study.root}", f"smriprep={tmp_path / 'smriprep'}")
    assert Study(tmp_path / "raw", study.out).clean("--layout", "fmriprep", *given) == 0
    assert (study.out / "sub-01/ses-1/anat/sub-01_ses-1_desc-preproc_T1w.nii.gz").is_file()
    apply_corrections(study.output(f"{T1W}.ica"), [1])
    assert "white_matter" in table_of(study)


def test_oldest_names_become_those_that_readers_know(study):
    for new, old in {
        f"{T1W}_{BOLD}": f"bold_{T1W}_preproc.nii.gz",
        f"{T1W}_desc-brain_mask.nii.gz": f"bold_{T1W}_brainmask.nii.gz",
    }.items():
        study.source(new).rename(study.source(old))
    study.source(TABLE).unlink()
    table = confounds_table()[[*MOTION, "global_signal"]]
    old_names = ["RotX", "RotY", "RotZ", "X", "Y", "Z", "GlobalSignal"]
    table.to_csv(study.source("bold_confounds.tsv"), sep="\t", index=False, header=old_names)
    assert study.clean("--layout", "fmriprep", "--tr", TR, "--dummy-scans", DUMMIES) == 0
    assert study.output(f"{T1W}_desc-brain_mask.nii.gz").is_file()
    image = str(study.output(f"{T1W}_{BOLD}"))
    confounds, kept = load_confounds(image, ["motion"], motion="basic", demean=False)
    np.testing.assert_allclose(confounds[MOTION], table[MOTION])
    assert kept[0] == DUMMIES and "GlobalSignal" not in table_of(study)


def test_real_fmriprep_tree(shared_data, tmp_path):
    source = shared_data / "formats" / "fmriprep-24.1.1"
    root = shutil.copytree(source, tmp_path / "in", copy_function=shutil.copyfile)
    data, mask, affine = simulated()
    [table] = root.rglob("*_timeseries.tsv")
    pd.read_table(table)[:N_VOLUMES].to_csv(table, sep="\t", index=False, na_rep="n/a")
    for path in root.rglob("*.nii.gz"):
        tissue = next((own for name, own in tissues().items() if f"-{name}_" in path.name), mask)
        save(path, data if path.name.endswith(BOLD) else tissue, affine, 3)
    assert Study(root, tmp_path / "out").clean("--layout", "fmriprep") == 0
    names = [{path.name for path in own.glob("sub-*/*/*")} for own in (root, tmp_path / "out")]
    assert names[0] <= names[1]
    for image in (tmp_path / "out").rglob(f"*{BOLD}"):
        confounds, _ = load_confounds(str(image))
        assert confounds.filter(regex="trans|rot").shape[1] == 24 and "csf" in confounds
