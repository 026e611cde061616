"""The programs in the manual of commit 55f80c5, with the names that it promised."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiLabelsMasker

import metaclean
from nipype_interfaces import Adapt, Clean, Decompose, Label, MetaClean, init_metaclean_wf
from tests.bids.trees import DUMMIES, TR, add_run, make_atlas, save, series_of, simulated
from tests.routes.study import assert_cleaned, cleaned_in, only, run_workflow


@pytest.fixture(autouse=True)
def bold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, _, affine = simulated()
    return save(tmp_path / "bold.nii.gz", data[..., DUMMIES:], affine, TR)


def test_run():
    result = metaclean.run("bold.nii.gz", "out", report=False)
    files, labels = result.files, result.labels
    assert files.out_file == files.record_file.with_suffix(".nii.gz")
    assert files.out_file.samefile("out/bold_desc-metaclean_bold.nii.gz")
    assert files.labels_file.parent.samefile(files.ica_dir) and not files.report_file.exists()
    assert list(labels.noise_numbers) == list(np.flatnonzero(labels.noise) + 1)
    assert len(labels.noise) == len(labels.unknown) == len(labels.p_signal)
    assert 0 < result.record["variance_removed"] < 1


def test_step_by_step_and_on_arrays():
    from metaclean.clean.regression import build_noise_model, remove_noise
    from metaclean.io.bold import load_run

    ica = metaclean.decompose("bold.nii.gz", "bold.ica")
    labelled = metaclean.label(ica, threshold=20)
    cleaned = metaclean.clean_run(
        "bold.nii.gz", ica, labelled.labels_file, "clean.nii.gz", highpass=100
    )
    assert labelled.components_file.is_file() and all(map(str.strip, labelled.warnings))
    assert cleaned.out_file.samefile("clean.nii.gz") and 0 < cleaned.variance_removed < 1
    assert 0 < cleaned.dof_lost["noise components"] <= labelled.labels.noise.sum()
    assert 0 < cleaned.dof_left == 88 - sum(cleaned.dof_lost.values())

    components = metaclean.read_decomposition("bold.ica")
    volumes = components.mask.place(components.maps)
    assert volumes.shape == (components.mixing.shape[1], *nib.load("bold.nii.gz").shape[:3])
    assert components.t_r == TR and len(components.mean) == components.maps.shape[1]

    series = load_run("bold.nii.gz").run.series
    model = build_noise_model(components.mixing, labelled.labels.noise, mode="soft")
    denoised = np.moveaxis(components.mask.place(remove_noise(model, series)), 0, -1)
    save(Path("arrays.nii"), denoised, np.eye(4))
    assert_cleaned("arrays.nii", "bold.nii.gz", ica, labelled.labels.noise_numbers, np.arange(88))


def test_errors():
    with pytest.raises(ValueError, match=r"absent\.nii") as caught:
        metaclean.run("absent.nii", "out")
    error = caught.value
    assert isinstance(error, metaclean.InputError) and error.subject and error.cause
    assert error.remedy in str(error)


def test_the_workflow(bold, tmp_path):
    shutil.copy(bold, "sub-01_task-rest_bold.nii.gz")
    workflow = init_metaclean_wf("sub-01_task-rest_bold.nii.gz", highpass=100)
    workflow.base_dir = "work"
    workflow.run("MultiProc")
    assert series_of(cleaned_in("work")).var(axis=0).sum() < series_of(bold).var(axis=0).sum()


def test_the_workflows_keywords_and_fields(bold, tmp_path):
    keywords = {"dim": 5, "seed": 1, "head": None, "threshold": 20, "mode": "aggressive"}
    keywords |= {"highpass": 100, "atlas": make_atlas(tmp_path / "atlas.nii"), "kind": "partial"}
    keywords |= {"ica_out_dir": "kept", "mem_gb": 1, "omp_nthreads": 1, "name": "mine"}
    workflow = init_metaclean_wf(**keywords)
    outputs = "out_file ica_dir labels_file components_file timeseries_file matrix_file"
    fields = {
        "inputnode": "in_file mask tr dummy_scans model motion",
        "outputnode": f"{outputs} coverage_file",
    }
    for node, names in fields.items():
        assert set(names.split()) <= set(workflow.get_node(node).inputs.copyable_trait_names())
    workflow.inputs.inputnode.in_file = bold
    run_workflow(workflow, tmp_path / "work")
    assert np.loadtxt(only("kept", "melodic_mix")).shape == (88, 5)
    assert pd.read_table(only("work", "*partialcorrelation_relmat.tsv")).shape == (8, 9)
    assert metaclean.estimate_run_memory_gb(bold) > 0


@pytest.mark.parametrize(
    ("node", "needs", "gives"),
    [
        (MetaClean, "in_file out_dir", "out_file ica_dir labels_file record_file report_file"),
        (Decompose, "in_file out_dir", "ica_dir tr dummy_scans"),
        (Label, "ica_dir", "labels_file components_file noise_components"),
        (Clean, "in_file ica_dir labels_file", "out_file variance_removed degrees_of_freedom_lost"),
        (Adapt, "labelled", "model_file before after"),
    ],
)
def test_the_nodes_fields(node, needs, gives):
    assert set(needs.split()) <= set(node.input_spec().copyable_trait_names())
    assert set(gives.split()) <= set(node.output_spec().copyable_trait_names())


def test_a_dataset_and_its_noise_in_nilearn(tmp_path):
    for subject in ("01", "02", "03"):
        add_run(tmp_path / "fmriprep", f"sub-{subject}_task-rest")
    result = metaclean.clean_dataset(
        "fmriprep",
        "out",
        metaclean.Selection(participants=["01", "02"], tasks="rest"),
        metaclean.Settings(confounds=["motion24"], highpass=100),
        metaclean.Resources(nprocs=1),
    )
    assert (len(result.cleaned), len(result.up_to_date), len(result.failed)) == (2, 0, 0)
    metaclean.summarise_dataset("out")
    assert len(pd.read_table(next(Path("out").glob("*.tsv")))) >= 2

    table = only("out", "sub-01_task-rest_desc-metaclean_timeseries.tsv")
    noise = pd.read_table(table).filter(like="orth_noise")
    masker = NiftiLabelsMasker(make_atlas(tmp_path / "atlas.nii"), standardize=None)
    series = masker.fit_transform(only("fmriprep/sub-01", "*preproc_bold.nii.gz"), confounds=noise)
    assert np.abs(np.corrcoef(series.T, noise.T)[:8, 8:]).max() < 1e-3
