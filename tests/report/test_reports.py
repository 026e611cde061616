import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.cli import main
from metaclean.io import names
from metaclean.io.tables import read_table
from tests.bids.trees import MNI, T1W, add_run
from tests.report.samples import SETTINGS, page_data, write_melodic


def test_recorded_tsnr_is_that_of_the_written_files(first_run):
    record = first_run.record
    for when, path in (("before", record["source"]), ("after", first_run.files.out_file)):
        series = nib.load(path).get_fdata()[..., 2:]
        series = series[series.mean(axis=-1) > 350]
        tsnr = np.median(series.mean(axis=1) / series.std(axis=1))
        assert record["quality"][f"tsnr_{when}"] == pytest.approx(tsnr, rel=0.02)


def test_a_rebuilt_page_shows_what_the_run_s_own_did(files):
    first = page_data(files.report_file)
    assert metaclean.write_report(files.ica_dir) == files.report_file
    again = page_data(files.report_file)
    assert (again["applied"], again["fd"]) == (first["applied"], first["fd"])
    np.testing.assert_allclose(*(np.array(d["dvars"], float) for d in (first, again)), atol=2e-3)
    assert all({"mapCam", "courseCam", "waveletCam"} <= set(c) for c in again["components"])


def test_a_page_without_the_images_leaves_the_run_s_own_alone(files):
    files.out_file.unlink()
    assert metaclean.write_report(files.ica_dir).parent == files.ica_dir
    assert page_data(files.report_file)["carpets"]


def test_no_report_imports_none_of_it_and_leaves_no_stale_page(first_run, files):
    script = (
        "import sys, metaclean\n"
        f"metaclean.run(*sys.argv[1:], report=False, **{SETTINGS})\n"
        "ours = ('metaclean.report.run_page', 'metaclean.classify.gradcam', 'jinja2')\n"
        "assert not [name for name in sys.modules if name.startswith(ours)]"
    )
    command = [sys.executable, "-c", script, first_run.record["source"], files.folder]
    subprocess.run(command, check=True)
    assert not files.report_file.exists()


def test_a_feat_folder_leads_to_its_run_motion_and_hand_labels(first_run, tmp_path):
    feat, bold = tmp_path / "rest.feat", Path(first_run.record["source"])
    shutil.copytree(first_run.files.ica_dir, feat / "filtered_func_data.ica")
    (feat / "filtered_func_data.ica" / names.ICA_RECORD).unlink()
    (feat / "mc").mkdir()
    shutil.copy(bold, feat / "filtered_func_data.nii.gz")
    shutil.copy(bold.with_name("motion.par"), feat / "mc" / "prefiltered_func_data_mcf.par")
    (feat / "hand_labels_noise.txt").write_text("[2]")
    data = page_data(metaclean.write_report(feat))
    assert data["carpets"] and data["fd"] and data["applied"] is None
    assert [c["number"] for c in data["components"] if c["label"] == "noise"] == [2]


def test_another_run_is_refused(first_run, tmp_path, capsys):
    folder = write_melodic(tmp_path / "x.ica", 2)
    assert main(["report", str(folder), "--bold", str(first_run.record["source"])]) == 1
    assert "its grid or its length" in capsys.readouterr().err
    assert not list(folder.glob("*.html"))


@pytest.mark.parametrize(
    ("noise", "warning"),
    [([], "o component is noise"), ([1, 2, 3, 4, 5, 6], "o component is signal")],
)
def test_corrections_reach_the_record_and_page_and_survive_a_rerun(files, tmp_path, noise, warning):
    def predicted():
        """Without the probabilities, whose last digit is rounding."""
        return re.sub(r"\d\.\d{6}", "", files.labels_file.read_text())

    predictions = predicted()
    (tmp_path / "mine.txt").write_text(str(noise))
    command = ["review", str(files.ica_dir), "--apply"]
    assert main([*command, "--labels", str(tmp_path / "mine.txt")]) == 0
    record = json.loads(files.record_file.read_text())
    assert record["noise_components"] == page_data(files.report_file)["applied"] == noise
    assert record["reviewed"] and [warning in text for text in record["warnings"]] == [True]
    assert warning in files.report_file.read_text()
    assert predicted() == predictions

    assert metaclean.run(record["source"], files.folder, **SETTINGS).labels.noise_numbers == noise
    with pytest.raises(metaclean.InputError, match=names.CORRECTIONS):
        metaclean.run(record["source"], files.folder, dim=5)


def test_corrections_of_another_decomposition_are_refused(files, tmp_path):
    rows = ["1, Signal, decomposition-0123456789abcdef, False"]
    (tmp_path / "other.txt").write_text("\n".join(rows + [f"{n}, Signal" for n in range(2, 7)]))
    with pytest.raises(metaclean.InputError, match="another decomposition"):
        metaclean.apply_corrections(files.ica_dir, tmp_path / "other.txt")
    assert not (files.ica_dir / names.CORRECTIONS).exists()


def test_the_group_flags_outliers_and_spreads_labelling_over_people(first_run, tmp_path):
    base = json.loads(first_run.files.record_file.read_text()) | {"unfamiliar": False}
    paths = []
    for index in range(8):
        fd = 0.9 if index == 3 else 0.1 + index / 100
        record = base | {"mean_doubt": index / 10, "reviewed": index == 0}
        record["quality"] = base["quality"] | {"mean_fd": fd} if index != 5 else {}
        paths.append(tmp_path / f"sub-{index // 2}_run-{index % 2}_desc-metaclean_bold.json")
        paths[-1].write_text(json.dumps(record))
    result = metaclean.report_group([*paths, tmp_path / "sub-9_bold.json"], tmp_path)
    assert result.outliers == ["sub-1_run-1"]
    first_four = ["sub-3_run-1", "sub-2_run-1", "sub-1_run-1", "sub-3_run-0"]
    assert [folder.stem for folder in result.worth_labelling[:4]] == first_four
    assert len(result.worth_labelling) == 7
    table = read_table(result.table_file, ["run", "outlier_in"])
    assert table.text("outlier_in")[3] == "mean_fd" and table.text("mean_fd")[5] == "n/a"
    assert "moved a lot" in table.text("warnings")[3]
    assert table.text("warnings")[8].startswith("failed")


def test_corrections_reach_every_space_of_a_bids_run_and_its_group(tmp_path):
    add_run(tmp_path / "fmriprep", spaces=(T1W, MNI))
    command = ["bids", str(tmp_path / "fmriprep"), str(tmp_path / "out")]
    assert main([*command, "participant", "--nprocs", "1"]) == 0
    [ica_dir], [page] = (tmp_path.glob(f"out/sub-*/**/*.{ending}") for ending in ("ica", "html"))
    before = {path: path.read_bytes() for path in ica_dir.parent.glob("*_bold.nii.gz")}
    noise = sorted({1} ^ set(page_data(page)["applied"]))
    (tmp_path / "mine.txt").write_text(str(noise))

    record = metaclean.apply_corrections(ica_dir, tmp_path / "mine.txt")
    assert record["noise_components"] == page_data(page)["applied"] == noise
    assert [path.read_bytes() != old for path, old in before.items()] == [True, True]
    assert page_data(metaclean.write_report(ica_dir))["applied"] == noise
    assert main([*command, "group"]) == 0
    table = read_table(tmp_path / "out" / "group_desc-metaclean_qc.tsv", ["outlier_in"])
    assert table.text("corrected_components") == ["1"]
