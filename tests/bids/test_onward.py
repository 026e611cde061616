"""From cleaned runs to reports, the group table, connectomes and fingerprints."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from metaclean.cli import main
from tests.bids.trees import DUMMIES, MNI, T1W, add_run, dates_of, make_atlas, series_of

MATRIX = f"{MNI}_atlas-slabs_stat-pearsoncorrelation_relmat.tsv"


def atlas_for(study, space="MNI152NLin6Asym"):
    return make_atlas(study.root.parent / f"atlas-slabs_space-{space}_dseg.nii.gz")


def test_report_is_written_rebuilt_and_never_left_stale(study):
    page = study.output(f"{T1W}_desc-metaclean_report.html")
    assert study.clean(report=True) == 0
    page.unlink()
    before = dates_of(study.out)
    assert study.clean("--reports-only") == 0
    assert set(dates_of(study.out).items()) - set(before.items()) == {
        (page, page.stat().st_mtime_ns)
    }
    assert study.clean("--mode", "aggressive") == 0
    assert not page.exists()


def test_group_lists_cleaned_failed_and_missing_runs(cleaned):
    add_run(cleaned.root, "sub-02_task-rest").joinpath(
        f"sub-02_task-rest_{T1W}_desc-preproc_bold.json"
    ).write_text("{")
    assert cleaned.clean() == 1
    add_run(cleaned.root, "sub-03_task-rest")
    assert cleaned.clean(level="group") == 0
    table = pd.read_table(cleaned.out / "group_desc-metaclean_qc.tsv").set_index("run")
    assert sorted(table.index) == [
        f"sub-01_task-rest_{T1W}",
        "sub-02_task-rest",
        "sub-03_task-rest",
    ]
    assert "not valid JSON" in table.warnings["sub-02_task-rest"]
    assert "not cleaned yet" in table.warnings["sub-03_task-rest"]
    assert "Over 1 run, on average" in (cleaned.out / "logs" / "CITATION.md").read_text()


def test_group_before_participant_says_so(study, capsys):
    assert study.clean(level="group") == 1
    assert "participant level first" in capsys.readouterr().err


def test_connectome_comes_from_the_atlass_space_without_cleaning_again(cleaned):
    before, atlas = dates_of(cleaned.out), atlas_for(cleaned)
    assert cleaned.clean("--atlas", atlas) == 0
    image = cleaned.output(f"{MNI}_desc-metaclean_bold.nii.gz")
    assert image.stat().st_mtime_ns == before[image]
    series, regions = series_of(image)[DUMMIES:], nib.load(atlas).get_fdata().ravel()
    means = [series[:, (regions == k) & series.any(axis=0)].mean(axis=1) for k in range(1, 9)]
    matrix = pd.read_table(cleaned.output(MATRIX), index_col="Node")
    np.testing.assert_allclose(matrix, np.corrcoef(means), atol=1e-3)

    before = dates_of(cleaned.out)
    assert cleaned.clean("--atlas", atlas) == 0 and dates_of(cleaned.out) == before


def test_connectome_follows_corrections_or_goes(cleaned, capsys):
    assert cleaned.clean("--atlas", atlas_for(cleaned)) == 0
    first = cleaned.output(MATRIX).read_text()
    cleaned.correct(2)
    assert cleaned.clean("--atlas", atlas_for(cleaned)) == 0
    assert cleaned.output(MATRIX).read_text() != first
    cleaned.correct(3)
    assert cleaned.clean() == 0
    assert not list(cleaned.out.rglob("*atlas-slabs*"))
    assert "out of date" in capsys.readouterr().err


def test_named_atlas_takes_its_own_mni_space(study, monkeypatch, tmp_path):
    add_run(study.root, spaces=[MNI, "space-MNI152NLin2009cAsym"])
    names = pd.DataFrame({"index": range(1, 9), "name": [f"parcel{n}" for n in range(8)]})
    fetched = Bunch(maps=str(make_atlas(tmp_path / "schaefer.nii.gz")), lut=names)
    monkeypatch.setattr("nilearn.datasets.fetch_atlas_schaefer_2018", lambda **_: fetched)
    assert study.clean("--atlas", "schaefer400") == 0
    [matrix] = study.out.rglob("*_relmat.tsv")
    assert f"{MNI}_atlas-Schaefer400" in matrix.name


def test_atlas_in_no_space_of_the_run(cleaned, capsys):
    assert cleaned.clean("--atlas", atlas_for(cleaned, "MNIInfant")) == 1
    assert "is in this atlas's space" in capsys.readouterr().err


def test_fingerprint_takes_the_output_folder(study, tmp_path):
    for path in study.source("").parent.iterdir():
        path.unlink()
    for subject in (1, 2, 3):
        for session in "ab":  # each person's two sessions are the same run
            add_run(study.root, f"sub-0{subject}_ses-{session}_task-rest", subject, [MNI])
    assert study.clean("--atlas", atlas_for(study)) == 0
    assert main(["fingerprint", str(study.out), "-o", str(tmp_path / "prints")]) == 0
    assert json.loads((tmp_path / "prints/summary.json").read_text())["identification_rate"] == 1
