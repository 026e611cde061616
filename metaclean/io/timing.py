"""Finding a run's repetition time. It is never assumed."""

import math
from collections.abc import Mapping
from contextlib import suppress

from metaclean.core.cells import parse_number
from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.denoising import TR_RANGE
from metaclean.core.runtime import log
from metaclean.io.images import SECONDS_PER_UNIT, ImageFile
from metaclean.io.names import sidecar_path
from metaclean.io.surfaces import SurfaceRun
from metaclean.io.tables import read_json

TR_REMEDY = "Give it in seconds with --tr"
_HEADER = "the header of "

Stated = Mapping[str, object]  # what each source says, the most trusted first


def checked_tr(value: object, source: StrPath) -> float:
    try:
        t_r = parse_number(str(value))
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


def stated_by(bold: ImageFile | SurfaceRun) -> Stated:
    sidecar = sidecar_path(bold.path)
    in_sidecar = read_json(sidecar).get("RepetitionTime") if sidecar.is_file() else None
    return {str(sidecar): in_sidecar, f"{_HEADER}{bold.path}": header_tr(bold)}


def choose_tr(t_r: float | None, stated: Stated) -> float | None:
    """``t_r``, or else the first that is stated. Every source that differs gets a warning."""
    known = {
        source: value for source, value in {"--tr": t_r, **stated}.items() if value is not None
    }
    if not known:
        return None
    (source, value), *others = known.items()
    t_r = checked_tr(value, source)
    if t_r == 1 and source.startswith(_HEADER) and not others:
        log.warning("The TR in %s is 1 s, which many tools write by mistake", source)
    for source, value in others:
        with suppress(ValueError):
            if math.isclose(parse_number(str(value)), t_r, rel_tol=1e-3):
                continue
        log.warning("Using a TR of %g s, but %s says %s", t_r, source, value)
    return t_r


def find_tr(
    bold: ImageFile | SurfaceRun, t_r: float | None = None, others: Stated | None = None
) -> float | None:
    """The TR from ``t_r``, the JSON sidecar, the header or ``others``; None if none has it."""
    return choose_tr(t_r, {**stated_by(bold), **(others or {})})


def require_tr(bold: ImageFile | SurfaceRun, t_r: float | None = None) -> float:
    found = find_tr(bold, t_r)
    if found is None:
        cause = "no usable repetition time (TR) in its header or in a JSON sidecar"
        raise InputError(bold.path, cause, TR_REMEDY)
    return found
