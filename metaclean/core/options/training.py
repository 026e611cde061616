"""The options of training, evaluating and adapting a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from metaclean.core.errors import InputError
from metaclean.core.options.declare import (
    FileOrFolder,
    Folder,
    OnDevice,
    Options,
    Output,
    Seeded,
    Threads,
    argument,
    between,
    option,
    output,
)
from metaclean.core.options.denoising import ModelChoice, RepetitionTime, ThresholdChoice

Stages = Literal["A", "A+B", "A+B+C"]


def _count(summary: str, default: int, least: int = 1) -> Any:
    return option(summary, default, "N", between(least))


def _share(value: float) -> str | None:
    return None if 0 < value <= 1 else "Give shares above 0 and up to 1"


@dataclass(frozen=True)
class StageSettings(Options):
    steps: int = _count("steps of stage A", 1500)
    cycles: int = _count("alternations of stages B and C", 300)
    batch_maps: int = _count("components with maps in a batch", 12)
    batch_series: int = _count("bare time courses in a batch", 8)
    rate: float = option("stage A's peak learning rate", 2e-3, "X", between(0))
    weight_decay: float = option("stage A's weight decay", 0.05, "X", between(0))
    pairs: int = _count("sources paired with the target in each cycle", 4)
    inner_steps: int = _count("steps of stage B's inner loop", 10)
    inner_rate: float = option(
        "the inner loop's learning rate, before it is learned", 6.0, "X", between(0)
    )
    meta_rate: float = option("stage B's peak learning rate", 1e-4, "X", between(0))
    head_steps: int = _count("steps of stage C in each cycle", 2)
    head_rate: float = option("stage C's peak learning rate", 2e-3, "X", between(0))
    alignment: float = option("weight of the alignment loss", 0.1, "X", between(0))

    def of_stage_a(self) -> tuple[float, ...]:
        """Changing any other setting needs no new pretraining."""
        return self.steps, self.batch_maps, self.batch_series, self.rate, self.weight_decay


@dataclass(frozen=True)
class OnManifests(StageSettings, Threads, OnDevice):
    manifests: Sequence[FileOrFolder] = argument(
        "TOML lists of labelled runs, or labelled .ica folders", "MANIFEST"
    )
    data: Folder | None = option("what the manifests' paths are relative to", None, "DIR")
    jobs: int = _count("networks to train at once", 1)
    work_dir: Output | None = option(
        "folder for the cache and checkpoints", None, "DIR", flags=["-w"]
    )

    def stage_settings(self) -> StageSettings:
        return StageSettings(**self.keywords(StageSettings))


@dataclass(frozen=True)
class TrainOptions(Seeded, OnManifests):
    out: Output = output("the model file to write", "MODEL")
    target: str | None = option("the dataset to adapt to (default: each in turn)", None, "DATASET")
    stages: Stages = option(
        "A trains on all datasets, B meta-learns to adapt, C fits each one's classifier", "A+B+C"
    )
    members: int = _count("networks to average", 1)
    calibrate_on: Sequence[str] = option(
        "calibrate probabilities by training again without each of these", (), "DATASET"
    )


@dataclass(frozen=True)
class EvaluateOptions(ThresholdChoice, OnManifests):
    out: Output = output("folder for the tables", "DIR")
    protocol: Literal["model", "sources", "subjects", "ablation"] = option(
        "score a model as it is; or train, leaving out sources or subjects", "model"
    )
    targets: Sequence[str] = option("what to score (default: all)", (), "DATASET", name="--target")
    fractions: Sequence[float] = option("shares of the target's labels", (1.0,), "F", _share)
    folds: int = _count("groups of subjects", 5, least=2)
    test_subjects: Sequence[str] = option("one fixed split instead", (), "SUBJECT")
    seeds: int = _count("repeats to average", 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.protocol != "model":
            cause = f"the {self.protocol} protocol trains its own"
            raise InputError("--model", cause, "Leave one out")


@dataclass(frozen=True)
class AdaptOptions(Threads, Seeded, RepetitionTime, ModelChoice):
    labelled: Sequence[Folder] = argument("MELODIC or FEAT folders with your labels", "LABELLED")
    out: Output = output("the model file to write", "MODEL")
    unlabelled: Sequence[Folder] = option("more of your runs, which need no labels", (), "X.ica")
    name: str = option("the new classifier's name, for --head", "site")
