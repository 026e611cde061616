"""The encoders' settings, and the options of the ``embed`` commands."""

from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, fields, make_dataclass
from typing import Any, Literal, get_args

from metaclean.core.options.declare import (
    File,
    FileOrFolder,
    OnDevice,
    Output,
    Threads,
    argument,
    between,
    checked,
    option,
    output,
)

Ablation = Literal["none", "no-cnn", "no-transformer", "fixed-crops"]
Scheme = Literal["k-fold", "leave-site-out"]
Control = Literal["untrained", "fine-tuned", "supervised"]
SCHEMES, CONTROLS = get_args(Scheme), get_args(Control)
N_WINDOWS = 10
MAX_SEED = 2**32 - 1  # scikit-learn's limit


def _number(default: float, summary: str, low: float, high: float) -> Any:
    return option(summary, default, "N" if isinstance(default, int) else "X", between(low, high))


def _steps(default: int) -> Any:
    return _number(default, "self-supervised training steps", 0, 1e6)


def _batch_size(default: int) -> Any:
    return _number(default, "people in each step", 2, 4096)


def _learning_rate(default: float) -> Any:
    return _number(default, "Adam's peak rate", 1e-8, 1)


@dataclass(repr=False, eq=False, kw_only=True)
class EncoderSettings:
    """Not frozen, because scikit-learn sets an estimator's parameters in place."""

    steps: int
    batch_size: int
    learning_rate: float
    tuning_steps: int = _number(100, "most supervised steps when fine-tuning", 1, 1e6)
    tuning_rate: float = _number(1e-3, "Adam's peak rate when fine-tuning", 1e-8, 1)

    def settings(self) -> dict[str, Any]:
        """The checked values, as plain Python types."""
        own = (setting for setting in fields(self) if setting.metadata)
        return {setting.name: checked(setting, getattr(self, setting.name)) for setting in own}


@dataclass(repr=False, eq=False, kw_only=True)
class VarCoNetSettings(EncoderSettings):
    steps: int = _steps(100)
    batch_size: int = _batch_size(32)
    learning_rate: float = _learning_rate(5e-4)
    temperature: float = _number(0.02, "temperature of the contrastive loss", 1e-3, 10)
    layers: int = _number(1, "attention layers", 1, 24)
    heads: int = _number(1, "attention heads", 1, 64)
    feedforward: int = _number(256, "width of the Transformer's perceptron", 1, 16384)
    dropout: float = _number(0.0, "dropout rate", 0, 0.9)
    kernel: int = _number(4, "frames under the convolution", 1, 64)
    stride: int = _number(2, "frames between tokens", 1, 64)
    common_tr: float = _number(1.5, "the TR, in seconds, to which every run is resampled", 0.1, 10)
    min_frames: int = _number(40, "shortest training segment", 4, 5000)
    max_frames: int = _number(120, "longest training segment", 4, 5000)
    pairs: Literal["person", "run"] = option("what a pair of segments shares", "person")
    whitening: float = _number(0.3, "how far the group's correlations are removed first", 0, 1)
    tangent_share: float = _number(0.0, "weight of tangent space in the connectome", 0, 1)
    ablation: Ablation = option("a part to leave out", "none")


@dataclass(repr=False, eq=False, kw_only=True)
class HFMCASettings(EncoderSettings):
    steps: int = _steps(120)
    batch_size: int = _batch_size(64)
    learning_rate: float = _learning_rate(3e-3)
    layers: int = _number(1, "attention layers", 1, 24)
    heads: int = _number(1, "attention heads", 1, 64)
    dropout: float = _number(0.0, "dropout rate", 0, 0.9)
    width: int = _number(64, "values for each node", 4, 4096)
    position_width: int = _number(4, "how many of a node's values encode random walks", 1, 1024)
    walk_steps: int = _number(16, "steps of the random-walk encoding", 1, 256)
    projection: int = _number(16, "outputs of each projection head", 1, 8192)
    views: int = _number(2, "augmented views of each graph", 2, 32)
    parts: int = _number(2, "views come from this many stretches of a run", 1, 32)
    readout: Literal["mean", "nodes"] = option("average over the nodes, or keep each", "mean")


METHODS: dict[str, type[EncoderSettings]] = {"varconet": VarCoNetSettings, "hfmca": HFMCASettings}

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


def _overrides(*methods: str) -> Any:
    """A base class with these methods' settings as options, each None unless it is given."""
    owners: dict[str, dict[str, Field]] = {}
    for method in methods:
        for setting in fields(METHODS[method]):
            owners.setdefault(setting.name, {})[method] = setting
    made = []
    for name, by_method in owners.items():
        first = by_method[next(iter(by_method))]
        defaults = ", ".join(f"{method}: {own.default}" for method, own in by_method.items())
        summary, metavar, check = (first.metadata[key] for key in ("help", "metavar", "check"))
        made.append((name, first.type, option(f"{summary} ({defaults})", None, metavar, check)))
    return make_dataclass("Overrides", made, frozen=True)


@dataclass(frozen=True)
class OnCohort(Threads, OnDevice):
    table: FileOrFolder = argument(
        "table of participant_id, run, path and tr, or a `bids` output folder", "TABLE"
    )
    out: Output = output("folder for summary.json and the results")
    atlas: str | None = option("which atlas, if a folder holds results for several", None, "LABEL")


@dataclass(frozen=True)
class Training(OnCohort):
    _listed_first = ("label", "method", "model", "tuned", "preset", "atlas")

    seed: int = _number(0, "random seed", 0, MAX_SEED)
    preset: Literal["default", "paper"] | None = option(
        "paper gives the published sizes; any setting overrides it"
    )

    def overrides(self) -> dict[str, Any]:
        """The encoder's settings that were given."""
        values = self.keywords(VarCoNetSettings) | self.keywords(HFMCASettings)
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class EncoderChoice(_overrides(*METHODS), Training):  # type: ignore[misc]
    method: Literal["varconet", "hfmca"] | None = option("which encoder (default: varconet)")
    model: File | None = option("use this trained model, in place of training one")
    tuned: FileOrFolder | None = option("use `embed tune`'s settings", None, "DIR")


@dataclass(frozen=True)
class FitOptions(EncoderChoice):
    out: Output = output("model file to write", "MODEL")
    label: str | None = option("then fine-tune it to predict this column", None, "COLUMN")


@dataclass(frozen=True)
class ApplyOptions(OnCohort):
    model: File = option("a trained encoder, from `embed fit`", MISSING)


@dataclass(frozen=True)
class ReliabilityOptions(ApplyOptions):
    seconds: Sequence[float] | None = option(
        "window lengths (default: those of 120 300 480 that fit every run)", None, "S"
    )
    windows: int = _number(N_WINDOWS, "windows of each length in a run", 1, 100)
    runs: Sequence[str] | None = option("use only these runs", None, "RUN")


@dataclass(frozen=True)
class TuneOptions(_overrides("varconet"), Training):  # type: ignore[misc]
    trials: int = _number(20, "settings to try", 1, 10_000)


@dataclass(frozen=True)
class ProbeOptions(EncoderChoice):
    label: str = option("the table's column to predict", MISSING, "COLUMN")
    positive: str | None = option("the class that F1 and the connections are about", None, "CLASS")
    site: str | None = option("each run's site (default: site, if there is one)", None, "COLUMN")
    schemes: Sequence[Scheme] = option("how to hold people out", SCHEMES)
    folds: int = _number(5, "folds of k-fold", 2, 100)
    repeats: int = _number(2, "repeats of k-fold", 1, 100)
    controls: Sequence[Control] = option("also score the encoder in these forms", ())
