import pytest

from metaclean.core.runtime import limit_threads
from metaclean.encoders.methods import make_encoder
from metaclean.workflows.encoders.training import fit_encoder
from tests.encoders.simulated import SMALL, make_cohort, write_cohort


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    import torch  # noqa: F401  (so that the limit covers it)

    with limit_threads(1):
        yield


@pytest.fixture(params=list(SMALL))
def method(request):
    return request.param


@pytest.fixture
def encoder(method):
    return make_encoder(method, **SMALL[method])


@pytest.fixture(scope="session")
def train_table(tmp_path_factory):
    return write_cohort(make_cohort(16), tmp_path_factory.mktemp("train"))


@pytest.fixture(scope="session")
def new_table(tmp_path_factory):
    return write_cohort(make_cohort(12, prefix="new", seed=1), tmp_path_factory.mktemp("new"))


@pytest.fixture(scope="session")
def model(train_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    fit_encoder(train_table, path, nthreads=1, **SMALL["varconet"])
    return path
