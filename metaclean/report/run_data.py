"""What a page's script gets of a run and its components."""

from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.classify.labelling import doubt
from metaclean.clean.quality import variance_shares
from metaclean.core.structures import Decomposition, count_dummy_scans
from metaclean.io.corrections import Marks, applied_marks
from metaclean.report.carpets import carpet_data
from metaclean.report.content import RunReport
from metaclean.report.courses import FASTEST_SIGNAL_HZ, course_data, wavelet_data
from metaclean.report.packing import listed
from metaclean.report.volumes import (
    MAX_FILE_VOXELS,
    MAX_SERVED_VOXELS,
    View,
    anatomy_data,
    gradcam_volumes,
    map_data,
)
from metaclean.report.voxels import voxel_data

if TYPE_CHECKING:
    from metaclean.classify.model import Model


def run_data(report: RunReport, is_served: bool) -> dict[str, Any]:
    labelled, comparison, cleaning = report.labelled, report.comparison, report.cleaning
    decomposition, gradcam = labelled.decomposition, labelled.gradcam
    view = View(decomposition.mask, MAX_SERVED_VOXELS if is_served else MAX_FILE_VOXELS)
    hz, wavelets = wavelet_data(decomposition, labelled.model, gradcam)
    # Without a motion file, DVARS is the best sign of when the head moved.
    movement = comparison.before.dvars if comparison and report.fd is None else report.fd

    parts = map_data(view, decomposition.maps), course_data(decomposition, movement), wavelets
    components = [a | b | c | d for a, b, c, d in zip(_opinions(report), *parts, strict=True)]
    if gradcam:
        volumes = gradcam_volumes(view, decomposition, gradcam)
        for row, volume in zip(gradcam.rows, volumes, strict=True):
            components[row]["mapCam"] = volume
    marks: Marks = [None] * len(components)
    marks = labelled.corrected.marks if labelled.corrected else marks
    is_cleaned = cleaning and not cleaning.is_preview
    return {
        **_scan_data(view, decomposition, hz, report.fd),
        "checksum": decomposition.checksum,
        "threshold": labelled.details["threshold"] / 100,
        "components": components,
        "marks": marks,
        "applied": cleaning.noise_numbers if cleaning and is_cleaned else None,
        "appliedMarks": applied_marks(report.record, marks) if report.record else marks,
        "dvars": comparison and [listed(q.dvars) for q in (comparison.before, comparison.after)],
        "carpets": comparison and carpet_data(decomposition, comparison),
        "voxels": None if is_served else comparison and voxel_data(view, decomposition, comparison),
    }


def lone_component_data(
    whole: Decomposition, number: int, model: "Model", fd: np.ndarray | None
) -> dict[str, Any]:
    """One component for the queue. The network is not run, so this takes a moment."""
    own = slice(number - 1, number)
    one = Decomposition(whole.maps[own], whole.mixing[:, own], whole.mean, whole.mask, whole.t_r)
    view, (hz, [wavelet]) = View(one.mask, MAX_SERVED_VOXELS), wavelet_data(one, model, None)
    component = map_data(view, one.maps)[0] | course_data(one, fd)[0] | wavelet
    return {"scan": _scan_data(view, one, hz, fd), "component": component}


def _scan_data(
    view: View, decomposition: Decomposition, hz: list[float], fd: np.ndarray | None
) -> dict[str, Any]:
    return {
        "tr": decomposition.t_r,
        "volumes": len(decomposition.mixing),
        "dummyScans": count_dummy_scans(decomposition.mixing),
        "fastHz": FASTEST_SIGNAL_HZ,
        "waveletHz": hz,
        "anatomy": anatomy_data(view, decomposition.mean),
        "fd": None if fd is None else listed(fd),
    }


def _opinions(report: RunReport) -> list[dict[str, Any]]:
    labelled, record = report.labelled, report.record
    unknown = [None] * len(labelled.labels)
    shares = record.get("component_variance") or unknown
    if shares is unknown and report.comparison:
        fitted, (before, _) = report.comparison.fitted, report.comparison.series
        shares = variance_shares(labelled.decomposition.mixing[fitted], before[fitted]).tolist()
    follows = labelled.follows_task
    follows = np.zeros(len(shares), bool) if follows is None else follows
    columns: dict[str, Any] = {
        "number": range(1, len(shares) + 1),
        # What happens unless a person says otherwise, and so what agreeing confirms.
        "predicted": np.where(follows, "signal", labelled.predicted.words).tolist(),
        "followsTask": follows.tolist(),
        "p": labelled.p_signal.tolist(),
        "doubt": doubt(labelled.p_signal).tolist(),
        "isDoubtful": labelled.is_doubtful.tolist(),
        "votes": [listed(votes) for votes in labelled.votes],
        "variance": shares,
        "removed": record.get("removed_shares") or unknown,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
