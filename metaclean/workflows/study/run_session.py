"""What the served pages can do to one run."""

import re
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.options.denoising import ThresholdChoice
from metaclean.core.options.review import PageOptions
from metaclean.core.runtime import limit_threads
from metaclean.core.structures import mixing_checksum
from metaclean.io import names
from metaclean.io.applied_labels import saved_predictions
from metaclean.io.corrections import check_changes, save_changes
from metaclean.io.drafts import read_draft, write_draft
from metaclean.io.labels import read_labels
from metaclean.io.melodic import read_mixing
from metaclean.io.record import find_folder_record
from metaclean.layouts.study import RunPlace

if TYPE_CHECKING:
    from metaclean.workflows.ica_folder import IcaFolder

Request = dict[str, Any]


class RunSession:
    """``out`` is where to clean a run that has no record. torch is imported only to show a run."""

    def __init__(self, place: RunPlace, options: PageOptions, out: Path | None = None) -> None:
        self.place, self.path, self.out = place, place.ica_dir, out
        self.options, self._given_labels = replace(options, labels=None), options.labels
        self._opened: tuple[list[int], IcaFolder] | None = None
        self._images, self._labels = threading.RLock(), threading.Lock()

    @property
    def folder(self) -> "IcaFolder":
        """Opened again whenever the run has been decomposed, labelled or cleaned again."""
        from metaclean.workflows.ica_folder import IcaFolder

        record = names.sidecar_path(self.out) if self.out else self.place.record_file
        with self._images:
            watched = self.path / "melodic_mix", saved_predictions(self.path), record
            dates = [own.stat().st_mtime_ns if own and own.is_file() else 0 for own in watched]
            opened = self._opened
            if not opened or opened[0] != dates:
                self._opened = opened = dates, IcaFolder(self.options, self.out)
            return opened[1]

    def close(self) -> None:
        """Give the memory back."""
        self._opened = None

    def page(self, key: str, study: dict[str, Any] | None = None) -> str:
        from metaclean.report.run_page import render_run

        with self._images, limit_threads(self.options.nthreads):
            folder, given = self.folder, self._given_labels
            report, found = folder.report(), folder.decomposition
            server = {
                "run": key,
                "study": study,
                "canApply": bool(self.out or folder.record),
                "draft": read_draft(self.path, found.checksum),
                "given": None if given is None else read_labels(given, found.mixing).marks,
            }
            return render_run(replace(report, title=self.place.name) if study else report, server)

    def prepare(self, _request: Request) -> Request:
        """Run the network and read the images, while the person is still on the run before."""
        with self._images, limit_threads(self.options.nthreads):
            self.folder.report()
        return {}

    def component(self, request: Request) -> Request:
        from metaclean.report.run_data import lone_component_data

        folder = self.folder
        self._require(request, folder.decomposition.checksum)
        number = request.get("number")
        if not isinstance(number, int) or not 1 <= number <= len(folder.decomposition):
            raise InputError(self.path, f"it has no component {number}", "Reload the page")
        return lone_component_data(folder.decomposition, number, folder.model, folder.fd)

    def voxel(self, request: Request) -> Request:
        with self._images:
            self._require(request, self.folder.decomposition.checksum)
            return self.folder.voxels.series_at(request.get("voxel"))

    def keep_draft(self, request: Request) -> Request:
        mixing, draft = self._mixing(request), request.get("draft")
        is_dated = isinstance(draft, dict) and isinstance(draft.get("time"), int)
        check_changes(self.path, draft.get("changes") if is_dated else None, mixing.shape[1])  # type: ignore[union-attr]
        with self._labels:
            write_draft(self.path, mixing_checksum(mixing), draft)  # type: ignore[arg-type]
        return {}

    def read_file(self, request: Request) -> Request:
        """The labels in a file that the person chose, which the page sends as text."""
        mixing = self._mixing(request)
        with tempfile.TemporaryDirectory() as folder:
            # The name tells some formats apart.
            name = re.sub(r"[^\w.+-]", "_", str(request.get("name")), flags=re.ASCII)
            path = Path(folder, name[-200:].strip(".") or "labels")
            path.write_text(str(request.get("text")), encoding="utf-8", errors="replace")
            try:
                return {"marks": read_labels(path, mixing).marks}
            except InputError as error:
                raise InputError(str(request.get("name")), error.cause, error.remedy) from error

    def save(self, request: Request) -> Request:
        mixing, saved = self._mixing(request), saved_predictions(self.path)
        if saved and not self.options.is_relabelled:
            predicted = read_labels(saved, mixing)
        else:
            with self._images, limit_threads(self.options.nthreads):
                predicted = self.folder.report().labelled.predicted
        if record := find_folder_record(self.path, mixing_checksum(mixing)):
            # FSL's tools take the unseen rows as they stand, and must keep these too.
            is_kept = np.isin(np.arange(len(predicted)) + 1, record.kept_for_task)
            predicted = replace(predicted, noise=predicted.noise & ~is_kept)
        keep = bool(request.get("keepPrevious"))
        with self._labels:
            marks = save_changes(self.path, request.get("changes"), predicted, mixing, keep)  # type: ignore[arg-type]
        self._given_labels = None  # from now on the page starts from what was saved
        return {"marks": marks}

    def apply(self, _request: Request, choice: ThresholdChoice | None = None) -> Request:
        """Clean again, with the model ``choice`` or else the one that the page shows."""
        from metaclean.workflows import reviewing

        options = self.options
        choice = choice or ThresholdChoice(**options.keywords(ThresholdChoice))
        with self._images:
            if self.out:
                t_r = self.folder.decomposition.t_r
                reviewing.clean_into(
                    self.out, self.folder.bold, self.path, choice, t_r, options.nthreads
                )
            else:
                reviewing.clean_again(self.path, options.nthreads, choice)
        return {}

    def _mixing(self, request: Request) -> np.ndarray:
        mixing = read_mixing(self.path)
        self._require(request, mixing_checksum(mixing))
        return mixing

    def _require(self, request: Request, checksum: str) -> None:
        if request.get("checksum") != checksum:
            cause = "it has been decomposed again, so these labels no longer fit it"
            raise InputError(self.path, cause, "Reload the page")
