import shutil
from pathlib import Path

import pytest


@pytest.fixture
def study(tmp_path, monkeypatch):
    """What commit 55f80c5 wrote (see make_study.py), far from where its records say it is."""
    folder = shutil.copytree(Path(__file__).with_name("study"), tmp_path / "moved")
    monkeypatch.chdir(folder)
    return folder
