"""The jobs of FSL's other tools: ICA-AROMA, fsl_regfilt and ``--Ostats``."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.denoising import DecomposeOptions, LabelSettings, RunOptions, Settings
from metaclean.ica.mixture import active_probability
from metaclean.io.applied_labels import find_labels
from metaclean.io.atomic import atomic_file, staged_files, write_text
from metaclean.io.bold import open_bold
from metaclean.io.confounds import read_regressors
from metaclean.io.images import write_image
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_ica_dir, open_components, read_mixing
from metaclean.io.timing import require_tr
from metaclean.layouts.aroma import AromaFolder
from metaclean.layouts.plan import Layout, Target
from metaclean.workflows.decomposing import write_ica
from metaclean.workflows.denoise import Result, denoise
from metaclean.workflows.labelling import label


def denoise_like_aroma(
    options: RunOptions, kinds: Sequence[str], melodic_dir: StrPath | None = None
) -> dict[str, Path]:
    """Write melodic.ica, the noise list and ``denoised_func_data_<kind>``; return the last by kind.

    A given ``melodic_dir`` is used as it is, and only read.
    """
    folder, t_r = AromaFolder(Path(options.out)), require_tr(open_bold(options.bold), options.tr)
    folder.require_own(options.bold)
    given: dict[str, Any] = options.keywords(DecomposeOptions) | {"out": folder.ica_dir}
    ica_dir = find_ica_dir(melodic_dir) if melodic_dir else write_ica(DecomposeOptions(**given))
    labelling = options.keywords(LabelSettings) | {"tr": t_r, "nthreads": options.nthreads}
    labels = find_labels(ica_dir, label(ica_dir, folder.path, **labelling).labels_file)
    cleaned = {}
    for kind in kinds:
        layout = folder.layout(kind, options.bold, options.mask, ica_dir, labels)
        settings = Settings(tr=t_r, mode=folder.MODES[kind])
        cleaned[kind] = denoise(layout, settings, options.nthreads)[0].out_file
    numbers = read_labels(labels, read_mixing(ica_dir)).noise_numbers
    write_text(folder.noise_list, ",".join(map(str, numbers)))
    return cleaned


def regress_columns(
    target: Target, design: StrPath, columns: Sequence[int] | None, mode: Any, nthreads: int | None
) -> Result:
    """Remove ``columns`` of ``design``, counted from 1, or all of them if that is None."""
    regressors = read_regressors(design, open_bold(target.source).n_volumes)
    numbers = np.arange(regressors.shape[1]) + 1
    if outside := sorted(set(columns or ()) - set(numbers)):
        cause = f"column {outside[0]} is out of range (1 to {len(numbers)})"
        raise InputError(design, cause, "Count the columns from 1")
    removed = np.isin(numbers, numbers if columns is None else columns)
    # In a mixing matrix leading zeros are dummy scans; in a design they are ordinary values.
    settings = Settings(mode=mode, dummy_scans=None if Path(design).name == "melodic_mix" else 0)
    layout = Layout("regfilt", [target], ica=regressors, labels=removed)
    return denoise(layout, settings, nthreads)[0]


def write_thresholded_maps(ica_dir: Path, threshold: float = 0.5) -> None:
    """Write each map's probability of activity, and its z where that reaches ``threshold``."""
    _, image, _, mask = open_components(ica_dir)
    maps = image.read(mask)
    with staged_files(ica_dir / "stats") as staging:
        for number, (z, active) in enumerate(zip(maps, active_probability(maps), strict=True), 1):
            kept = np.where(active >= threshold, z, 0)
            for name, values in (("probmap_", active), ("thresh_zstat", kept)):
                write_image(staging / f"{name}{number}.nii.gz", image, [values[None]], None, mask)


def unzip_images(ica_dir: Path) -> None:
    """Leave the folder's images as FSL does when its output type is NIFTI."""
    for path in [*ica_dir.glob("*.nii.gz"), *ica_dir.glob("stats/*.nii.gz")]:
        with atomic_file(path.with_suffix("")) as partial:
            partial.write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
