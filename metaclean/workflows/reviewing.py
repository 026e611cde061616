"""``metaclean review``: correct labels, and clean again without repeating ICA."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import Settings
from metaclean.core.options.review import ReviewOptions
from metaclean.core.runtime import limit_threads
from metaclean.core.structures import mixing_checksum
from metaclean.io import names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.corrections import corrections_revision, write_corrections
from metaclean.io.images import check_image_name
from metaclean.io.labels import labels_from_words, read_labels
from metaclean.io.melodic import find_ica_dir, read_mixing
from metaclean.io.record import Record, find_folder_record, read_record
from metaclean.layouts.plain import clean_layout, run_layout
from metaclean.report.run_page import render_run
from metaclean.report.server import ReviewServer
from metaclean.workflows.bids.worker import reapply_run
from metaclean.workflows.denoise import clean_run, denoise
from metaclean.workflows.fix import fix_apply
from metaclean.workflows.ica_folder import IcaFolder


def apply_corrections(
    ica: StrPath, labels: Any = None, *, nthreads: int | None = None
) -> dict[str, Any]:
    """Clean the run again as it was recorded, with the folder's corrections. Returns the record.

    ``labels`` are taken as the corrections first, such as the file that a report saved.
    """
    ica_dir = find_ica_dir(ica)
    mixing = read_mixing(ica_dir)
    record = find_folder_record(ica_dir, mixing_checksum(mixing))
    if not record:
        cause = "there is no record of its cleaning beside it"
        raise InputError(ica_dir, cause, "Clean the run with metaclean clean --labels")
    if labels is not None:
        write_corrections(ica_dir, read_labels(labels, mixing), mixing, keep_previous=True)
    elif not personal_labels(ica_dir):
        raise InputError(ica_dir, f"holds no {names.CORRECTIONS}", "Give yours with --labels")
    _repeat(record, ica_dir, nthreads)
    return read_record(record.path).content


def _repeat(record: Record, ica_dir: Path, nthreads: int | None) -> None:
    content, files = record.content, names.RunFiles.of_ica(ica_dir)
    if content["pipeline"] == "bids":
        reapply_run(record, nthreads)
        return
    bold, stored = record.require("source"), content["settings"]
    motion = content["inputs"].get("motion", {}).get("values") or record.require("motion")
    if content["pipeline"] == "fix" and bold:
        fix_apply(
            personal_labels(ica_dir),
            bold.parent,
            record.path.parent,
            motion=motion is not None,
            highpass=content["feat_highpass"],
            aggressive=stored["mode"] == "aggressive",
            confounds=stored["confounds"],
            tr=stored["tr"],
            nthreads=nthreads,
        )
        return
    settings = Settings(
        **{k: v for k, v in stored.items() if k != "data"}, model=record.require("model")
    )
    inputs = {name: record.require(name) for name in ("mask", "confounds_file")} | {
        "motion": motion
    }
    if content["pipeline"] == "run":
        denoise(run_layout(bold, files, True, **inputs), settings, nthreads)
    else:
        denoise(clean_layout(bold, files.out_file, ica=ica_dir, **inputs), settings, nthreads)


class ReviewSession:
    """What the served page can do to its folder. ``out`` is for a folder with no recorded run."""

    def __init__(self, folder: IcaFolder, out: StrPath | None, nthreads: int | None) -> None:
        self.folder, self.out, self.nthreads = folder, out, nthreads
        if out:
            check_image_name(out)
            if folder.record and folder.record.content["pipeline"] in ("run", "bids"):
                cause = f"this run is cleaned into {folder.files.out_file}, as it was recorded"
                raise InputError("-o", cause, "Leave -o out, or use metaclean clean")
            if folder.bold is None:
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
        write_corrections(ica_dir, labels, mixing, keep_previous=self.folder.labels is not None)
        self.folder.labels = None  # from now on the page starts from what was saved
        return {"revision": corrections_revision(ica_dir)}

    def apply(self, _request: dict[str, Any]) -> dict[str, Any]:
        folder = self.folder
        if self.out:
            t_r = folder.decomposition.t_r
            clean_run(folder.bold, folder.path, None, self.out, tr=t_r, nthreads=self.nthreads)
        else:
            apply_corrections(folder.path, nthreads=self.nthreads)
        return {}


def review_server(options: ReviewOptions) -> ReviewServer:
    """A server that is bound but not yet serving."""
    session = ReviewSession(IcaFolder(options), options.out, options.nthreads)
    session.page()  # so that bad input stops the command, not the first visit
    return ReviewServer(session.page, {"save": session.save, "apply": session.apply}, options.port)


@with_options(ReviewOptions)
def review(options: ReviewOptions) -> None:
    """Serve the folder's page on this machine until interrupted."""
    with review_server(options) as server, suppress(KeyboardInterrupt):
        print(f"Reviewing at {server.url}\nPress Ctrl+C to stop.", flush=True)
        # With no display, webbrowser would take over the terminal with a text browser.
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if options.browser and has_display:
            webbrowser.open(server.url)
        server.serve_forever()
