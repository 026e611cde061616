"""The one function that cleans a run, whoever asks; and ``run`` and ``clean``, which call it."""

import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import CleanOptions, RunInputs, RunOptions, Settings
from metaclean.core.runtime import limit_threads, noting_warnings
from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.atomic import finish_publishing, refuse_overwrite, staged_files, write_json
from metaclean.io.bold import LoadedRun
from metaclean.io.images import check_image_name, image_path, stored_path
from metaclean.io.noise_tables import write_tables
from metaclean.io.predictions import write_predictions
from metaclean.io.record import earlier_outputs, require_free_sidecar, require_same_visit
from metaclean.io.stamps import image_checksum, stamps_of
from metaclean.io.surfaces import SurfaceRun, is_surface, surface_extension
from metaclean.layouts.plain import (
    as_runs,
    clean_layout,
    files_by_run,
    inputs_by_run,
    run_layout,
)
from metaclean.layouts.plan import Layout, visit_layout
from metaclean.report.methods import write_methods
from metaclean.workflows.cleaning import CleanedRun
from metaclean.workflows.fitting import Fit, fit_components, fit_given_components
from metaclean.workflows.recording import (
    assess,
    describe_cleaning,
    describe_fit,
    describe_inputs,
    describe_member,
    describe_visit,
    finish_warnings,
)
from metaclean.workflows.visit import Visit, visit_threads

# Writes a layout's further files into the staging folder, and gives further fields of the record.
Extras = Callable[[Path, Fit, LoadedRun | SurfaceRun], dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Result:
    """``labels`` are those that were applied; ``record`` is what the JSON file holds."""

    out_file: Path
    labels: Labels
    record: dict[str, Any]

    @property
    def record_file(self) -> Path:
        return names.sidecar_path(self.out_file)

    @property
    def files(self) -> names.RunFiles:
        """The other outputs of ``run``."""
        visit = self.record.get("visit", {}).get("name")
        return names.RunFiles(self.out_file.parent, names.run_name(self.out_file), visit)

    @property
    def variance_removed(self) -> float:
        """A share, from 0 to 1."""
        return self.record["variance_removed"]

    @property
    def dof_lost(self) -> dict[str, int]:
        """Degrees of freedom, by cause."""
        return self.record["degrees_of_freedom"]["lost"]

    @property
    def dof_left(self) -> int:
        return self.record["degrees_of_freedom"]["left"]


@with_options(RunOptions)
def run(options: RunOptions) -> Any:
    """Decompose, label and clean ``bold``, into the folder ``out``.

    A decomposition of the same data and settings that is already there is kept, and so are
    the corrections made to it. With ``multi_run``, ``bold`` is a list of one visit's runs, and
    ``mask``, ``motion``, ``confounds_file`` and ``events`` are lists in the same order.

    Returns
    -------
    Result
        ``out_file`` is the cleaned run, and ``files`` has the paths ``record_file``,
        ``report_file``, ``ica_dir`` and ``labels_file`` too. ``labels`` has ``noise`` and
        ``p_signal`` for each component, and ``record`` is what the JSON record holds. With
        ``multi_run``, a list with one for each run.

    Raises
    ------
    InputError
        For bad input, or if the model would keep no component.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> result = metaclean.run(example.bold, "out", events=example.events, highpass=100)
    >>> result.out_file.name
    'sub-01_task-motor_desc-metaclean_bold.nii.gz'
    >>> result.record["task_effects"]["conditions"]
    ['left', 'right']
    """
    bolds = as_runs(options.bold)
    if not bolds:
        raise InputError("BOLD", "the list of runs is empty", "Give a run")
    if len(bolds) > 1 and not options.multi_run:
        remedy = "Add --multi-run if they are of one visit, or else give one at a time"
        raise InputError(image_path(bolds[1]), f"got {len(bolds)} runs", remedy)
    each = files_by_run(bolds, options.out)
    inputs = inputs_by_run(len(bolds), **options.keywords(RunInputs))
    layout = visit_layout(
        [
            run_layout(bold, files, options.report, **own)
            for bold, files, own in zip(bolds, each, inputs, strict=True)
        ]
    )
    results = denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)
    return results if options.multi_run else results[0]


