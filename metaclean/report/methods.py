"""A methods paragraph, built from what the runs' records say was done."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import mean
from typing import Any

from metaclean.clean.regressors import MOTION_SETS
from metaclean.io.atomic import write_text

Record = Mapping[str, Any]

_REFERENCES = {
    "Beckmann and Smith, 2004": "Beckmann CF, Smith SM (2004). Probabilistic independent "
    "component analysis for functional magnetic resonance imaging. IEEE Transactions on Medical "
    "Imaging 23, 137-152. doi:10.1109/TMI.2003.822821",
    "Griffanti et al., 2014": "Griffanti L, et al. (2014). ICA-based artefact removal and "
    "accelerated fMRI acquisition for improved resting state network imaging. NeuroImage 95, "
    "232-247. doi:10.1016/j.neuroimage.2014.03.034",
    "Lindquist et al., 2019": "Lindquist MA, et al. (2019). Modular preprocessing pipelines can "
    "reintroduce artifacts into fMRI data. Human Brain Mapping 40, 2358-2376. "
    "doi:10.1002/hbm.24528",
    "Power et al., 2012": "Power JD, et al. (2012). Spurious but systematic correlations in "
    "functional connectivity MRI networks arise from subject motion. NeuroImage 59, 2142-2154. "
    "doi:10.1016/j.neuroimage.2011.10.018",
}
_CONFOUNDS = {
    **{name: f"{count} head-motion regressors" for name, count in MOTION_SETS.items()},
    "wm": "the mean white-matter signal",
    "csf": "the mean cerebrospinal-fluid signal",
    "global": "the global signal",
}


def write_methods(path: Path, records: Iterable[Record], with_results: bool) -> None:
    """Write one paragraph for each way in which the runs were cleaned.

    Leave ``with_results`` off where ``records`` may be only a part of the study.
    """
    groups = defaultdict(list)
    for record in records:
        groups[_paragraph(record)].append(record)
    text = "\n\n".join(
        f"{paragraph} {_results(own)}" if with_results else paragraph
        for paragraph, own in groups.items()
    )
    cited = "".join(f"- {entry}\n" for key, entry in _REFERENCES.items() if key in text)
    write_text(path, f"# Methods\n\n{text}\n\n## References\n\n{cited}")


def _paragraph(record: Record) -> str:
    settings, model = record.get("job", record)["settings"], record["model"]
    dim, dummies = settings["dim"], settings["dummy_scans"]
    order = f"{dim} components" if dim > 0 else "an estimated number of components"
    order += f", at most {-dim}" if dim < 0 else ""
    engine = "FSL MELODIC" if settings["engine"] == "fsl" else "probabilistic ICA"
    left_out = f"first {dummies}" if dummies else "non-steady-state"
    regression = {
        "local": "Each noise component was removed only where it was present, by ridge "
        "regression with spatially varying penalties, and doubtful components were removed in part",
        "soft": "Only the variance that noise components did not share with the others was removed",
        "aggressive": "All variance that the noise components explained was removed",
    }
    kind = f"{settings['mode']} regression" + "; Griffanti et al., 2014" * (
        settings["mode"] != "local"
    )
    decomposed = (
        "The runs of each visit were given one mean and scale, cleared of linear and quadratic "
        "drift, joined in time, and decomposed"
        if "visit" in record
        else "Each run was decomposed"
    )
    sentences = [
        f"BOLD runs were denoised with metaclean {record['versions']['metaclean']}.",
        f"{decomposed} by {engine} (Beckmann and Smith, 2004) into {order} "
        f"(seed {settings['seed']})."
        if record["pipeline"] != "clean"
        else "The components came from an earlier decomposition.",
        "" if dummies == 0 else f"The {left_out} volumes were left out of all fits.",
        f"A convolutional network (model {model['name']}, checksum {model['checksum'][:12]}, "
        f"classifier {model['head']}) labelled as noise the components whose probability of "
        f"being signal was below {record['settings']['threshold']:g}%."
        if model
        else "The noise components were given in a list.",
        f"{regression[settings['mode']]} ({kind}), "
        "with the same time courses in every output space.",
        "Components that followed the task were kept, unless they were plainly motion."
        * ("task_effects" in record),
        *_joint_model(settings, "motion" in record["inputs"]),
    ]
    return " ".join(filter(None, sentences))


def _joint_model(settings: Record, has_motion: bool) -> list[str]:
    terms = [
        _CONFOUNDS.get(name, f"the confounds `{name}`")
        if isinstance(name, str)
        else "further confounds"
        for name in ["motion"] * has_motion + settings["confounds"]
    ]
    for key, side in (("highpass", "below"), ("lowpass", "above")):
        if settings[key]:
            terms.append(f"discrete cosines {side} {1 / settings[key]:.3g} Hz")
    limits = []
    if settings["fd_threshold"]:
        limits.append(f"framewise displacement above {settings['fd_threshold']:g} mm")
    if settings["dvars_threshold"]:
        limits.append(f"standardised DVARS above {settings['dvars_threshold']:g}")
    if limits:
        censored = f"each volume with {' or '.join(limits)} (Power et al., 2012)"
        terms.append(f"one regressor to censor {censored}")
    if not terms:
        return []
    listed = " and ".join(filter(None, [", ".join(terms[:-1]), terms[-1]]))
    return [
        f"The same model held {listed}, so that no step undid another (Lindquist et al., 2019)."
    ]


def _results(records: list[Record]) -> str:
    components = mean(record["components"] for record in records)
    noise = mean(len(record["noise_components"]) for record in records)
    variance = mean(record["variance_removed"] for record in records)
    lost = mean(record["degrees_of_freedom_lost"] for record in records)
    corrected = sum(len(record["corrected_components"]) for record in records)
    return (
        f"Over {len(records)} run{'s' * (len(records) != 1)}, on average {noise:.1f} of "
        f"{components:.1f} components, {variance:.1%} of the variance and {lost:.1f} degrees of "
        "freedom were removed."
        + (f" Corrections overrode {corrected} of the model's labels." if corrected else "")
    )
