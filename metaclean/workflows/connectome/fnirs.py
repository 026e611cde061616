"""``metaclean fnirs``: from SNIRF recordings to haemoglobin connectomes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaclean.connectome.estimators import Connectivity, run_matrix
from metaclean.connectome.fnirs.preprocessing import (
    CONTRASTS,
    SHORT_CHANNEL_METRES,
    channel_snr,
    haemoglobin_series,
    long_channels,
)
from metaclean.connectome.regions import Regions
from metaclean.core.errors import InputError
from metaclean.core.options.connectome import FnirsOptions, FnirsSettings
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import limit_threads, log, progress
from metaclean.io.connectome.listing import RUNS_TABLE, list_table
from metaclean.io.connectome.names import ConnectomeFiles
from metaclean.io.connectome.outputs import output_folder, write_columns, write_rows, write_summary
from metaclean.io.connectome.run_files import require_own_files, source_fields, write_run
from metaclean.io.connectome.snirf import read_snirf
from metaclean.report.connectome.figures import draw_matrices

MIN_GOOD_SHARE = 0.5
MIN_SECONDS = 30


class PoorRecordingError(InputError):
    """Too few good channels: a cohort goes on without the run."""


@dataclass(frozen=True)
class FnirsFiles:
    """By contrast (hbo, hbr, hbt): each run's files, and the folder that holds them."""

    runs: dict[str, list[ConnectomeFiles]]
    folders: dict[str, Path]


@with_options(FnirsOptions)
def fnirs_connectome(options: FnirsOptions) -> FnirsFiles:
    """Write the HbO, HbR and HbT series and Pearson matrices of fNIRS runs into ``out``.

    ``source`` is a SNIRF file, or a table of them with the columns participant_id, run and path.
    It needs the ``fnirs`` extra.

    Returns
    -------
    FnirsFiles
        Under ``"hbo"``, ``"hbr"`` and ``"hbt"``: each run's files in ``runs``, and in ``folders``
        the folder that holds them, which ``fingerprint`` reads.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> import h5py, numpy as np
    >>> with h5py.File(f"{folder}/rest.snirf", "w") as file:  # 4 channels at 2 wavelengths
    ...     nirs, optodes = file.create_group("nirs"), np.repeat([1, 2, 3, 4], 2)
    ...     nirs.update({"metaDataTags/LengthUnit": "cm", "metaDataTags/TimeUnit": "s"})
    ...     nirs["probe/wavelengths"], nirs["data1/time"] = [760, 850], [0, 0.25]
    ...     nirs["probe/sourcePos2D"] = [[x, 0] for x in range(4)]
    ...     nirs["probe/detectorPos2D"] = [[x, 3] for x in range(4)]
    ...     nirs["data1/dataTimeSeries"] = np.random.default_rng(0).normal(1, 0.01, (800, 8))
    ...     columns = nirs.create_group("data1/measurementLists")
    ...     columns.update(sourceIndex=optodes, detectorIndex=optodes)
    ...     columns.update(wavelengthIndex=[1, 2] * 4, dataType=[1] * 8)
    >>> files = metaclean.fnirs_connectome(f"{folder}/rest.snirf", f"{folder}/out", figure=False)
    >>> files.runs["hbo"][0].matrix_file.name
    'rest_desc-hbo_stat-pearsoncorrelation_relmat.tsv'
    """
    source, out = Path(options.source), Path(options.out)
    with limit_threads(options.nthreads):
        if source.suffix.lower() == ".snirf":
            prefixes = [re.sub(r"_nirs$", "", source.stem)]
            own = _files(out, prefixes[0], CONTRASTS[0])
            with output_folder(
                out, [source], check=lambda: require_own_files(own, source)
            ) as folder:
                _write_recording(source, folder, prefixes[0], options)
        else:
            prefixes = _write_cohort(source, out, options)
    log.info("Wrote the connectomes to %s", out)
    runs = {name: [_files(out, prefix, name) for prefix in prefixes] for name in CONTRASTS}
    return FnirsFiles(runs, {name: out / name for name in CONTRASTS})


def _files(folder: Path, prefix: str, contrast: str) -> ConnectomeFiles:
    return ConnectomeFiles(folder / contrast, f"{prefix}_desc-{contrast}")


