"""However a package stored a run, it gives the same components and the same cleaned run."""

import gzip
import zlib

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metaclean
from metaclean.core.runtime import limit_threads
from metaclean.io import images
from metaclean.io.images import open_image, read_mask, write_image
from tests.core.samples import AFFINE, BRAIN, TR, load, matched_correlations, save, soft_reference

OBLIQUE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3, -0.2, 0.4)) @ AFFINE


def stored(volumes, kind=nib.Nifti1Image, dtype="<f4", affine=AFFINE, units=("mm", "sec"), tr=TR):
    image = kind(volumes, affine, kind.header_class(endianness=dtype[0]), dtype=dtype)
    image.header["pixdim"][4] = tr
    if isinstance(image, nib.Nifti1Pair):
        image.header.set_xyzt_units(*units)
    return image


def qform_only(volumes):
    image = stored(volumes, affine=OBLIQUE)
    image.set_qform(OBLIQUE, "scanner")
    image.set_sform(None, "unknown")
    return image


def in_template_space(volumes):
    image = stored(volumes)
    image.set_qform(AFFINE, "scanner")
    image.set_sform(AFFINE, "mni")
    return image


def with_extension(volumes):
    image = stored(volumes)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("afni", b"<AFNI_attributes/>" * 9))
    return image


def outside(value):
    return lambda volumes: stored(np.where(BRAIN[..., None], volumes, np.float32(value)))


CASES = {
    "plain.nii": stored,
    "CAPITALS.NII.GZ": stored,
    "int16.nii.gz": lambda v: stored(v.astype("i2"), dtype="<i2"),
    "uint16.nii.gz": lambda v: stored(v.astype("u2"), dtype="<u2"),
    "scaled int16.nii.gz": lambda v: stored(v, dtype="<i2"),
    "float64.nii.gz": lambda v: stored(v, dtype="<f8"),
    "big-endian.nii.gz": lambda v: stored(v, dtype=">f4"),
    "big-endian scaled.nii": lambda v: stored(v, dtype=">i2"),
    "nifti2.nii.gz": lambda v: stored(v, nib.Nifti2Image),
    "nifti2 pair.hdr": lambda v: stored(v, nib.Nifti2Pair),
    "pair.img": lambda v: stored(v, nib.Nifti1Pair),
    "pair.hdr.gz": lambda v: stored(v, nib.Nifti1Pair),
    "analyze.hdr": lambda v: stored(v.astype("i4"), nib.AnalyzeImage, ">i4"),
    "spm.img": lambda v: stored(v, nib.Spm2AnalyzeImage, "<i2", OBLIQUE),
    "sagittal.nii.gz": lambda v: stored(v, affine=AFFINE[[2, 0, 1, 3]]),
    "oblique.nii.gz": lambda v: stored(v, affine=OBLIQUE),
    "qform.nii.gz": qform_only,
    "template.nii.gz": in_template_space,
    "extension.nii.gz": with_extension,
    "msec.nii.gz": lambda v: stored(v, units=("mm", "msec"), tr=TR * 1e3),
    "usec.nii.gz": lambda v: stored(v, units=("mm", "usec"), tr=TR * 1e6),
    "no units.nii.gz": lambda v: stored(v, units=("unknown", "unknown")),
    "metres.nii.gz": lambda v: stored(
        v, affine=np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE, units=("meter", "sec")
    ),
    "five axes.nii.gz": lambda v: stored(v[..., None]),
    "nan outside.nii.gz": outside(np.nan),
    "inf outside.nii.gz": outside(np.inf),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_contract(name, sample, tmp_path):
    bold = tmp_path / name
    CASES[name](sample.volumes).to_filename(bold)
    source = nib.load(bold)

    ica = metaclean.decompose(bold, tmp_path / "x.ica", dim=5)
    found = metaclean.read_decomposition(ica)
    assert found.t_r == TR
    assert found.mask.grid.voxel_mm == pytest.approx(8)
    assert matched_correlations(found.mixing, sample.mixing).min() > 0.999
    np.testing.assert_array_equal(found.mask.volume, BRAIN)

    out = metaclean.clean_run(
        bold, sample.ica, sample.labels, tmp_path / "out.nii.gz", mode="soft"
    ).out_file
    cleaned = nib.load(out)
    expected = soft_reference(sample.volumes[BRAIN].T, sample.mixing, sample.noise)
    np.testing.assert_allclose(cleaned.get_fdata()[BRAIN].T, expected, atol=0.05)
    assert np.abs(cleaned.get_fdata()[~BRAIN]).max() < 0.05
    np.testing.assert_allclose(cleaned.affine, source.affine, atol=1e-5)
    assert cleaned.header.get_zooms() == pytest.approx(source.header.get_zooms()[:4])
    assert cleaned.header["magic"] in (b"n+1", b"n+2")
    if isinstance(source, nib.Nifti1Pair):
        space, time = source.header.get_xyzt_units()
        assert cleaned.header.get_xyzt_units() == (space, "sec" if time == "unknown" else time)
        for code in ("qform_code", "sform_code"):
            assert cleaned.header[code] == source.header[code]


def test_a_file_of_several_gzip_members_is_read_whole(sample, tmp_path):
    raw, joined = gzip.decompress(sample.bold.read_bytes()), tmp_path / "joined.nii.gz"
    joined.write_bytes(gzip.compress(raw[:70_001], 1) + gzip.compress(raw[70_001:], 1))
    image = open_image(joined)
    mask = read_mask(sample.mask, image)
    np.testing.assert_array_equal(np.moveaxis(mask.place(image.read(mask)), 0, -1), sample.volumes)


def test_what_we_write_is_one_gzip_stream_whatever_the_threads(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "BLOCK_VALUES", 7 * BRAIN.size)
    image, files = open_image(sample.bold), []
    for count in (1, 3):
        files.append(tmp_path / f"{count}.nii.gz")
        with limit_threads(count):
            write_image(files[-1], image, (b for _, b in image.blocks()), image.n_volumes)
    assert files[0].read_bytes() == files[1].read_bytes()
    first_member = zlib.decompress(files[0].read_bytes(), wbits=31)
    assert first_member[352:] == sample.volumes.tobytes("F")
    np.testing.assert_array_equal(load(files[0]), sample.volumes)


@pytest.mark.filterwarnings("ignore")
@given(st.dictionaries(st.integers(0, 351), st.integers(0, 255), min_size=1, max_size=12))
def test_a_damaged_header_is_read_or_refused_but_never_crashes(tmp_path_factory, changes):
    path = save(tmp_path_factory.getbasetemp() / "damaged.nii", np.ones((4, 5, 6, 7), "f4"))
    raw = bytearray(path.read_bytes())
    for position, value in changes.items():
        raw[position] = value
    path.write_bytes(raw)
    try:
        image = open_image(path)
        assert sum(len(block) for _, block in image.blocks()) == image.n_volumes
    except metaclean.InputError as error:
        assert error.subject == str(path)
