"""With the mount tables of containers. containers/checks runs a real one."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from metaclean.cli import build_parser, main
from metaclean.core import container
from metaclean.core.errors import InputError

PROJECT = Path(__file__).parents[2]
APPTAINER = """\
103 74 0:46 / / rw,nodev unbindable - overlay overlay ro
114 113 0:50 / /dev/shm rw - tmpfs tmpfs rw
137 103 0:45 /home/me /home/me rw master:21 - tmpfs tmpfs rw
138 103 0:45 /tmp /tmp rw master:21 - tmpfs tmpfs rw
141 103 0:45 /etc/passwd /etc/passwd rw master:21 - tmpfs tmpfs rw
143 137 0:77 /lab /home/me/my\\040study rw master:1 - nfs4 server:/lab rw
144 103 0:31 / /host-tmp rw master:18 - tmpfs tmpfs rw
"""
DOCKER = """\
500 400 0:60 / / rw - overlay overlay rw
501 500 8:1 /var/lib/docker/containers/a/resolv.conf /etc/resolv.conf rw - ext4 /dev/sda1 rw
502 500 8:1 /home/me/out /out rw - ext4 /dev/sda1 rw
503 500 0:61 / /scratch rw - tmpfs tmpfs rw
"""


@pytest.fixture
def inside(monkeypatch, tmp_path):
    def enter(mounts):
        (tmp_path / "mountinfo").write_text(mounts)
        monkeypatch.setattr(container, "_MOUNT_TABLE", tmp_path / "mountinfo")
        for name in ("APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", container.SWITCH):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("APPTAINER_CONTAINER" if mounts == APPTAINER else container.SWITCH, "1")

    return enter


@pytest.mark.parametrize(
    ("mounts", "lasting", "vanishing"),
    [
        (
            APPTAINER,
            ["/home/me/my study/out", "/host-tmp/out"],
            ["/out", "/home/me/out", "/tmp/out", "/dev/shm/out", "/home/me/my study/../out"],
        ),
        (DOCKER, ["/out", "/out/a/b.nii.gz"], ["/output", "/tmp/out", "/scratch/out"]),
    ],
    ids=["Apptainer", "Docker"],
)
def test_only_the_hosts_folders_are_taken(inside, monkeypatch, mounts, lasting, vanishing):
    inside(mounts)
    for path in lasting:
        container.require_lasting(path)
    for path in vanishing:
        with pytest.raises(InputError, match="would vanish"):
            container.require_lasting(path)
    monkeypatch.setenv(container.SWITCH, "0")
    container.require_lasting(vanishing[0])


def test_commands_are_refused_before_any_work(inside, study, tmp_path, capsys):
    inside(DOCKER)
    assert study.clean() == main(["demo", "-o", str(study.out)]) == 1
    assert capsys.readouterr().err.count("would vanish") == 2
    assert not study.out.exists()


def test_every_commands_output_is_the_option_that_is_checked():
    def actions(parser):
        for action in parser._actions:
            yield action
            if isinstance(action.choices, dict):
                yield from (own for command in action.choices.values() for own in actions(command))

    assert {own.dest for own in actions(build_parser()) if "-o" in own.option_strings} == {"out"}


def test_image_holds_every_extra():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = {
        k: v
        for k, v in project["optional-dependencies"].items()
        if k not in ("test", "dev", "docs")
    }
    installed = re.search(r"fmri\[(.*)\]", (PROJECT / "containers/install.sh").read_text())
    assert set(installed[1].split(",")) == set(extras)
    lines = (PROJECT / "containers/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    direct = [*project["dependencies"], *(own for extra in extras.values() for own in extra)]
    for wanted in map(Requirement, direct):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier
