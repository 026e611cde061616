"""Training networks, resumably and several at a time."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch

from metaclean.classify.model import SHARED_HEAD, Model
from metaclean.classify.network import Network
from metaclean.core.options.training import StageSettings
from metaclean.core.runtime import log, progress
from metaclean.io.checkpoint import CheckpointFile
from metaclean.io.classifier import load_model, save_model
from metaclean.learning.loop import seed_everything
from metaclean.training.cache import CachedRun, digest
from metaclean.training.stages import Corpus, meta_train, pretrain


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that one trained network depends on."""

    runs: Sequence[CachedRun]
    settings: StageSettings
    seed: int
    target: str | None = None
    stages: str = "A+B+C"

    def on(self, runs: Sequence[CachedRun], seed: int) -> "Recipe":
        """The same method on other runs. It has no target if they hold none of it."""
        has_target = any(run.origin.dataset == self.target for run in runs)
        return replace(self, runs=runs, seed=seed, target=self.target if has_target else None)

    @property
    def key(self) -> str:
        data = [digest(run.origin.dataset, run.key, run.targets) for run in self.runs]
        settings = self.settings.of_stage_a() if self.stages == "A" else asdict(self.settings)
        return digest(data, settings, self.seed, self.target, self.stages)


@dataclass(frozen=True)
class Trainer:
    """Trains networks. Finished ones stay in ``folder``, and are not trained twice."""

    folder: Path
    device: torch.device
    jobs: int = 1

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def fit_all(self, recipes: Sequence[Recipe]) -> list[Model]:
        # Recipes that share their pretraining go to one worker, which does it once.
        families: dict[str, list[Recipe]] = {}
        for recipe in recipes:
            if not self._file(recipe).is_file():
                families.setdefault(replace(recipe, stages="A").key, []).append(recipe)
        if self.jobs == 1 or len(families) < 2:
            for index, family in enumerate(families.values(), start=1):
                log.info("Training network %d of %d", index, len(families))
                self._fit_family(family)
        else:
            threads = partial(torch.set_num_threads, max(1, torch.get_num_threads() // self.jobs))
            with ProcessPoolExecutor(
                self.jobs, multiprocessing.get_context("spawn"), threads
            ) as pool:
                list(
                    progress(
                        pool.map(self._fit_family, families.values()), "Training", len(families)
                    )
                )
        return [load_model(self._file(recipe)) for recipe in recipes]

    def _file(self, recipe: Recipe) -> Path:
        return self.folder / f"{recipe.key}.safetensors"

    def _fit_family(self, recipes: Sequence[Recipe]) -> None:
        for recipe in recipes:
            self._fit(recipe)

    def _fit(self, recipe: Recipe) -> Path:
        path = self._file(recipe)
        if not path.is_file():
            corpus = Corpus(recipe.runs, recipe.target, self.device)
            checkpoint = CheckpointFile(path.with_suffix(".checkpoint"), {"recipe": recipe.key})
            arguments = (corpus, recipe.settings, recipe.seed, checkpoint)
            if recipe.stages == "A":
                seed_everything(recipe.seed)
                network = Network(len(corpus.head_names))
                pretrain(network.to(self.device), *arguments)
            else:
                [network] = load_model(self._fit(replace(recipe, stages="A"))).members
                seed_everything(recipe.seed)
                meta_train(network.to(self.device), *arguments, decoupled=recipe.stages == "A+B+C")
            has_labels = recipe.target and corpus.labelled[recipe.target]
            head = recipe.target if recipe.target and has_labels else SHARED_HEAD
            save_model(path, Model([network], corpus.head_names, head))
            checkpoint.path.unlink(missing_ok=True)
        return path


def ensemble(models: Sequence[Model]) -> Model:
    return replace(models[0], members=[member for model in models for member in model.members])
