import json
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis, SeriesAxis
from nilearn.connectome import ConnectivityMeasure
from nilearn.maskers import NiftiLabelsMasker

from metaclean.connectome.estimators import standardize
from metaclean.core.errors import InputError
from metaclean.io.connectome.atlas import load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.spaces import placement_of, require_same_space
from metaclean.io.images import open_image
from metaclean.workflows.connectome.extraction import extract_connectome
from tests.connectome.cohorts import command
from tests.connectome.conftest import AFFINE

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def read(files):
    tables = (files.matrix_file, files.coverage_file)
    matrix, coverage = (pd.read_table(path, index_col="Node") for path in tables)
    return pd.read_table(files.timeseries_file), matrix, coverage["coverage"].to_numpy()


def moved(scale=1.0, shift=(0, 0, 0)):
    return nib.affines.from_matvec(AFFINE[:3, :3] * scale, AFFINE[:3, 3] + shift)


@pytest.mark.parametrize(
    "grid",
    [
        {},
        {"shape": (11, 11, 8), "affine": moved(1.5)},
        {"affine": moved([-1, 1, 1], (30, 0, 0))},
        {"affine": moved(shift=1e-6)},
    ],
)
def test_series_and_matrix_equal_nilearns(tmp_path, make_bold, atlas, grid):
    bold = make_bold(**grid)
    series, matrix, coverage = read(extract_connectome(bold, tmp_path / "out", atlas=atlas))
    expected = NiftiLabelsMasker(atlas).fit_transform(bold)
    np.testing.assert_allclose(series, expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose(matrix, np.corrcoef(expected.T), atol=1e-5)
    assert list(series) == [str(code) for code in range(10, 90, 10)]
    assert np.all(coverage == 1)


def test_the_command_writes_xcp_d_names(tmp_path, make_bold, atlas, rendering):
    rows = "".join(f"{code}\t$\\region {code}$\n" for code in range(90, -10, -10))
    (tmp_path / "blocks.tsv").write_text(f"index\tname\n{rows}")
    out = tmp_path / "out"
    assert command("connectome", make_bold(), "--atlas", atlas, "-o", out) == 0
    prefix = "sub-01_task-rest_atlas-blocks"
    for name in ("mean_timeseries", "coverage_bold", "pearsoncorrelation_relmat"):
        assert (out / f"{prefix}_stat-{name}.tsv").is_file()
    matrix = pd.read_table(out / f"{prefix}_stat-pearsoncorrelation_relmat.tsv", index_col="Node")
    assert matrix.index[0] == "$\\region 10$"
    assert matrix.isna().all().tolist() == [False] * 8 + [True]  # listed, but not in the image
    assert pd.read_table(out / f"{prefix}_nodes.tsv").loc[0, ["x", "y", "z"]].tolist() == [
        -7,
        -7,
        -5,
    ]
    assert rendering(out / f"{prefix}_stat-pearsoncorrelation_relmat.png")
    assert read_cohort(out).trs.tolist() == [2]


@pytest.mark.parametrize("kind", ["pearson", "partial", "tangent"])
def test_uncovered_regions_are_missing_and_keep_their_place(tmp_path, make_bold, atlas, kind):
    def damage(values):
        values[:7, :8, :6] = 0  # five sixths of the first region
        values[2, :8, 6:, 40] = np.nan  # a sixth of the second

    bold = make_bold(edit=damage)
    series, matrix, coverage = read(extract_connectome(bold, tmp_path, atlas=atlas, kind=kind))
    np.testing.assert_allclose(coverage, [1 / 6, 5 / 6, 1, 1, 1, 1, 1, 1], atol=1e-7)
    assert matrix.shape == (8, 8)
    assert np.isnan(matrix).sum().tolist() == [8] + [1] * 7
    assert series["10"].isna().all()
    expected = nib.load(bold).get_fdata()[3:8, 2:8, 6:10].mean(axis=(0, 1, 2))
    np.testing.assert_allclose(series["20"], expected, atol=1e-5)


def test_coverage_counts_what_lies_outside_a_slab_or_mask(tmp_path, make_bold, atlas):
    bold, mask = make_bold(shape=(16, 16, 7)), tmp_path / "mask.nii"
    nib.Nifti1Image((np.indices((16, 16, 7))[0] > 3).astype("u1"), AFFINE).to_filename(mask)
    _, matrix, coverage = read(extract_connectome(bold, tmp_path, atlas=atlas, mask=mask))
    np.testing.assert_allclose(coverage, [2 / 3, 1 / 6] * 2 + [1, 1 / 4] * 2, atol=1e-7)
    assert matrix.isna().all().tolist() == [False, True] * 4


@pytest.mark.parametrize(
    "grid",
    [
        {"affine": moved(shift=(6, 0, 0))},
        {"affine": moved(shift=(500, 0, 0))},
        {"shape": (10, 10, 8), "affine": moved(1.5, (0.37, 5.1, 0))},
        {"affine": AFFINE @ nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.2))},
        {"name": "sub-01_space-T1w_bold.nii"},
    ],
)
def test_an_atlas_in_another_space_is_an_error(tmp_path, make_bold, atlas, grid, capsys):
    atlas = atlas.rename(tmp_path / "space-MNI152NLin6Asym_atlas-X_dseg.nii.gz")
    assert command("connectome", make_bold(**grid), "--atlas", atlas, "-o", tmp_path / "out") == 1
    assert "another space" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_space_check_can_be_waived(tmp_path, make_bold, atlas):
    bold = make_bold(affine=moved(shift=(4, 0, 0)))
    files = extract_connectome(bold, tmp_path, atlas=atlas, assume_same_space=True)
    np.testing.assert_allclose(
        read(files)[0], NiftiLabelsMasker(atlas).fit_transform(bold), atol=1e-5
    )


