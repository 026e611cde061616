"""``metaclean ica``"""

from pathlib import Path
from typing import Any

from isal import isal_zlib

from metaclean.core.errors import InputError, StrPath, refuse_negative
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Decomposition
from metaclean.ica.pica import probabilistic_ica
from metaclean.io import names
from metaclean.io.atomic import refuse_overwrite, staged_files
from metaclean.io.bold import LoadedRun, load_run
from metaclean.io.melodic import (
    check_replaceable,
    is_whole,
    read_decomposition,
    read_record,
    write_decomposition,
)

ENGINES = ("builtin", "fsl")


def decompose(
    bold: StrPath,
    out: StrPath,
    *,
    mask: StrPath | None = None,
    dim: int = 0,
    tr: float | None = None,
    dummy_scans: int | None = None,
    seed: int = 0,
    engine: str = "builtin",
    nthreads: int | None = None,
) -> Path:
    """Split ``bold`` into independent components, and write them as the MELODIC folder ``out``."""
    out = Path(out)
    with limit_threads(nthreads):
        loaded = load_run(bold, mask, tr, dummy_scans)
        recipe = ica_recipe(loaded, dim, seed, engine)
        if not holds_decomposition(out, recipe):
            check_ica_output(out, bold, mask)
            with staged_files(out) as staging:
                fit_and_write(loaded, staging, recipe)
                discard_predictions(out)
    return out


def ica_recipe(loaded: LoadedRun, dim: int, seed: int, engine: str) -> dict[str, Any]:
    """Everything that a decomposition depends on."""
    if engine not in ENGINES:
        raise InputError("--engine", f"got {engine!r}", f"Give {' or '.join(ENGINES)}")
    refuse_negative("--seed", seed)
    run = loaded.run
    checksum = 0
    for array in (run.mask.grid.affine, run.mask.index, run.series):
        checksum = isal_zlib.crc32(array.data, checksum)
    settings = {"dummy_scans": int(run.dummy_scans), "dim": int(dim), "seed": int(seed)}
    return {"data": f"{checksum:08x}", "engine": engine, "tr": run.t_r, **settings}


def holds_decomposition(ica_dir: Path, recipe: dict[str, Any]) -> bool:
    """Whether the folder already has this very decomposition, to which labels may be tied."""
    return is_whole(ica_dir) and read_record(ica_dir).get("recipe") == recipe


def reuse_or_fit(
    loaded: LoadedRun, recipe: dict[str, Any], ica_dir: Path, staged_dir: Path, mask: StrPath | None
) -> tuple[Decomposition, dict[str, Any]]:
    """The decomposition in ``ica_dir``, or a new one written to ``staged_dir``, and its record."""
    if holds_decomposition(ica_dir, recipe):
        log.info("Keeping the decomposition in %s", ica_dir)
        return read_decomposition(ica_dir), read_record(ica_dir)
    check_ica_output(ica_dir, loaded.file.path, mask)
    _refuse_namesake(ica_dir, loaded.file.path)
    return fit_and_write(loaded, staged_dir, recipe), read_record(staged_dir)


def _refuse_namesake(ica_dir: Path, bold: Path) -> None:
    """Outputs are named after the run, and many studies give every run's file the same name."""
    source = Path(read_record(ica_dir).get("source", bold))
    if source.is_file() and not source.samefile(bold):
        cause = f"holds the results of another run, {source}"
        raise InputError(ica_dir, cause, "Choose another -o, or move those results away")


def check_ica_output(ica_dir: Path, bold: StrPath, mask: StrPath | None) -> None:
    check_replaceable(ica_dir)
    refuse_overwrite(ica_dir / "mask.nii.gz", [bold, mask])


def discard_predictions(ica_dir: Path) -> None:
    for name in names.PREDICTIONS:
        (ica_dir / name).unlink(missing_ok=True)


def fit_and_write(loaded: LoadedRun, ica_dir: Path, recipe: dict[str, Any]) -> Decomposition:
    if recipe["engine"] == "fsl":
        from metaclean.workflows.fsl_engine import fsl_melodic

        fit = fsl_melodic(loaded, recipe["dim"], recipe["seed"])
    else:
        fit = probabilistic_ica(loaded.run, recipe["dim"], recipe["seed"])
    decomposition = fit.decomposition
    record = {
        "source": loaded.file.path.resolve(),
        "recipe": recipe,
        "components": len(decomposition),
        "estimated_order": fit.estimated_order,
        "iterations": fit.iterations,
        "converged": fit.converged,
        "voxels": len(decomposition.mask),
        "dropped_voxels": len(loaded.run.mask) - len(decomposition.mask),
        "non_finite_voxels": loaded.non_finite_voxels,
    }
    write_decomposition(ica_dir, decomposition, fit.stats, loaded.file, record)
    return decomposition
