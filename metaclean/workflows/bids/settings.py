"""The choices that decide a run's results."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from metaclean.clean.regression import MODES
from metaclean.core.errors import InputError, StrPath
from metaclean.io.timing import checked_tr
from metaclean.layouts.bids.selection import Words, words_of
from metaclean.workflows.labelling import check_threshold


@dataclass(frozen=True)
class Settings:
    """As the flags of ``metaclean bids``. Filter cutoffs are in seconds."""

    tr: float | None = None
    dummy_scans: int | None = None
    dim: int = 0
    engine: str = "builtin"
    seed: int = 0
    model: StrPath | None = None
    head: str | None = None
    threshold: float | None = None
    mode: str = "soft"
    confounds: Words = ()
    highpass: float | None = None
    lowpass: float | None = None
    fd_threshold: float | None = None
    dvars_threshold: float | None = None

    def __post_init__(self) -> None:
        """Refuse here, once, what would otherwise fail in every run."""
        check_threshold(self.threshold)
        if self.tr is not None:
            checked_tr(self.tr, "--tr")
        if self.mode not in MODES:
            raise InputError("--mode", f"got {self.mode!r}", "Give soft or aggressive")
        for name in ("dummy_scans", "seed"):
            if (getattr(self, name) or 0) < 0:
                raise InputError(_flag(name), f"got {getattr(self, name)}", "Give 0 or more")
        for name in ("highpass", "lowpass", "fd_threshold", "dvars_threshold"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise InputError(_flag(name), f"got {value:g}", "Give more than 0, or leave it out")
            if name.endswith("pass") and value is not None and value < 1:
                remedy = f"Give a period in seconds: {value:g} Hz is {1 / value:g}"
                raise InputError(_flag(name), f"got {value:g}", remedy)
        if self.highpass and self.lowpass and self.lowpass >= self.highpass:
            remedy = "Give periods in seconds: --highpass 100 --lowpass 10 keeps 0.01 to 0.1 Hz"
            raise InputError("--lowpass", "with this --highpass it leaves no frequency", remedy)

    @property
    def confound_names(self) -> list[str]:
        return list(dict.fromkeys(word.lower() for word in words_of(self.confounds)))

    def to_json(self) -> dict[str, Any]:
        """Plain values, from which ``Settings(**values)`` works in any folder."""
        model = self.model and str(Path(self.model).absolute())
        return {**asdict(self), "model": model, "confounds": self.confound_names}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
