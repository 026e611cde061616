"""The model card's checks of stability, task effect, group maps and speed, on real data.

usage: python benchmarks/classifier.py [DATA] --work-dir DIR [--seeds N]

Each run is labelled by networks that never saw its source. DIR is the work folder of
``metaclean train`` or ``evaluate``; networks that are not in it yet are trained first.
They take the shipped model's temperature.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from nibabel.processing import resample_to_output
from nilearn.glm.first_level import make_first_level_design_matrix
from scipy import ndimage
from scipy.special import expit

import metaclean
from metaclean.classify.inputs import network_inputs
from metaclean.classify.model import Model
from metaclean.classify.network import Network, branch_logits
from metaclean.classify.predict import make_batch, predict
from metaclean.core.masking import tissue_level
from metaclean.core.options.training import StageSettings
from metaclean.core.structures import Decomposition, Grid, Mask
from metaclean.io.bold import load_run
from metaclean.io.classifier import load_model, save_model
from metaclean.io.images import open_image, read_mask
from metaclean.training.cache import CachedRun, cache_runs
from metaclean.training.fitting import Recipe, Trainer, ensemble
from metaclean.training.folds import scorable, source_folds
from metaclean.training.manifest import read_manifests
from metaclean.training.stages import Corpus, pretrain

MANIFESTS = [
    Path(__file__).parents[1] / f"data_manifests/{n}.toml" for n in ("maps", "timecourses")
]
SOURCES = ("forrest", "happy", "rapidtide", "opennft", "pyneal")
PUBLISHED_MS = 175


def transformed(found: Decomposition, change: Callable[..., nib.Nifti1Image]) -> Decomposition:
    def image(values: np.ndarray) -> nib.Nifti1Image:
        return change(nib.Nifti1Image(found.mask.place(values), found.mask.grid.affine))

    inside = image(np.ones_like(found.mean))
    mask = Mask(Grid(inside.shape, inside.affine), inside.get_fdata() > 0.5)
    mean, *maps = (mask.pick(image(row).get_fdata(dtype="f4")) for row in (found.mean, *found.maps))
    return replace(found, maps=np.array(maps), mean=mean, mask=mask)


def loosened(found: Decomposition) -> Decomposition:
    """Add three voxels of background, a tenth as bright as tissue and with null z values."""
    mask = Mask(found.mask.grid, ndimage.binary_dilation(found.mask.volume, iterations=3))
    own = mask.pick(found.mask.volume)
    maps = np.random.default_rng(0).standard_normal((len(found), len(mask)), np.float32)
    mean = np.full(len(mask), 0.1 * tissue_level(found.mean), np.float32)
    maps[:, own], mean[own] = found.maps, found.mean
    return replace(found, maps=maps, mean=mean, mask=mask)


CHANGES: dict[str, Callable[[Decomposition], Decomposition]] = {
    "axes flipped": lambda d: transformed(d, lambda image: image.slicer[::-1, ::-1, ::-1]),
    "head mirrored": lambda d: transformed(
        d, lambda image: nib.Nifti1Image(image.get_fdata()[::-1], image.affine)
    ),
    "resampled to 2 mm": lambda d: transformed(d, lambda image: resample_to_output(image, 2, 1)),
    "resampled to 4 mm": lambda d: transformed(d, lambda image: resample_to_output(image, 4, 1)),
    "mask loosened": loosened,
}


def removed(models: list[Model], found: Decomposition) -> np.ndarray:
    inputs = network_inputs(found)
    return np.array([predict(m, inputs).p_signal < m.threshold / 100 for m in models])


def stability(data: Path, left_out: list[tuple[list[Model], CachedRun]]) -> None:
    """Each run comes with its seeds' networks, and last their ensemble."""
    agreeing: dict[str, list[np.ndarray]] = {name: [] for name in CHANGES}
    for models, run in left_out:
        found = metaclean.read_decomposition(data / run.origin.name)
        labels = removed(models, found)
        for name, change in CHANGES.items():
            agreeing[name].append(removed(models, change(found)) == labels)
    for name, parts in agreeing.items():
        *seeds, together = np.hstack(parts).mean(axis=1)
        print(f"{name}: labels unchanged, {np.mean(seeds):.1%} a seed and {together:.1%} together")


