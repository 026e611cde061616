"""What a layout hands to ``denoise``: where a run's inputs are, and what to call its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Target:
    """The run in one space. ``sidecar`` holds further fields for the cleaned image's record."""

    source: Any
    out_file: Path
    mask: Any = None
    sidecar: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Layout:
    """All outputs go to the first target's folder.

    With ``ica``, its time courses are used. Without, the first target is decomposed, and
    ``ica_dir`` keeps the result. ``tables`` is the start of the tables' names. ``feat_highpass``
    is the cutoff with which FEAT has filtered the volume, but no regressor or surface.
    Events that were found, and not given, are left out with a warning if they cannot be used.
    ``t_r`` is the run's own, where the layout knows it.

    A visit has ``runs``, whose targets are in the same spaces and order. They share its
    ``ica_dir`` and its report, and of its other fields none counts.
    """

    pipeline: str
    targets: Sequence[Target]
    ica_dir: Path | None = None
    ica: Any = None
    labels: Any = None
    count_from: int | None = None
    motion: Any = None
    confounds_file: Any = None
    events: Any = ()
    events_were_found: bool = False
    feat_highpass: float | None = None
    tables: str | None = None
    methods_file: Path | None = None
    report_file: Path | None = None
    t_r: float | None = None
    runs: Sequence["Layout"] = ()

    @property
    def folder(self) -> Path:
        return self.targets[0].out_file.parent


def visit_layout(runs: Sequence[Layout]) -> Layout:
    """Of a single run, that run's own layout."""
    if len(runs) == 1:
        return runs[0]
    first, each = runs[0], [replace(own, report_file=None) for own in runs]
    return Layout(
        first.pipeline, first.targets, first.ica_dir, report_file=first.report_file, runs=each
    )
