"""What the encoders share as scikit-learn estimators: inputs, training and fine-tuning."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.core.options.encoders import EncoderSettings
from metaclean.encoders.fine_tuning import Labels, LinearHead, fine_tune
from metaclean.encoders.provenance import Provenance, digests
from metaclean.learning.loop import (
    Checkpoint,
    resolve_device,
    seed_everything,
    set_cosine_rate,
    training_steps,
)

Runs = Cohort | Sequence[np.ndarray] | np.ndarray

WARM_UP_SHARE = 0.1
_RUNS_PER_PASS = 32


@dataclass(repr=False, eq=False, kw_only=True)
class Encoder(EncoderSettings, TransformerMixin, BaseEstimator, ABC):
    """``X`` is a ``Cohort``, or a sequence of time x region arrays sampled every ``t_r`` s."""

    t_r: float | None = None
    seed: int = 0
    device: str = "cpu"

    method: ClassVar[str]
    gives_connectome: ClassVar[bool]  # whether the features are a matrix's edges
    weight_decay: ClassVar[float] = 0.0

    @abstractmethod
    def build_network(self, n_regions: int) -> nn.Module:
        """An untrained network, on the CPU."""

    @abstractmethod
    def _prepare(self, cohort: Cohort) -> list[Any]:
        """What the network needs of each run."""

    @abstractmethod
    def _objective(self, prepared: list[Any]) -> nn.Module:
        """A module that maps some people's prepared runs, and a generator, to the loss."""

    @abstractmethod
    def _embed(self, prepared: list[Any]) -> Tensor:
        """Runs x features, with gradients."""

    def _prepare_training(self, cohort: Cohort) -> list[Any]:
        return self._prepare(cohort)

    def _finish(self, cohort: Cohort) -> None:
        """Learn what depends on the trained weights."""

    def fit(
        self,
        X: Runs,
        y: object = None,
        *,
        groups: Labels | None = None,
        checkpoint: Checkpoint | None = None,
        after_step: Callable[[int], None] | None = None,
    ) -> Self:
        """Train without labels. ``groups`` says whose each array is; by default, a new person's."""
        self.settings()
        device = resolve_device(self.device)
        cohort = self._as_cohort(X, groups)
        people = list(cohort.runs_by_participant().values())
        if len(people) < 2:
            raise InputError(cohort.source, "holds one person", "Give runs of 2 or more people")
        seed_everything(self.seed)
        self.network_: Any = self.build_network(len(cohort.regions)).to(device)
        self.head_: LinearHead | None = None
        prepared = self._prepare_training(cohort)
        objective = self._objective(prepared).to(device)
        self.provenance_ = Provenance.of(cohort)
        optimizer = torch.optim.Adam(objective.parameters(), weight_decay=self.weight_decay)
        steps = training_steps(self.method, self.steps, self.seed, objective, optimizer, checkpoint)
        for step, rng in steps:
            set_cosine_rate(optimizer, self.learning_rate, step, self.steps, WARM_UP_SHARE)
            # People are drawn, not runs: nobody may be their own negative.
            batch = rng.permutation(len(people))[: self.batch_size]
            runs = [[prepared[row] for row in people[person]] for person in batch]
            _descend(objective, optimizer, runs, rng)
            if after_step:
                after_step(step + 1)
        self._finish(cohort)
        return self

    def transform(self, X: Runs) -> np.ndarray:
        """Runs x features. A run's features do not depend on the other runs given."""
        return self._features(self._prepare(self.align(X)))

    def fine_tune(self, X: Runs, y: Labels, *, groups: Labels | None = None) -> Self:
        """A copy whose network is trained further, with a linear head, to predict ``y``."""
        self.settings()
        cohort, tuned = self.align(X, groups), copy.deepcopy(self)
        prepared = tuned._prepare(cohort)

        def embed(rows: Sequence[int]) -> Tensor:
            return tuned._embed([prepared[row] for row in rows])

        frozen = tuned._network_features(prepared)
        tuned.head_ = fine_tune(tuned.network_, embed, frozen, cohort, y, self, self.seed)
        tuned.remember(cohort)
        return tuned

    def predict_proba(self, X: Runs) -> np.ndarray:
        """Runs x ``head_.classes``, from a fine-tuned encoder."""
        prepared = self._prepare(self.align(X))
        if self.head_ is None:
            raise InputError("the encoder", "has no classifier", "Call fine_tune first")
        return self.head_.probabilities(self._network_features(prepared))

    def align(self, X: Runs, groups: Labels | None = None) -> Cohort:
        """``X`` as a cohort with the training runs' regions. Another atlas is refused."""
        check_is_fitted(self, "provenance_")
        cohort = self.provenance_.align(self._as_cohort(X, groups))
        self.provenance_.check_unnamed(cohort)
        return cohort

    def remember(self, cohort: Cohort) -> None:
        """Count these people as seen, so that no score is ever taken from them."""
        self.provenance_ = replace(self.provenance_, seen=self.provenance_.seen | digests(cohort))

    def _features(self, prepared: list[Any]) -> np.ndarray:
        return self._network_features(prepared)

    def _network_features(self, prepared: list[Any]) -> np.ndarray:
        self.network_.to(resolve_device(self.device)).eval()
        with torch.no_grad():
            return np.concatenate([self._embed(some).cpu().numpy() for some in passes(prepared)])

    def _as_cohort(self, X: Runs, groups: Labels | None) -> Cohort:
        if isinstance(X, Cohort):
            return X
        series = tuple(np.asarray(run, dtype=float) for run in X)
        if not series or any(r.ndim != 2 or r.shape[1:] != series[0].shape[1:] for r in series):
            remedy = "Give a list of time x region arrays with equal numbers of regions"
            raise InputError("X", "is empty, or its runs differ in shape", remedy)
        if any((np.isfinite(run).any(0) != np.isfinite(run).all(0)).any() for run in series):
            remedy = "Make the whole region NaN, or remove those time points"
            raise InputError("X", "a region is missing at some time points", remedy)
        if groups is not None and len(groups) != len(series):
            cause = f"has {len(groups)} values for {len(series)} runs"
            raise InputError("groups", cause, "Give one for each run")
        numbers = tuple(str(row + 1) for row in range(len(series)))
        people = [f"array {number}" for number in numbers] if groups is None else map(str, groups)
        return Cohort(
            participant_ids=tuple(people),
            runs=numbers,
            trs=np.full(len(series), self.t_r or np.nan, dtype=float),
            regions=tuple(str(column + 1) for column in range(series[0].shape[1])),
            series=tuple(np.where(np.isfinite(run), run, 0) for run in series),
            source="X",
        )


def passes(prepared: list[Any]) -> Iterator[list[Any]]:
    """A few runs at a time, which bounds the memory used."""
    for start in range(0, len(prepared), _RUNS_PER_PASS):
        yield prepared[start : start + _RUNS_PER_PASS]


def _descend(
    objective: nn.Module,
    optimizer: torch.optim.Optimizer,
    runs: list[list[Any]],
    rng: np.random.Generator,
) -> None:
    optimizer.zero_grad()
    try:
        loss = objective.train()(runs, rng)
        loss.backward()
    except torch.OutOfMemoryError as error:
        raise InputError("--batch-size", "the GPU ran out of memory", "Give a lower one") from error
    if not loss.isfinite():
        raise InputError("--learning-rate", "training diverged", "Give a lower rate")
    optimizer.step()
