"""ICA-AROMA's output folder, with our decomposition and classifier."""

from collections.abc import Sequence
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io import names
from metaclean.io.applied_labels import labels_to_apply
from metaclean.io.atomic import write_text
from metaclean.io.bold import open_bold
from metaclean.io.melodic import find_ica_dir
from metaclean.io.timing import require_tr
from metaclean.workflows.cleaning import clean_run
from metaclean.workflows.decomposing import decompose
from metaclean.workflows.labelling import label

NOISE_LIST = "classified_motion_ICs.txt"
MODES = {"nonaggr": "soft", "aggr": "aggressive"}


def denoise_like_aroma(
    bold: StrPath,
    out: StrPath,
    kinds: Sequence[str] = ("nonaggr",),
    *,
    melodic_dir: StrPath | None = None,
    mask: StrPath | None = None,
    tr: float | None = None,
    dim: int = 0,
    seed: int = 0,
    model: StrPath | None = None,
    threshold: float | None = None,
    nthreads: int | None = None,
) -> dict[str, Path]:
    """Write melodic.ica, the noise list and ``denoised_func_data_<kind>``; return the last by kind.

    A given ``melodic_dir`` is used as it is, and only read.
    """
    out = Path(out)
    if (out / NOISE_LIST).exists() and not (out / names.LABELS).exists():
        raise InputError(out, "it holds ICA-AROMA's own results", "Choose another out_dir")
    if melodic_dir:
        ica_dir, tr = find_ica_dir(melodic_dir), require_tr(open_bold(bold), tr)
    else:
        ica_dir = out / "melodic.ica"
        decompose(bold, ica_dir, mask=mask, tr=tr, dim=dim, seed=seed, nthreads=nthreads)
    predicted = label(ica_dir, out, tr=tr, model=model, threshold=threshold, nthreads=nthreads)
    labels, numbers = labels_to_apply(ica_dir, predicted.labels_file)
    cleaned = {kind: out / f"denoised_func_data_{kind}.nii.gz" for kind in kinds}
    for kind, path in cleaned.items():
        clean_run(
            bold, ica_dir, labels, path, mask=mask, mode=MODES[kind], tr=tr, nthreads=nthreads
        )
    write_text(out / NOISE_LIST, ",".join(map(str, numbers)))
    return cleaned
