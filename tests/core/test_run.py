"""``metaclean run``, ``metaclean demo`` and the MetaClean node."""

import json
import shutil
import socket

import nibabel as nib
import numpy as np
import pytest
from nipype import MapNode

import metaclean
from nipype_interfaces import MetaClean
from tests.core.samples import AFFINE, BRAIN, TR, load, save, soft_reference, write

OUT_FILE = "sub-01_task-rest_desc-metaclean_bold.nii.gz"


@pytest.fixture(autouse=True)
def _half_is_noise(request):
    if "demo" not in request.node.name:
        request.getfixturevalue("opinions")


def run(bold, out, **options):
    return metaclean.run(bold, out, **{"report": False, "mode": "soft", **options})


def test_one_command_writes_the_run_the_folder_and_the_record(sample, tmp_path, command):
    printed = command("run", sample.bold, "-o", tmp_path, "--no-report", "--mode", "soft")
    record = json.loads((tmp_path / OUT_FILE.replace(".nii.gz", ".json")).read_text())
    mixing = np.loadtxt(tmp_path / "sub-01_task-rest.ica" / "melodic_mix")
    noise = [number - 1 for number in record["noise_components"]]
    cleaned, before = nib.load(tmp_path / OUT_FILE), sample.volumes[BRAIN]
    after = cleaned.get_fdata()[BRAIN]

    np.testing.assert_allclose(after.T, soft_reference(before.T, mixing, noise), atol=1e-3)
    np.testing.assert_array_equal(cleaned.affine, AFFINE)
    assert cleaned.header.get_zooms()[3] == pytest.approx(TR)
    removed = 1 - after.var(1).sum() / before.var(1).sum()
    assert record["variance_removed"] == pytest.approx(removed, abs=1e-4)
    assert record["degrees_of_freedom_lost"] == len(noise)
    assert (record["settings"]["mode"], record["settings"]["seed"]) == ("soft", 0)
    assert record["versions"]["metaclean"] == metaclean.__version__
    assert record["model"]["checksum"]
    assert sorted(path.suffix for path in tmp_path.iterdir() if path.suffix != ".json") == [
        *(".gz", ".ica", ".md"),
        *[".tsv"] * 4,
    ]
    assert "Finding" in printed.err
    assert OUT_FILE in printed.out


def test_the_automatic_mask_limits_the_ica_but_not_the_output(sample, tmp_path):
    volumes = sample.volumes + np.random.default_rng(0).rayleigh(15, sample.volumes.shape)
    result = run(save(tmp_path / "head.nii", volumes.astype("f4")), tmp_path)
    found = metaclean.read_decomposition(result.files.ica_dir)
    assert found.mask.volume[BRAIN].all()
    assert not found.mask.volume[0, 0].any()
    noise = result.labels.noise.nonzero()[0]
    expected = soft_reference(volumes.reshape(-1, 60).T, found.mixing, noise)
    np.testing.assert_allclose(load(result.files.out_file).reshape(-1, 60).T, expected, atol=1e-2)


def test_no_noise_gives_the_same_data_and_a_flag(sample, tmp_path):
    result = run(sample.bold, tmp_path, threshold=0)
    np.testing.assert_array_equal(load(result.files.out_file), sample.volumes)
    assert any("no component is noise" in warning for warning in result.record["warnings"])
    assert result.files.labels_file.is_file()


def test_a_single_component_is_flagged_and_still_written(sample, tmp_path):
    result = run(sample.bold, tmp_path, dim=1)
    warnings = " ".join(result.record["warnings"])
    assert "degenerate" in warnings
    assert result.files.out_file.is_file()


