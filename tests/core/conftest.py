from types import SimpleNamespace

import numpy as np
import pytest

import metaclean
from metaclean.cli import main
from tests.core.samples import BRAIN, contents, make_volumes, save, write


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A run with its mask, decomposition and labels. Tests must not change these files."""
    folder = tmp_path_factory.mktemp("sample")
    volumes, courses = make_volumes()
    bold = save(folder / "sub-01_task-rest_desc-preproc_bold.nii.gz", volumes)
    ica = metaclean.decompose(bold, folder / "sample.ica", dim=5)
    return SimpleNamespace(
        volumes=volumes,
        courses=courses,
        bold=bold,
        mask=save(folder / "mask.nii.gz", BRAIN),
        ica=ica,
        mixing=np.loadtxt(ica / "melodic_mix"),
        labels=write(folder / "noise.txt", "[1, 4]\n"),
        noise=[0, 3],
    )


@pytest.fixture
def command(capsys):
    """Run a command that must succeed, and return what it printed."""

    def call(*arguments):
        status, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return call


@pytest.fixture
def refused(capsys, tmp_path):
    """Run a command that must fail with one message and leave ``tmp_path`` as it was."""

    def call(*arguments):
        before = contents(tmp_path), set(tmp_path.rglob("*"))
        assert main([*map(str, arguments), "--quiet"]) == 1
        assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before
        [message] = [line for line in capsys.readouterr().err.splitlines() if "error: " in line]
        return message

    return call