@with_options(CleanOptions)
def clean_run(options: CleanOptions) -> Result:
    """Remove the noise components of ``ica`` from ``bold``, which may be in any space.

    Without a ``mask`` every voxel is cleaned; with one, the rest are 0.

    Returns
    -------
    Result
        ``out_file``, the ``record``, ``variance_removed`` from 0 to 1, and the degrees of freedom:
        ``dof_lost`` by cause, and ``dof_left``.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> result = metaclean.clean_run(example.bold, ica, [1, 2], "clean.nii.gz", mode="soft")
    >>> result.dof_lost
    {'noise components': 2}
    """
    if options.out is None:
        raise InputError("--out", "it is missing", "Name the cleaned run")
    given = {"ica": options.ica, "labels": options.labels, "count_from": options.count_from}
    layout = clean_layout(options.bold, options.out, **options.keywords(RunInputs), **given)
    return denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)[0]


def denoise(
    layout: Layout, settings: Settings, nthreads: int | None = None, *extras: Extras
) -> list[Result]:
    """Clean each of the layout's targets with one model. All files are written, or none.

    But a run with no signal component gets its decomposition and report, to review. There is a
    result for each run, of which only a visit has several; ``extras`` go with them in order.
    """
    runs, ica, visit, refusal = layout.runs or [layout], None, None, None
    subject = layout.ica_dir if layout.runs else image_path(layout.targets[0].source)
    assert subject is not None
    shared = names.RunFiles(layout.folder, subject.stem) if layout.runs else None
    finish_publishing(layout.folder, *filter(None, [layout.ica_dir]))
    _check_outputs(runs)

    def stale() -> list[Path]:
        images = [own.out_file for run in runs for own in run.targets if refusal]
        earlier = [own for run in runs for own in earlier_outputs(run.targets[0].out_file)]
        earlier += [shared.visit_file, shared.report_file] if shared else []
        return [*earlier, *images, *map(names.sidecar_path, images)]

    with (
        limit_threads(visit_threads(layout, nthreads) if layout.runs else nthreads),
        noting_warnings() as warnings,
        staged_files(layout.folder, stale, check=lambda: ica and ica.check()) as staging,
    ):
        loaded: LoadedRun | SurfaceRun
        if layout.ica_dir:
            staged_ica = staging / layout.ica_dir.name
            staged_ica.mkdir()  # first, since it tells whose folder a killed job left
            visit = Visit(layout, settings) if layout.runs else None
            fit, ica = (visit.fit, visit.ica) if visit else fit_components(layout, settings)
            loaded, verdict = ica.loaded, fit.verdict
            ica.write(staged_ica)
            assert verdict.predicted is not None
            write_predictions(
                staged_ica, Path(), ica.decomposition.checksum, verdict.predicted, verdict.details
            )
            refusal = fit.refusal(subject)
        else:
            fit, loaded = fit_given_components(layout, settings)
            if layout.labels is None and (error := fit.refusal(subject)):
                raise error

        cleaned = visit.clean_jointly() if visit else CleanedRun(fit, loaded)
        comparison, assessment = assess(cleaned) if runs[0].tables else (None, {})
        record = describe_fit(fit, layout.pipeline) | assessment
        if refusal:
            record["warnings"] = finish_warnings(fit, record, subject, warnings)
        elif visit and shared:
            weights, lost = cleaned.weights, cleaned.dof_lost
            del cleaned  # the joined runs make room for the single ones
            visit.share(weights)
            records = _write_visit(staging, visit, record, extras)
            record = describe_visit(visit, record, lost, records)
            repeats = tuple(f": {own}" for own in fit.verdict.warnings)  # once for each run
            warnings[:] = [own for own in warnings if not own.endswith(repeats)]
            record["warnings"] = finish_warnings(fit, record, subject, warnings)
            write_json(staging / shared.visit_file.name, record)
        else:
            others = (
                CleanedRun.of(fit, own.source, own.mask, layout.feat_highpass)
                for own in layout.targets[1:]
            )
            _write_run(staging, layout, cleaned, others, record, warnings, extras)
            records = [record]
        if layout.report_file:
            from metaclean.workflows.reporting import write_run_report

            write_run_report(staging / layout.report_file.name, fit, comparison, record)
    if refusal:
        raise refusal
    return [
        Result(run.targets[0].out_file, fit.verdict.labels, own)
        for run, own in zip(runs, records, strict=True)
    ]


