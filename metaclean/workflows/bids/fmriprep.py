"""Running fMRIPrep on raw BIDS data, through the fmriprep-docker wrapper."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log
from metaclean.io.atomic import write_json
from metaclean.io.stamps import file_stamp
from metaclean.io.tables import read_json
from metaclean.layouts.bids.discovery import func_folders
from metaclean.layouts.bids.selection import Selection, labels_of

RECORD_VERSION = 1


@dataclass(frozen=True)
class Fmriprep:
    """How ``clean_dataset`` runs ``fmriprep-docker`` on raw data. It needs the ``fmriprep`` extra.

    Parameters
    ----------
    options : list of str, optional
        fMRIPrep's flags that decide its results. A change in these runs it again.
    tuning : list of str, optional
        Its other flags, such as those for cores and memory. A change in these does not.
    folder : path, optional
        Where it writes. By default, ``sourcedata/fmriprep`` in metaclean's output.
    work_dir : path, optional
        Its working folder.

    Examples
    --------
    >>> metaclean.Fmriprep(["--fs-no-reconall"], tuning=["--nprocs", "8"]).options
    ['--fs-no-reconall']
    """

    options: Sequence[str] = ()
    tuning: Sequence[str] = ()
    folder: StrPath | None = None
    work_dir: StrPath | None = None

    def __post_init__(self) -> None:
        if find_spec("fmriprep_docker") is None:
            remedy = "Install it with `pip install fmriprep-docker`, or the fmriprep extra"
            raise InputError("--run-fmriprep", "fmriprep-docker is not installed", remedy)

    def output_folder(self, out: Path) -> Path:
        return Path(self.folder or out / "sourcedata" / "fmriprep").absolute()

    def preprocess(self, raw: Path, out: Path, subject: str, selection: Selection) -> str | None:
        """Run fMRIPrep for ``subject`` unless that is done. Returns what went wrong, or None."""
        tasks = labels_of(selection.tasks, "task")
        chosen = as_flags(
            session_label=labels_of(selection.sessions, "ses"),
            task_id=tasks if len(tasks) == 1 else None,  # fMRIPrep takes one task, or all
            bids_filter_file=selection.filter_file,
        )
        record_file = out / "logs" / f"{subject}_metaclean.json"
        record = {
            "format_version": RECORD_VERSION,
            "options": [*chosen, *self.options],
            "filter": file_stamp(selection.filter_file),
            "inputs": {path.name: file_stamp(path) for path in (raw / subject).rglob("sub-*.*")},
        }
        if (
            func_folders(out, subject)
            and record_file.is_file()
            and read_json(record_file) == record
        ):
            return None

        log.info("Running fMRIPrep for %s", subject)
        record_file.unlink(missing_ok=True)
        if self.work_dir:  # or Docker would make it, for root alone
            Path(self.work_dir).mkdir(parents=True, exist_ok=True)
        command = [
            *(sys.executable, "-m", "fmriprep_docker", str(raw), str(out), "participant"),
            *("--participant-label", subject.removeprefix("sub-"), "--no-tty", "--notrack"),
            # Without --user the files would be root's, and we could not write beside them.
            *as_flags(user=f"{os.getuid()}:{os.getgid()}" if hasattr(os, "getuid") else None),
            *(*as_flags(work_dir=self.work_dir), *self.tuning, *chosen, *self.options),
        ]
        # Where Docker has under 8 GB the wrapper warns, and would wait for leave to go on.
        status = subprocess.run(command, input=b"y\n", check=False).returncode
        if status or not func_folders(out, subject):
            cause = f"ended with status {status}" if status else "wrote no functional data"
            return f"fmriprep-docker {cause}. Its own messages, above, say why."
        write_json(record_file, record)
        return None


def as_flags(**options: StrPath | float | bool | Sequence[str] | None) -> list[str]:
    """``output_spaces=["T1w"]`` as ``--output-spaces T1w``. Options that are not set give none."""
    words = []
    for name, value in options.items():
        if value is None or value is False or value in ((), []):
            continue
        values = value if isinstance(value, list | tuple) else [] if value is True else [value]
        words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return words
