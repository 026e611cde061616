"""``metaclean train``"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from metaclean import __version__
from metaclean.classify.model import Model, save_model
from metaclean.classify.novelty import describe_familiar
from metaclean.classify.predict import predict
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads
from metaclean.io.model_file import check_model_output
from metaclean.training.cache import cache_runs
from metaclean.training.fitting import STAGES, Recipe, Workshop, ensemble, open_workshop
from metaclean.training.folds import scorable, source_folds
from metaclean.training.manifest import read_manifests
from metaclean.training.metrics import fit_temperature
from metaclean.training.scoring import pool_seeds, score_left_out
from metaclean.training.stages import Settings


def train(
    manifests: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    data: StrPath | None = None,
    target: str | None = None,
    stages: str = "A+B+C",
    members: int = 1,
    calibrate_on: Sequence[str] = (),
    settings: Settings | None = None,
    seed: int = 0,
    device: str = "cpu",
    jobs: int = 1,
    work_dir: StrPath | None = None,
    nthreads: int | None = None,
) -> Path:
    """Train a classifier on the runs of ``manifests``. Calling it again resumes it."""
    out = Path(out)
    check_model_output(out)
    if stages not in STAGES:
        raise InputError("--stages", f"got {stages!r}", f"Give one of {', '.join(STAGES)}")
    if members < 1 or seed < 0:
        raise InputError("--members, --seed", "one is too small", "Give at least 1 and 0")
    workshop = open_workshop(Path(work_dir or out.with_suffix(".work")), device, jobs)
    manifest = read_manifests(manifests, data)
    datasets = sorted({entry.origin.dataset for entry in manifest.entries})
    for name in filter(None, (target, *calibrate_on)):
        if name not in datasets:
            remedy = f"Give one of {', '.join(datasets)}"
            raise InputError(name, "the manifest has no such dataset", remedy)

    with limit_threads(nthreads):
        runs = cache_runs(manifest, workshop.cache)
        recipe = Recipe(runs, settings or Settings(), seed, target, stages)
        model = fit_model(workshop, recipe, members, calibrate_on)
    save_model(out, replace(model, details={**model.details, "data": manifest.credits}))
    return out


def fit_model(
    workshop: Workshop, recipe: Recipe, members: int, calibrate_on: Sequence[str]
) -> Model:
    seeds = range(recipe.seed, recipe.seed + members)
    model = ensemble(workshop.fit_all([replace(recipe, seed=seed) for seed in seeds]))
    temperature = 1.0
    if calibrate_on:
        folds = list(source_folds(recipe.runs, scorable(recipe.runs, calibrate_on)))
        left_out = pool_seeds(score_left_out(workshop, folds, recipe.settings, seeds))
        temperature = fit_temperature(
            left_out["is_signal"].to_numpy(), left_out["logit"].to_numpy()
        )

    for member in model.members:
        member.to(workshop.device)
    features = [predict(model, run.inputs()).features for run in recipe.runs if run.maps_file]
    details = {
        "metaclean": __version__,
        "stages": recipe.stages,
        "settings": asdict(recipe.settings),
        "seeds": list(seeds),
        "calibrated_on": list(calibrate_on),
        "trained_on": [run.checksum for run in scorable(recipe.runs)],
    }
    familiar = describe_familiar(features) if features else {}
    return replace(model, temperature=temperature, familiar=familiar, details=details)
