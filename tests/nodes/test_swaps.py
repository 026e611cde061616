"""Each stand-in, in a workflow that was wired for FSL's node."""

import nibabel as nib
import numpy as np
import pytest
from nipype import Function, IdentityInterface, Node, Workflow
from nipype.interfaces import fsl as their_fsl
from nipype.interfaces.fsl import fix as their_fix
from traits.api import TraitError

from metaclean import InputError, fix_apply
from nipype_interfaces import fix, fsl
from tests.bids.trees import TR, make_feat, regress, series_of

WIRED = [
    (fsl.MELODIC, their_fsl.MELODIC, "in_files out_dir mask no_bet dim dim_est tr_sec approach"),
    (fsl.MELODIC, their_fsl.MELODIC, "maxit max_restart mm_thresh out_stats out_all report args"),
    (fsl.FilterRegressor, their_fsl.FilterRegressor, "in_file design_file filter_columns args"),
    (fsl.FilterRegressor, their_fsl.FilterRegressor, "filter_all mask var_norm out_file"),
    (fsl.ICA_AROMA, their_fsl.ICA_AROMA, ""),
    (fix.Classifier, their_fix.Classifier, ""),
    (fix.Cleaner, their_fix.Cleaner, ""),
]


@pytest.mark.parametrize(("ours", "theirs", "inputs"), WIRED)
def test_trait_names_are_fsls(ours, theirs, inputs):
    def names(spec):
        return set(spec().copyable_trait_names())

    wanted = set(inputs.split()) or names(theirs.input_spec) - {"args"}
    assert wanted <= names(ours.input_spec) & names(theirs.input_spec)
    assert names(ours.output_spec) == names(theirs.output_spec)


@pytest.fixture
def feat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_feat(tmp_path / "rest.feat")


def run(workflow):
    return {node.name: node.result.outputs for node in workflow.run().nodes}


def mixing_file(folder):
    return f"{folder}/melodic_mix"


def test_melodic_into_filter_regressor(feat, tmp_path):
    bold = str(feat / "filtered_func_data.nii.gz")

    def build(module):
        source = Node(IdentityInterface(["bold", "mask"]), "source")
        source.inputs.trait_set(bold=bold, mask=str(feat / "mask.nii.gz"))
        options = {"no_bet": True, "mm_thresh": 0.5, "out_stats": True, "args": "--seed=3"}
        melodic = Node(module.MELODIC(dim=7, tr_sec=TR, report=True, **options), "melodic")
        regfilt = Node(module.FilterRegressor(filter_columns=[1, 4]), "regfilt")
        workflow = Workflow("denoise", base_dir=tmp_path)
        workflow.connect([
            (source, melodic, [("bold", "in_files"), ("mask", "mask")]),
            (source, regfilt, [("bold", "in_file"), ("mask", "mask")]),
            (melodic, regfilt, [(("out_dir", mixing_file), "design_file")]),
        ])  # fmt: skip
        return workflow

    build(their_fsl)
    outputs = run(build(fsl))
    folder = outputs["melodic"].out_dir
    mixing = np.loadtxt(mixing_file(folder))
    expected = regress(series_of(bold), mixing, np.isin(np.arange(7), [0, 3]))
    assert outputs["regfilt"].out_file.endswith("filtered_func_data_regfilt.nii.gz")
    np.testing.assert_allclose(series_of(outputs["regfilt"].out_file), expected, atol=0.01)

    z = nib.load(f"{folder}/melodic_IC.nii.gz").get_fdata()[..., 6]
    kept = nib.load(f"{folder}/stats/thresh_zstat7.nii.gz").get_fdata()
    np.testing.assert_array_equal(kept[np.abs(z) > 5], z[np.abs(z) > 5])
    assert kept.any() and not kept[np.abs(z) < 1].any()
    assert "<html" in (tmp_path / folder / "report" / "00index.html").read_text()


@pytest.mark.parametrize(("mode", "args"), [("soft", ""), ("aggressive", "-a")])
def test_filter_regressor_equals_fsl_regfilt(shared_data, feat, mode, args):
    folder = shared_data / "formats" / "regfilt"
    node = fsl.FilterRegressor(
        in_file=folder / "bold.nii.gz",
        mask=folder / "mask.nii.gz",
        design_file=shared_data / "runs" / "opennft" / "plain.ica" / "melodic_mix",
        filter_columns=[1, 2, 3, 5, 8, 13],
        args=args,
    )
    expected = series_of(folder / f"{mode}.nii.gz")
    cleaned = series_of(node.run().outputs.out_file)
    np.testing.assert_allclose(cleaned, expected, atol=1e-4 * expected.mean())


def test_filter_all_takes_a_feat_design_that_starts_with_zeros(feat):
    bold = feat / "filtered_func_data.nii.gz"
    before = series_of(bold)
    design = np.column_stack([np.arange(len(before)) == 30, np.arange(len(before)) > 50])
    header = f"/NumWaves 2\n/NumPoints {len(design)}\n/PPheights 1 1\n\n/Matrix"
    np.savetxt("design.mat", design, header=header, comments="", delimiter="\t")
    result = fsl.FilterRegressor(in_file=bold, design_file="design.mat", filter_all=True).run()
    expected = regress(before, design, np.ones(2, bool))
    np.testing.assert_allclose(series_of(result.outputs.out_file), expected, atol=0.01)
    with pytest.raises(InputError, match="column 3 is out of range"):
        fsl.FilterRegressor(in_file=bold, design_file="design.mat", filter_columns=[3]).run()


