"""``metaclean ica``, and when a decomposition on disk may be kept or replaced."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isal import isal_zlib

from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import DecomposeOptions, IcaSettings
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Decomposition, Run
from metaclean.ica.pica import IcaFit, probabilistic_ica
from metaclean.io import melodic, names
from metaclean.io.atomic import finish_publishing, refuse_overwrite, staged_files
from metaclean.io.bold import LoadedRun, load_run
from metaclean.io.references import refer_to, refers_to
from metaclean.layouts.feat import predicted_label_files


def data_checksum(run: Run) -> str:
    checksum = 0
    for array in (run.mask.grid.affine, run.mask.index, run.series):
        checksum = isal_zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"


@dataclass(frozen=True, eq=False)
class Decomposer:
    """Decomposes a run, unless ``ica_dir`` has this very decomposition: labels may be tied to it.

    Unless ``may_replace``, the folder must not hold another run's. Outputs are named after the
    run, and many studies give every run's file the same name.
    """

    source: Any
    mask: Any
    loaded: LoadedRun
    settings: IcaSettings
    ica_dir: Path | None
    may_replace: bool = False

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Everything that the decomposition depends on."""
        run = self.loaded.run
        found = {"data": data_checksum(run), "tr": run.t_r, "dummy_scans": run.dummy_scans}
        chosen = {name: getattr(self.settings, name) for name in ("dim", "seed", "engine")}
        return chosen | found | self._odd_volumes

    @property
    def _odd_volumes(self) -> dict[str, Any]:
        return {"odd_volumes": odd} if (odd := self.loaded.odd.to_json()) else {}

    def warn(self) -> None:
        summary = self.summary
        if (estimated := summary["estimated_order"] or 0) > summary["components"]:
            log.warning(
                "Capping the estimated %d components at %d (see --dim)",
                estimated,
                summary["components"],
            )
        if summary["converged"] is False:
            log.warning(
                "ICA had not converged after %d iterations; keeping its result",
                summary["iterations"],
            )

    def _is_on_disk(self) -> bool:
        folder = self.ica_dir
        is_whole = folder is not None and melodic.is_whole(folder)
        return is_whole and melodic.read_ica_record(folder).get("recipe") == self.recipe  # type: ignore[arg-type]

    @cached_property
    def is_kept(self) -> bool:
        return self._is_on_disk()

    def check(self) -> None:
        """Stop if writing would cost anyone their work. Another job may have written meanwhile."""
        if self.ica_dir is None or self._is_on_disk():
            return
        if self.is_kept:
            raise InputError(self.ica_dir, "another job has just replaced it", "Run this again")
        earlier = melodic.read_ica_record(self.ica_dir)
        is_own = not earlier or earlier["recipe"]["data"] == self.recipe["data"]
        if not (
            is_own or self.may_replace or refers_to(earlier["source"], self.source, self.ica_dir)
        ):
            cause = (
                f"holds the results of another run, {earlier['source'].get('absolute', 'an image')}"
            )
            raise InputError(self.ica_dir, cause, "Choose another -o, or move those results away")
        melodic.check_replaceable(self.ica_dir)
        predicted_label_files(self.ica_dir)
        refuse_overwrite(self.ica_dir / "mask.nii.gz", [self.source, self.mask])

    @cached_property
    def _fit(self) -> IcaFit:
        self.check()
        return self._decompose(self.loaded, self.settings.dim)

    def _decompose(self, loaded: LoadedRun, dim: int) -> IcaFit:
        if self.settings.engine == "fsl":
            from metaclean.workflows.fsl_engine import fsl_melodic

            return fsl_melodic(loaded, dim, self.settings.seed)
        return probabilistic_ica(loaded.run, dim, self.settings.seed)

    @cached_property
    def decomposition(self) -> Decomposition:
        if self.ica_dir and self.is_kept:
            log.info("Keeping the decomposition in %s", self.ica_dir)
            return melodic.read_decomposition(self.ica_dir)
        return self._fit.decomposition

    @property
    def summary(self) -> dict[str, Any]:
        if self.ica_dir and self.is_kept:
            return melodic.ica_summary(self.ica_dir)
        fit, n_voxels = self._fit, len(self.decomposition.mask)
        return {
            "components": len(self.decomposition),
            "estimated_order": fit.estimated_order,
            "iterations": fit.iterations,
            "converged": fit.converged,
            "voxels": n_voxels,
            "dropped_voxels": len(self.loaded.run.mask) - n_voxels,
            "non_finite_voxels": self.loaded.non_finite_voxels,
            **self._odd_volumes,
        }

    def write(self, staged_dir: Path) -> None:
        if self.ica_dir and not self.is_kept:
            origin = {"source": refer_to(self.source, self.ica_dir), "recipe": self.recipe}
            content = self.decomposition, self._fit.stats, self.loaded.file
            melodic.write_decomposition(staged_dir, *content, origin | self.summary)

    def stale_files(self) -> list[Path]:
        """The model's labels of the decomposition that is being replaced."""
        if self.ica_dir is None or self.is_kept:
            return []
        own = [self.ica_dir / name for name in names.PREDICTIONS]
        return own + predicted_label_files(self.ica_dir)


@with_options(DecomposeOptions)
def decompose(options: DecomposeOptions) -> Path:
    """Split ``bold`` into independent components, and write them as the MELODIC folder ``out``.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> (ica / "melodic_mix").exists()
    True
    """
    return write_ica(options, may_replace=True)


def write_ica(options: DecomposeOptions, may_replace: bool = False) -> Path:
    out = Path(options.out)
    finish_publishing(out.parent, out)
    with limit_threads(options.nthreads):
        loaded = load_run(
            options.bold,
            options.mask,
            options.tr,
            options.dummy_scans,
            find_odd=options.find_odd_volumes,
        )
        ica = Decomposer(options.bold, options.mask, loaded, options, out, may_replace)
        if not ica.is_kept:
            ica.check()
            with staged_files(out, ica.stale_files, ica.check) as staging:
                ica.write(staging)
    ica.warn()
    return out
