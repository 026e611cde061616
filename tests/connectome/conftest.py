from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.connectome.cohorts import simulate_cohort, write_cohort

AFFINE = np.array([[2.0, 0, 0, -16], [0, 2, 0, -16], [0, 0, 2, -12], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def _skip_rendering(request, monkeypatch):
    """Rendering is most of these tests' time, so only those that ask for ``rendering`` do it."""
    if "rendering" not in request.fixturenames:
        monkeypatch.setattr(
            Figure, "savefig", lambda self, to, **_: isinstance(to, Path) and to.touch()
        )


@pytest.fixture
def rendering():
    """A check that a file is a picture with something in it."""
    from PIL import Image

    return lambda path: np.asarray(Image.open(path).convert("L")).std() > 10


@pytest.fixture
def cohort():
    return simulate_cohort()


@pytest.fixture
def table(tmp_path, cohort):
    return write_cohort(tmp_path / "cohort", cohort)


@pytest.fixture
def atlas(tmp_path):
    """Eight blocks with the codes 10, 20... 80, inside a border of background."""
    blocks = 10 * np.arange(1, 9, dtype=np.int16).reshape(2, 2, 2)
    path = tmp_path / "blocks.nii.gz"
    nib.Nifti1Image(np.pad(np.kron(blocks, np.ones((6, 6, 4), np.int16)), 2), AFFINE).to_filename(
        path
    )
    return path


@pytest.fixture
def make_bold(tmp_path):
    def make(
        name="sub-01_task-rest_desc-metaclean_bold.nii.gz",
        shape=(16, 16, 12),
        affine=AFFINE,
        edit=None,
        seed=0,
    ):
        rng = np.random.default_rng(seed)
        values = (
            100 + rng.normal(size=(*shape, 80)).cumsum(axis=-1) / 4 + rng.normal(size=(*shape, 80))
        )
        if edit:
            edit(values)
        image = nib.Nifti1Image(values.astype(np.float32), affine)
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = 2
        image.to_filename(tmp_path / name)
        return tmp_path / name

    return make
