"""``metaclean review``: correct labels, and clean again without repeating ICA."""

import os
import sys
import webbrowser
from contextlib import suppress
from typing import Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads
from metaclean.core.structures import mixing_checksum
from metaclean.io import names
from metaclean.io.corrections import corrections_revision, write_corrections
from metaclean.io.images import check_image_name
from metaclean.io.labels import labels_from_words, read_labels
from metaclean.io.melodic import find_ica_dir, read_mixing
from metaclean.report.run_page import render_run
from metaclean.report.server import ReviewServer
from metaclean.workflows.cleaning import clean_run
from metaclean.workflows.full_run import read_run_record, rerun
from metaclean.workflows.ica_folder import IcaFolder, find_run_files, find_run_record


def apply_corrections(
    ica: StrPath, labels: StrPath | None = None, *, nthreads: int | None = None
) -> dict[str, Any]:
    """Clean again as ``run`` or ``bids`` did, with the folder's corrections. Returns the record.

    ``labels`` is a file to take as the corrections first, such as the one that a report saved.
    """
    ica_dir = find_ica_dir(ica)
    files, mixing = find_run_files(ica_dir), read_mixing(ica_dir)
    record = find_run_record(ica_dir, mixing_checksum(mixing))
    if not record:
        cause = f"there is no record of its cleaning beside it ({files.record_file.name})"
        raise InputError(ica_dir, cause, "Clean the run with metaclean clean --labels")
    if labels:
        write_corrections(ica_dir, read_labels(labels, mixing), mixing, keep_previous=True)
    elif not (ica_dir / names.CORRECTIONS).is_file():
        raise InputError(ica_dir, f"holds no {names.CORRECTIONS}", "Give yours with --labels")

    if record["pipeline"] == "bids":
        from metaclean.workflows.bids.reapply import reapply_run

        reapply_run(files.record_file, nthreads)
    else:
        rerun(files, record, nthreads)
    return read_run_record(files.record_file)


class ReviewSession:
    """What the served page can do to its folder. ``out`` is for a folder with no recorded run."""

    def __init__(self, folder: IcaFolder, out: StrPath | None, nthreads: int | None) -> None:
        self.folder, self.out, self.nthreads = folder, out, nthreads
        if out:
            check_image_name(out)
            if folder.record:
                cause = f"this run is cleaned into {folder.files.out_file}, as it was recorded"
                raise InputError("-o", cause, "Leave -o out, or use metaclean clean")
            if not folder.bold:
                raise InputError("-o", "the run to clean is not known", "Give it with --bold")

    def page(self) -> str:
        revision = corrections_revision(self.folder.path)
        can_apply = bool(self.out or self.folder.record)
        with limit_threads(self.nthreads):
            return render_run(self.folder.report(), {"revision": revision, "canApply": can_apply})

    def save(self, request: dict[str, Any]) -> dict[str, Any]:
        ica_dir, words = self.folder.path, request.get("labels")
        path, mixing = ica_dir / names.CORRECTIONS, read_mixing(ica_dir)
        if mixing_checksum(mixing) != self.folder.decomposition.checksum:
            cause = "it has been decomposed again, so these labels no longer fit it"
            raise InputError(ica_dir, cause, "Start metaclean review again")
        if request.get("revision") != corrections_revision(ica_dir):
            cause = "it has changed since this page was opened"
            raise InputError(path, cause, "Download your labels to keep them, then reload")
        words = [str(word) for word in words] if isinstance(words, list) else []
        numbers = [str(number) for number in range(1, len(words) + 1)]
        labels = labels_from_words(path, numbers, words, mixing.shape[1])
        write_corrections(ica_dir, labels, mixing, keep_previous=bool(self.folder.labels_file))
        self.folder.labels_file = None  # from now on the page starts from what was saved
        return {"revision": corrections_revision(ica_dir)}

    def apply(self, _request: dict[str, Any]) -> dict[str, Any]:
        folder = self.folder
        if self.out and folder.bold:
            labels = folder.path / names.CORRECTIONS
            t_r = folder.decomposition.t_r
            clean_run(folder.bold, folder.path, labels, self.out, tr=t_r, nthreads=self.nthreads)
        else:
            apply_corrections(folder.path, nthreads=self.nthreads)
        return {}


def review_server(
    ica: StrPath,
    out: StrPath | None = None,
    *,
    port: int = 0,
    nthreads: int | None = None,
    **report_options: Any,
) -> ReviewServer:
    """A server that is bound but not yet serving. ``report_options`` are ``write_report``'s."""
    session = ReviewSession(IcaFolder(ica, **report_options), out, nthreads)
    session.page()  # so that bad input stops the command, not the first visit
    return ReviewServer(session.page, {"save": session.save, "apply": session.apply}, port)


def review(
    ica: StrPath, out: StrPath | None = None, *, browser: bool = True, **options: Any
) -> None:
    """Serve the folder's page on this machine until interrupted. See ``review_server``."""
    with review_server(ica, out, **options) as server, suppress(KeyboardInterrupt):
        print(f"Reviewing at {server.url}\nPress Ctrl+C to stop.", flush=True)
        # With no display, webbrowser would take over the terminal with a text browser.
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if browser and has_display:
            webbrowser.open(server.url)
        server.serve_forever()
