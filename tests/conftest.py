import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NIPYPE_NO_ET"] = "1"  # Nipype would otherwise look for updates online
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real data beside the checkout; tests that need it are skipped without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture
def opinions(monkeypatch):
    """The chances of signal that the model gives, repeated over the components. Change at will."""
    import numpy as np  # not before the thread limit above is set

    from metaclean.classify import labelling

    chances, predict = [0.99, 0.01], labelling._predict

    def fixed(*arguments):
        prediction, explained = predict(*arguments)
        return replace(prediction, p_signal=np.resize(chances, len(prediction.p_signal))), explained

    monkeypatch.setattr(labelling, "_predict", fixed)
    return chances
