"""Finding a run's repetition time. It is never assumed."""

import math

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.denoising import TR_RANGE
from metaclean.core.runtime import log
from metaclean.io.images import SECONDS_PER_UNIT, ImageFile
from metaclean.io.names import sidecar_path
from metaclean.io.surfaces import SurfaceRun
from metaclean.io.tables import read_json

TR_REMEDY = "Give it in seconds with --tr"


def checked_tr(value: object, source: StrPath) -> float:
    try:
        t_r = float(str(value))
    except ValueError:
        t_r = math.nan
    if not TR_RANGE[0] <= t_r <= TR_RANGE[1]:
        cause = f"a repetition time of {value} is not between {TR_RANGE[0]} and {TR_RANGE[1]:g} s"
        raise InputError(source, cause, TR_REMEDY)
    return t_r


def header_tr(bold: ImageFile | SurfaceRun) -> float | None:
    if isinstance(bold, SurfaceRun):
        return bold.t_r if TR_RANGE[0] <= (bold.t_r or 0) <= TR_RANGE[1] else None
    value, unit = float(bold.image.header["pixdim"][4]), bold.units[1]
    if unit not in SECONDS_PER_UNIT and (value == 1 or unit != "unknown"):
        return None  # 1 with no unit is what libraries write when they were given no TR
    t_r = float(f"{value * SECONDS_PER_UNIT.get(unit, 1.0):.6g}")
    return t_r if TR_RANGE[0] <= t_r <= TR_RANGE[1] else None


def find_tr(bold: ImageFile | SurfaceRun, t_r: float | None = None) -> float | None:
    """The TR from ``t_r``, else the JSON sidecar, else the header; None if none has it."""
    sidecar, in_header = sidecar_path(bold.path), header_tr(bold)
    in_sidecar = read_json(sidecar).get("RepetitionTime") if sidecar.is_file() else None
    if t_r is not None:
        t_r = checked_tr(t_r, "--tr")
    elif in_sidecar is not None:
        t_r = checked_tr(in_sidecar, sidecar)
    else:
        if in_header == 1:
            log.warning("%s: the header's TR is 1 s, which many tools write by mistake", bold.path)
        return in_header
    if isinstance(in_sidecar, int | float):
        warn_if_other_tr(t_r, in_sidecar, sidecar)
    if in_header is not None:
        warn_if_other_tr(t_r, in_header, f"the header of {bold.path}")
    return t_r


def warn_if_other_tr(t_r: float, other: float, source: StrPath) -> None:
    if not math.isclose(other, t_r, rel_tol=1e-3):
        log.warning("Using a TR of %g s, but %s says %g", t_r, source, other)


def require_tr(bold: ImageFile | SurfaceRun, t_r: float | None = None) -> float:
    found = find_tr(bold, t_r)
    if found is None:
        cause = "no usable repetition time (TR) in its header or in a JSON sidecar"
        raise InputError(bold.path, cause, TR_REMEDY)
    return found
