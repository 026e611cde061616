"""Hashing what a node reads beyond the files that its inputs name."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nipype.interfaces.base import isdefined

from metaclean import __version__
from metaclean.io import names
from metaclean.io.applied_labels import PERSONAL_LABELS
from metaclean.io.confounds import find_confounds
from metaclean.io.names import FEAT_ICA
from metaclean.io.stamps import file_stamp, model_stamp
from nipype_interfaces.base import ThreadedInputSpec

_DECOMPOSITION = ("melodic_mix", "melodic_IC.*", "mask.*", "mean.*", "log.txt")
_FEAT_INPUTS = (
    *("filtered_func_data.[ni][im][ig]*", "mask.*", "mean_func.*", "design.fsf"),
    *("mc/*_mcf.par", "mc/*_conf_hp.nii*", "Atlas.dtseries.nii"),
)


class DeepHashInputSpec(ThreadedInputSpec):
    """Nipype hashes a folder by its name, and knows nothing of sidecars or of our version."""

    def also_reads(self) -> Iterable[Path | None]:
        return ()

    def _each_call(self) -> Iterator["DeepHashInputSpec"]:
        """A MapNode hashes one spec, in which it has made the iterated inputs into lists."""
        spec, values = type(self)(), self.trait_get()
        iterated = {
            name: value
            for name, value in values.items()
            if isinstance(value, list)
            and self.trait(name).trait_type is not spec.trait(name).trait_type
        }
        if not iterated:
            yield self
        for items in zip(*iterated.values(), strict=False):
            yield spec.trait_setq(**values | dict(zip(iterated, items, strict=True)))

    def get_hashval(self, hash_method: str | None = None) -> tuple[list[Any], str]:
        described, digest = super().get_hashval(hash_method)
        paths = (path for spec in self._each_call() for path in spec.also_reads())
        files = (path for path in paths if path and path.is_file())
        stamps = [(path.name, file_stamp(path)) for path in files]
        stamps += [("metaclean", __version__), ("shipped model", model_stamp(None))]
        combined = hashlib.md5(f"{digest}{stamps}".encode(), usedforsecurity=False)
        return [*described, ("also_reads", stamps)], combined.hexdigest()


def beside_run(bold: Any) -> list[Path | None]:
    """The sidecar gives the TR, and the confounds table the dummy scans."""
    return [names.sidecar_path(bold), find_confounds(bold)] if isdefined(bold) else []


def in_folder(folder: Any, corrections: bool = True) -> list[Path]:
    """The inputs in a MELODIC or FEAT folder, without the results that we may put there."""
    if not isdefined(folder):
        return []
    folder = Path(folder).parent if Path(folder).name == FEAT_ICA else Path(folder)
    own = (*_DECOMPOSITION, *PERSONAL_LABELS) if corrections else _DECOMPOSITION
    patterns = (*own, *_FEAT_INPUTS, *(f"{FEAT_ICA}/{name}" for name in own))
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})
