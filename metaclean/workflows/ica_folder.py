"""A MELODIC folder, with all that can be found about it on disk: labels, run, motion, cleaning."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.quality import Comparison, compare, quality_figures, sample_tissue
from metaclean.clean.regression import build_noise_model, remove_noise
from metaclean.clean.regressors import framewise_displacement
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log
from metaclean.core.structures import Labels, Mask, count_dummy_scans
from metaclean.io import melodic, names
from metaclean.io.bold import open_bold
from metaclean.io.confounds import find_confounds
from metaclean.io.labels import read_labels
from metaclean.io.motion import read_motion
from metaclean.io.tables import read_json
from metaclean.report.content import Cleaning, RunReport
from metaclean.training.entries import find_personal_labels
from metaclean.workflows.full_run import read_run_record
from metaclean.workflows.labelling import (
    Labelled,
    check_threshold,
    classify,
    label_warnings,
    load_classifier,
)

GRADCAM_CHOICES = ("doubtful", "all")
_FEAT_MOTION = "mc/prefiltered_func_data_mcf.par"


def find_run_files(ica_dir: Path) -> names.RunFiles:
    """Where ``run`` or ``bids`` would have put the other outputs of this folder's run."""
    folder = ica_dir.resolve()
    return names.RunFiles(folder.parent, folder.name.removesuffix(".ica"))


def find_run_record(ica_dir: Path, checksum: str) -> dict[str, Any]:
    """The record of the cleaning that used this decomposition; empty if there is none."""
    path = find_run_files(ica_dir).record_file
    record = read_run_record(path) if path.is_file() else {}
    return record if record.get("decomposition") == checksum else {}


def find_displacement(
    motion: StrPath | None, bold: StrPath | None, n_volumes: int
) -> np.ndarray | None:
    """FD from ``motion``, or from fMRIPrep's confounds beside ``bold`` if they hold the motion."""
    if motion:
        return framewise_displacement(read_motion(motion, n_volumes))
    if bold and (confounds := find_confounds(bold)):
        with suppress(InputError):
            return framewise_displacement(read_motion(confounds, n_volumes))
    return None


def _existing(*paths: StrPath | None) -> Path | None:
    return next((Path(path) for path in paths if path and Path(path).is_file()), None)


