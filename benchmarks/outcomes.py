"""What cleaning does to planted and real effects, and to artefacts, in real runs.

usage: outcomes.py DATA [--only SECTION...] [--seed N]
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from outcome_measures import N_SOURCES, RealRun, residual
from scipy.cluster.vq import kmeans2

import metaclean
from metaclean.clean.regression import build_noise_model, remove_noise
from metaclean.clean.regressors import expand_motion

PLANTED = ["weak_kept", "found_ratio", "false_ratio"]
LABELLED = ["networks_kept", "artefacts_removed", "diffuse_removed"]


def denoise(run, series, **options):
    denoiser = metaclean.Denoiser(run.mask_img, run.t_r, **options)
    return run.voxels(denoiser.fit_transform(run.image(series))), denoiser


def every_method(run, series):
    local, denoiser = denoise(run, series)
    soft = remove_noise(build_noise_model(denoiser.mixing_, denoiser.labels_.noise), series)
    detrended = residual(series, run.drifts)
    noisiest = detrended[:, np.argsort(detrended.std(axis=0))[-series.shape[1] // 50 :]]
    regressors = {"CompCor": np.linalg.svd(noisiest / noisiest.std(axis=0), False)[0][:, :5]}
    if run.motion is not None:
        regressors["24 motion"] = expand_motion(run.motion)
    centred = series - series.mean(axis=0)
    return {"local": local, "soft": soft} | {
        name: residual(centred, own) for name, own in regressors.items()
    }


def weak_sources(run, rng):
    lengths = np.resize([1, 2, 8, 20], N_SOURCES)
    designs = np.column_stack([run.regressor(run.random_events(rng, own)) for own in lengths])
    designs = ((designs - designs.mean(axis=0)) / designs.std(axis=0)).astype("f4")
    return designs, np.array([run.blobs(rng, 2, 0.5) for _ in lengths])


def methods(run, rng):
    """The default beside soft cleaning, CompCor and 24 motion parameters."""
    designs, maps = weak_sources(run, rng)
    planted = run.series + designs @ maps
    before, plain = run.detect(planted, designs, maps), every_method(run, run.series)
    for name, cleaned in every_method(run, planted).items():
        values = [
            *run.detect(cleaned, designs, maps) / before,
            *run.components_left(run.series, plain[name]),
        ]
        yield name, dict(zip(PLANTED + LABELLED, values, strict=True))


def events(run, rng):
    """A planted task whose events are given. Where nothing is planted, the events are made up."""
    for name, length in (("block", 20), ("rapid", 1)):
        table = run.random_events(rng, length)
        design = run.regressor(table)[:, None].astype("f4")
        design = (design - design.mean()) / design.std()
        maps = np.array([run.blobs(rng, 4, 0.5), run.blobs(rng, 2, 1)])
        planted, designs = run.series + design * maps.sum(axis=0), np.hstack([design, design])
        before = run.detect(planted, designs, maps)
        kept, _, false = run.detect(denoise(run, planted, events=table)[0], designs, maps) / before
        yield name, {"effect_kept": kept, "false_ratio": false}


def made_up_events(run, rng):
    """False positives for events that did not happen, with and without giving them."""
    tables = [run.random_events(rng, own).assign(trial_type=own) for own in (1, 4, 10, 20)]
    designs = np.column_stack([run.regressor(table) for table in tables])
    nothing = np.zeros((len(tables), run.series.shape[1]))
    cleaned = (denoise(run, run.series, events=given)[0] for given in ((), pd.concat(tables)))
    rates = [run.detect(own, designs, nothing)[2] for own in (run.series, *cleaned)]
    yield "false positives", dict(zip(("uncleaned", "cleaned", "with_events"), rates, strict=True))


def heavy_motion(run, _):
    """MELODIC's motion components, made five times as strong."""
    courses, labels = run.melodic
    is_motion = (labels.kind == "motion") & (labels.label == "noise")
    if is_motion.any():
        weights = np.linalg.pinv(courses - courses.mean(axis=0)) @ run.series
        moved = (run.series + 4 * courses[:, is_motion] @ weights[is_motion]).astype("f4")
        cleaned = every_method(run, moved)
        yield (
            "diffuse_removed",
            {own: run.components_left(moved, cleaned[own])[2] for own in ("local", "soft")},
        )


