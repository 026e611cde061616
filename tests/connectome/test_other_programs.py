"""Atlases, series and recordings as other programs write them."""

import json
from types import SimpleNamespace

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import from_matvec
from nibabel.cifti2 import BrainModelAxis, LabelAxis
from nibabel.eulerangles import euler2mat

from metaclean.core.errors import InputError
from metaclean.core.structures import Grid
from metaclean.io.connectome.atlas import load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.snirf import read_snirf
from metaclean.io.connectome.spaces import Placement, require_same_space, resample_indices
from metaclean.workflows.connectome.extraction import extract_connectome
from tests.connectome.cohorts import command, write_series
from tests.connectome.conftest import AFFINE
from tests.connectome.recordings import write_snirf

NAMES = ["Frontal Pole", "Insula", "Area 44"]
TEMPLATEFLOW = "tpl-X_res-02_atlas-A_desc-3Parcels_dseg"
SCHAEFER = "Schaefer2018_100Parcels_7Networks_order"


def labels_at(path, count=3):
    path.parent.mkdir(exist_ok=True, parents=True)
    codes = np.arange(16 * 16 * 12).reshape(16, 16, 12) % (count + 1)
    nib.Nifti1Image(codes.astype("i2"), AFFINE).to_filename(path)
    return path


def rows(form, first=1):
    return "".join(form.format(code, name) for code, name in enumerate(NAMES, first))


def xml(kind, image, labels):
    header = f"<type>{kind}</type><images><summaryimagefile>/{image}</summaryimagefile></images>"
    return f"<atlas><header>{header}</header><data>{labels}</data></atlas>"


TSV = "index\tname\n" + rows("{}\t{}\n")
FSL_LABEL = '<label index="{}" x="1" y="2" z="3">{} </label>'


@pytest.mark.parametrize(
    ("image", "table", "text"),
    [
        (TEMPLATEFLOW, "tpl-X_atlas-A_desc-3Parcels_dseg.tsv", TSV),
        (TEMPLATEFLOW, "tpl-X_atlas-A_dseg.tsv", "index\tname\n" + rows("{}\t{}\n", 0)),
        (f"tpl-X/anat/{TEMPLATEFLOW}", "atlas-A_dseg.tsv", TSV + "0\tBackground\n"),
        (f"{SCHAEFER}_FSLMNI152_2mm", f"{SCHAEFER}.txt", rows("{}\t{}\t120\t18\t131\t0\n")),
        (f"{SCHAEFER}_FSLMNI152_1mm", f"freeview_lut/{SCHAEFER}.txt", rows("{} {} 1 2 3 0\r\n")),
        ("aal", "aal.nii.txt", "# names\n" + rows("{} {} 2001\n")),
        ("mine", "mine.lut", rows("{} 0.47 0.07 0.5 {}\n")),
        ("mine", "mine.txt", "Our regions\n" + rows('"{}";"{}"\n')),
        ("mine", "mine.txt", TSV.replace(" ", "\N{NO-BREAK SPACE}")),
        ("mine", "mine.csv", TSV.replace("\t", ",")),
        ("HO/ho-thr50-2mm", "H.xml", xml("Probabilistic", "HO/ho-thr25-2mm", rows(FSL_LABEL, 0))),
        ("JHU/jhu-1mm", "J.xml", xml("Label", "JHU/jhu-1mm", rows(FSL_LABEL))),
        ("A", "A.xml", xml("Label", "A", rows("<label><index>{}</index><name>{}</name></label>"))),
    ],
)
def test_an_atlas_takes_its_names_from_its_makers_table(tmp_path, image, table, text):
    (tmp_path / table).parent.mkdir(exist_ok=True)
    (tmp_path / table).write_text(text)
    for other in ("tpl-X_dseg.tsv", "tpl-X_atlas-A_desc-9Parcels_dseg.tsv", "other.xml"):
        (tmp_path / other).write_text("index\tname\n1\tCSF\n2\tGM\n3\tWM\n")
    loaded = load_atlas(labels_at(tmp_path / f"{image}.nii.gz"))
    assert loaded.regions.names == NAMES
    assert loaded.indices[0, 0, :4].tolist() == [-1, 0, 1, 2]


