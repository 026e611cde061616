"""``--engine fsl``: an installed FSL MELODIC, called through Nipype."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError
from metaclean.ica.pica import DEFAULT_MAX_COMPONENTS, IcaFit
from metaclean.io.bold import LoadedRun
from metaclean.io.images import write_image
from metaclean.io.melodic import read_decomposition
from metaclean.io.tables import read_matrix


def fsl_melodic(loaded: LoadedRun, dim: int, seed: int) -> IcaFit:
    """Give MELODIC the same voxels and volumes as the built-in engine gets."""
    if shutil.which("melodic") is None:
        remedy = "Load FSL, or leave --engine out to use the built-in ICA"
        raise InputError("--engine fsl", "FSL's melodic is not on the PATH", remedy)
    os.environ.setdefault("NIPYPE_NO_ET", "1")  # no look for updates online
    from nipype.interfaces.fsl import MELODIC

    run = loaded.run
    # Nipype hands MELODIC's paths to a shell, so none of them may hold a user's own names.
    with tempfile.TemporaryDirectory() as folder:
        bold, mask = (Path(folder, f"{name}.nii.gz").resolve() for name in ("bold", "mask"))
        write_image(bold, loaded.file, [run.steady], len(run.steady), run.mask, run.t_r)
        write_image(mask, loaded.file, [np.ptp(run.steady, axis=0)[None] > 0], None, run.mask)
        out = bold.with_name("out.ica")
        melodic = MELODIC(
            in_files=[bold],
            mask=mask,
            out_dir=out,
            no_bet=True,
            tr_sec=run.t_r,
            dim=dim or -DEFAULT_MAX_COMPONENTS,
            out_stats=True,
            terminal_output="allatonce",
            output_type="NIFTI_GZ",
            args=f"--seed={seed}",
        )
        # Nipype would report the missing output rather than MELODIC's own message.
        runtime = melodic.run(cwd=folder, ignore_exception=True).runtime
        if getattr(runtime, "returncode", 1) or not (out / "melodic_mix").is_file():
            said = " ".join(getattr(runtime, "stderr", "").split()[-30:]) or "no message"
            remedy = "Check FSL, or leave --engine out"
            raise InputError(loaded.file.path, f"FSL's melodic failed ({said})", remedy)
        found, stats = read_decomposition(out, run.t_r), read_matrix(out / "melodic_ICstats")[0]
    mixing = np.pad(found.mixing, ((run.dummy_scans, 0), (0, 0)))
    return IcaFit(replace(found, mixing=mixing), stats, None, None, None)
