import nibabel as nib
import numpy as np
import pytest

from metaclean.simulate.run import simulate_run


@pytest.fixture(scope="session")
def simulation():
    return simulate_run(3, n_volumes=120, voxel_mm=6, n_networks=5, n_artefacts=10)


@pytest.fixture(scope="session")
def as_image(simulation):
    def build(series):
        mask = simulation.run.mask
        image = nib.Nifti1Image(np.moveaxis(mask.place(series), 0, -1), mask.grid.affine)
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = simulation.run.t_r
        return image

    return build


@pytest.fixture(scope="session")
def as_series(simulation):
    def read(image):
        image = image if hasattr(image, "affine") else nib.load(image)
        values = np.asarray(image.dataobj).reshape(simulation.run.mask.volume.size, -1, order="F")
        return values[simulation.run.mask.index].T

    return read