def test_a_run_with_no_signal_gets_its_report_but_is_not_cleaned(sample, tmp_path, opinions):
    files = run(sample.bold, tmp_path).files
    opinions[:] = [0.01]
    with pytest.raises(metaclean.InputError, match="would keep none of its 5 components"):
        run(sample.bold, tmp_path, report=True)
    assert set(tmp_path.iterdir()) == {files.ica_dir, files.report_file}
    assert "o component is signal" in files.report_file.read_text()
    with pytest.raises(metaclean.InputError, match="would keep none"):
        metaclean.clean_run(sample.bold, files.ica_dir, out=tmp_path / "clean.nii")
    write(files.ica_dir / "metaclean_corrections.txt", "[1, 4]")
    assert run(sample.bold, tmp_path).record["noise_components"] == [1, 4]


def test_a_second_run_keeps_the_decomposition_and_applies_corrections(sample, tmp_path, refused):
    files = run(sample.bold, tmp_path, dim=5).files
    made = (files.ica_dir / "melodic_mix").stat().st_ino
    write(files.ica_dir / "metaclean_corrections.txt", "[1, 4]")
    again = run(sample.bold, tmp_path, dim=5)
    assert (files.ica_dir / "melodic_mix").stat().st_ino == made
    assert again.record["noise_components"] == [1, 4]
    expected = soft_reference(sample.volumes[BRAIN].T, sample.mixing, sample.noise)
    np.testing.assert_allclose(load(files.out_file)[BRAIN].T, expected, atol=1e-3)
    assert "corrections" in refused("run", sample.bold, "-o", tmp_path, "--dim", 4)


def test_a_run_of_the_same_name_does_not_replace_anothers_results(sample, tmp_path, refused):
    run(sample.bold, tmp_path / "out")
    namesake = save(tmp_path / "second" / sample.bold.name, sample.volumes[..., ::-1])
    assert "results of another run" in refused("run", namesake, "-o", tmp_path / "out")


def test_a_late_failure_leaves_nothing(sample, tmp_path, refused):
    message = refused("run", sample.bold, "-o", tmp_path / "a" / "b", "--highpass", 3.45)
    assert "degrees of freedom" in message


def test_a_wrong_model_file_is_named(sample, tmp_path, refused):
    model = write(tmp_path / "Standard.RData", "not ours")
    assert "Standard.RData" in refused("run", sample.bold, "-o", tmp_path / "o", "--model", model)


def test_one_and_two_threads_give_the_same_labels(sample, tmp_path):
    one, two = (
        metaclean.run(sample.bold, tmp_path / str(n), dim=12, nthreads=n, report=False)
        for n in (1, 2)
    )
    assert one.labels.noise_numbers == two.labels.noise_numbers
    np.testing.assert_allclose(one.labels.p_signal, two.labels.p_signal, atol=1e-4)


def test_no_network_is_needed(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("a socket was opened"))
    assert run(sample.bold, tmp_path).files.out_file.is_file()


def test_the_node_maps_over_runs_and_notices_their_sidecars(sample, tmp_path):
    runs = [shutil.copy(sample.bold, tmp_path / f"{name}_bold.nii.gz") for name in "ab"]

    def repetition_times():
        node = MapNode(MetaClean(report=False), ["in_file"], "clean", base_dir=tmp_path)
        node.inputs.in_file = runs
        return [nib.load(path).header.get_zooms()[3] for path in node.run().outputs.out_file]

    assert repetition_times() == pytest.approx([TR, TR])
    write(tmp_path / "b_bold.json", '{"RepetitionTime": 2.5}')
    assert repetition_times() == pytest.approx([TR, 2.5])


def test_the_demo_comes_closer_to_the_truth(tmp_path):
    result = metaclean.demo(tmp_path)
    assert result.improvement > 0.5
    assert result.signal_kept > 0.85
    assert result.run.files.out_file.is_file()


def test_the_demo_does_not_replace_a_real_run(sample, tmp_path, refused):
    shutil.copy(sample.bold, tmp_path / "sub-demo_task-rest_bold.nii.gz")
    assert "not a simulated run" in refused("demo", "-o", tmp_path)


@pytest.mark.parametrize("name", ["run", "ica", "label", "clean", "demo"])
def test_help(name, command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command(name, "--help")
    assert "--nthreads" in capsys.readouterr().out