class IcaFolder:
    """Whatever is not given comes from the folder's records, or from the FEAT folder around it.

    The network runs once, however many reports are asked for.
    """

    def __init__(
        self,
        ica: StrPath,
        labels: StrPath | None = None,
        bold: StrPath | None = None,
        motion: StrPath | None = None,
        tr: float | None = None,
        model: StrPath | None = None,
        head: str | None = None,
        threshold: float | None = None,
        gradcam: str = "doubtful",
    ) -> None:
        check_threshold(threshold)
        if gradcam not in GRADCAM_CHOICES:
            raise InputError("--gradcam", f"got {gradcam!r}", "Give doubtful or all")
        self.path = melodic.find_ica_dir(ica).resolve()
        self.files = find_run_files(self.path)
        is_feat = self.path.name == melodic.FEAT_ICA
        self.name = self.path.parent.name if is_feat else self.files.name
        self._places = [self.path, self.path.parent] if is_feat else [self.path]
        stored_file = _existing(*(place / names.LABELS_RECORD for place in self._places))
        self._stored = read_json(stored_file) if stored_file else {}
        self.decomposition = melodic.read_decomposition(self.path, tr or self._stored.get("tr"))
        self.labels_file = Path(labels) if labels else None

        record = self.record
        settings = record.get("settings", {})
        in_feat = melodic.find_image(self.path.parent, "filtered_func_data") if is_feat else None
        sources = record.get("source"), melodic.read_record(self.path).get("source"), in_feat
        self.bold, self._is_bold_given = Path(bold) if bold else _existing(*sources), bool(bold)
        feat_motion = self.path.parent / _FEAT_MOTION if is_feat else None
        motion = motion or _existing(settings.get("motion"), feat_motion)
        self._fd = find_displacement(motion, self.bold, len(self.decomposition.mixing))

        self._is_relabelled = (model, head, threshold) != (None, None, None)
        self._model = load_classifier(model or _existing(settings.get("model")), head)
        stored_model = self._stored.get("model", {})
        self._is_same_model = stored_model.get("checksum") == self._model.checksum
        self._head = head or (stored_model["head"] if self._is_same_model else None)
        self._threshold = self._stored.get("threshold") if threshold is None else threshold
        self._gradcam = gradcam

    @property
    def record(self) -> dict[str, Any]:
        return find_run_record(self.path, self.decomposition.checksum)

    def report(self) -> RunReport:
        """The folder as it is now."""
        record = self.record
        notes: list[str] = []
        labelled = self._with_saved_labels(notes)
        cleaning = Cleaning.from_record(record) if record else None
        comparison = None
        if record and self._before is not None and self.files.out_file.is_file():
            comparison = self._compared(self._read(self.files.out_file))
        elif not record and self._before is not None:
            cleaning, comparison = self._preview(labelled.labels)
        quality = quality_figures(comparison, self._fd)
        quality |= {k: v for k, v in record.get("quality", {}).items() if v is not None}
        return RunReport(
            self.name, self.path, labelled, cleaning, comparison, self._fd, quality, record, notes
        )

    @cached_property
    def _classified(self) -> Labelled:
        return classify(self.decomposition, self._model, self._head, self._threshold, self._gradcam)

    def _with_saved_labels(self, notes: list[str]) -> Labelled:
        """A person's labels win; then the saved predictions, since those are what cleaning uses."""
        mixing, personal = self.decomposition.mixing, self.labels_file
        with suppress(InputError):
            personal = personal or find_personal_labels(self.path)
        corrected = read_labels(personal, mixing) if personal else None
        labelled = replace(self._classified, corrected=corrected)

        saved_file = _existing(*(place / names.LABELS for place in self._places))
        if saved_file and not self._is_relabelled:
            saved = replace(read_labels(saved_file, mixing), p_signal=labelled.p_signal)
            own = label_warnings(labelled.predicted)
            others = [text for text in labelled.details["warnings"] if text not in own]
            details = {**labelled.details, "warnings": label_warnings(saved) + others}
            labelled = replace(labelled, predicted=saved, details=details)
            if self._stored and not self._is_same_model:
                notes.append(
                    f"the saved labels come from another model ({self._stored['model']['name']}) "
                    "than the probabilities shown here: give it with --model"
                )
        return labelled

    @cached_property
    def _voxels(self) -> Mask:
        return sample_tissue(self.decomposition)

    @cached_property
    def _fitted(self) -> np.ndarray:
        mixing = self.decomposition.mixing
        return np.arange(len(mixing)) >= count_dummy_scans(mixing)

    @cached_property
    def _before(self) -> np.ndarray | None:
        try:
            return self._read(self.bold) if self.bold else None
        except InputError as error:
            if self._is_bold_given:
                raise
            log.warning("Leaving the run out of the report. %s", error)
            return None

    def _read(self, path: Path) -> np.ndarray:
        image = open_bold(path)
        if image.n_volumes != len(self._fitted) or not image.grid.matches(self._voxels.grid):
            cause = f"its grid or its length is not that of {self.path}"
            raise InputError(path, cause, "Give the run that was decomposed with --bold")
        return np.nan_to_num(image.read(self._voxels), copy=False, posinf=0, neginf=0)

    def _compared(self, after: np.ndarray) -> Comparison:
        assert self._before is not None
        return compare(self._voxels, self._before, after, self._fitted, self._fd)

    def _preview(self, labels: Labels) -> tuple[Cleaning, Comparison]:
        assert self._before is not None
        model = build_noise_model(self.decomposition.mixing, labels.noise, fitted=self._fitted)
        comparison = self._compared(remove_noise(model, self._before))
        before, after = (series[self._fitted].var(axis=0).sum() for series in comparison.series)
        removed, left = float(1 - after / before) if before else 0.0, model.degrees_of_freedom
        return Cleaning(labels.noise_numbers, "soft", removed, model.lost, left, True), comparison
