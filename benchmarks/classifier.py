"""The model card's figures that ``metaclean evaluate`` does not give.

usage: python benchmarks/classifier.py [DATA] --work-dir DIR [--only CHECK...]

Each source is labelled by a network that saw neither it nor anything derived from it, and that is
calibrated on the other sources. DIR is the work folder of the command that builds the shipped
model; networks that are not in it yet are trained first.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from nibabel.processing import resample_to_output
from scipy import ndimage, signal
from scipy.special import expit

import metaclean
from metaclean.classify.inputs import network_inputs
from metaclean.classify.model import Model
from metaclean.classify.network import branch_logits
from metaclean.classify.predict import make_batch, predict
from metaclean.clean.regressors import cosine_drifts
from metaclean.core.masking import tissue_level
from metaclean.core.options.training import StageSettings
from metaclean.core.structures import Decomposition, Grid, Mask, Run
from metaclean.io.bold import load_run
from metaclean.io.classifier import load_model, save_model
from metaclean.io.images import open_image, read_mask
from metaclean.simulate.fit import fit_head
from metaclean.simulate.planting import neural_source
from metaclean.training.adaptation import Site
from metaclean.training.cache import CachedRun, cache_runs
from metaclean.training.calibration import calibrated
from metaclean.training.entries import NOISE, SIGNAL, UNLABELLED
from metaclean.training.fitting import Recipe, Trainer
from metaclean.training.folds import scorable, source_folds
from metaclean.training.manifest import read_manifests
from metaclean.training.scoring import score_runs

MANIFESTS = [
    Path(__file__).parents[1] / f"data_manifests/{n}.toml" for n in ("maps", "timecourses")
]
SOURCES = ("forrest", "happy", "rapidtide", "opennft", "pyneal", "decnef", "ds205")
CPU = torch.device("cpu")
Change = Callable[[Decomposition], Decomposition]


@dataclass
class LeftOut:
    """One source, with the networks that never saw it after stage A and after all three."""

    pretrained: Model
    model: Model
    originals: list[tuple[Decomposition, np.ndarray]]
    variants: list[CachedRun]
    folders: list[Path]


def left_out_sources(data: Path, trainer: Trainer) -> Iterator[LeftOut]:
    runs = cache_runs(read_manifests(MANIFESTS, data), trainer.cache)
    folds = list(source_folds(runs, scorable(runs, SOURCES)))
    models = []
    for stages in ("A", "A+B+C"):
        fitted = trainer.fit_all([Recipe(f.train, StageSettings(), 0, None, stages) for f in folds])
        scores = [score_runs(m, fold.test, CPU) for m, fold in zip(fitted, folds, strict=True)]
        others = [pd.concat(scores[:index] + scores[index + 1 :]) for index in range(len(folds))]
        models.append(list(map(calibrated, fitted, others)))
    for fold, pretrained, model in zip(folds, *models, strict=True):
        originals = [
            (metaclean.read_decomposition(data / r.origin.name), r.targets) for r in fold.test
        ]
        source = fold.test[0].origin.source
        variants = [run for run in runs if run.is_derived and run.origin.source == source]
        folders = sorted({(data / run.origin.name).parent for run in fold.test})
        yield LeftOut(pretrained, model, originals, variants, folders)


def transformed(found: Decomposition, change: Callable[..., nib.Nifti1Image]) -> Decomposition:
    def image(values: np.ndarray) -> nib.Nifti1Image:
        return change(nib.Nifti1Image(found.mask.place(values), found.mask.grid.affine))

    inside = image(np.ones_like(found.mean))
    mask = Mask(Grid(inside.shape, inside.affine), inside.get_fdata() > 0.5)
    mean, *maps = (mask.pick(image(row).get_fdata(dtype="f4")) for row in (found.mean, *found.maps))
    return replace(found, maps=np.array(maps), mean=mean, mask=mask)


def in_other_axes(found: Decomposition, matrix: np.ndarray) -> Decomposition:
    grid = Grid(found.mask.grid.shape, nib.affines.from_matvec(matrix) @ found.mask.grid.affine)
    return replace(found, mask=Mask(grid, found.mask.volume))


def loosened(found: Decomposition) -> Decomposition:
    """Add three voxels of background, a tenth as bright as tissue and with null z values."""
    mask = Mask(found.mask.grid, ndimage.binary_dilation(found.mask.volume, iterations=3))
    own = mask.pick(found.mask.volume)
    maps = np.random.default_rng(0).standard_normal((len(found), len(mask)), np.float32)
    mean = np.full(len(mask), 0.1 * tissue_level(found.mean), np.float32)
    maps[:, own], mean[own] = found.maps, found.mean
    return replace(found, maps=maps, mean=mean, mask=mask)


def low_passed(found: Decomposition, hz: float) -> Decomposition:
    sections = signal.butter(5, hz, fs=1 / found.t_r, output="sos")
    return replace(found, mixing=signal.sosfiltfilt(sections, found.mixing, axis=0))


def blurred(found: Decomposition, fwhm: float) -> Decomposition:
    sigma = fwhm / 2.355 / found.mask.grid.voxel_mm
    maps = [
        found.mask.pick(ndimage.gaussian_filter(found.mask.place(z), sigma)) for z in found.maps
    ]
    return replace(found, maps=np.array([z / (1.4826 * np.median(np.abs(z))) for z in maps]))


HARMLESS: dict[str, Change] = {
    "a tenth of the voxel size": lambda d: in_other_axes(d, 0.1 * np.eye(3)),
    "0.7 of the voxel size": lambda d: in_other_axes(d, 0.7 * np.eye(3)),
    "head mirrored": lambda d: in_other_axes(d, np.diag([-1.0, 1, 1])),
    "resampled to 2 mm": lambda d: transformed(d, lambda image: resample_to_output(image, 2, 1)),
    "mask loosened": loosened,
    "time courses low-passed at 0.1 Hz": lambda d: low_passed(d, 0.1),
}
# No stage of training sees any of these.
FAR_OFF: dict[str, Change] = {
    "as given": lambda d: d,
    "TR three times too long": lambda d: replace(d, t_r=3 * d.t_r),
    "TR three times too short": lambda d: replace(d, t_r=d.t_r / 3),
    "low-passed at 0.04 Hz": lambda d: low_passed(d, 0.04),
    "maps smoothed by 14 mm": lambda d: blurred(d, 14),
    "z values a third as high": lambda d: replace(d, maps=d.maps / 3),
    "head on its side, no mean image": lambda d: replace(
        in_other_axes(d, np.eye(3)[[2, 0, 1]]), mean=np.ones_like(d.mean)
    ),
}


def removed(model: Model, found: Decomposition) -> np.ndarray:
    return predict(model, network_inputs(found)).p_signal < model.threshold / 100


def stability(sources: list[LeftOut]) -> None:
    runs = [(source.model, *original) for source in sources for original in source.originals]
    targets = np.concatenate([run[2] for run in runs])
    before = np.concatenate([removed(model, found) for model, found, _ in runs])
    for name, change in HARMLESS.items():
        after = np.concatenate([removed(model, change(found)) for model, found, _ in runs])
        print(
            f"{name}: {np.mean(after == before):.1%} of {len(after)} labels unchanged; signal kept "
            f"{1 - after[targets == SIGNAL].mean():.1%}, noise removed "
            f"{after[targets == NOISE].mean():.1%}"
        )


def planted(sources: list[LeftOut]) -> None:
    """A source is erased if the removed components hold over half of its effect. It counts if one
    component holds 40%: of weaker ones, no label can decide the fate."""
    plantings, components = [], []
    for source in sources:
        for run in source.variants:
            assert run.carried is not None and run.planted is not None
            gone = predict(source.model, run.inputs()).p_signal < source.model.threshold / 100
            place = {"source": run.origin.dataset, "filter": run.pipeline.split()[-1]}
            components.append(pd.DataFrame({**place, "target": run.targets, "removed": gone}))
            table = pd.DataFrame(run.planted, columns=["region", "design"])
            table = table.assign(**place, erased=run.carried @ gone > 0.5)
            plantings.append(table.assign(found=run.carried.max(axis=1) > 0.4))
    table = pd.concat(plantings)
    print(table.groupby("found").erased.agg(["size", "mean"]).round(3))
    for key in ("region", "design", "filter", "source"):
        print(table[table.found].groupby(key).erased.agg(["size", "mean"]).round(3))
    labelled = pd.concat(components).query("target >= 0")
    print(labelled.groupby(["filter", "target"]).removed.agg(["size", "mean"]).round(3))


def cleaned(sources: list[LeftOut], n_repeats: int = 4) -> None:
    """Plant 12 sources of 2 SDs at a time, and see what ``metaclean run`` leaves of them."""
    rows, rng = [], np.random.default_rng(0)
    for source in sources:
        for folder in source.folders:
            run = load_run(folder / "bold.nii.gz", folder / "mask.nii.gz", dummy_scans=0).run
            head, n_volumes = fit_head(run.series.mean(axis=0), run.mask), len(run.series)
            assert head
            drifts = np.column_stack([np.ones(n_volumes), cosine_drifts(n_volumes, run.t_r, 100)])
            unit = np.median(
                (run.series - drifts @ np.linalg.pinv(drifts) @ run.series).std(axis=0)
            )
            for _ in range(n_repeats):
                drawn = filter(
                    None, (neural_source(head, rng, n_volumes, run.t_r) for _ in count())
                )
                plants = list(islice(drawn, 12))
                series = run.series + 2 * unit * sum(np.outer(p.course, p.values) for p in plants)
                after = cleaned_series(replace(run, series=series), source.model)
                for plant in plants:
                    effect = np.linalg.pinv(np.column_stack([plant.course, drifts]))[0]
                    core = plant.values * (plant.values > 0.5)
                    kept = (effect @ after @ core) / (effect @ series @ core)
                    rows.append((plant.place, plant.design, kept, kept < 0.5))
    table = pd.DataFrame(rows, columns=["region", "design", "kept", "erased"]).assign(all="all")
    for key in ("region", "design", "all"):
        columns = {"n": ("kept", "size"), "kept": ("kept", "mean"), "erased": ("erased", "sum")}
        print(table.groupby(key).agg(**columns).round(3))


def cleaned_series(run: Run, model: Model) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        bold, mask, model_file = (Path(scratch, name) for name in ("bold.nii", "mask.nii", "model"))
        volumes = np.moveaxis(run.mask.place(run.series.astype("f4")), 0, -1)
        nib.save(nib.Nifti1Image(volumes, run.mask.grid.affine), bold)
        nib.save(nib.Nifti1Image(run.mask.volume.astype("u1"), run.mask.grid.affine), mask)
        save_model(model_file, model)
        result = metaclean.run(bold, scratch, mask=mask, tr=run.t_r, model=model_file, report=False)
        return open_image(result.files.out_file).read(run.mask)


def adaptation(sources: list[LeftOut], n_labels: int = 10, n_draws: int = 5) -> None:
    """Errors on a source's other components, summed over the sources, as the mean of the draws."""
    rows = []
    for name, change in FAR_OFF.items():
        for source in sources:
            inputs = [network_inputs(change(found)) for found, _ in source.originals]
            targets = np.concatenate([targets for _, targets in source.originals])
            for stages, model in (("A", source.pretrained), ("A+B+C", source.model)):
                features = np.concatenate([predict(model, one).features for one in inputs])
                site = Site(model, None, torch.tensor(features), np.zeros(len(targets), bool))
                for rng in map(np.random.default_rng, range(n_draws)):
                    given = drawn_labels(targets, n_labels, rng)
                    scored = (targets >= 0) & (given < 0)
                    for state, heads in (("", site.heads), (", adapted", site.fit(given, rng))):
                        kept = expit(site.logits(heads)) >= model.threshold / 100
                        errors = (kept != targets)[scored].sum() / n_draws
                        rows.append((name, stages + state, errors, scored.sum() / n_draws))
    table = pd.DataFrame(rows, columns=["domain", "setting", "errors", "scored"])
    print(table.groupby(["domain", "setting"], sort=False).sum().unstack().round(1).to_string())