def test_doubtful_names_are_not_guessed(tmp_path, caplog):
    image = labels_at(tmp_path / f"{TEMPLATEFLOW}.nii.gz", count=2)
    (tmp_path / f"{TEMPLATEFLOW}.txt").write_text("Made in our lab\n")
    assert load_atlas(image).regions.names == ["1", "2"]
    assert "regions are numbered" in caplog.text
    (tmp_path / "tpl-X_atlas-A_dseg.tsv").write_text("index\tname\n" + rows("{}\t{}\n", 0))
    with pytest.raises(InputError, match="may be the background or the first region"):
        load_atlas(image)
    (tmp_path / "atlas-A_desc-3Parcels_dseg.tsv").write_text(TSV)
    with pytest.raises(InputError, match="could name its regions"):
        load_atlas(image)


def test_no_atlas_replaces_anothers_matrix(tmp_path, make_bold):
    bold, out = make_bold(), tmp_path / "out"
    for count in (3, 5):
        image = labels_at(tmp_path / f"tpl-X_atlas-A_desc-{count}Parcels_dseg.nii", count)
        extract_connectome(bold, out, atlas=image, figure=False)
    assert [len(pd.read_table(path)) for path in sorted(out.glob("*relmat.tsv"))] == [3, 5]
    with pytest.raises(InputError, match="would be replaced"):
        extract_connectome(bold, out, atlas=labels_at(tmp_path / "new" / image.name, 4))


@pytest.mark.parametrize(
    ("listed", "used", "kept"),
    [
        (5, [1, 2, 4, 5], [1, 2, 3, 4, 5]),
        (5, [2, 3, 4, 5], [1, 2, 3, 4, 5]),
        (10, [6, 7, 9, 10], [6, 7, 8, 9, 10]),  # one hemisphere
        (50, [4, 17, 43], [4, 17, 43]),  # a whole colour table
    ],
)
def test_a_parcel_without_vertices_keeps_its_place(tmp_path, listed, used, kept):
    table = {code: (f"P{code}", (0, 0, 0, 0)) for code in range(listed + 1)}
    axes = LabelAxis(["map"], [table]), BrainModelAxis.from_mask(np.ones(len(used)), "CortexLeft")
    nib.Cifti2Image(np.float32([used]), axes).to_filename(tmp_path / "a.dlabel.nii")
    loaded = load_atlas(tmp_path / "a.dlabel.nii")
    assert loaded.regions.names == [f"P{code}" for code in kept]
    assert [kept[row] for row in loaded.indices] == used


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("shape", "scale", "start", "tilt", "is_same"),
    [
        ((30, 31, 20), 1, (3, 5, 0), 0, True),  # cropped
        ((20, 20, 15), 2, (0.5, 0.5, 0.5), 0, True),  # coarser
        ((20, 20, 20), 0.5, (6.75, 2.75, 0.75), 0, True),  # finer and cropped
        ((40, 40, 30), (-1, 1, 1), (39, 0, 0), 0, True),  # flipped
        ((40, 40, 30), 1, (1, 0, 0), 0, False),  # shifted
        ((40, 40, 30), 1, (0, 4, 0), 0, False),
        ((20, 20, 20), 1, (0, 0, 20), 0, False),  # outside
        ((20, 20, 20), 1, (3.37, 4.11, 2.6), 0, False),  # another acquisition
        ((30, 31, 20), 1, (3, 5, 2), 0.02, False),  # not parallel
    ],
)
def test_the_space_rules_hold_at_any_tilt(tmp_path, seed, shape, scale, start, tilt, is_same):
    rng = np.random.default_rng(seed)
    turn = euler2mat(*rng.uniform(-0.7, 0.7, 3) * bool(seed))
    affine = from_matvec(turn * [2.3, 2.3, 3.1], rng.uniform(-90, 90, 3))
    within = from_matvec(euler2mat(x=tilt) * scale, start)
    grids = [
        Grid(size, own.astype("f4").astype(float))
        for size, own in (((40, 40, 30), affine), (shape, affine @ within))
    ]
    placements = [Placement(tmp_path, grid, None, 1) for grid in grids]
    if is_same:
        require_same_space(*placements)
        codes = rng.integers(9, size=(40, 40, 30))
        upright = resample_indices(codes, Grid(codes.shape, np.eye(4)), Grid(shape, within))
        np.testing.assert_array_equal(resample_indices(codes, *grids), upright)
    else:
        with pytest.raises(InputError, match="another space"):
            require_same_space(*placements)


def test_an_atlas_fetched_beforehand_is_found_offline(tmp_path, monkeypatch):
    def download(data_dir, **_):
        image = labels_at(
            tmp_path / data_dir / "schaefer_2018" / f"{SCHAEFER}_FSLMNI152_2mm.nii.gz"
        )
        image.with_name(f"{SCHAEFER}.txt").write_text(rows("{}\t{}\t120\t18\t131\t0\n"))
        return SimpleNamespace(maps=image, lut=pd.DataFrame({"index": [1, 2, 3], "name": NAMES}))

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("requests.Session.send", offline)
    with monkeypatch.context() as online:
        online.setattr("nilearn.datasets.fetch_atlas_schaefer_2018", download)
        assert command("fetch-atlas", "schaefer100", "-o", tmp_path / "atlases") == 0
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "atlases"))
    assert load_atlas("schaefer100").regions.names == NAMES


