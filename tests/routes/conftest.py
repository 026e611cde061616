from types import SimpleNamespace

import pytest

from tests.bids.trees import TR, add_run, make_atlas, save, simulated
from tests.routes.study import QUICK, cleaned_in, command, contents, model_noise, only, status_of


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """An fMRIPrep run with dummy scans and high motion, after ``run``. Tests must not change it."""
    folder = tmp_path_factory.mktemp("scan")
    func = add_run(folder / "fmriprep", surfaces=True)
    bold, mask = only(func, "*preproc_bold.nii.gz"), only(func, "*mask.nii.gz")
    command("run", bold, "-o", folder / "out", "--mask", mask, *QUICK)
    ica = only(folder / "out", "*.ica")
    return SimpleNamespace(
        root=folder / "fmriprep",
        bold=bold,
        mask=mask,
        table=only(func, "*confounds_timeseries.tsv"),
        atlas=make_atlas(folder / "atlas-slabs_space-T1w_dseg.nii.gz"),
        cleaned=cleaned_in(folder / "out"),
        ica=ica,
        noise=model_noise(ica),
    )


@pytest.fixture
def people(tmp_path):
    """Two people's runs, on one grid and under one name, with no dummy scans."""
    data, _, affine = simulated()
    paths = [tmp_path / name / "rest.nii.gz" for name in ("anna", "ben")]
    for path, volumes in zip(paths, (data[..., 2:], data[..., :1:-1]), strict=True):
        path.parent.mkdir()
        save(path, volumes, affine, TR)
    return paths


@pytest.fixture
def refused(tmp_path, capsys):
    """Run a command that must fail with one message, and leave ``tmp_path`` as it was."""

    def call(*arguments):
        before = contents(tmp_path)
        capsys.readouterr()
        assert status_of(*arguments) == 1
        assert contents(tmp_path) == before
        [message] = [line for line in capsys.readouterr().err.splitlines() if "error: " in line]
        return message

    return call


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