def task_effect(folder: Path, model: Model) -> None:
    """One regressor for all stimuli, and cosine drifts; voxels are chosen by the raw run's t."""
    run = load_run(folder / "bold.nii.gz", folder / "mask.nii.gz").run
    events = pd.read_table(folder / "events.tsv").assign(trial_type="task")
    design = make_first_level_design_matrix(np.arange(len(run.series)) * run.t_r, events).to_numpy()

    def fit(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        betas = np.linalg.pinv(design) @ series
        return betas[0], (series - design @ betas).std(axis=0)

    effect, spread = fit(run.series)
    top = effect / spread >= np.percentile(effect / spread, 99)
    with tempfile.TemporaryDirectory() as scratch:
        out, bold, ica = Path(scratch), folder / "bold.nii.gz", folder / "plain.ica"
        save_model(out / "model", model)
        own = metaclean.run(bold, out, model=out / "model", report=False).files.out_file
        given = metaclean.clean_run(bold, ica, ica / "labels.tsv", out / "given.nii").out_file
        for name, path in (("metaclean run", own), ("MELODIC and the given labels", given)):
            new_effect, new_spread = fit(open_image(path).read(run.mask))
            kept = new_effect[top].mean() / effect[top].mean()
            cut = 1 - new_spread[top].mean() / spread[top].mean()
            print(f"{name}: task effect kept {kept:.1%}, residual SD cut by {cut:.1%}")


@torch.no_grad()
def group_networks(folder: Path, model: Model) -> None:
    """The map's branch alone, on maps in template space that have no time courses or mean."""
    image = open_image(folder / "maps.nii.gz")
    mask = read_mask(folder / "mask.nii.gz", image)
    maps = image.read(mask)
    found = Decomposition(maps, np.eye(len(maps)), np.ones_like(maps[0]), mask, 2.0)
    batch = make_batch(network_inputs(found), torch.device("cpu"))
    batch.has_series[:] = False
    votes = [branch_logits(m.extractor(batch), m.heads[0])[:, 0] for m in model.members]
    kept = expit(np.mean(votes, axis=0) / model.temperature) >= model.threshold / 100
    listed = pd.read_table(folder / "labels.tsv")["listed_as_network"].to_numpy() == 1
    for name, rows in (("listed networks", listed), ("other group maps", ~listed)):
        print(f"{name}: {kept[rows].sum()} of {rows.sum()} kept")


def training_speed(runs: list[CachedRun]) -> None:
    corpus = Corpus([run for run in runs if run.maps_file], None, torch.device("cpu"))
    settings, network = StageSettings(steps=10), Network(len(corpus.head_names))
    torch.set_num_threads(1)
    pretrain(network, corpus, replace(settings, steps=2), 0, None)
    start = time.process_time()
    pretrain(network, corpus, settings, 0, None)
    each = 1000 * (time.process_time() - start) / (settings.steps * settings.batch_maps)
    print(f"training: {each:.0f} ms of CPU per component; published network: {PUBLISHED_MS} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    trainer = Trainer(options.work_dir, torch.device("cpu"))
    runs = cache_runs(read_manifests(MANIFESTS, options.data), trainer.cache)
    left_out, shipped = [], load_model()
    for fold in source_folds(runs, scorable(runs, SOURCES)):
        recipes = [Recipe(fold.train, StageSettings(), seed) for seed in range(options.seeds)]
        models = [replace(m, temperature=shipped.temperature) for m in trainer.fit_all(recipes)]
        left_out += [([*models, ensemble(models)], run) for run in fold.test]
    for model in left_out[0][0]:
        print(f"{len(model.members)} networks")
        task_effect(options.data / "runs/forrest", model)
    stability(options.data, left_out)
    group_networks(options.data / "maps/abide-group", shipped)
    training_speed(runs)


if __name__ == "__main__":
    main()
