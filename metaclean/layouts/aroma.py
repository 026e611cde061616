"""ICA-AROMA's output folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from metaclean.core.errors import InputError
from metaclean.io import names
from metaclean.io.record import record_at
from metaclean.io.references import refers_to
from metaclean.layouts.plan import Layout, Target


@dataclass(frozen=True)
class AromaFolder:
    MODES: ClassVar[dict[str, Any]] = {"nonaggr": "soft", "aggr": "aggressive"}
    path: Path

    @property
    def ica_dir(self) -> Path:
        return self.path / "melodic.ica"

    @property
    def noise_list(self) -> Path:
        return self.path / "classified_motion_ICs.txt"

    def require_own(self, bold: Any) -> None:
        if self.noise_list.exists() and not (self.path / names.LABELS).exists():
            raise InputError(
                self.path, "it holds ICA-AROMA's own results", "Choose another out_dir"
            )
        for record in filter(None, map(record_at, self.path.glob("denoised_func_data_*.json"))):
            if not refers_to(record.content["inputs"]["source"], bold, self.path):
                raise InputError(
                    self.path, "it holds another run's results", "Choose another out_dir"
                )

    def layout(self, kind: str, bold: Any, mask: Any, ica: Path, labels: Path | None) -> Layout:
        target = Target(bold, self.path / f"denoised_func_data_{kind}.nii.gz", mask)
        return Layout("aroma", [target], ica=ica, labels=labels)
