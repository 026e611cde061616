"""A MELODIC folder, with all that can be found about it on disk: labels, run, motion, cleaning."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Labelled, classify, label_warnings
from metaclean.clean.quality import Comparison, compare, quality_figures, sample_tissue
from metaclean.clean.regression import build_noise_model, remove_noise
from metaclean.clean.regressors import framewise_displacement
from metaclean.core.errors import InputError
from metaclean.core.options.review import PageOptions
from metaclean.core.runtime import log
from metaclean.core.structures import Labels, Mask
from metaclean.io import melodic, names
from metaclean.io.applied_labels import personal_labels, saved_predictions
from metaclean.io.bold import open_bold
from metaclean.io.images import check_image_name, image_path
from metaclean.io.labels import read_labels
from metaclean.io.record import Record, find_folder_record, find_record
from metaclean.io.references import locate
from metaclean.io.tables import read_json
from metaclean.io.visit import recorded_images
from metaclean.layouts.feat import MOTION_FILE
from metaclean.report.content import Cleaning, RunReport
from metaclean.workflows.confounds import ConfoundSources
from metaclean.workflows.labelling import load_classifier
from metaclean.workflows.voxel_series import VoxelReader


def _first(*given: Any) -> Any:
    return next((own for own in given if own is not None), None)


def own_output_record(out: Path, checksum: str) -> Record | None:
    """The record of ``out``, which may be replaced only if these components made it."""
    check_image_name(out)
    record = find_record(out) if out.is_file() else None
    if out.exists() and not (record and record.content["decomposition"] == checksum):
        cause = "it exists, and is not a cleaning with these components"
        raise InputError(out, cause, "Choose another -o, or move that file away")
    return record


class IcaFolder:
    """Whatever is not given comes from the folder's records, or from the FEAT folder around it.

    ``out`` is where it is cleaned if it has no record beside it. The network runs and the images
    are read once, however many reports are asked for.
    """

    def __init__(self, options: PageOptions, out: Path | None = None) -> None:
        self.options, self.labels = options, options.labels
        self.path = melodic.find_ica_dir(options.ica).absolute()
        self.files, feat = names.RunFiles.of_ica(self.path), names.feat_around(self.path)
        self.name = feat.name if feat else self.files.name
        self._saved_file = saved_predictions(self.path)
        stored = self._saved_file and self._saved_file.with_name(names.LABELS_RECORD)
        self._stored = read_json(stored) if stored and stored.is_file() else {}
        t_r = options.tr or self._stored.get("tr")
        self.decomposition = melodic.read_decomposition(self.path, t_r)

        self.record = record = find_folder_record(self.path, self.decomposition.checksum)
        if out and record and record.content["pipeline"] in ("run", "bids"):
            cause = f"this run is cleaned into {self.files.out_file}, as it was recorded"
            raise InputError("-o", cause, "Leave -o out, or use metaclean clean")
        if out:
            self.record = own_output_record(out, self.decomposition.checksum)
            record = self.record or record
        cleaned = self.record and (out or self.record.path.with_suffix(".nii.gz"))
        self.cleaned: Any = cleaned if cleaned and cleaned.is_file() else None
        found = {
            name: record.find(name) if record else None
            for name in ("source", "motion", "model", "confounds_file")
        }
        decomposed = locate(melodic.read_ica_record(self.path).get("source"), self.path)
        in_feat = feat and melodic.find_image(feat, "filtered_func_data")
        self.bold = _first(options.bold, found["source"], in_feat, decomposed)
        if out and self.bold is None:
            raise InputError("-o", "the run to clean is not known", "Give it with --bold")
        feat_motion = feat / MOTION_FILE if feat and (feat / MOTION_FILE).is_file() else None
        if record and "runs" in record.content:
            before, self.cleaned = recorded_images(record)
            self.bold, fd = _first(options.bold, before), record.content["framewise_displacement"]
            self.fd = None if fd is None else np.array(fd)
        else:
            motion = ConfoundSources(
                image_path(_first(self.bold, self.path)),
                len(self.decomposition.mixing),
                _first(options.motion, found["motion"], feat_motion),
                found["confounds_file"],
            ).motion_if_known()
            self.fd = None if motion is None else framewise_displacement(motion)

        self.model = load_classifier(options.model or found["model"], options.head)
        self._is_same_model = self._stored.get("model", {}).get("checksum") == self.model.checksum

    @cached_property
    def voxels(self) -> VoxelReader:
        return VoxelReader(self.decomposition.mask, self.bold, self.cleaned)

    def report(self) -> RunReport:
        """The folder as it is now."""
        record = self.record
        content = record.content if record else {}
        notes: list[str] = []
        labelled = self._with_saved_labels(notes)
        kept = record.kept_for_task if record else []
        labelled = replace(
            labelled, follows_task=np.isin(np.arange(len(self.decomposition)) + 1, kept)
        )
        cleaning, comparison = Cleaning.from_record(content) if record else None, None
        if self.cleaned and self._before is not None:
            comparison = self._recorded_comparison
        elif not record and self._before is not None:
            cleaning, comparison = self._preview(labelled.labels)
        quality = quality_figures(comparison, self.fd, self._fitted)
        quality |= {k: v for k, v in content.get("quality", {}).items() if v is not None}
        return RunReport(
            self.name, self.path, labelled, cleaning, comparison, self.fd, quality, content, notes
        )

    @cached_property
    def _classified(self) -> Labelled:
        options = self.options
        head = options.head or (self._stored["model"]["head"] if self._is_same_model else None)
        threshold = _first(options.threshold, self._stored.get("threshold"))
        return classify(self.decomposition, self.model, head, threshold, options.gradcam)

    def _with_saved_labels(self, notes: list[str]) -> Labelled:
        """A person's labels win; then the saved predictions, since those are what cleaning uses."""
        mixing, personal = (
            self.decomposition.mixing,
            _first(self.labels, personal_labels(self.path)),
        )
        corrected = None if personal is None else read_labels(personal, mixing)
        labelled = replace(self._classified, corrected=corrected)
        if self._saved_file and not self.options.is_relabelled:
            saved = replace(read_labels(self._saved_file, mixing), p_signal=labelled.p_signal)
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
        # Dummy scans and odd volumes are zeros.
        return np.count_nonzero(self.decomposition.mixing, axis=1) > 0

    @cached_property
    def _before(self) -> np.ndarray | None:
        try:
            return None if self.bold is None else self._read(self.bold)
        except InputError as error:
            if self.options.bold is not None:
                raise
            log.warning("Leaving the run out of the report. %s", error)
            return None

    @cached_property
    def _recorded_comparison(self) -> Comparison:
        return self._compared(self._read(self.cleaned))

    def _read(self, source: Any) -> np.ndarray:
        image = open_bold(source)
        if image.n_volumes != len(self._fitted) or not image.grid.matches(self._voxels.grid):
            cause = f"its grid or its length is not that of {self.path}"
            raise InputError(image.path, cause, "Give the run that was decomposed with --bold")
        return np.nan_to_num(image.read(self._voxels), copy=False, posinf=0, neginf=0)

    def _compared(self, after: np.ndarray) -> Comparison:
        assert self._before is not None
        return compare(self._voxels, self._before, after, self._fitted, self.fd)

    def _preview(self, labels: Labels) -> tuple[Cleaning, Comparison]:
        assert self._before is not None
        model = build_noise_model(self.decomposition.mixing, labels.noise, fitted=self._fitted)
        comparison = self._compared(remove_noise(model, self._before))
        removed, left = comparison.variance_removed, model.degrees_of_freedom
        return Cleaning(labels.noise_numbers, "soft", removed, model.lost, left, True), comparison