def test_real_templates_agree_and_native_runs_do_not(shared_data):
    paths = sorted(shared_data.glob("connectome/atlases/*.nii.gz"))
    templates = [placement_of(open_image(path), None) for path in paths]
    runs = [placement_of(open_image(path), None) for path in shared_data.glob("runs/*/bold.nii.gz")]
    assert templates
    assert runs
    for template in templates:
        for other in templates:
            require_same_space(template, other)
        for run in runs:
            with pytest.raises(InputError, match="another space"):
                require_same_space(template, run)


def test_partial_and_tangent_equal_nilearns(tmp_path, make_bold, atlas):
    bolds = [make_bold(f"sub-{seed}_bold.nii", seed=seed) for seed in range(3)]
    results = [
        read(extract_connectome(bold, tmp_path / "all", atlas=atlas, kind="partial"))
        for bold in bolds
    ]
    runs = [standardize(series.to_numpy()) for series, *_ in results]
    partial = ConnectivityMeasure(kind="partial correlation").fit_transform(runs)
    np.testing.assert_allclose(results[0][1], partial[0], atol=1e-5)
    files = extract_connectome(
        bolds[0], tmp_path, atlas=atlas, kind="tangent", reference=tmp_path / "all"
    )
    np.testing.assert_allclose(
        read(files)[1], ConnectivityMeasure(kind="tangent").fit_transform(runs)[0], atol=1e-5
    )


def test_filtering_dummy_scans_and_motion_are_applied_and_recorded(tmp_path, make_bold, atlas):
    bold = make_bold()
    record = {"RepetitionTime": 2, "NonSteadyStateVolumes": 4}
    bold.with_name(bold.name.replace(".nii.gz", ".json")).write_text(json.dumps(record))
    np.savetxt(tmp_path / "motion.par", np.outer(np.arange(80), [0, 0, 0, 0.1, 0, 0]))
    files = extract_connectome(
        bold, tmp_path, atlas=atlas, bandpass=(0.01, 0.1), motion=tmp_path / "motion.par"
    )
    masker = NiftiLabelsMasker(atlas, high_pass=0.01, low_pass=0.1, t_r=2)
    np.testing.assert_allclose(
        read(files)[0], masker.fit_transform(nib.load(bold).slicer[..., 4:]), atol=1e-4
    )
    assert json.loads(files.record_file.read_text())["MeanFramewiseDisplacement"] == pytest.approx(
        0.1
    )

    series = read(extract_connectome(bold, tmp_path, atlas=atlas, prewhiten=True))[0]
    assert (
        json.loads(files.record_file.read_text())["DroppedLeadingVolumes"] == 80 - len(series) == 14
    )
    assert abs(np.mean([series[name].autocorr() for name in series])) < 0.15


def test_a_run_before_cleaning_does_not_replace_the_one_after(tmp_path, make_bold, atlas):
    extract_connectome(make_bold(), tmp_path, atlas=atlas)
    with pytest.raises(InputError, match="would be replaced"):
        extract_connectome(
            make_bold("sub-01_task-rest_desc-preproc_bold.nii", seed=1), tmp_path, atlas=atlas
        )


def test_signal_components_are_the_nodes_without_an_atlas(tmp_path, make_bold):
    bold, ica = make_bold(), tmp_path / "sub-01_task-rest.ica"
    ica.mkdir()
    mixing = np.random.default_rng(0).normal(size=(80, 5))
    mixing[:2] = 0
    np.savetxt(ica / "melodic_mix", mixing)
    with pytest.raises(InputError, match="holds no labels"):
        extract_connectome(bold, tmp_path / "out")
    (ica / "metaclean_labels.txt").write_text("[1]\n")
    (ica / "metaclean_corrections.txt").write_text("[2, 4]\n")
    series, matrix, _ = read(extract_connectome(bold, tmp_path / "out"))
    assert list(series) == ["IC1", "IC3", "IC5"]
    np.testing.assert_allclose(matrix, np.corrcoef(mixing[2:, ::2].T), atol=1e-6)
    with pytest.raises(InputError, match="differ between runs"):
        read_cohort(tmp_path / "out")