def _write_visit(
    staging: Path, visit: Visit, joint: dict[str, Any], extras: Sequence[Extras]
) -> list[dict[str, Any]]:
    """Write each run. ``joint`` is the record so far of the visit as a whole."""
    records = []
    for number, member in enumerate(visit.members):
        with noting_warnings() as warnings:
            warnings += member.warnings
            others, layout = visit.cleaned(member), member.layout
            first = next(others)
            record = describe_fit(first.fit, layout.pipeline) | assess(first)[1]
            record |= describe_member(visit, number, joint)
            _write_run(staging, layout, first, others, record, warnings, extras[number:][:1])
        records.append(record)
        del first
    return records


def _write_run(
    staging: Path,
    layout: Layout,
    first: CleanedRun,
    others: Iterator[CleanedRun],
    record: dict[str, Any],
    warnings: list[str],
    extras: Sequence[Extras],
) -> None:
    """Write the images of every space, the tables and the records. Completes ``record``."""
    fit, records, main = first.fit, {}, layout.targets[0]
    of_other_runs = {path for path in staging.iterdir() if path.is_file()}
    if layout.tables:
        parts = fit.mixing, fit.verdict, fit.model, fit.confounds.volumes, fit.shares
        record |= write_tables(staging / layout.tables, *parts)
    for target in layout.targets:
        cleaned = first if target is main else next(others)
        cleaned.write(path := staging / target.out_file.name)
        if fit.settings.mode == "local":
            cleaned.write_dof_map(names.dof_path(path))
        own = describe_inputs(fit, layout, target) | describe_cleaning(cleaned)
        records[names.sidecar_path(path)] = {
            **target.sidecar,
            **record,
            **own,
            "checksum": image_checksum(path),
        }
        del cleaned  # one further space is held at a time
    record |= records.pop(record_file := next(iter(records)))
    if layout.methods_file:
        write_methods(staging / layout.methods_file.name, [record], with_results=True)
    record["warnings"] = finish_warnings(fit, record, image_path(main.source), warnings)
    for path, other in records.items():
        write_json(path, {**other, "warnings": record["warnings"]})
    for extra in extras:
        record |= extra(staging, fit, first.loaded)
    record["outputs"] = stamps_of(staging, {*staging.rglob("*")} - of_other_runs)
    write_json(record_file, record)


def _check_outputs(runs: Sequence[Layout]) -> None:
    """Stop if an output has the wrong kind of name, or would replace an input."""
    inputs = []
    for layout in runs:
        images = [own for target in layout.targets for own in (target.source, target.mask)]
        inputs += [layout.motion, layout.confounds_file, layout.labels, layout.ica]
        inputs += map(stored_path, images)
        if folder := stored_path(layout.ica):
            inputs += [*folder.glob("*.nii*"), *folder.glob(f"{names.FEAT_ICA}/*.nii*")]
    for layout in runs:
        _check_run(layout, inputs)
        if layout.ica_dir:
            require_same_visit(layout.targets[0].out_file, layout.ica_dir)


def _check_run(layout: Layout, inputs: Sequence[Any]) -> None:
    for target in layout.targets:
        out = target.out_file
        if not is_surface(target.source):
            check_image_name(out)
        elif not out.name.endswith(ending := surface_extension(target.source)):
            raise InputError(out, "not the name of this kind of surface run", f"End it in {ending}")
        refuse_overwrite(out, inputs)
        if layout.ica_dir is None:  # otherwise we chose the name
            require_free_sidecar(out, image_path(target.source))
    for table in layout.folder.glob(f"{glob.escape(layout.tables)}_*.tsv") if layout.tables else ():
        refuse_overwrite(table, inputs)
