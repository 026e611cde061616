"""Cleaning again with corrected labels, without repeating ICA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.denoising import Settings, ThresholdChoice
from metaclean.core.runtime import progress
from metaclean.core.structures import mixing_checksum
from metaclean.io import names
from metaclean.io.applied_labels import find_labels, personal_labels, saved_predictions
from metaclean.io.corrections import add_corrections
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_ica_dir, read_mixing
from metaclean.io.record import Record, find_folder_record, read_record
from metaclean.io.references import refer_to
from metaclean.layouts.plain import clean_layout, run_layout
from metaclean.layouts.plan import visit_layout
from metaclean.workflows.bids.worker import reapply_run
from metaclean.workflows.denoise import clean_run, denoise
from metaclean.workflows.fix import fix_apply
from metaclean.workflows.ica_folder import own_output_record
from metaclean.workflows.labelling import label
from metaclean.workflows.run_states import read_study

_AS_RECORDED = ThresholdChoice()


def apply_corrections(
    ica: StrPath, labels: Any = None, *, nthreads: int | None = None
) -> dict[str, Any]:
    """Clean a run again with its recorded settings, and with the folder's corrections.

    Parameters
    ----------
    ica : path
        The run's .ica folder.
    labels : path, array or data frame, optional
        Labels to save as its corrections first, such as the file that a report saved.
    nthreads : int, optional
        Threads. By default, the cores granted.

    Returns
    -------
    dict
        The new record.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> files = metaclean.run(example.bold, "out", report=False).files
    >>> metaclean.apply_corrections(files.ica_dir, [1, 3])["noise_components"]
    [1, 3]
    """
    ica_dir = find_ica_dir(ica)
    record, mixing = _require_record(ica_dir), read_mixing(ica_dir)
    if labels is not None:
        add_corrections(ica_dir, read_labels(labels, mixing), mixing)
    elif not personal_labels(ica_dir):
        raise InputError(ica_dir, f"holds no {names.CORRECTIONS}", "Give yours with --labels")
    _repeat(record, ica_dir, nthreads)
    return read_record(record.path).content


def apply_study(
    folders: StrPath | Sequence[StrPath], *, nthreads: int | None = None
) -> dict[str, str | None]:
    """Clean again each run under ``folders`` whose corrections are not applied yet.

    Parameters
    ----------
    folders : path, or a list of them
        A study's folder, or .ica folders.
    nthreads : int, optional
        Threads. By default, the cores granted.

    Returns
    -------
    dict
        Those runs' names, each with None or the reason why it could not be cleaned.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> files = metaclean.run(example.bold, "out", report=False).files
    >>> _ = (files.ica_dir / "metaclean_corrections.txt").write_text("[1, 3]")
    >>> metaclean.apply_study("out")
    {'sub-01_task-motor': None}
    """
    paths = folders if isinstance(folders, Sequence) and not isinstance(folders, str) else [folders]
    if not (runs := read_study(paths)):
        raise InputError(paths[0], "holds no run", "Give the output of metaclean run or bids")
    outcomes: dict[str, str | None] = {}
    for run in progress([run for run in runs if run.is_unapplied or not run.marks], "Cleaning"):
        if run.can_be_cleaned:
            try:
                clean_again(run.ica_dir, nthreads)
                outcomes[run.summary.name] = None
            except (InputError, OSError) as error:
                outcomes[run.summary.name] = str(error)
        elif run.place and personal_labels(run.ica_dir):
            outcomes[run.summary.name] = run.summary.cause
    return outcomes


def clean_again(
    ica_dir: Path, nthreads: int | None, choice: ThresholdChoice = _AS_RECORDED
) -> None:
    """As it was recorded, except for what ``choice`` says of the model."""
    record = _require_record(ica_dir)
    if choice != _AS_RECORDED:
        record = _with_choice(record, choice)
        if record.content["pipeline"] not in ("run", "bids"):  # these label as they go
            settings = {key: record.content["settings"].get(key) for key in ("head", "threshold")}
            label(
                ica_dir, model=record.require("model"), **settings, tr=record.t_r, nthreads=nthreads
            )
    _repeat(record, ica_dir, nthreads)


def clean_into(
    out: Path, bold: Any, ica_dir: Path, choice: ThresholdChoice, t_r: float, nthreads: int | None
) -> None:
    """Clean a run that has no record beside its components."""
    own_output_record(out, mixing_checksum(read_mixing(ica_dir)))
    if choice != _AS_RECORDED or not saved_predictions(ica_dir):
        label(ica_dir, **choice.keywords(), tr=t_r, nthreads=nthreads)
    clean_run(bold, ica_dir, None, out, mode="soft", tr=t_r, nthreads=nthreads)


def _require_record(ica_dir: Path) -> Record:
    if record := find_folder_record(ica_dir, mixing_checksum(read_mixing(ica_dir))):
        return record
    cause = "there is no record of its cleaning beside it"
    raise InputError(ica_dir, cause, "Clean the run with `metaclean clean --labels`")


def _with_choice(record: Record, choice: ThresholdChoice) -> Record:
    content = dict(record.content)
    changed = {key: own for key, own in choice.keywords().items() if own is not None}
    if changed.pop("model", None):
        changed["head"] = choice.head  # the recorded one was another model's
        model = refer_to(choice.model, record.path.parent)
        content["inputs"] = content["inputs"] | {"model": model}
    content["settings"] = content["settings"] | changed
    if job := content.get("job"):
        content["job"] = job | {"settings": job["settings"] | changed}
    return Record(record.path, content)


def _repeat(record: Record, ica_dir: Path, nthreads: int | None) -> None:
    content, files = record.content, names.RunFiles.of_ica(ica_dir)
    if content["pipeline"] == "bids":
        reapply_run(record, nthreads)
        return
    bold, stored = record.require("source"), content["settings"]
    if content["pipeline"] == "fix" and bold:
        fix_apply(
            find_labels(ica_dir),
            bold.parent,
            record.path.parent,
            motion="motion" in content["inputs"],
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
    if content["pipeline"] != "run":
        layout = clean_layout(bold, files.out_file, ica=ica_dir, **_inputs(record))
    elif "runs" in content:
        titles = [names.run_name(own["cleaned"]) for own in content["runs"]]
        each = (names.RunFiles(files.folder, title, files.name) for title in titles)
        layout = visit_layout(
            [
                run_layout(run.require("source"), own, True, **_inputs(run))
                for run, own in zip(record.each_run(), each, strict=True)
            ]
        )
    else:
        layout = run_layout(bold, files, True, **_inputs(record))
    denoise(layout, settings, nthreads)


def _inputs(record: Record) -> dict[str, Any]:
    """The run's ``RunInputs``, where they are now."""
    listed = record.content["inputs"]
    return {
        **{name: record.require(name) for name in ("mask", "confounds_file")},
        "motion": listed.get("motion", {}).get("values") or record.require("motion"),
        "events": [record.require(name) for name in listed if name.startswith("events")],
    }
