from functools import cache

import pytest

from metaclean.workflows import example

_simulate_once = cache(example.simulate_task_run)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Where a reader would try the manual's code. Everyone shares one simulation."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(example, "simulate_task_run", _simulate_once)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path
