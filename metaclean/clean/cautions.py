"""What to warn of, in the same words on the terminal, in the record and on the pages."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from metaclean.core.structures import OddVolumes

HIGH_MEAN_FD_MM = 0.5
HIGH_RESIDUAL_MOTION_MM = 0.5
HIGH_DVARS_FD = 0.5
HIGH_VARIANCE_REMOVED = 0.9
FEW_DEGREES_OF_FREEDOM = 30
HIGH_DOUBTFUL_SHARE = 0.4
LOW_DETECTION = 0.85
LOW_EFFECT_LEFT = 0.8


def odd_volume_warnings(odd: OddVolumes, marked_dummy_scans: int) -> list[str]:
    found, by_cause = [], defaultdict(list)
    if odd.dummy_scans > marked_dummy_scans:
        found.append(
            f"the first {odd.dummy_scans} volumes are not in steady state: they are left out as "
            "dummy scans, so drop them from your analysis too"
        )
    for number, cause in odd.causes.items():
        by_cause[cause].append(str(number))
    for cause, numbers in by_cause.items():
        found.append(f"censoring odd volumes ({cause}), counted from 0: {', '.join(numbers)}")
    if odd.steps:
        where = ", ".join(map(str, odd.steps))
        found.append(
            f"removing a sudden step in the image at volume {where}, as between joined runs"
        )
    return found


def result_warnings(record: Mapping[str, Any]) -> list[str]:
    """From a record's figures, or as many of them as are known."""
    quality, found = record.get("quality", {}), []
    if (moved := quality.get("residual_motion_mm") or 0) > HIGH_RESIDUAL_MOTION_MM:
        found.append(
            f"the head still moves by about {moved:.1f} mm in the images, so the run seems not to "
            "be motion-corrected: realign it first"
        )
    if (mean_fd := quality.get("mean_fd") or 0) > HIGH_MEAN_FD_MM:
        found.append(f"the head moved a lot (mean FD {mean_fd:.2f} mm): consider excluding the run")
    if abs(tie := quality.get("dvars_fd_after") or 0) > HIGH_DVARS_FD:
        advice = "look for motion among the kept components"
        found.append(
            f"the cleaned run still jumps when the head moves (r = {tie:.2f}): {advice}"
            if tie > 0
            else f"the cleaned run goes flat when the head moves (r = {tie:.2f}): censor those"
        )
    if (quality.get("tsnr_after") or 0) < 0.99 * (quality.get("tsnr_before") or 0):
        found.append("cleaning lowered the tSNR, so it added variance: check the labels")
    if (removed := record.get("variance_removed", 0)) > HIGH_VARIANCE_REMOVED:
        found.append(
            f"cleaning removes {removed:.0%} of the variance: "
            "check that no network is among the removed components"
        )
    if (
        left := record.get("degrees_of_freedom", {}).get("left", FEW_DEGREES_OF_FREEDOM)
    ) < FEW_DEGREES_OF_FREEDOM:
        found.append(f"only {left} degrees of freedom are left: correlations will be unreliable")
    count = record.get("components", 0)
    seen = record.get("reviewed_labels") or [record.get("reviewed")] * count
    n_doubtful = sum(not seen[number - 1] for number in record.get("doubtful_components", ()))
    if n_doubtful > HIGH_DOUBTFUL_SHARE * count:
        found.append(f"the model doubts {n_doubtful} of the {count} components: review them")
    if (
        detection := record.get("comparison", {}).get("metaclean", {}).get("detection", 1)
    ) < LOW_DETECTION:
        found.append(
            f"planted weak effects stand out only {detection:.0%} as well as with no cleaning"
        )
    for condition, share in (record.get("task_effects") or {}).get("effect_left", {}).items():
        if share is not None and share < LOW_EFFECT_LEFT:
            found.append(
                f"only {share:.0%} of the effect of {condition!r} is left: check the "
                "labels and the confounds"
            )
    return found