def seeds(run, rng):
    """The connectomes of 100 compact parcels, from four seeds."""
    parcels = kmeans2(np.argwhere(run.inside) * run.mm, 100, minit="points", seed=0)[1]
    members = np.equal.outer(parcels, np.unique(parcels)).astype("f4")
    series = (denoise(run, run.series, seed=own)[0] @ members for own in rng.integers(1000, size=4))
    edges = np.array([np.corrcoef(own.T)[np.triu_indices(members.shape[1], 1)] for own in series])
    yield (
        "4 seeds",
        {"lowest_r": np.corrcoef(edges).min(), "largest_change": np.ptp(edges, axis=0).max()},
    )


def odd_volumes(run, rng):
    """The change in each outcome when nine odd volumes and a step are added."""
    designs, maps = weak_sources(run, rng)

    def with_odd(series):
        bright = series[:3] * np.float32([[1.3], [1.1], [1.03]])
        no_rf = rng.rayleigh(series.mean() / 100, bright.shape).astype("f4")
        damaged = np.where(np.arange(series.shape[1]) % 5, series[40], np.nan)
        odd = np.insert(series, [20, 30, 40], [series[20] / 2, 0 * series[30], damaged], axis=0)
        odd[len(odd) // 3 * 2 :] *= 1.1
        cleaned, denoiser = denoise(run, np.vstack([bright, odd, no_rf]))
        return cleaned[denoiser.sample_mask_]

    def outcomes(clean):
        planted = run.series + designs @ maps
        ratios = run.detect(clean(planted), designs, maps) / run.detect(planted, designs, maps)
        return np.append(ratios, run.components_left(run.series, clean(run.series)))

    change = outcomes(with_odd) - outcomes(lambda series: denoise(run, series)[0])
    yield "change", dict(zip(PLANTED + LABELLED, change, strict=True))


def real_contrast(first, second):
    """Living against non-living pictures in two runs, at the other run's 300 strongest voxels."""
    found = []
    for run in (first, second):
        table = pd.read_table(run.folder / "events.tsv")
        design = pd.DataFrame(
            {kind: run.regressor(own) for kind, own in table.groupby("trial_type")}
        )
        contrast = 1.0 * (design.columns == "living") - (design.columns == "non_living")
        series = {"none": run.series, **every_method(run, run.series)}
        found.append({name: run.effects(own, design, contrast) for name, own in series.items()})
    rows = {}
    for name in found[0]:
        sums = np.zeros(2)
        for own, other in (found, found[::-1]):
            voxels = np.argsort(-abs(other["none"][1]))[:300]
            signs = np.sign(other["none"][1][voxels])
            sums += [own[method][0][voxels] @ signs for method in (name, "none")]
        agreement = np.corrcoef(found[0][name][1], found[1][name][1])[0, 1]
        rows[name] = {"kept": sums[0] / sums[1], "agreement_of_t": agreement}
    return pd.DataFrame(rows).T


SECTIONS = [methods, events, made_up_events, heavy_motion, seeds, odd_volumes]

if __name__ == "__main__":
    names = [*(section.__name__ for section in SECTIONS), "real_contrast"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds runs/, with a folder for each real run")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--runs", nargs="+", default=["*"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.getLogger("metaclean").setLevel(logging.ERROR)
    folders = sorted(path for name in given.runs for path in given.data.glob(f"runs/{name}"))
    for section in (own for own in SECTIONS if own.__name__ in given.only):
        results = {
            (name, folder.name): row
            for folder in folders
            for name, row in section(RealRun(folder), np.random.default_rng(given.seed))
        }
        table = pd.DataFrame(results).T.sort_index()
        print(
            section.__doc__,
            table.round(4).to_string(),
            table.groupby(level=0).mean().round(4).to_string(),
            sep="\n",
            end="\n\n",
            flush=True,
        )
    if "real_contrast" in given.only:
        pair = (RealRun(given.data / "runs" / name) for name in ("decnef1", "decnef2"))
        print(real_contrast.__doc__, real_contrast(*pair).round(3), sep="\n")