def test_a_run_without_components_is_decomposed_first(tmp_path, shared_data):
    series = read(extract_connectome(shared_data / "runs" / "pyneal" / "bold.nii.gz", tmp_path))[0]
    labels = pd.read_table(tmp_path / "bold.ica" / "metaclean_components.tsv")
    kept = labels["component"][labels["label"] == "signal"]
    assert list(series) == [f"IC{number}" for number in kept]
    mixing = np.loadtxt(tmp_path / "bold.ica" / "melodic_mix")
    np.testing.assert_allclose(series, mixing[:, kept - 1], atol=1e-5)


def test_cifti_regions_are_matched_by_vertex_and_voxel(tmp_path):
    def grayordinates(vertices, size=20):
        surface = BrainModelAxis.from_surface(vertices, size, "CortexLeft")
        return surface + BrainModelAxis.from_mask(np.ones((2, 2, 1)), "ThalamusLeft", AFFINE)

    names = {
        code: (name, (0, 0, 0, 0))
        for code, name in enumerate(["???", "front", "back", "deep", "unused"])
    }
    atlas, bold = tmp_path / "atlas-Toy_dseg.dlabel.nii", tmp_path / "sub-01_bold.dtseries.nii"
    codes = np.repeat([1, 2, 3], [10, 10, 4])[None].astype("f4")
    nib.Cifti2Image(codes, (LabelAxis(["toy"], [names]), grayordinates(np.arange(20)))).to_filename(
        atlas
    )
    values = np.random.default_rng(0).normal(size=(30, 22)).astype("f4")
    nib.Cifti2Image(values, (SeriesAxis(0, 0.72, 30), grayordinates(np.arange(2, 20)))).to_filename(
        bold
    )
    files = extract_connectome(bold, tmp_path, atlas=atlas)
    series, _, coverage = read(files)
    assert files.timeseries_file.name == "sub-01_atlas-Toy_stat-mean_timeseries.tsv"
    assert (list(series), coverage.tolist()) == (
        ["front", "back", "deep", "unused"],
        [0.8, 1, 1, 0],
    )
    expected = [part.mean(axis=1) for part in np.split(values, [8, 18], axis=1)]
    np.testing.assert_allclose(series.T[:3], expected, atol=1e-6)
    nib.Cifti2Image(values, (SeriesAxis(0, 1, 30), grayordinates(np.arange(18), 40))).to_filename(
        bold
    )
    with pytest.raises(InputError, match="20 vertices, not 40"):
        extract_connectome(bold, tmp_path, atlas=atlas)


def test_a_real_ptseries_needs_no_atlas(tmp_path, shared_data):
    run = shared_data / "formats" / "run.ptseries.nii"
    matrix = read(extract_connectome(run, tmp_path))[1]
    np.testing.assert_allclose(matrix, np.corrcoef(nib.load(run).get_fdata().T), atol=1e-6)


def test_named_atlases_come_from_nilearn(monkeypatch, atlas):
    lut = pd.DataFrame(
        {
            "index": range(0, 90, 10),
            "name": ["Background"] + [f"17Networks_LH_VisCent_{i}" for i in range(8)],
        }
    )
    calls = []

    def fetch(**options):
        calls.append(options)
        return SimpleNamespace(maps=str(atlas), lut=lut)

    def offline(**_):
        raise ConnectionError

    monkeypatch.setattr("nilearn.datasets.fetch_atlas_schaefer_2018", fetch)
    monkeypatch.setattr("nilearn.datasets.fetch_atlas_aal", offline)
    fetched = load_atlas("Schaefer200x17")
    assert (calls[0]["n_rois"], calls[0]["yeo_networks"]) == (200, 17)
    assert (fetched.label, fetched.regions.networks) == ("Schaefer200x17", ["VisCent"] * 8)
    with pytest.raises(InputError, match=r"metaclean fetch-atlas aal -o DIR.*NILEARN_DATA"):
        load_atlas("aal")
    with pytest.raises(InputError, match="neither a file nor a known atlas"):
        load_atlas("schaefer150")


def test_bad_atlases_are_explained(tmp_path, atlas):
    (tmp_path / "blocks.tsv").write_text("index\tname\n10\ta\n20\tb\n")
    with pytest.raises(InputError, match=r"blocks\.tsv: names no region 30"):
        load_atlas(atlas)
    nib.Nifti1Image(nib.load(atlas).get_fdata() / 7, AFFINE).to_filename(tmp_path / "smooth.nii")
    with pytest.raises(InputError, match="not region labels"):
        load_atlas(tmp_path / "smooth.nii")
    (tmp_path / "x.dlabel.nii").write_text("text")
    with pytest.raises(InputError, match="not a readable CIFTI"):
        load_atlas(tmp_path / "x.dlabel.nii")
