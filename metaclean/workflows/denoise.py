"""The one function that cleans a run, whoever asks; and ``run`` and ``clean``, which call it."""

import glob
from collections.abc import Callable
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
from metaclean.io.record import earlier_outputs, require_free_sidecar
from metaclean.io.stamps import image_checksum, stamps_of
from metaclean.io.surfaces import SurfaceRun, is_surface, surface_extension
from metaclean.layouts.plain import clean_layout, run_files, run_layout
from metaclean.layouts.plan import Layout
from metaclean.report.methods import write_methods
from metaclean.workflows.cleaning import CleanedRun
from metaclean.workflows.fitting import Fit, fit_components, fit_given_components
from metaclean.workflows.recording import (
    assess,
    describe_cleaning,
    describe_fit,
    describe_inputs,
    finish_warnings,
)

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
        return names.RunFiles(self.out_file.parent, names.run_name(self.out_file))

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
def run(options: RunOptions) -> Result:
    """Decompose, label and clean ``bold``, into the folder ``out``.

    A decomposition of the same data and settings that is already there is kept, and so are
    the corrections made to it.

    Returns
    -------
    Result
        ``out_file`` is the cleaned run, and ``files`` has the paths ``record_file``,
        ``report_file``, ``ica_dir`` and ``labels_file`` too. ``labels`` has ``noise`` and
        ``p_signal`` for each component, and ``record`` is what the JSON record holds.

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
    >>> result.record["task"]["conditions"]
    ['left', 'right']
    """
    files, inputs = run_files(options.bold, options.out), options.keywords(RunInputs)
    layout = run_layout(options.bold, files, options.report, **inputs)
    return denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)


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
    return denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)


def denoise(
    layout: Layout, settings: Settings, nthreads: int | None = None, extras: Extras | None = None
) -> Result:
    """Clean each of the layout's targets with one model. All files are written, or none.

    But a run with no signal component gets its decomposition and report, to review.
    """
    main, ica, refusal = layout.targets[0], None, None
    finish_publishing(layout.folder, *filter(None, [layout.ica_dir]))
    _check_outputs(layout)

    def stale() -> list[Path]:
        images = [own.out_file for own in layout.targets if refusal]
        return [*earlier_outputs(main.out_file), *images, *map(names.sidecar_path, images)]

    with (
        limit_threads(nthreads),
        noting_warnings() as warnings,
        staged_files(layout.folder, stale, check=lambda: ica and ica.check()) as staging,
    ):
        loaded: LoadedRun | SurfaceRun
        if layout.ica_dir:
            staged_ica = staging / layout.ica_dir.name
            staged_ica.mkdir()  # first, since it tells whose folder a killed job left
            fit, ica = fit_components(layout, settings)
            loaded, verdict = ica.loaded, fit.verdict
            ica.write(staged_ica)
            assert verdict.predicted is not None
            write_predictions(
                staged_ica, Path(), ica.decomposition.checksum, verdict.predicted, verdict.details
            )
            refusal = fit.refusal(image_path(main.source))
        else:
            fit, loaded = fit_given_components(layout, settings)
            if layout.labels is None and (error := fit.refusal(image_path(main.source))):
                raise error

        cleaned = CleanedRun(fit, loaded)
        comparison, assessment = assess(cleaned) if layout.tables else (None, {})
        record = describe_fit(fit, layout.pipeline) | assessment
        others = {} if refusal else _write_cleaned(staging, layout, cleaned, record)
        record["warnings"] = finish_warnings(fit, record, image_path(main.source), warnings)
        if not refusal:
            for path, other in others.items():
                write_json(path, {**other, "warnings": record["warnings"]})
            record |= extras(staging, fit, loaded) if extras else {}
            record["outputs"] = stamps_of(staging, staging.rglob("*"))
        if layout.report_file:
            from metaclean.workflows.reporting import write_run_report

            write_run_report(staging / layout.report_file.name, fit, comparison, record)
        if not refusal:
            write_json(names.sidecar_path(staging / main.out_file.name), record)
    if refusal:
        raise refusal
    return Result(main.out_file, fit.verdict.labels, record)


def _write_cleaned(
    staging: Path, layout: Layout, first: CleanedRun, record: dict[str, Any]
) -> dict[Path, dict[str, Any]]:
    """Write the images and tables. Completes ``record``, and returns those of the other spaces."""
    fit, records = first.fit, {}
    if layout.tables:
        parts = fit.mixing, fit.verdict, fit.model, fit.confounds.volumes, fit.shares
        record |= write_tables(staging / layout.tables, *parts)
    for target in layout.targets:
        is_first = target is layout.targets[0]
        cleaned = (
            first
            if is_first
            else CleanedRun.of(fit, target.source, target.mask, layout.feat_highpass)
        )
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
    record |= records.pop(next(iter(records)))
    if layout.methods_file:
        write_methods(staging / layout.methods_file.name, [record], with_results=True)
    return records


def _check_outputs(layout: Layout) -> None:
    """Stop if an output has the wrong kind of name, or would replace an input."""
    images = [own for target in layout.targets for own in (target.source, target.mask)]
    inputs = [layout.motion, layout.confounds_file, layout.labels, layout.ica]
    inputs += map(stored_path, images)
    if folder := stored_path(layout.ica):
        inputs += [*folder.glob("*.nii*"), *folder.glob(f"{names.FEAT_ICA}/*.nii*")]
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