def test_what_cannot_be_honoured_fails_instead_of_being_ignored(feat):
    for options in ({"dim_est": "bic"}, {"args": "--nl=tanh"}, {"var_norm": True}):
        with pytest.raises(TraitError):
            fsl.MELODIC(**options)
    with pytest.raises(InputError, match="group ICA"):
        fsl.MELODIC(in_files=[feat / "filtered_func_data.nii.gz"] * 2).run()


def test_melodic_into_aroma(feat, tmp_path):
    bold = str(feat / "filtered_func_data.nii.gz")

    def build(module):
        melodic = Node(module.MELODIC(in_files=bold, dim=8), "melodic")
        motion = str(feat / "mc" / "prefiltered_func_data_mcf.par")
        options = {"in_file": bold, "motion_parameters": motion, "TR": TR, "args": "-np"}
        aroma = Node(module.ICA_AROMA(denoise_type="both", **options), "aroma")
        workflow = Workflow("aroma", base_dir=tmp_path)
        workflow.connect(melodic, "out_dir", aroma, "melodic_dir")
        return workflow

    build(their_fsl)
    outputs = run(build(fsl))
    aroma, mixing = outputs["aroma"], np.loadtxt(mixing_file(outputs["melodic"].out_dir))
    numbers = np.loadtxt(f"{aroma.out_dir}/classified_motion_ICs.txt", delimiter=",", ndmin=1)
    noise = np.isin(np.arange(8) + 1, numbers)
    assert noise.any()
    for path, aggressive in (
        (aroma.nonaggr_denoised_file, False),
        (aroma.aggr_denoised_file, True),
    ):
        expected = regress(series_of(bold), mixing, noise, aggressive=aggressive)
        np.testing.assert_allclose(series_of(path), expected, atol=0.01)


def test_aroma_from_a_feat_folder(feat, tmp_path):
    outputs = fsl.ICA_AROMA(feat_dir=feat).run().outputs
    assert outputs.nonaggr_denoised_file == str(tmp_path / "out/denoised_func_data_nonaggr.nii.gz")
    assert not outputs.aggr_denoised_file and (tmp_path / "out/melodic.ica/melodic_mix").is_file()


def file_size(path):
    from pathlib import Path

    return Path(path).stat().st_size


def test_fix_classifier_into_two_cleaners(feat, tmp_path):
    def build(module, **command):
        classifier = Node(module.Classifier(mel_ica=feat, thresh=20, **command), "classifier")
        workflow = Workflow("fix", base_dir=tmp_path)
        for name in ("soft", "aggressive"):
            options = {"aggressive": name != "soft", "highpass": 60, **command}
            cleaner = Node(module.Cleaner(**options), name)
            after = Node(Function(function=file_size), f"after_{name}")
            workflow.connect(classifier, "artifacts_list_file", cleaner, "artifacts_list_file")
            workflow.connect(cleaner, "cleaned_functional_file", after, "path")
        return workflow

    build(their_fix, command="fix")  # Nipype 1.11 cannot make its own without this
    outputs = run(build(fix))
    labels = outputs["classifier"].artifacts_list_file
    assert labels == str(feat / "fix4melview_metaclean_thr20.txt")
    fixs_output = their_fix.Cleaner("fix")._get_cleaned_functional_filename(labels)
    assert fixs_output == str(feat / "filtered_func_data_clean.nii.gz")

    paths = [tmp_path / outputs[name].cleaned_functional_file for name in ("soft", "aggressive")]
    soft, aggressive = (series_of(path) for path in paths)
    assert aggressive.var(axis=0).sum() < soft.var(axis=0).sum()
    direct = fix_apply(labels, out=tmp_path / "direct", motion=True)
    np.testing.assert_allclose(soft, series_of(direct.out_file), atol=0.01)

    date = paths[0].stat().st_mtime_ns
    run(build(fix))
    assert paths[0].stat().st_mtime_ns == date
    motion = feat / "mc" / "prefiltered_func_data_mcf.par"
    np.savetxt(motion, np.loadtxt(motion)[::-1])
    run(build(fix))
    assert not np.allclose(series_of(paths[0]), soft, atol=0.01)


@pytest.mark.parametrize("ours", {row[0]: None for row in WIRED})
def test_the_settings_of_a_command_are_accepted_and_rerun_nothing(ours):
    given = ours(terminal_output="allatonce", environ={"FSLOUTPUTTYPE": "NIFTI"})
    assert given.inputs.get_hashval()[1] == ours().inputs.get_hashval()[1]


def test_melodic_writes_plain_nifti_if_asked(feat, tmp_path):
    bold, out = str(feat / "filtered_func_data.nii.gz"), tmp_path / "x.ica"
    for _ in range(2):  # a rerun finds its own folder
        fsl.MELODIC(in_files=bold, dim=3, out_dir=out, out_stats=True, output_type="NIFTI").run()
    assert nib.load(out / "melodic_IC.nii").shape[3] == 3
    assert (out / "stats/thresh_zstat3.nii").is_file() and not [*out.rglob("*.gz")]
