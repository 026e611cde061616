"""``metaclean demo``"""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import DemoOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Run
from metaclean.io.atomic import atomic_file
from metaclean.io.images import open_image
from metaclean.simulate.run import simulate_run
from metaclean.workflows.denoise import Result, run

_DESCRIPTION = b"metaclean simulation"


@dataclass(frozen=True, eq=False)
class DemoResult:
    """Errors are RMS distances from the run without artefacts; ``signal_kept`` is a share."""

    run: Result
    error_before: float
    error_after: float
    signal_kept: float

    @property
    def improvement(self) -> float:
        return 1 - self.error_after / self.error_before


def write_simulated(path: Path, simulated: Run) -> None:
    if path.exists() and open_image(path).image.header["descrip"] != _DESCRIPTION:
        raise InputError(path, "exists and is not a simulated run", "Choose another -o")
    volumes = np.moveaxis(simulated.mask.place(simulated.series), 0, -1)
    image = nib.Nifti1Image(volumes, simulated.mask.grid.affine)
    image.header.set_zooms((*simulated.mask.grid.voxel_mm, simulated.t_r))
    image.header.set_xyzt_units("mm", "sec")
    image.header["descrip"] = _DESCRIPTION
    with atomic_file(path) as partial:
        image.to_filename(partial)


@with_options(DemoOptions)
def demo(options: DemoOptions) -> DemoResult:
    """Simulate a run in ``out``, clean it, and measure the result against the truth.

    Returns
    -------
    DemoResult
        ``run`` is the result of ``run``. ``error_before`` and ``error_after`` are RMS distances
        from the run without artefacts. ``improvement`` and ``signal_kept`` are shares, from 0 to 1.

    Examples
    --------
    >>> result = metaclean.demo("demo")
    >>> result.error_after < result.error_before
    True
    """
    bold = Path(options.out) / "sub-demo_task-rest_bold.nii.gz"
    with limit_threads(options.nthreads):
        log.info("Simulating a run")
        simulation = simulate_run(options.seed)
        write_simulated(bold, simulation.run)
        result = run(bold, options.out)

    cleaned = open_image(result.files.out_file).read(simulation.run.mask)
    truth = simulation.run.series - simulation.part(signal=False)
    signal = simulation.part(signal=True)
    before, after = (float((series - truth).std()) for series in (simulation.run.series, cleaned))
    kept = 1 + float(((cleaned - truth) * signal).sum() / (signal * signal).sum())
    return DemoResult(result, before, after, kept)
