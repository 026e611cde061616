"""Making, saving and loading encoders."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log
from metaclean.encoders.base import Encoder
from metaclean.encoders.fine_tuning import LinearHead
from metaclean.encoders.hfmca import HFMCA
from metaclean.encoders.provenance import Provenance
from metaclean.encoders.settings import METHODS, PRESETS, flag
from metaclean.encoders.varconet import VarCoNet
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, resolve_device, state_arrays

KIND = "connectome encoder"
_ENCODERS: dict[str, type[Encoder]] = {"varconet": VarCoNet, "hfmca": HFMCA}


def make_encoder(
    method: str, preset: str = "default", *, seed: int = 0, device: str = "cpu", **settings: Any
) -> Encoder:
    """An unfitted encoder with a preset's settings, overridden by ``settings``."""
    for option, value, choices in (("--method", method, METHODS), ("--preset", preset, PRESETS)):
        if value not in choices:
            raise InputError(option, f"got {value!r}", f"Choose from {', '.join(choices)}")
    known = [setting.name for setting in fields(METHODS[method])]
    for name in settings.keys() - known:
        remedy = f"Choose from {', '.join(map(flag, known))}"
        raise InputError(flag(name), f"is not a setting of {method}", remedy)
    encoder = _ENCODERS[method](seed=seed, device=device, **PRESETS[preset][method] | settings)
    encoder.settings()
    resolve_device(device)
    return encoder


def save_encoder(encoder: Encoder, path: StrPath) -> None:
    provenance, head = encoder.provenance_, encoder.head_
    tensors = {"pattern": provenance.pattern}
    for owner, module in (("network", encoder.network_), ("head", head)):
        if module is not None:
            tensors |= {f"{owner}/{name}": value for name, value in state_arrays(module).items()}
    metadata = {
        "method": encoder.method,
        "settings": encoder.settings(),
        "seed": int(encoder.seed),
        "regions": provenance.regions,
        "seen": sorted(provenance.seen),
        "likeness": provenance.likeness,
        "classes": None if head is None else head.classes,
    }
    write_model(path, KIND, tensors, metadata)


def load_encoder(path: StrPath, device: str = "cpu", t_r: float | None = None) -> Encoder:
    """A fitted encoder. ``t_r`` is that of the plain arrays which it will be given, if any."""
    model = read_model(path, KIND)
    saved = model.metadata
    encoder = make_encoder(saved["method"], seed=saved["seed"], device=device, **saved["settings"])
    encoder.t_r = t_r
    encoder.provenance_ = Provenance(
        tuple(saved["regions"]),
        frozenset(saved["seen"]),
        model.tensors["pattern"],
        saved["likeness"],
    )
    encoder.network_, encoder.head_ = encoder.build_network(len(saved["regions"])), None
    load_arrays(encoder.network_, _owned_by("network/", model.tensors))
    if saved["classes"]:
        encoder.head_ = LinearHead(model.tensors["head/weight"].shape[1], saved["classes"])
        load_arrays(encoder.head_, _owned_by("head/", model.tensors))
    return encoder


def _owned_by(prefix: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(prefix): value for k, value in tensors.items() if k.startswith(prefix)}


def embed_cohort(model_path: StrPath, cohort: Cohort, device: str = "cpu") -> np.ndarray:
    """Runs x features, for scoring. It warns of people whom the model was trained on."""
    encoder = load_encoder(model_path, device)
    features = encoder.transform(cohort)
    if n_seen := encoder.provenance_.has_seen(cohort).sum():
        message = "%d of these %d runs are of people whom %s was trained on, which inflates scores"
        log.warning(message, n_seen, len(cohort), model_path)
    return features
