"""``--engine fsl``: an installed FSL MELODIC."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError
from metaclean.ica.mixture import fit_null
from metaclean.ica.pica import DEFAULT_MAX_COMPONENTS, IcaFit
from metaclean.io.bold import LoadedRun
from metaclean.io.images import write_image
from metaclean.io.melodic import read_decomposition
from metaclean.io.tables import read_matrix


def fsl_melodic(loaded: LoadedRun, dim: int, seed: int) -> IcaFit:
    """Give MELODIC the same voxels and volumes as the built-in engine gets."""
    if (program := shutil.which("melodic")) is None:
        remedy = "Load FSL, or leave --engine out to use the built-in ICA"
        raise InputError("--engine=fsl", "FSL's melodic is not on the PATH", remedy)
    run, series = loaded.run, loaded.run.ordinary()
    # FSL's programs split paths at spaces, so MELODIC runs in the folder, on bare names.
    command = [
        str(Path(program).absolute()),
        "-i",
        "bold.nii.gz",
        "-m",
        "mask.nii.gz",
        "-o",
        "out.ica",
    ]
    command += ["--nobet", "--no_mm", "-d", str(dim or -DEFAULT_MAX_COMPONENTS)]
    command += [f"--tr={run.t_r:f}", f"--seed={seed}"]
    with tempfile.TemporaryDirectory() as folder:
        bold, mask, out = (Path(folder, name) for name in command[2:7:2])
        write_image(bold, loaded.file, [series], len(series), run.mask, run.t_r)
        write_image(mask, loaded.file, [np.ptp(series, axis=0)[None] > 0], None, run.mask)
        environment = os.environ | {"FSLOUTPUTTYPE": "NIFTI_GZ"}
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, check=False
        )
        if done.returncode or not (out / "melodic_mix").is_file():
            said = " ".join(done.stderr.decode(errors="replace").split()[-30:]) or "no message"
            remedy = "Check FSL, or leave --engine out"
            raise InputError(loaded.file.path, f"FSL's melodic failed ({said})", remedy)
        found, stats = read_decomposition(out, run.t_r), read_matrix(out / "melodic_ICstats")[0]
    # MELODIC's mixture model takes most of its time. Ours puts the maps on the same scale.
    null_mean, null_sd = (own[:, None].astype(np.float32) for own in fit_null(found.maps))
    mixing = run.with_all_volumes(found.mixing)
    found = replace(found, maps=(found.maps - null_mean) / null_sd, mixing=mixing)
    return IcaFit(found, stats, None, None, None)
