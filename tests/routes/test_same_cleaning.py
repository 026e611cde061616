"""Every route has the same options, and leaves the same image, tables and record."""

import numpy as np
import pandas as pd
import pytest
from nipype import IdentityInterface, Node, Workflow

import metaclean
from nipype_interfaces import MetaClean, fix, fsl, init_metaclean_wf
from tests.bids.trees import DUMMIES, N_VOLUMES, TR, make_feat, save, series_of, simulated
from tests.routes.study import (
    CENSORED,
    CORRECTIONS,
    DIM,
    KEPT,
    QUICK,
    SETTINGS,
    assert_cleaned,
    cleaned_in,
    command,
    model_noise,
    only,
    record_of,
    run_workflow,
    write_noise,
)

FLAGS = ["--confounds", "csf", "a_comp_cor_*", "--lowpass", 4, "--highpass", 60]
FLAGS += ["--fd-threshold", 0.5, "--dvars-threshold", 2]
KEYWORDS = {"confounds": ["csf", "a_comp_cor_*"], "lowpass": 4, "highpass": 60}
KEYWORDS |= {"fd_threshold": 0.5, "dvars_threshold": 2, **SETTINGS}


def cosines_outside(shortest, longest):
    n_steady = N_VOLUMES - DUMMIES
    orders = np.arange(1, n_steady)
    periods = 2 * n_steady * TR / orders
    orders = orders[(periods < shortest) | (periods >= longest)]
    cosines = np.cos(np.pi * np.outer(np.arange(n_steady) + 0.5, orders) / n_steady)
    return np.pad(cosines, ((DUMMIES, 0), (0, 0)))


@pytest.mark.parametrize("route", ["run", "clean", "bids", "python", "node"])
def test_confounds_filters_and_censoring_are_one_regression(route, scan, tmp_path):
    out = tmp_path / "out"
    if route == "run":
        command("run", scan.bold, "-o", out, "--mask", scan.mask, *QUICK, *FLAGS)
    elif route == "clean":
        image = out / "x_desc-metaclean_bold.nii.gz"
        command("clean", scan.bold, "--ica", scan.ica, "-o", image, "--mode", "soft", *FLAGS)
    elif route == "bids":
        command("bids", scan.root, out, "participant", "--nprocs", 1, *QUICK, *FLAGS)
    elif route == "python":
        metaclean.run(scan.bold, out, mask=scan.mask, report=False, **KEYWORDS)
    else:
        MetaClean(in_file=scan.bold, mask=scan.mask, out_dir=out, report=False, **KEYWORDS).run()

    columns = pd.read_table(scan.table)[["csf", "a_comp_cor_00", "a_comp_cor_01"]]
    confounds = np.column_stack([columns, cosines_outside(4, 60)])
    rows = np.setdiff1d(KEPT, [60])  # that volume's std_dvars is 3
    assert_cleaned(cleaned_in(out), scan.bold, scan.ica, scan.noise, rows, confounds=confounds)

    def table(name):
        return pd.read_table(only(out, f"*_desc-metaclean_{name}.tsv"))

    assert list(np.flatnonzero(table("outliers").censored)) == [*CENSORED, 60]
    assert list(np.flatnonzero(table("outliers").non_steady_state)) == [*range(DUMMIES)]
    assert list(np.flatnonzero(table("metrics").label == "noise") + 1) == scan.noise
    assert table("mixing").shape == (N_VOLUMES, DIM)
    assert table("timeseries").shape == (N_VOLUMES, 2 * len(scan.noise))
    methods = out / "logs" / "CITATION.md" if route == "bids" else only(out, "*_methods.md")
    assert "0.5 mm" in methods.read_text()


def test_a_table_elsewhere_serves_as_one_beside_the_run(scan, tmp_path, refused):
    bold = tmp_path / "alone.nii.gz"
    bold.write_bytes(scan.bold.read_bytes())
    arguments = ["run", bold, "-o", "out", "--mask", scan.mask, "--tr", TR, *QUICK]
    arguments += ["--confounds", "wm", "--fd-threshold", 0.5]
    assert "--confounds-file" in refused(*arguments)
    command(*arguments, "--confounds-file", scan.table)
    confounds = pd.read_table(scan.table)[["white_matter"]].to_numpy()
    assert_cleaned(cleaned_in("out"), bold, scan.ica, scan.noise, KEPT, confounds=confounds)


