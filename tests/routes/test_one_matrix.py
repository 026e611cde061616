"""A run with dummy scans, censoring and a correction gives one connectome by every route.

Each route is a generator: it yields its .ica folder, which is then corrected, and then its matrix.
"""

import nibabel as nib
import numpy as np
import pytest
from nipype import Node, Workflow

import metaclean
from nipype_interfaces import Clean, Connectome, Decompose, Label, MetaClean, init_metaclean_wf
from tests.bids.trees import series_of
from tests.routes.study import (
    CORRECTIONS,
    DIM,
    KEPT,
    QUICK,
    STEADY,
    cleaned_in,
    command,
    connectome_of,
    correlations,
    expected_series,
    listed_noise,
    only,
    read_matrix,
    run_workflow,
    write_noise,
)

CENSOR = ["--fd-threshold", 0.5]
CLEANING = {"mode": "soft", "fd_threshold": 0.5}


def by_run(scan, out):
    arguments = ["run", scan.bold, "-o", out, "--mask", scan.mask, *QUICK, *CENSOR]
    command(*arguments)
    yield only(out, "*.ica")
    command(*arguments)
    yield connectome_of(cleaned_in(out), scan.atlas, out / "connectome")


def by_review(scan, out):
    command("run", scan.bold, "-o", out, "--mask", scan.mask, *QUICK, *CENSOR)
    yield only(out, "*.ica")
    command("review", only(out, "*.ica"), "--apply")
    yield connectome_of(cleaned_in(out), scan.atlas, out / "connectome")


def by_three_commands(scan, out):
    ica, cleaned = out / "x.ica", out / "x.nii.gz"
    command("ica", scan.bold, "-o", ica, "--mask", scan.mask, "--dim", DIM)
    command("label", ica)
    yield ica
    command("clean", scan.bold, "--ica", ica, "-o", cleaned, "--mode", "soft", *CENSOR)
    yield connectome_of(cleaned, scan.atlas, out / "connectome")


def by_bids(scan, out):
    arguments = ["bids", scan.root, out, "participant", *QUICK, *CENSOR, "--atlas", scan.atlas]
    command(*arguments, "--nprocs", 1)
    yield only(out, "*.ica")
    command(*arguments, "--nprocs", 1)
    yield read_matrix(only(out, "*_relmat.tsv"))


def by_python(scan, out):
    options = {"mask": scan.mask, "dim": DIM, "report": False, **CLEANING}
    yield metaclean.run(scan.bold, out, **options).files.ica_dir
    cleaned = metaclean.run(scan.bold, out, **options).files.out_file
    files = metaclean.extract_connectome(cleaned, out / "connectome", atlas=scan.atlas)
    yield read_matrix(files.matrix_file)


def by_denoiser(scan, out):
    out.mkdir()
    yield out  # it has no folder, so its labels are given
    denoiser = metaclean.Denoiser(mask_img=scan.mask, dim=DIM, **CLEANING)
    cleaned = denoiser.fit_transform(scan.bold, labels=listed_noise(out / CORRECTIONS)).get_fdata()
    series = cleaned.reshape(-1, cleaned.shape[-1]).T
    yield correlations(series[denoiser.sample_mask_], scan.atlas)


def with_connectome(workflow, cleaner, scan):
    """Only the image is connected, so Nipype deletes the cleaner's other outputs."""
    connectome = Node(Connectome(atlas=str(scan.atlas)), "connectome")
    workflow.connect(cleaner, "out_file", connectome, "in_file")
    return workflow


def one_node(scan, **inputs):
    node = MetaClean(in_file=scan.bold, mask=scan.mask, dim=DIM, report=False, **CLEANING, **inputs)
    return with_connectome(Workflow("one"), Node(node, "clean"), scan)


def three_nodes(scan, out_dir):
    run = {"in_file": scan.bold, "mask": scan.mask}
    decompose = Node(Decompose(dim=DIM, out_dir=out_dir, **run), "decompose")
    label, clean = Node(Label(), "label"), Node(Clean(**run, **CLEANING), "clean")
    workflow = Workflow("three")
    workflow.connect(decompose, "ica_dir", label, "ica_dir")
    workflow.connect(decompose, "ica_dir", clean, "ica_dir")
    workflow.connect(label, "labels_file", clean, "labels_file")
    return with_connectome(workflow, clean, scan)


def ready_made(scan, out_dir):
    options = {"dim": DIM, "atlas": scan.atlas, "ica_out_dir": out_dir, **CLEANING}
    workflow = init_metaclean_wf(scan.bold, **options)
    workflow.inputs.inputnode.mask = scan.mask
    return workflow


def in_nipype(build):
    def route(scan, out):
        run_workflow(build(scan, out_dir=out / "kept"), out / "work")
        yield only(out / "kept", "*.ica")
        outputs = run_workflow(build(scan, out_dir=out / "kept"), out / "work")
        yield read_matrix(outputs["connectome"].matrix_file)

    route.__name__ = f"by_{build.__name__}"
    return route


ROUTES = [by_run, by_review, by_three_commands, by_bids, by_python, by_denoiser]
ROUTES += map(in_nipype, (one_node, three_nodes, ready_made))


def reference(scan, noise, rows=KEPT, **model):
    return correlations(expected_series(scan.bold, scan.ica, noise, rows, **model), scan.atlas)


def test_the_run_can_tell_routes_apart(scan):
    """Dropping the correction, the mode, the censoring or the dummy scans changes the matrix."""
    assert 2 <= len(scan.noise) < DIM
    corrected = scan.noise[1:]
    for wrong in (
        reference(scan, scan.noise),
        reference(scan, corrected, aggressive=True),
        reference(scan, corrected, STEADY),
        reference(scan, corrected, np.union1d([0, 1], KEPT)),
    ):
        assert np.abs(wrong - reference(scan, corrected)).max() > 2e-3


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_one_matrix(route, scan, tmp_path):
    steps, corrected = route(scan, tmp_path / "out"), scan.noise[1:]
    write_noise(next(steps) / CORRECTIONS, corrected)
    np.testing.assert_allclose(next(steps), reference(scan, corrected), atol=2e-4)


def test_left_out_volumes_survive_nipypes_removal_of_unconnected_outputs(scan, tmp_path):
    matrix = read_matrix(run_workflow(one_node(scan), tmp_path)["connectome"].matrix_file)
    np.testing.assert_allclose(matrix, reference(scan, scan.noise), atol=2e-4)


def test_censored_volumes_stay_out_of_later_steps(scan, tmp_path):
    """They hold the mean, which Pearson's r ignores and a shrunk covariance does not."""
    command("bids", scan.root, "out", "participant", *QUICK, *CENSOR, "--nprocs", 1)
    cleaned = cleaned_in(tmp_path / "out")
    image = nib.load(cleaned)
    nib.Nifti1Image(image.get_fdata()[..., KEPT], image.affine, image.header).to_filename("cut.nii")
    assert len(series_of(cleaned)) > len(KEPT)
    np.testing.assert_allclose(
        connectome_of(cleaned, scan.atlas, "whole", "--kind", "partial"),
        connectome_of("cut.nii", scan.atlas, "cut", "--kind", "partial"),
        atol=2e-5,
    )
