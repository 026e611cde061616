"""Identification from simulated resting-state fNIRS, with and without each preprocessing step."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from metaclean.connectome.draws import draw_accuracies
from metaclean.connectome.fnirs.preprocessing import haemoglobin_series
from metaclean.connectome.matching import Features, Method
from metaclean.core.options.connectome import FnirsSettings, Match
from metaclean.io.connectome.snirf import read_snirf

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.connectome.recordings import simulate_recording, write_snirf

PEOPLE, RUNS, CHANNELS = 20, 4, 48
VARIANTS = {
    "all steps": FnirsSettings(),
    "no motion correction": FnirsSettings(motion_correction=False),
    "no PCA": FnirsSettings(systemic_components=0),
    "no prewhitening": FnirsSettings(prewhiten=False),
}
COMBINATIONS = (("hbo",), ("hbr",), ("hbt",), ("hbr", "hbt"))
METHODS = (*(Method("pearson", match) for match in get_args(Match)), Method("tangent"))


def accuracy(
    runs: list[dict[str, np.ndarray]], names: tuple[str, ...], method: Method, training_runs: int
) -> str:
    features = Features([method.edges([run[name] for run in runs]) for name in names])
    people, rng = np.arange(len(runs)).reshape(-1, RUNS).tolist(), np.random.default_rng(0)
    draws = draw_accuracies(features.matcher(method.match), people, training_runs, 300, rng)
    return f"{draws.mean():.2f}"


if __name__ == "__main__":
    simulated = [
        simulate_recording(person, run, CHANNELS) for person, run in np.ndindex(PEOPLE, RUNS)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        write_snirf(Path(scratch, "probe.snirf"), simulated[0].intensity, simulated[0].rate)
        probe = read_snirf(Path(scratch, "probe.snirf"))
    print("steps", "contrast", "training runs", *(f"{m.kind} {m.match}" for m in METHODS), sep="\t")
    for label, settings in VARIANTS.items():
        recordings = (replace(probe, intensity=one.intensity) for one in simulated)
        runs = [
            haemoglobin_series(one, np.ones(CHANNELS, bool), settings).contrasts
            for one in recordings
        ]
        cases = [(("hbt",), 1)]
        if settings == FnirsSettings():
            cases = [*((names, 1) for names in COMBINATIONS), (("hbt",), RUNS - 1)]
        for names, count in cases:
            rates = (accuracy(runs, names, method, count) for method in METHODS)
            print(label, "+".join(names), count, *rates, sep="\t", flush=True)
