"""``metaclean connectome``: from one run to its region time series and matrix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.regressors import framewise_displacement
from metaclean.connectome.estimators import Connectivity, flat_regions, run_matrix
from metaclean.connectome.filtering import bandpass as filter_band
from metaclean.connectome.filtering import whiten
from metaclean.connectome.pairing import some
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.connectome import ConnectomeOptions
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import limit_threads, log
from metaclean.io import names
from metaclean.io.confounds import count_non_steady, find_confounds, read_confounds
from metaclean.io.connectome import nodes
from metaclean.io.connectome.atlas import SurfaceAtlas, VolumeAtlas, load_atlas
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.names import ConnectomeFiles, is_cifti
from metaclean.io.connectome.nodes import NodeSeries
from metaclean.io.connectome.outputs import output_folder, write_columns
from metaclean.io.connectome.run_files import require_own_files, write_run
from metaclean.io.connectome.series_file import MIN_FRAMES
from metaclean.io.melodic import FEAT_ICA, find_ica_dir
from metaclean.io.motion import read_motion
from metaclean.io.timing import TR_REMEDY


@with_options(ConnectomeOptions)
def extract_connectome(options: ConnectomeOptions) -> ConnectomeFiles:
    """Write the time series, coverage and matrix of a NIfTI or CIFTI run into the folder ``out``.

    The files take XCP-D's names, after the BIDS entities of ``bold``. ``atlas`` is a label file
    or a name such as ``schaefer400``; without one, the nodes are the run's signal components.
    docs/connectomes.md describes the other options.
    """
    bold, out, atlas, kind = Path(options.bold), options.out, options.atlas, options.kind
    mask, tr, dummy_scans, ica = options.mask, options.tr, options.dummy_scans, options.ica
    labels, motion, reference = options.labels, options.motion, options.reference
    estimator = Connectivity(kind)
    if not bold.is_file():
        raise InputError(bold, "no such image file", "Check the path")
    if mask and is_cifti(bold):
        raise InputError("--mask", "a CIFTI run takes no mask", "Leave it out")
    inputs = [bold, atlas, mask, labels, motion, reference]
    with limit_threads(options.nthreads), output_folder(out, inputs) as staging:
        if atlas:
            found = _atlas_nodes(bold, load_atlas(atlas), mask, tr, options.assume_same_space)
        elif bold.name.endswith(".ptseries.nii"):
            found = nodes.parcel_nodes(bold, tr)
        else:
            ica_dir = find_ica_dir(ica) if ica else _find_ica(bold, Path(out))
            ica_dir = ica_dir or _decompose(bold, staging, mask, tr, dummy_scans)
            found = nodes.component_nodes(ica_dir, Path(labels or _find_labels(ica_dir)), tr)
        files = ConnectomeFiles.of_run(out, bold, found.label, kind)
        require_own_files(files, bold)
        skip = max(_count_dummy_scans(bold, len(found.series), dummy_scans), found.unusable_volumes)
        series, record = _prepare(
            bold, found, skip, options.min_coverage, options.bandpass, options.prewhiten
        )
        record |= {
            "MeanFramewiseDisplacement": _mean_displacement(bold, motion, len(found.series), skip),
            "Atlas": atlas and str(atlas),
            "TangentReference": str(reference or "identity") if kind == "tangent" else None,
        }
        if reference:
            estimator = _fit_reference(reference, found, ~flat_regions(series))
        staged, matrix = replace(files, folder=staging), run_matrix(series, estimator)
        write_run(staged, bold, found.regions, series, matrix, record)
        write_columns(
            staged.coverage_file, {"Node": found.regions.names, "coverage": found.coverage}
        )
        if options.figure:
            from metaclean.report.connectome.figures import draw_matrices

            draw_matrices(staged.figure_file, found.regions, {f"{found.label}, {kind}": matrix})
    log.info("Wrote %s", files.matrix_file)
    return files


def _atlas_nodes(
    bold: Path,
    atlas: VolumeAtlas | SurfaceAtlas,
    mask: StrPath | None,
    tr: float | None,
    assume_same_space: bool,
) -> NodeSeries:
    if is_cifti(bold) != isinstance(atlas, SurfaceAtlas):
        remedy = "Give a dlabel atlas for a dtseries run, and a NIfTI atlas for a NIfTI run"
        raise InputError(bold, "the atlas is in another space: only one of them is CIFTI", remedy)
    if isinstance(atlas, SurfaceAtlas):
        return nodes.surface_nodes(bold, atlas, tr)
    return nodes.volume_nodes(bold, atlas, mask, tr, assume_same_space)


def _ica_name(bold: Path) -> str:
    return names.RunFiles(Path(), names.run_name(bold)).ica_dir.name


def _find_ica(bold: Path, out: Path) -> Path | None:
    """The folder that ``metaclean run``, FEAT or an earlier call made for this run."""
    folders = [bold.with_name(_ica_name(bold)), out / _ica_name(bold)]
    if bold.name.startswith("filtered_func_data"):
        folders.append(bold.with_name(FEAT_ICA))
    return next((folder for folder in folders if (folder / "melodic_mix").is_file()), None)


def _decompose(
    bold: Path, folder: Path, mask: StrPath | None, tr: float | None, dummy_scans: int | None
) -> Path:
    if is_cifti(bold):
        raise InputError(bold, "no components were found for this run", "Give --atlas or --ica")
    from metaclean.workflows.decomposing import decompose
    from metaclean.workflows.labelling import label

    log.info("No atlas and no ICA folder: finding this run's signal components")
    ica_dir = decompose(bold, folder / _ica_name(bold), mask=mask, tr=tr, dummy_scans=dummy_scans)
    label(ica_dir)
    return ica_dir


def _find_labels(ica_dir: Path) -> Path:
    for name in (names.CORRECTIONS, names.LABELS):
        if (ica_dir / name).is_file():
            return ica_dir / name
    raise InputError(ica_dir, "holds no labels", "Run `metaclean label` on it, or give --labels")


def _count_dummy_scans(bold: Path, volumes: int, given: int | None) -> int:
    """As given, as the cleaned run's sidecar records, or as fMRIPrep marked them."""
    if given is None:
        sidecar = nodes.read_sidecar(bold)
        given = sidecar.get("NonSteadyStateVolumes", sidecar.get("settings", {}).get("dummy_scans"))
    if given is None:
        confounds = find_confounds(bold)
        given = count_non_steady(read_confounds(confounds, volumes)) if confounds else 0
    if not isinstance(given, int) or not 0 <= given <= volumes - MIN_FRAMES:
        cause = f"{given} dummy scans of {volumes} volumes"
        raise InputError(bold, cause, f"A connectome needs at least {MIN_FRAMES} steady volumes")
    return given