@pytest.mark.parametrize("parts", [("_run-1", "_run-2"), ("_dir-AP_run-1", "_dir-PA_run-1")])
def test_a_concatenation_is_not_a_run_beside_its_parts(tmp_path, cohort, parts):
    first, second, third = cohort.series[:3]
    runs = {f"1_task-a{parts[0]}": first, f"1_task-a{parts[1]}": second, "2_task-a": third}
    runs |= {"2_task-a_run-2": first, "1_task-a": np.vstack([first, second])}
    lines = ["participant_id\trun\tpath\ttr"]
    for name, series in runs.items():
        path = tmp_path / f"sub-{name}_seg-S_stat-mean_timeseries.tsv"
        write_series(path, series, cohort.regions)
        path.with_suffix(".json").write_text(json.dumps({"RepetitionTime": 2}))
        lines.append(f"{name[0]}\t{name}\t{path.name}\t2")
    assert [len(series) for series in read_cohort(tmp_path, "S").series] == [120] * 4
    (tmp_path / "all.tsv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 6 names a concatenation"):
        read_cohort(tmp_path / "all.tsv")


def put(group, name, values):
    group.pop(name, None)
    group[name] = values


def with_offset(file):
    data = file["nirs/data1"]
    data["dataOffset"] = np.arange(6.0)
    data["dataTimeSeries"][:] -= np.arange(6.0)


def with_lists(file):
    data = file["nirs/data1"]
    for name in list(data["measurementList1"]):
        data[f"measurementLists/{name}"] = [
            data[f"measurementList{n}/{name}"][()] for n in range(1, 7)
        ]
    for number in range(1, 7):
        del data[f"measurementList{number}"]


def in_milliseconds(file):
    put(file, "nirs/data1/time", [0, 200])
    put(file, "nirs/metaDataTags/TimeUnit", "ms")


def second_block(file):
    file.copy("nirs/data1", "nirs/data2")
    return file["nirs/data1"], file["nirs/data2"]


def by_wavelength(file):
    with_lists(file)
    for start, data in enumerate(second_block(file)):
        for name in (
            "dataTimeSeries",
            *(f"measurementLists/{n}" for n in data["measurementLists"]),
        ):
            put(data, name, data[name][()][..., start::2])


def by_time(file, pause=0):
    for half, data in enumerate(second_block(file)):
        put(data, "dataTimeSeries", np.split(data["dataTimeSeries"][()], 2)[half])
        put(data, "time", np.split(data["time"][()], 2)[half] + half * pause)


def with_processed_block(file):
    with_lists(file)
    second_block(file)[0]["measurementLists/dataType"][:] = 99999


def snirf(path, edit):
    light = np.random.default_rng(0).uniform(9, 10, (40, 3, 2))
    write_snirf(path, light, 5)
    with h5py.File(path, "a") as file:
        edit(file)
    return light


@pytest.mark.parametrize(
    "edit",
    [
        with_offset,
        with_lists,
        in_milliseconds,
        by_wavelength,
        by_time,
        with_processed_block,
        lambda file: file.move("nirs", "nirs1"),
    ],
)
def test_every_layout_of_snirf_gives_the_same_light(tmp_path, edit):
    light = snirf(tmp_path / "a.snirf", edit)
    recording = read_snirf(tmp_path / "a.snirf")
    np.testing.assert_allclose(recording.intensity, light)
    np.testing.assert_allclose([recording.rate, *recording.distances], [5, 0.03, 0.03, 0.03])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file: file.copy("nirs", "nirs2"), "2 recordings"),
        (second_block, "2 data blocks"),
        (lambda file: by_time(file, 60), "stops for 60.2 s"),
        (lambda file: put(file, "nirs/probe/useLocalIndex", 1), "useLocalIndex"),
        (lambda file: put(file, "nirs/metaDataTags/LengthUnit", "ft"), "LengthUnit is 'ft'"),
    ],
)
def test_a_snirf_that_is_not_one_run_is_explained(tmp_path, edit, message):
    snirf(tmp_path / "a.snirf", edit)
    with pytest.raises(InputError, match=message):
        read_snirf(tmp_path / "a.snirf")