def drawn_labels(targets: np.ndarray, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """At random, until they hold the two of each class that ``adapt`` asks for."""
    while True:
        given = np.full_like(targets, UNLABELLED)
        chosen = rng.choice(np.flatnonzero(targets >= 0), n_labels, replace=False)
        given[chosen] = targets[chosen]
        if min((given == SIGNAL).sum(), (given == NOISE).sum()) >= 2:
            return given


@torch.no_grad()
def group_networks(folder: Path, model: Model) -> None:
    """The map's branch alone, on maps in template space that have no time courses or mean."""
    image = open_image(folder / "maps.nii.gz")
    mask = read_mask(folder / "mask.nii.gz", image)
    maps = image.read(mask)
    found = Decomposition(maps, np.eye(len(maps)), np.ones_like(maps[0]), mask, 2.0)
    batch = make_batch(network_inputs(found), CPU)
    batch.has_series[:] = False
    votes = [branch_logits(m.extractor(batch), m.heads[0])[:, 0] for m in model.members]
    kept = expit(np.mean(votes, axis=0) / model.temperature) >= model.threshold / 100
    listed = pd.read_table(folder / "labels.tsv")["listed_as_network"].to_numpy() == 1
    for name, rows in (("listed networks", listed), ("other group maps", ~listed)):
        print(f"{name}: {kept[rows].sum()} of {rows.sum()} kept")


def main() -> None:
    checks = {check.__name__: check for check in (planted, cleaned, adaptation, stability)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    options = parser.parse_args()
    sources = list(left_out_sources(options.data, Trainer(options.work_dir, CPU)))
    for name in options.only:
        checks[name](sources)
    group_networks(options.data / "maps/abide-group", load_model())


if __name__ == "__main__":
    main()