def _mean_displacement(bold: Path, motion: StrPath | None, volumes: int, skip: int) -> float | None:
    path = motion or find_confounds(bold)
    if not path:
        return None
    return float(framewise_displacement(read_motion(path, volumes)[skip:])[1:].mean())


def _prepare(
    bold: Path,
    found: NodeSeries,
    skip: int,
    min_coverage: float,
    band: Sequence[float] | None,
    prewhiten: bool,
) -> tuple[np.ndarray, dict[str, Any]]:
    """The series that the matrix is made from, NaN for uncovered regions, and their record."""
    covered = (found.coverage >= min_coverage) & ~flat_regions(found.series[skip:])
    if covered.sum() < 2:
        cause = f"covers {covered.sum()} of the atlas's {len(covered)} regions"
        raise InputError(bold, cause, "Check that both are in the same space")
    if not covered.all():
        log.warning("n/a, for lack of coverage: %s", some(np.array(found.regions.names)[~covered]))
    values, tr, orders = found.series[skip:, covered], found.tr, None
    if band:
        if found.tr is None:
            raise InputError(bold, "--bandpass needs the repetition time (TR)", TR_REMEDY)
        values = filter_band(values, found.tr, low=band[0], high=band[1])
    if prewhiten:
        white = whiten(values, tr, band[1] if band else 0)
        values, tr, skip = white.series, tr and tr * white.step, skip + white.first
        labels = np.array(found.regions.names)[covered]
        orders = dict(zip(labels, white.orders.tolist(), strict=True))
    series = np.full((len(values), len(covered)), np.nan)
    series[:, covered] = values
    return series, {
        "RepetitionTime": tr,
        "DroppedLeadingVolumes": skip,
        "MinimumCoverage": min_coverage,
        "BandPassHz": list(band) if band else None,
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
