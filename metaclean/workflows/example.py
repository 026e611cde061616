"""``metaclean example``: a simulated task run, laid out as fMRIPrep would write it."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from metaclean import __version__
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import ExampleOptions
from metaclean.core.structures import Mask
from metaclean.io.atomic import staged_files, write_json
from metaclean.io.tables import read_json, write_table
from metaclean.simulate.task import simulate_task_run
from metaclean.workflows.demo import write_simulated

_NAME, _DESCRIPTION = "metaclean's simulated example", "dataset_description.json"
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
_RUN = "sub-01/func/sub-01_task-motor"


@dataclass(frozen=True)
class ExampleFiles:
    bold: Path
    mask: Path
    events: Path
    atlas: Path

    @classmethod
    def inside(cls, folder: Path) -> "ExampleFiles":
        endings = "desc-preproc_bold.nii.gz", "desc-brain_mask.nii.gz", "events.tsv"
        bold, mask, events = (folder / f"{_RUN}_{ending}" for ending in endings)
        return cls(bold, mask, events, folder / "parcels.nii.gz")


@with_options(ExampleOptions)
def example_run(options: ExampleOptions) -> ExampleFiles:
    """Write a small simulated task run, with its events and an atlas, as an fMRIPrep dataset.

    The run has 120 volumes, of which the first 3 are dummy scans. Blocks of the conditions ``left``
    and ``right`` activate the opposite hand area, at x = ±38, y = -24, z = 56 mm, amid networks and
    artefacts. The atlas cuts the brain into 20 regions, which have no anatomical meaning.

    Returns
    -------
    ExampleFiles
        The paths ``bold``, ``mask``, ``events`` and ``atlas``.

    Examples
    --------
    >>> metaclean.example_run("example").events.name
    'sub-01_task-motor_events.tsv'
    """
    out = Path(options.out)
    is_ours = (out / _DESCRIPTION).is_file() and read_json(out / _DESCRIPTION).get("Name") == _NAME
    if not is_ours and any(out.glob("[!.]*")):
        raise InputError(out, "this folder is not empty", "Choose another -o")
    simulated = simulate_task_run(options.seed)
    run = simulated.run
    with staged_files(out) as staging:
        files = ExampleFiles.inside(staging)
        files.bold.parent.mkdir(parents=True)
        write_simulated(files.bold, run)
        _write_codes(files.mask, run.mask, np.ones(len(run.mask)))
        _write_codes(files.atlas, run.mask, simulated.regions)
        write_table(staging / "parcels.tsv", ["index", "name"], enumerate(simulated.names, start=1))
        write_table(files.events, ["onset", "duration", "trial_type"], simulated.events)
        write_json(staging / f"{_RUN}_desc-preproc_bold.json", {"RepetitionTime": run.t_r})
        marks = np.eye(len(run.series), run.dummy_scans)
        write_table(
            staging / f"{_RUN}_desc-confounds_timeseries.tsv",
            [*_MOTION, *(f"non_steady_state_outlier{n:02}" for n in range(run.dummy_scans))],
            np.column_stack([simulated.motion, marks]).tolist(),
        )
        about = {"Name": _NAME, "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
        made_by = [{"Name": "simulation", "Version": __version__}]
        write_json(staging / _DESCRIPTION, {**about, "GeneratedBy": made_by})
    return ExampleFiles.inside(out)


def _write_codes(path: Path, mask: Mask, codes: np.ndarray) -> None:
    nib.Nifti1Image(mask.place(codes).astype(np.uint8), mask.grid.affine).to_filename(path)
