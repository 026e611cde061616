"""Images and folders from AFNI, FreeSurfer and MELODIC, and the TRs that they state."""

import gzip
import itertools
import json
import shutil

import nibabel as nib
import numpy as np
import pytest

import metaclean
from metaclean.io.images import open_image
from metaclean.io.melodic import find_folder_tr
from tests.core.samples import AFFINE, BRAIN, SHAPE, TR, load, save, soft_reference, write


def save_afni(folder, volumes, in_ms=False):
    """Shorts with a factor for each volume, as AFNI stores them."""
    count = volumes.shape[3]
    factors = 1 / (1 + np.arange(count) % 4)
    attributes = {
        "DATASET_RANK": [3, count],
        "DATASET_DIMENSIONS": list(SHAPE),
        "BRICK_TYPES": [1] * count,
        "TAXIS_NUMS": [count, 0, 77001 if in_ms else 77002],
        "BRICK_FLOAT_FACS": factors.tolist(),
        "DELTA": [8.0, -8.0, 8.0],
        "IJK_TO_DICOM_REAL": (AFFINE[:3] * [[-1], [-1], [1]]).ravel().tolist(),
        "TAXIS_FLOATS": [0.0, TR * (1000 if in_ms else 1)],
    }
    blocks = ["type = string-attribute\nname = BYTEORDER_STRING\ncount = 10\n'LSB_FIRST~"]
    for name, values in attributes.items():
        kind = "integer" if isinstance(values[0], int) else "float"
        numbers = " ".join(map(str, values))
        blocks.append(f"type = {kind}-attribute\nname = {name}\ncount = {len(values)}\n{numbers}")
    raw = (volumes / factors).round().astype("<i2").tobytes("F")
    brik = folder / ("rest+orig.BRIK.gz" if in_ms else "rest+orig.BRIK")
    brik.write_bytes(gzip.compress(raw, 1) if in_ms else raw)
    head = write(folder / "rest+orig.HEAD", "\n" + "\n\n".join(blocks) + "\n")
    return brik if in_ms else head


def save_mgz(folder, volumes):
    image = nib.MGHImage(volumes, AFFINE)
    image.header["tr"] = 1000 * TR
    image.to_filename(folder / "rest.mgz")
    return folder / "rest.mgz"


@pytest.mark.parametrize("store", [save_afni, lambda *given: save_afni(*given, True), save_mgz])
def test_afni_and_freesurfer_runs(store, sample, tmp_path):
    bold, mask = store(tmp_path, sample.volumes), tmp_path / "mask.mgz"
    nib.MGHImage(BRAIN.astype("u1"), AFFINE).to_filename(mask)
    result = metaclean.clean_run(
        bold, sample.ica, sample.labels, tmp_path / "out.nii", mask=mask, mode="soft"
    )
    expected = soft_reference(sample.volumes[BRAIN].T, sample.mixing, sample.noise)
    np.testing.assert_allclose(load(result.out_file)[BRAIN].T, expected, atol=0.05)
    cleaned = nib.load(result.out_file)
    np.testing.assert_allclose(cleaned.affine, AFFINE)
    assert cleaned.header.get_zooms() == pytest.approx((8, 8, 8, TR))
    assert (
        metaclean.read_decomposition(metaclean.decompose(bold, tmp_path / "x.ica", dim=2)).t_r == TR
    )


@pytest.mark.parametrize(("side", "cause"), [(400, "over the limit"), (250, "next to empty")])
def test_a_small_gzip_of_a_huge_series_is_refused_by_its_header(side, cause, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((side, side, side, 10))
    header.set_data_dtype("u1")
    blank = gzip.compress(bytes(side**2 * 10)) * side
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)) + blank)
    with pytest.raises(metaclean.InputError, match=cause):
        open_image(tmp_path / "x.nii.gz")


@pytest.mark.parametrize(
    ("log", "is_group"),
    [
        ("melodic -i runs.txt -a concat --tr=1.7\n", True),
        ("melodic --in=a.nii,b.nii --tr=1.7\n", True),
        (
            "melodic -i all --tr=1.7\nReading data file a  ...  done\nReading data file b  ... ",
            True,
        ),
        ("melodic -i a -a concat --tr=1.7\nReading data file a  ...  done\n", False),
        ("melodic -i a,b\nMelodic Version 3.15\nmelodic -i a --tr=1.7\n", False),
    ],
)
def test_a_group_decomposition_is_refused(log, is_group, sample, tmp_path, refused, command):
    ica = shutil.copytree(sample.ica, tmp_path / "group.ica")
    write(ica / "log.txt", f"Melodic Version 3.15\n\n{log}")
    clean = (
        "clean",
        sample.bold,
        "--ica",
        ica,
        "--labels",
        sample.labels,
        "-o",
        tmp_path / "x.nii",
    )
    if is_group:
        assert "a group decomposition" in refused("label", ica)
        assert "a group decomposition" in refused(*clean)
    else:
        assert "x.nii" in command(*clean).out


SOURCES = ("flag", "log.txt", "design.fsf", "filtered_func_data.json", "header")


@pytest.mark.parametrize(("first", "second"), [*itertools.combinations(SOURCES, 2)])
@pytest.mark.parametrize("other", [2, 3])
def test_every_pair_of_trs_is_compared(first, second, other, tmp_path, caplog):
    stated, ica = {first: 2, second: other}, tmp_path / "filtered_func_data.ica"
    ica.mkdir()
    save(tmp_path / "filtered_func_data.nii", np.ones((2, 2, 2, 2)), tr=stated.get("header", 0))
    texts = {
        ica / "log.txt": "melodic --tr={}".format,
        tmp_path / "design.fsf": "# set fmri(tr) 9\nset fmri(tr) {}".format,
        tmp_path / "filtered_func_data.json": lambda tr: json.dumps({"RepetitionTime": tr}),
    }
    for path, text in texts.items():
        if path.name in stated:
            write(path, text(stated[path.name]))
    assert find_folder_tr(ica, stated.get("flag")) == 2
    assert [second in message for message in caplog.messages] == [True] * (other != 2)


def test_a_run_and_its_ica_must_agree_about_the_tr(sample, tmp_path, command):
    bold = save(tmp_path / "bold.nii", sample.volumes, tr=2.5)
    printed = command(
        "clean", bold, "--ica", sample.ica, "--labels", sample.labels, "-o", tmp_path / "x.nii"
    )
    assert printed.err.count("log.txt says 1.7") == 1