def test_the_global_signal_needs_no_table(scan, people):
    command("run", people[0], "-o", "out", "--mask", scan.mask, *QUICK, "--confounds", "global")
    ica, series = only("out", "*.ica"), series_of(people[0])
    mean = series[:, simulated()[1].ravel()].mean(axis=1, keepdims=True)
    rows = np.arange(len(series))
    assert_cleaned(cleaned_in("out"), people[0], ica, model_noise(ica), rows, confounds=mean)


@pytest.mark.parametrize("mode", ["soft", "aggressive"])
def test_run_equals_the_three_steps(mode, scan, tmp_path):
    options = {"mode": mode, "highpass": 50, "mask": scan.mask}
    whole = metaclean.run(scan.bold, "out", dim=DIM, report=False, **options).files.out_file
    ica = metaclean.decompose(scan.bold, "x.ica", dim=DIM, mask=scan.mask)
    labels = metaclean.label(ica).labels_file
    metaclean.clean_run(scan.bold, ica, labels, "steps.nii", **options)
    np.testing.assert_allclose(series_of(whole), series_of("steps.nii"), atol=1e-3)
    model = {"confounds": cosines_outside(0, 50), "aggressive": mode == "aggressive"}
    assert_cleaned(whole, scan.bold, ica, model_noise(ica), **model)


def test_run_and_clean_report_one_share_of_variance(tmp_path):
    """Without a mask, the noisy background is cleaned although the ICA did not see it."""
    data, _, affine = simulated()
    head = data[..., DUMMIES:] + np.random.default_rng(0).rayleigh(15, data[..., DUMMIES:].shape)
    bold = save(tmp_path / "head.nii", head, affine, TR)
    whole = metaclean.run(bold, "out", report=False, **SETTINGS)
    files = whole.files
    step = metaclean.clean_run(bold, files.ica_dir, files.labels_file, "step.nii", mode="soft")
    assert 0 < step.variance_removed < 1
    assert whole.record["variance_removed"] == pytest.approx(step.variance_removed, abs=1e-4)
    assert record_of("step.nii")["variance_removed"] == pytest.approx(step.variance_removed)


@pytest.mark.parametrize("ending", ["dtseries.nii", "func.gii"])
def test_clean_takes_surfaces(ending, scan):
    surface, out = only(scan.root, f"*.{ending}"), f"x_bold.{ending}"
    command("clean", surface, "--ica", scan.ica, "-o", out, "--mode", "soft")
    assert_cleaned(out, surface, scan.ica, scan.noise)
    np.testing.assert_array_equal(series_of(out)[:DUMMIES], series_of(surface)[:DUMMIES])
    assert record_of(out)["noise_components"] == scan.noise


def test_the_workflow_leaves_what_run_does_and_can_be_reviewed(scan, tmp_path):
    inner = init_metaclean_wf(scan.bold, ica_out_dir=tmp_path / "kept", **SETTINGS)
    inner.inputs.inputnode.mask = scan.mask
    fields = ["out_file", "ica_dir", "record_file", "report_file"]
    sink = Node(IdentityInterface(fields), "sink")
    outer = Workflow("outer")
    outer.connect([(inner, sink, [(f"outputnode.{field}", field) for field in fields])])
    run_workflow(outer, tmp_path / "work")
    cleaned, ica = cleaned_in(tmp_path), only(tmp_path, "*.ica")
    assert record_of(cleaned)["noise_components"] == scan.noise
    assert "<html" in only(tmp_path, "*_report.html").read_text()

    write_noise(ica / CORRECTIONS, [2])
    command("review", ica, "--apply")
    assert_cleaned(cleaned, scan.bold, ica, [2])


def test_fix_and_the_stand_ins_leave_a_record_beside_each_image(scan, tmp_path):
    feat = make_feat(tmp_path / "rest.feat")
    command("fix", feat)
    labels = write_noise(feat / "hand_labels_noise.txt", [1, 3])
    design = scan.ica / "melodic_mix"
    regfilt = fsl.FilterRegressor(in_file=scan.bold, design_file=design, filter_columns=[1, 3])
    cleaner = Node(fix.Cleaner(artifacts_list_file=labels), "cleaner", base_dir=tmp_path)
    for image in (cleaner.run().outputs.cleaned_functional_file, regfilt.run().outputs.out_file):
        assert record_of(image)["noise_components"] == [1, 3]
    aroma = fsl.ICA_AROMA(feat_dir=feat).run().outputs.nonaggr_denoised_file
    for image in (feat / "filtered_func_data_clean.nii.gz", aroma):
        assert record_of(image)["RepetitionTime"] == TR
