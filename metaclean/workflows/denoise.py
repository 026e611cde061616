"""The one function that cleans a run, whoever asks; and ``run`` and ``clean``, which call it."""

import glob
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaclean.classify.labelling import Labelled
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import CleanOptions, RunInputs, RunOptions, Settings
from metaclean.core.runtime import limit_threads, log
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
from metaclean.workflows.recording import describe_fit, describe_inputs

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
    """
    files, inputs = run_files(options.bold, options.out), options.keywords(RunInputs)
    layout = run_layout(options.bold, files, options.report, **inputs)
    return denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)


@with_options(CleanOptions)
def clean_run(options: CleanOptions) -> Result:
    """Regress the noise components of ``ica`` out of ``bold``, which may be in any space.

    Without a ``mask`` every voxel is cleaned; with one, the rest are 0.
    """
    if options.out is None:
        raise InputError("--out", "it is missing", "Name the cleaned run")
    given = {"ica": options.ica, "labels": options.labels, "count_from": options.count_from}
    layout = clean_layout(options.bold, options.out, **options.keywords(RunInputs), **given)
    return denoise(layout, Settings(**options.keywords(Settings)), options.nthreads)


def denoise(
    layout: Layout, settings: Settings, nthreads: int | None = None, extras: Extras | None = None
) -> Result:
    """Clean each of the layout's targets with one model. All files are written, or none."""
    main, ica = layout.targets[0], None
    finish_publishing(layout.folder, *filter(None, [layout.ica_dir]))
    _check_outputs(layout)
    with (
        limit_threads(nthreads),
        staged_files(
            layout.folder,
            stale=lambda: earlier_outputs(main.out_file),
            check=lambda: ica and ica.check(),
        ) as staging,
    ):
        loaded: LoadedRun | SurfaceRun
        if layout.ica_dir:
            staged_ica = staging / layout.ica_dir.name
            staged_ica.mkdir()  # first, since it tells whose folder a killed job left
            fit, ica = fit_components(layout, settings)
            loaded, predicted, details = ica.loaded, fit.verdict.predicted, fit.verdict.details
            ica.write(staged_ica)
            write_predictions(staged_ica, Path(), fit.checksum, predicted, details)  # type: ignore[arg-type]
        else:
            fit, loaded = fit_given_components(layout, settings)

        shared = describe_fit(fit, layout.pipeline)
        if layout.tables:
            shared |= write_tables(
                staging / layout.tables, fit.mixing, fit.verdict, fit.model, fit.confounds.volumes
            )
        records = {}
        for target in layout.targets:
            cleaned = (
                CleanedRun(fit, loaded)
                if target is main
                else CleanedRun.of(fit, target.source, target.mask, layout.feat_highpass)
            )
            cleaned.write(path := staging / target.out_file.name)
            own = {"checksum": image_checksum(path), "variance_removed": cleaned.variance_removed}
            record = {**target.sidecar, **shared, **describe_inputs(fit, layout, target), **own}
            records[names.sidecar_path(path)] = record
            del cleaned  # one further space is held at a time

        record = records.pop(record_file := names.sidecar_path(staging / main.out_file.name))
        for path, other in records.items():
            write_json(path, other)
        if layout.methods_file:
            write_methods(staging / layout.methods_file.name, [record], with_results=True)
        record |= extras(staging, fit, loaded) if extras else {}
        record["outputs"] = stamps_of(staging, staging.rglob("*"))
        if layout.report_file and isinstance(fit.verdict, Labelled) and ica:
            from metaclean.workflows.reporting import write_run_report

            page = staging / layout.report_file.name
            record["quality"] = write_run_report(page, fit, ica.loaded.run, record)
        write_json(record_file, record)
    for warning in fit.verdict.warnings:
        log.warning("%s: %s", image_path(main.source), warning)
    return Result(main.out_file, fit.verdict.labels, record)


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