def _write_cohort(table: Path, out: Path, options: FnirsOptions) -> list[str]:
    listing = list_table(table, needs_tr=False)
    prefixes = [
        f"sub-{_label(person, 'sub-')}_run-{_label(run, 'run-')}"
        for person, run in zip(listing.participant_ids, listing.runs, strict=True)
    ]
    if len({prefix.lower() for prefix in prefixes}) < len(prefixes):
        cause = "two runs' names differ only in punctuation"
        raise InputError(table, cause, "Tell them apart by letters or digits")
    trs, excluded = {}, {}
    with output_folder(out, [table, *listing.paths]) as folder:
        for row in progress(range(len(prefixes)), "preprocessing"):
            try:
                trs[row] = _write_recording(listing.paths[row], folder, prefixes[row], options)
            except PoorRecordingError as error:
                log.warning("left out %s: %s", error.subject, error.cause)
                excluded[error.subject] = error.cause
        if not trs:
            raise InputError(table, "no run has enough good channels", "Check, or lower --min-snr")
        for contrast in CONTRASTS:
            rows = [
                {
                    **{name: cells[row] for name, cells in listing.columns.items()},
                    "participant_id": listing.participant_ids[row],
                    "run": listing.runs[row],
                    "path": _files(folder, prefixes[row], contrast).timeseries_file.name,
                    "tr": tr,
                }
                for row, tr in trs.items()
            ]
            write_rows(folder / contrast / RUNS_TABLE, rows)
        summary = {"source": table, "n_runs": len(trs), "excluded_runs": excluded}
        write_summary(folder, {**summary, "settings": options.keywords(FnirsSettings)})
    return [prefixes[row] for row in trs]


def _label(name: str, prefix: str) -> str:
    return re.sub(r"[\W_]", "", name.removeprefix(prefix))


def _write_recording(path: Path, folder: Path, prefix: str, options: FnirsOptions) -> float:
    """Write one run's files, and return its sampling interval."""
    recording = read_snirf(path)
    if (seconds := len(recording.intensity) / recording.rate) < MIN_SECONDS:
        cause = f"it lasts {seconds:.3g} s"
        raise InputError(path, cause, f"Give at least {MIN_SECONDS} s, and check its time unit")
    snr, is_long = channel_snr(recording.intensity), long_channels(recording.distances)
    good = is_long & (snr >= options.min_snr) & (snr > 0)
    if good.sum() < max(MIN_GOOD_SHARE * is_long.sum(), options.systemic_components + 2):
        cause = f"only {good.sum()} of {is_long.sum()} channels reach an SNR of {options.min_snr:g}"
        raise PoorRecordingError(path, cause, "Leave this run out, or lower --min-snr")
    if recording.distances.max() < SHORT_CHANNEL_METRES:
        problem = "every channel is under 15 mm, so its length unit is probably wrong"
        log.warning("%s: %s. That scales the concentrations, not the matrices", path, problem)
    names = np.array(recording.channels)[is_long].tolist()
    regions, matrices = Regions.named(names, centres=recording.centres[is_long]), {}
    haemoglobin = haemoglobin_series(recording, good, options)
    for contrast, every_channel in haemoglobin.contrasts.items():
        series = every_channel[:, is_long]
        matrices[contrast] = matrix = run_matrix(series, Connectivity("pearson"))
        record = {
            **source_fields(path, Path(options.out, contrast)),
            "RepetitionTime": haemoglobin.tr,
            "Units": "uM",
            "DroppedLeadingVolumes": haemoglobin.first_sample,
            "Settings": options.keywords(FnirsSettings),
        }
        write_run(_files(folder, prefix, contrast), regions, series, matrix, record)
    status = np.where(good, "good", np.where(is_long, "pruned", "short"))
    columns = {"name": recording.channels, "distance_mm": 1e3 * recording.distances, "snr": snr}
    write_columns(folder / f"{prefix}_desc-quality_channels.tsv", {**columns, "status": status})
    if options.figure:
        draw_matrices(folder / f"{prefix}_stat-pearsoncorrelation_relmat.png", regions, matrices)
    return haemoglobin.tr
