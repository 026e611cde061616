"""Each encoder's settings, with their limits. The command's flags are made from these fields."""

from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, cast

from metaclean.core.errors import InputError

ABLATIONS = ("none", "no-cnn", "no-transformer", "fixed-crops")
SCHEMES = ("k-fold", "leave-site-out")
CONTROLS = ("untrained", "fine-tuned", "supervised")


def _setting(default: Any, summary: str, *allowed: Any) -> Any:
    """``allowed`` holds the choices of a text setting, or the two limits of a number."""
    return field(default=default, metadata={"help": summary, "allowed": allowed})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _checked(setting: Field, value: Any) -> Any:
    allowed = setting.metadata["allowed"]
    if setting.type is str:
        valid, remedy = value in allowed, f"Choose from {', '.join(allowed)}"
    else:
        kind, noun = (Integral, "whole number") if setting.type is int else (Real, "number")
        valid = isinstance(value, kind) and allowed[0] <= value <= allowed[1]
        remedy = f"Give a {noun} from {allowed[0]:g} to {allowed[1]:g}"
    if not valid:
        raise InputError(flag(setting.name), f"got {value!r}", remedy)
    return cast(type, setting.type)(value)


def _steps(default: int) -> Any:
    return _setting(default, "self-supervised training steps", 0, 1e6)


def _batch_size(default: int) -> Any:
    return _setting(default, "people in each step", 2, 4096)


def _learning_rate(default: float) -> Any:
    return _setting(default, "Adam's peak rate", 1e-8, 1)


@dataclass(repr=False, eq=False, kw_only=True)
class Settings:
    """Not frozen, because scikit-learn sets an estimator's parameters in place."""

    steps: int
    batch_size: int
    learning_rate: float
    tuning_steps: int = _setting(100, "most supervised steps when fine-tuning", 1, 1e6)
    tuning_rate: float = _setting(1e-3, "Adam's peak rate when fine-tuning", 1e-8, 1)

    def settings(self) -> dict[str, Any]:
        """The checked values, as plain Python types."""
        own = (setting for setting in fields(self) if setting.metadata)
        return {setting.name: _checked(setting, getattr(self, setting.name)) for setting in own}


@dataclass(repr=False, eq=False, kw_only=True)
class VarCoNetSettings(Settings):
    steps: int = _steps(100)
    batch_size: int = _batch_size(32)
    learning_rate: float = _learning_rate(5e-4)
    temperature: float = _setting(0.02, "of the contrastive loss", 1e-3, 10)
    layers: int = _setting(1, "attention layers", 1, 24)
    heads: int = _setting(1, "attention heads", 1, 64)
    feedforward: int = _setting(256, "width of the Transformer's perceptron", 1, 16384)
    dropout: float = _setting(0.0, "dropout rate", 0, 0.9)
    kernel: int = _setting(4, "frames under the convolution", 1, 64)
    stride: int = _setting(2, "frames between tokens", 1, 64)
    common_tr: float = _setting(1.5, "seconds; every run is resampled to it", 0.1, 10)
    min_frames: int = _setting(40, "shortest training segment", 4, 5000)
    max_frames: int = _setting(120, "longest training segment", 4, 5000)
    pairs: str = _setting("person", "what a pair of segments shares", "person", "run")
    whitening: float = _setting(0.3, "how far the group's correlations are removed first", 0, 1)
    tangent_share: float = _setting(0.0, "weight of tangent space in the connectome", 0, 1)
    ablation: str = _setting("none", "a part to leave out", *ABLATIONS)


@dataclass(repr=False, eq=False, kw_only=True)
class HFMCASettings(Settings):
    steps: int = _steps(120)
    batch_size: int = _batch_size(64)
    learning_rate: float = _learning_rate(3e-3)
    layers: int = _setting(1, "attention layers", 1, 24)
    heads: int = _setting(1, "attention heads", 1, 64)
    dropout: float = _setting(0.0, "dropout rate", 0, 0.9)
    width: int = _setting(64, "values for each node", 4, 4096)
    position_width: int = _setting(4, "how many of them encode random walks", 1, 1024)
    walk_steps: int = _setting(16, "steps of the random-walk encoding", 1, 256)
    projection: int = _setting(16, "outputs of each head", 1, 8192)
    views: int = _setting(2, "augmented views of each graph", 2, 32)
    parts: int = _setting(2, "views come from this many stretches of a run", 1, 32)
    readout: str = _setting("mean", "average over the nodes, or keep each", "mean", "nodes")


METHODS: dict[str, type[Settings]] = {"varconet": VarCoNetSettings, "hfmca": HFMCASettings}

# The papers count epochs; these are the steps that those come to on the papers' cohorts.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {"varconet": {}, "hfmca": {}},
    "paper": {
        "varconet": {
            "steps": 1500,
            "batch_size": 64,
            "learning_rate": 2.375e-4,
            "temperature": 0.054,
            "feedforward": 2048,
            "dropout": 0.1,
            "kernel": 8,
            "stride": 4,
            "min_frames": 80,
            "max_frames": 320,
            "pairs": "run",
            "whitening": 0.0,
        },
        "hfmca": {
            "steps": 1800,
            "batch_size": 256,
            "learning_rate": 1e-3,
            "layers": 4,
            "heads": 4,
            "dropout": 0.5,
            "width": 512,
            "position_width": 32,
            "walk_steps": 60,
            "projection": 2048,
            "views": 9,
            "parts": 1,
        },
    },
}
