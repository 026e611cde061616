"""``metaclean connectome``: from one run to its region time series and matrix."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.regressors import framewise_displacement
from metaclean.connectome import filtering
from metaclean.connectome.cohort import MIN_FRAMES
from metaclean.connectome.estimators import Connectivity, flat_regions, run_matrix
from metaclean.connectome.pairing import some
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.connectome import ConnectomeOptions
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import DecomposeOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import SampleMask
from metaclean.io.confounds import find_confounds, has_column, read_confounds
from metaclean.io.connectome import run_files
from metaclean.io.connectome.atlas import SurfaceAtlas, load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.components import component_nodes, find_components, shared_record
from metaclean.io.connectome.names import ConnectomeFiles, name_of_run
from metaclean.io.connectome.nodes import NodeSeries, cifti_nodes, volume_nodes
from metaclean.io.connectome.outputs import output_folder, write_columns
from metaclean.io.connectome.series_file import CENSORED
from metaclean.io.images import image_path
from metaclean.io.melodic import read_ica_record
from metaclean.io.motion import read_motion
from metaclean.io.names import RunFiles
from metaclean.io.record import Record, find_record, find_sample_mask, read_record
from metaclean.io.references import refers_to
from metaclean.io.stamps import image_checksum
from metaclean.io.surfaces import is_surface
from metaclean.io.tables import is_path
from metaclean.io.timing import TR_REMEDY


@with_options(ConnectomeOptions)
def extract_connectome(options: ConnectomeOptions) -> ConnectomeFiles:
    """Write one run's region time series, connectivity matrix and page into the folder ``out``.

    ``bold``, ``atlas`` and ``mask`` are paths or nibabel images; ``atlas`` may also be a name such
    as ``schaefer400``, and without one the nodes are the run's signal components. Dummy scans and
    censored volumes are left out. The files take XCP-D's names, after the BIDS entities of
    ``bold``.

    Returns
    -------
    ConnectomeFiles
        The paths ``timeseries_file``, ``record_file``, ``matrix_file``, ``coverage_file`` and
        ``nodes_file``; and, with ``figure``, ``figure_file`` and ``report_file``.

    Examples
    --------
    >>> import metaclean, tempfile, nibabel as nib, numpy as np, pandas as pd
    >>> bold = nib.Nifti1Image(np.random.default_rng(0).normal(size=(6, 6, 6, 50)), np.eye(4))
    >>> atlas = nib.Nifti1Image(np.indices((6, 6, 6), "int16")[0] // 2 + 1, np.eye(4))
    >>> files = metaclean.extract_connectome(bold, tempfile.mkdtemp(), atlas=atlas, figure=False)
    >>> pd.read_table(files.matrix_file, index_col="Node").shape
    (3, 3)
    """
    bold, out, kind = options.bold, Path(options.out), options.kind
    if is_path(bold) and not Path(bold).is_file():
        raise InputError(bold, "no such image file", "Check the path")
    record = read_record(options.record) if options.record else find_record(bold)
    options = replace(options, tr=options.tr or (record.t_r if record else None))
    with (
        limit_threads(options.nthreads),
        output_folder(
            out,
            options.keywords().values(),
            stale=lambda: run_files.earlier_matrices(files),
            check=lambda: run_files.require_own_files(files, bold, options.atlas),
        ) as staging,
    ):
        found = _find_nodes(options, record)
        files = ConnectomeFiles.of_run(out, image_path(bold), found.label, kind)
        volumes = find_sample_mask(bold, len(found.series), options.dummy_scans, record)
        volumes = replace(volumes, dummy_scans=max(volumes.dummy_scans, found.unusable_volumes))
        series, steps = _prepare(options, found, volumes)
        reference = _from(out, options.reference) or "identity"
        sidecar = {
            **run_files.source_fields(bold, out),
            **steps,
            "MeanFramewiseDisplacement": _mean_displacement(options, record, volumes),
            "Atlas": _from(out, options.atlas),
            "TangentReference": reference if kind == "tangent" else None,
        }
        estimator = Connectivity(kind)
        if options.reference:
            estimator = _fit_reference(options.reference, found, ~flat_regions(series))
        staged, matrix = replace(files, folder=staging), run_matrix(series, estimator)
        run_files.write_run(staged, found.regions, series, matrix, sidecar)
        coverage: dict[str, Any] = {"Node": found.regions.names, "coverage": found.coverage}
        write_columns(staged.coverage_file, coverage)
        if options.figure:
            from metaclean.report.connectome.connectome_page import write_page

            write_page(staged, found.regions, series, matrix, found.coverage, sidecar)
    log.info("Wrote %s", files.report_file if options.figure else files.matrix_file)
    return files


def _from(out: Path, source: Any) -> str | None:
    """A file's path from the sidecar, or an atlas's name."""
    if source is None:
        return None
    path = image_path(source)
    return os.path.relpath(path, out) if path.exists() else str(path)


def _find_nodes(options: ConnectomeOptions, record: Record | None) -> NodeSeries:
    bold, path = options.bold, image_path(options.bold)
    atlas: Any = None if options.atlas is None else load_atlas(options.atlas)
    if atlas and is_surface(bold) != isinstance(atlas, SurfaceAtlas):
        remedy = "Give a dlabel atlas for a dtseries run, and a NIfTI atlas for a NIfTI run"
        raise InputError(path, "the atlas is in another space: only one of them is CIFTI", remedy)
    if is_surface(bold):
        if options.mask is not None:
            raise InputError("--mask", "a CIFTI run takes no mask", "Leave it out")
        if found := cifti_nodes(bold, atlas, options.tr):
            return found
    elif atlas:
        return volume_nodes(bold, atlas, options.mask, options.tr, options.assume_same_space)
    ica = find_components(path, options.ica, record) or _own_components(options)
    return component_nodes(ica, options.labels, record or shared_record(path, ica), options.tr)


def _own_components(options: ConnectomeOptions) -> Path:
    """The decomposition of this very run in the output folder, made now if need be."""
    bold, path = options.bold, image_path(options.bold)
    ica_dir = RunFiles(Path(options.out), name_of_run(path)).ica_dir
    if ica_dir.exists():
        source, checksum = read_ica_record(ica_dir).get("source", {}), image_checksum(bold)
        if source.get("checksum", checksum) == checksum and refers_to(source, bold, ica_dir):
            return ica_dir
        raise InputError(ica_dir, f"it was not made from {path}", "Choose another -o")
    if is_surface(bold):
        raise InputError(path, "no components were found for this run", "Give --atlas or --ica")
    from metaclean.workflows.decomposing import write_ica
    from metaclean.workflows.labelling import label

    log.info("No atlas and no ICA folder: finding this run's signal components")
    label(write_ica(replace(DecomposeOptions(**options.keywords(DecomposeOptions)), out=ica_dir)))
    return ica_dir


def _mean_displacement(
    options: ConnectomeOptions, record: Record | None, volumes: SampleMask
) -> float | None:
    """Over the steady volumes. Censored ones count, since their motion is the person's."""
    motion = options.motion
    if motion is None and (table := find_confounds(image_path(options.bold))):
        motion = table if has_column(read_confounds(table), "rot_x") else None
    if motion is None and record and record.content["format_version"] > 1:
        return record.mean_fd
    motion = record.find("motion") if motion is None and record else motion
    if motion is None:
        return None
    steady = read_motion(motion, volumes.n_volumes)[volumes.steady]
    return float(framewise_displacement(steady)[1:].mean())


def _prepare(
    options: ConnectomeOptions, found: NodeSeries, volumes: SampleMask
) -> tuple[np.ndarray, dict[str, Any]]:
    """The series that the matrix is made from, NaN for uncovered regions, and what was done."""
    bold, band, names = image_path(options.bold), options.bandpass, np.array(found.regions.names)
    if (count := volumes.kept.sum()) < MIN_FRAMES:
        cause = f"dummy scans and censoring leave {count} of {volumes.n_volumes} volumes"
        raise InputError(bold, cause, f"A connectome needs at least {MIN_FRAMES}")
    values, kept = found.series[volumes.kept], volumes.kept[volumes.steady]
    covered = (found.coverage >= options.min_coverage) & ~flat_regions(values)
    if covered.sum() < 2:
        cause = f"covers {covered.sum()} of the atlas's {len(covered)} regions"
        raise InputError(bold, cause, "Check that both are in the same space")
    if not covered.all():
        log.warning("n/a, for lack of coverage: %s", some(names[~covered]))
    tr, skip, orders = found.tr, volumes.dummy_scans, None
    values = filtering.bridge(values[:, covered], kept)
    if band:
        if tr is None:
            raise InputError(bold, "--bandpass needs the repetition time (TR)", TR_REMEDY)
        values = filtering.bandpass(values, tr, *band)
    if options.prewhiten:
        white = filtering.whiten(values, tr, band[1] if band else 0, kept)
        kept, tr, skip = white.kept, tr and tr * white.step, skip + white.first
        orders = dict(zip(names[covered], white.orders.tolist(), strict=True))
    series = np.full((kept.sum(), len(covered)), np.nan)
    series[:, covered] = white.series if options.prewhiten else values[kept]
    return series, {
        "RepetitionTime": tr,
        "DroppedLeadingVolumes": skip,
        CENSORED: np.flatnonzero(~kept).tolist(),
        "MinimumCoverage": options.min_coverage,
        "BandPassHz": band,
        "AutoregressiveOrders": orders,
    }


def _fit_reference(source: StrPath, found: NodeSeries, covered: np.ndarray) -> Connectivity:
    """The tangent space at a cohort's mean, over the regions that this run covers."""
    cohort = read_cohort(source, found.label)
    if len(cohort.regions) != len(covered):
        cause = f"its runs have {len(cohort.regions)} regions, and this atlas {len(covered)}"
        raise InputError(source, cause, "Give runs that were parcellated with the same atlas")
    rows = Regions.named(found.regions.names, source=source).find(cohort.regions, cohort.regions)
    return Connectivity("tangent").fit(cohort.select_regions(np.argsort(rows)[covered]).series)
