"""Making an encoder by the name of its method."""

from dataclasses import fields
from typing import Any

from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag
from metaclean.core.options.encoders import METHODS, PRESETS
from metaclean.encoders.base import Encoder
from metaclean.encoders.hfmca import HFMCA
from metaclean.encoders.varconet import VarCoNet
from metaclean.learning.loop import resolve_device

_ENCODERS: dict[str, type[Encoder]] = {"varconet": VarCoNet, "hfmca": HFMCA}


def make_encoder(
    method: str, preset: str = "default", *, seed: int = 0, device: str = "cpu", **settings: Any
) -> Encoder:
    """An unfitted encoder with a preset's settings, overridden by ``settings``."""
    if method not in METHODS:  # a model file may come from a later version
        raise InputError("--method", f"got {method!r}", f"Choose from {', '.join(METHODS)}")
    known = [setting.name for setting in fields(METHODS[method])]
    for name in settings.keys() - known:
        remedy = f"Choose from {', '.join(map(flag, known))}"
        raise InputError(flag(name), f"is not a setting of {method}", remedy)
    encoder = _ENCODERS[method](seed=seed, device=device, **PRESETS[preset][method] | settings)
    encoder.settings()
    resolve_device(device)
    return encoder
