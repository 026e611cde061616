"""The real fmriprep-docker, with a stand-in for docker that records its arguments."""

import json
import sys

import pytest

from metaclean.cli import main
from tests.bids.trees import add_run

pytest.importorskip("fmriprep_docker")

DOCKER = """#!{python} -S
import json, os, shutil, sys
arguments = sys.argv[1:]
if "--entrypoint=free" in arguments:
    print("Mem: 4000")  # so little that the wrapper asks whether to go on
elif arguments[0] != "run":
    print("1")
else:
    with open({log!r}, "a") as log:
        print(json.dumps(arguments), file=log)
    for folder in (word.removesuffix(":/scratch") for word in arguments if ":/scratch" in word):
        assert os.path.isdir(folder)
    subject = "sub-" + arguments[arguments.index("--participant-label") + 1]
    [out] = [word.removesuffix(":/out") for word in arguments if word.endswith(":/out")]
    shutil.copytree({results!r} + "/" + subject, out + "/" + subject, dirs_exist_ok=True)
"""


@pytest.fixture
def run_from_raw(tmp_path, monkeypatch):
    """fMRIPrep succeeds for sub-02 and crashes for sub-01. Returns the status and the calls."""
    raw, log, docker = tmp_path / "raw data", tmp_path / "calls", tmp_path / "bin" / "docker"
    for subject in ("sub-01", "sub-02"):
        (raw / subject / "func").mkdir(parents=True)
        (raw / subject / "func" / f"{subject}_task-rest_bold.nii").write_text("raw")
    add_run(tmp_path / "results", "sub-02_task-rest")
    docker.parent.mkdir()
    results = str(tmp_path / "results")
    docker.write_text(DOCKER.format(python=sys.executable, log=str(log), results=results))
    docker.chmod(0o755)
    monkeypatch.setenv("PATH", str(docker.parent))  # no real docker can be reached

    def run(*options):
        log.write_text("")
        arguments = [
            raw,
            tmp_path / "out",
            "participant",
            "--run-fmriprep",
            "--no-report",
            *options,
        ]
        status = main(["bids", *map(str, arguments)])
        return status, [json.loads(line) for line in log.read_text().splitlines()]

    return run


def test_options_reach_the_container_and_its_output_is_cleaned(run_from_raw, tmp_path):
    licence = tmp_path / "license.txt"
    licence.touch()
    status, [call] = run_from_raw(
        *("--participant-label", "02", "-t", "rest", "--output-spaces", "T1w", "--mem", "8G"),
        *("--fs-license-file", licence, "--skip-bids-validation", "--dummy-scans", 0),
        *("-w", tmp_path / "new" / "work"),
        "--fmriprep-args=--fs-no-reconall --ignore 'slicetiming'",
    )
    assert status == 0
    assert f"{tmp_path / 'raw data'}:/data:ro" in call and "-it" not in call and "-u" in call
    assert f"{licence}:/opt/freesurfer/license.txt:ro" in call
    assert f"{tmp_path / 'new' / 'work'}:/scratch" in call
    passed = " ".join(call[call.index("/data") :])
    assert passed.startswith("/data /out participant --participant-label 02")
    for words in ("--task-id rest", "--output-spaces T1w", "--mem_mb 8192", "--dummy-scans 0"):
        assert words in passed
    assert "--fs-no-reconall --ignore slicetiming" in passed and "--skip-bids-validation" in passed
    assert len(list((tmp_path / "out").glob("sub-02/func/*_desc-metaclean_bold.nii.gz"))) == 1


def test_failed_subject_is_listed_and_only_what_is_stale_runs_again(run_from_raw, tmp_path, capfd):
    def subjects(*options):
        status, calls = run_from_raw(*options)
        assert status == 1
        return [call[call.index("--participant-label") + 1] for call in calls]

    assert subjects() == ["01", "02"]
    output = capfd.readouterr()
    assert "sub-01: fmriprep-docker ended with status 1" in output.err
    assert "1 cleaned, 1 failed" in output.out
    assert subjects("--nprocs", 1) == ["01"]
    (tmp_path / "raw data/sub-02/func/sub-02_task-rest_bold.nii").write_text("converted again")
    assert subjects() == ["01", "02"]


def test_raw_data_without_the_flag_points_to_it(run_from_raw, tmp_path, capsys):
    assert main(["bids", str(tmp_path / "raw data"), str(tmp_path / "out"), "participant"]) == 1
    assert "--run-fmriprep" in capsys.readouterr().err
