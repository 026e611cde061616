"""Refusing an output folder that would vanish with the container that we run in."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from metaclean.core.errors import InputError, StrPath

_MOUNT_TABLE = Path("/proc/self/mountinfo")
# Our images set it to 1. It is 0 for a container whose own files last.
SWITCH = "METACLEAN_REQUIRE_BOUND_OUTPUT"
# Apptainer writes these into the memory that also holds an unbound home and /tmp.
_SESSION_FILES = {Path("/etc/passwd"), Path("/etc/group"), Path("/etc/resolv.conf")}


@dataclass(frozen=True)
class _Mount:
    """``part`` is the folder of the file system ``device`` that appears at ``point``."""

    device: str
    part: str
    point: Path
    kind: str


def require_lasting(out: StrPath) -> None:
    """In a container, stop unless ``out`` is in a folder that was bound from the host."""
    is_apptainer = any(f"{name}_CONTAINER" in os.environ for name in ("APPTAINER", "SINGULARITY"))
    if os.environ.get(SWITCH, "1" if is_apptainer else "0") == "0" or not _MOUNT_TABLE.is_file():
        return
    if _vanishes(Path(out).resolve(), _mounts(), is_apptainer):
        flag = "--bind" if is_apptainer else "-v"
        cause = "it is inside the container, and would vanish with it"
        raise InputError(out, cause, f"Write into a folder of the host, given with {flag} DIR:DIR")


def _mounts() -> list[_Mount]:
    mounts = []
    for line in os.fsdecode(_MOUNT_TABLE.read_bytes()).splitlines():
        words = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), words[4])
        mounts.append(_Mount(words[2], words[3], Path(point), words[words.index("-") + 1]))
    return mounts


def _vanishes(path: Path, mounts: list[_Mount], is_apptainer: bool) -> bool:
    around = [own for own in reversed(mounts) if path.is_relative_to(own.point)]
    mount = max(around, key=lambda own: len(own.point.parts), default=None)  # the last of equals
    if mount is None or mount.point == Path("/"):
        return True
    if mount.kind not in ("tmpfs", "ramfs"):
        return False
    if mount.device in {own.device for own in mounts if own.point in _SESSION_FILES}:
        return True
    # A whole file system in memory is Docker's --tmpfs, or for Apptainer the host's own /tmp.
    return mount.part == "/" and (not is_apptainer or mount.point.is_relative_to("/dev"))
