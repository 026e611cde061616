"""``fsl_regfilt``'s job: remove some columns of any design from a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaclean.clean.regression import build_noise_model
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads
from metaclean.core.structures import count_dummy_scans
from metaclean.io.atomic import refuse_overwrite
from metaclean.io.bold import open_bold, read_brain_mask
from metaclean.io.design import read_design
from metaclean.io.images import check_image_name
from metaclean.io.timing import find_tr
from metaclean.workflows.cleaning import CleanResult, write_cleaned


def regress_columns(
    bold: StrPath,
    design: StrPath,
    columns: Sequence[int] | None,
    out: StrPath,
    *,
    mask: StrPath | None = None,
    mode: str = "soft",
    nthreads: int | None = None,
) -> CleanResult:
    """Remove ``columns`` of ``design``, counted from 1, or all of them if that is None."""
    check_image_name(out)
    refuse_overwrite(out, [bold, mask])
    image = open_bold(bold)
    regressors = read_design(design, image.n_volumes)
    numbers = np.arange(regressors.shape[1]) + 1
    if outside := sorted(set(columns or ()) - set(numbers)):
        cause = f"column {outside[0]} is out of range (1 to {len(numbers)})"
        raise InputError(design, cause, "Count the columns from 1")
    removed = np.isin(numbers, numbers if columns is None else columns)
    # In a mixing matrix leading zeros are dummy scans; in a design they are ordinary values.
    dummy_scans = count_dummy_scans(regressors) if Path(design).name == "melodic_mix" else 0
    voxels = read_brain_mask(mask, image) if mask else None
    with limit_threads(nthreads):
        fitted = np.arange(image.n_volumes) >= dummy_scans
        model = build_noise_model(regressors, removed, mode, fitted=fitted)
        t_r = find_tr(image)
        return write_cleaned(Path(out), model, image, lambda: image.blocks(voxels), voxels, t_r)
