import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nipype import Node, Workflow

import metaclean
from nipype_interfaces import Adapt, Decompose, Label, MetaClean, init_metaclean_wf
from tests.bids.trees import DUMMIES, MNI, N_VOLUMES, TR, add_run, make_atlas, regress, series_of


@pytest.fixture
def bold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return next(add_run(tmp_path / "fmriprep", spaces=[MNI]).glob("*preproc_bold.nii.gz"))


def run(workflow, base_dir, **options):
    """Each node's outputs, and when it last ran."""
    workflow.base_dir = base_dir
    results = {node.name: node.result for node in workflow.run(**options).nodes}
    return (
        {name: result.outputs for name, result in results.items()},
        {name: result.runtime.startTime for name, result in results.items()},
    )


def test_workflow_gives_the_commands_result_and_goes_on_to_the_connectome(bold, tmp_path):
    atlas = make_atlas(tmp_path / "atlas-slabs_space-MNI152NLin6Asym_dseg.nii.gz")
    workflow = init_metaclean_wf(bold, atlas=atlas.name, highpass=60)
    outputs, _ = run(workflow, tmp_path, plugin="MultiProc", plugin_args={"n_procs": 1})
    direct = metaclean.run(bold, tmp_path / "direct", highpass=60, report=False, nthreads=1)
    cleaned = outputs["clean"].out_file
    np.testing.assert_allclose(series_of(cleaned), series_of(direct.files.out_file), atol=0.01)
    assert nib.load(cleaned).header.get_zooms()[3] == TR
    assert pd.read_table(outputs["connectome"].timeseries_file).shape == (N_VOLUMES - DUMMIES, 8)


@pytest.mark.parametrize("mode", ["soft", "aggressive"])
def test_the_node_gives_the_functions_result(bold, tmp_path, mode):
    bold = shutil.copy(bold, tmp_path / "a b_bold.nii.gz")
    options = {"tr": TR, "dummy_scans": DUMMIES, "dim": 9, "mode": mode, "threshold": 50}
    node = Node(MetaClean(in_file=bold, report=False, **options), "clean", base_dir=tmp_path)
    outputs = node.run().outputs
    direct = metaclean.run(bold, tmp_path / "direct", report=False, nthreads=1, **options)
    noise, files = direct.labels.noise, direct.files
    assert noise.any() and not noise.all()  # or else the modes would not differ
    np.testing.assert_array_equal(series_of(outputs.out_file), series_of(files.out_file))
    assert Path(outputs.labels_file).read_text() == files.labels_file.read_text()
    mixing = np.loadtxt(Path(outputs.ica_dir, "melodic_mix"))[DUMMIES:]
    expected = regress(series_of(bold)[DUMMIES:], mixing, noise, aggressive=mode == "aggressive")
    np.testing.assert_allclose(series_of(outputs.out_file)[DUMMIES:], expected, atol=0.01)


def test_each_change_cleans_again_and_keeps_the_decomposition(bold, tmp_path):
    def attempt(**options):
        return run(init_metaclean_wf(bold, ica_out_dir="kept", **options), tmp_path)

    outputs, times = attempt()
    ica_dir = Path(outputs["clean"].ica_dir)
    decomposed = (ica_dir / "melodic_mix").stat().st_mtime_ns

    def rerun(**options):
        before = dict(times)
        times.update(attempt(**options)[1])
        return {name for name in times if times[name] != before[name]}

    assert rerun() == rerun(omp_nthreads=2) == set()
    assert rerun(mode="aggressive") == rerun(mode="soft", threshold=60) == {"clean"}
    (ica_dir / "metaclean_corrections.txt").write_text("[2]\n")
    assert rerun(mode="soft", threshold=60) == {"clean"}
    assert (ica_dir / "melodic_mix").stat().st_mtime_ns == decomposed
    mixing = np.loadtxt(ica_dir / "melodic_mix")[DUMMIES:]
    expected = regress(series_of(bold)[DUMMIES:], mixing, np.arange(mixing.shape[1]) == 1)
    np.testing.assert_allclose(series_of(outputs["clean"].out_file)[DUMMIES:], expected, atol=0.01)


def test_sidecar_and_confounds_are_part_of_the_hash(bold):
    def digest():
        return Decompose(in_file=bold).inputs.get_hashval()[1]

    digests = [digest()]
    bold.with_name(bold.name.replace(".nii.gz", ".json")).write_text('{"RepetitionTime": 2.5}')
    digests.append(digest())
    next(bold.parent.glob("*.tsv")).unlink()
    assert len({*digests, digest(), digest()}) == 3


def test_nodes_carry_memory_and_thread_estimates(bold, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((91, 109, 91, 1200))
    header.set_data_offset(352)
    large = tmp_path / "large.nii"
    large.write_bytes(header.binaryblock + bytes(4) + np.ones(300_000, "f4").tobytes())  # a brain
    os.truncate(large, 352 + 4 * 91 * 109 * 91 * 1200)  # sparse, so it takes no room
    small, big = (
        init_metaclean_wf(path, omp_nthreads=3).get_node("clean") for path in (bold, large)
    )
    assert 0.5 < small.mem_gb < 2 and 3 < big.mem_gb < 8
    assert big.n_procs == big.inputs.num_threads == 3


def test_single_node_keeps_corrections_in_its_out_dir(bold, tmp_path):
    def clean():
        interface = MetaClean(in_file=bold, out_dir=tmp_path / "kept", report=False)
        return Node(interface, "metaclean", base_dir=tmp_path).run().outputs

    outputs = clean()
    first, corrections = (
        series_of(outputs.out_file),
        Path(outputs.ica_dir, "metaclean_corrections.txt"),
    )
    corrections.write_text("[]\n")
    assert clean().labels_file == str(corrections)
    np.testing.assert_array_equal(series_of(outputs.out_file), series_of(bold))
    assert not np.array_equal(first, series_of(bold))


def test_adapted_model_feeds_label_and_follows_the_labels(bold, tmp_path):
    ica_dir = metaclean.decompose(bold, tmp_path / "site.ica", dim=12)

    def noise_after_learning(numbers):
        (ica_dir / "hand_labels_noise.txt").write_text(f"{numbers}\n")
        workflow = Workflow("site")
        label = Node(Label(ica_dir=ica_dir, threshold=50), "label")
        workflow.connect(Node(Adapt(labelled=ica_dir), "adapt"), "model_file", label, "model")
        outputs = run(workflow, tmp_path)[0]["label"]
        return pd.read_table(outputs.components_file).p_signal.to_numpy()

    # The model's own labels, then their opposite: arbitrary ones would teach it nothing.
    noise = metaclean.label(ica_dir, tmp_path / "own").labels.noise
    first, second = (
        noise_after_learning((np.flatnonzero(n) + 1).tolist()) for n in (noise, ~noise)
    )
    assert first[noise].mean() < second[noise].mean()
    assert first[~noise].mean() > second[~noise].mean()


def test_making_a_node_does_not_look_for_updates_or_import_torch(tmp_path):
    script = (
        "import sys, etelemetry; etelemetry.check_available_version = None\n"
        "from nipype_interfaces import init_metaclean_wf; init_metaclean_wf()\n"
        "assert 'torch' not in sys.modules"
    )
    environment = {key: value for key, value in os.environ.items() if key != "NIPYPE_NO_ET"}
    root = Path(__file__).parents[2]
    assert not subprocess.run([sys.executable, "-c", script], env=environment, cwd=root).returncode
