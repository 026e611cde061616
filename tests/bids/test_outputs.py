import json
from fnmatch import fnmatch

import nibabel as nib
import numpy as np
import pytest

from tests.bids.trees import DUMMIES, MNI, N_VOLUMES, SURFACES, T1W, TR, regress, series_of

IMAGES = [f"{T1W}_desc-preproc_bold.nii.gz", f"{MNI}_desc-preproc_bold.nii.gz", *SURFACES]


def cleaned_name(ending):
    return ending.replace("_desc-preproc", "").replace("_bold", "_desc-metaclean_bold")


@pytest.mark.parametrize("ending", IMAGES)
def test_one_decomposition_cleans_every_space(finished, ending):
    before = series_of(finished.source(ending))
    after = series_of(finished.output(cleaned_name(ending)))
    mixing, noise = finished.components
    assert 0 < noise.sum() < len(noise)
    expected = regress(before[DUMMIES:], mixing[DUMMIES:], noise)
    np.testing.assert_allclose(after[DUMMIES:], expected, atol=0.01)
    np.testing.assert_array_equal(after[:DUMMIES], before[:DUMMIES])
    assert len(list(finished.out.rglob("*.ica"))) == 1


@pytest.mark.parametrize("ending", IMAGES)
def test_sidecars_carry_fmripreps_fields_and_ours(finished, ending):
    fields = json.loads(finished.output(cleaned_name(ending).split(".")[0] + ".json").read_text())
    assert (fields["RepetitionTime"], fields["StartTime"]) == (TR, 0.7)
    assert (fields["NonSteadyStateVolumes"], fields["DenoisingMode"]) == (DUMMIES, "soft")
    assert fields["SkullStripped"] == ending.endswith(".gz")
    assert ("Resolution" in fields) == ("res-" in ending)
    relative = fields["Sources"][0].removeprefix("bids:preprocessed:")
    assert finished.root / relative == finished.source(ending)


def test_headers_take_the_sidecars_tr_and_keep_their_geometry(finished):
    _, volume, cifti, gifti = (nib.load(finished.output(cleaned_name(name))) for name in IMAGES)
    assert volume.header.get_zooms()[3] == TR == cifti.header.get_axis(0).step
    np.testing.assert_array_equal(volume.affine, nib.load(finished.source(IMAGES[1])).affine)
    assert cifti.header.get_axis(1) == nib.load(finished.source(IMAGES[2])).header.get_axis(1)
    assert gifti.meta["AnatomicalStructurePrimary"] == "CortexLeft"


def test_regressors_are_orthogonalised_on_steady_volumes(finished):
    mixing, noise = finished.components
    table = finished.table("timeseries")
    plain = table.filter(regex="^metaclean_noise").to_numpy()
    orthogonal = table.filter(like="orth_noise").to_numpy()
    assert table.shape == (N_VOLUMES, 2 * noise.sum())
    assert not table[:DUMMIES].any(axis=None) and not mixing[:DUMMIES].any()
    np.testing.assert_allclose(plain, mixing[:, noise], atol=0.05)
    signal = mixing[DUMMIES:, ~noise]
    expected = plain[DUMMIES:] - signal @ np.linalg.lstsq(signal, plain[DUMMIES:])[0]
    np.testing.assert_allclose(orthogonal[DUMMIES:], expected, atol=1e-4)
    described = json.loads(finished.output("desc-metaclean_timeseries.json").read_text())
    assert set(table) <= set(described)


def test_no_noise_leaves_the_data_and_a_table_of_regressors(study, capsys):
    assert study.clean("--threshold", 0) == 0
    assert "no component is noise" in capsys.readouterr().err
    assert list(study.table("timeseries")) == ["metaclean_noise_none", "metaclean_orth_noise_none"]
    after = series_of(study.output(cleaned_name(IMAGES[0])))
    np.testing.assert_array_equal(after, series_of(study.source(IMAGES[0])))


def test_no_signal_is_flagged_and_keeps_its_tables(cleaned):
    count = len(cleaned.table("metrics"))
    cleaned.correct(*range(1, count + 1))
    assert cleaned.clean() == 0
    assert "no component is signal" in " ".join(cleaned.record["warnings"])
    assert cleaned.table("timeseries").shape[1] == 2 * count


def test_dataset_is_a_described_derivative(finished):
    description = json.loads((finished.out / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    assert [own["Name"] for own in description["GeneratedBy"]] == ["metaclean", "fMRIPrep"]
    assert description["DatasetLinks"]["preprocessed"] == finished.root.as_uri()
    ignored = [line.rstrip("/") for line in (finished.out / ".bidsignore").read_text().split()]
    for path in finished.output("").parent.iterdir():
        is_in_bids = path.name.endswith(("_bold.nii.gz", "_bold.json")) and "-fs" not in path.name
        assert is_in_bids != any(fnmatch(path.name, pattern) for pattern in ignored), path


def test_older_output_folder_gains_the_patterns_and_keeps_a_persons(cleaned, capsys):
    (cleaned.out / ".bidsignore").write_text("notes/\n*.html")
    (cleaned.out / "xcp_d.yml").write_text("name: metaclean")
    assert cleaned.clean() == 0
    lines = (cleaned.out / ".bidsignore").read_text().splitlines()
    assert lines[:2] == ["notes/", "*.html"] and "*_hemi-*" in lines
    assert "xcp_d.yml makes XCP-D remove signal" in capsys.readouterr().err


def test_methods_name_only_the_steps_that_ran(cleaned):
    def methods():
        return (cleaned.out / "logs" / "CITATION.md").read_text()

    assert "soft regression" in methods() and "10.1109/TMI.2003.822821" in methods()
    assert "Lindquist" not in methods() and "Power" not in methods()
    options = (
        "--confounds",
        "wm",
        "--highpass",
        100,
        "--fd-threshold",
        0.5,
        "--mode",
        "aggressive",
    )
    assert cleaned.clean(*options) == 0
    for words in ("aggressive", "white-matter", "below 0.01 Hz", "above 0.5 mm", "Power JD"):
        assert words in methods()


def test_run_without_a_mask_or_a_sidecar_of_its_own(cleaned):
    cleaned.source(f"{T1W}_desc-preproc_bold.json").unlink()
    cleaned.source(f"{MNI}_desc-brain_mask.nii.gz").unlink()
    assert cleaned.clean() == 0
    assert cleaned.record["RepetitionTime"] == TR
    fields = json.loads(cleaned.output(f"{MNI}_desc-metaclean_bold.json").read_text())
    assert fields["SkullStripped"] is False
