"""More labelled components: a labelled or simulated run, with sources planted in it, processed and
decomposed in other ways. A label carries over only to a component that clearly matches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metaclean.clean.regressors import standardise
from metaclean.core.structures import Decomposition, Run
from metaclean.ica.pica import probabilistic_ica
from metaclean.simulate import planting
from metaclean.simulate.head import Head
from metaclean.simulate.planting import Source
from metaclean.simulate.run import simulate_run
from metaclean.training.entries import NOISE, SIGNAL, UNLABELLED
from metaclean.training.preprocessing import Pipeline, chosen_volumes, temporal_filter, vary_space

AS_GIVEN = "as given"
_MIN_MAP_MATCH, _MIN_COURSE_MATCH = 0.45, 0.4
# Of the evidence. A component that is part network and part artefact must be kept.
_MIN_SHARE = {SIGNAL: 0.55, NOISE: 0.85}
_NOTABLE_Z = 2.0
_UNPLANTED_SHARE = 0.25
_MAX_COMPONENTS = 80


@dataclass(frozen=True, eq=False)
class Reference:
    """Labelled sources on a run's own voxels and volumes."""

    maps: np.ndarray
    courses: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True, eq=False)
class Variant:
    """``carried`` (planted, components) is the share of each planted neural source's effect that
    each component holds, and ``planted`` (planted, 2) names its region and its design."""

    decomposition: Decomposition
    targets: np.ndarray
    pipeline: str = AS_GIVEN
    carried: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    planted: np.ndarray = field(default_factory=lambda: np.empty((0, 2), str))


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(standardise(first).T @ standardise(second)) / len(first)


def _evidence(found: Decomposition, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """A small source matches a map's peaks, and a diffuse one the whole map."""
    peaks = found.maps - np.clip(found.maps, -_NOTABLE_Z, _NOTABLE_Z)
    by_map = _correlations(np.vstack([found.maps, peaks]).T, reference.maps.T)
    return np.maximum(*np.split(by_map, 2)), _correlations(found.mixing, reference.courses)


def carry_labels(found: Decomposition, reference: Reference) -> np.ndarray:
    """A component takes the class that it matches in map and time."""
    by_map, by_course = _evidence(found, reference)
    evidence = (by_map * by_course) ** 2
    matches = (by_map >= _MIN_MAP_MATCH) & (by_course >= _MIN_COURSE_MATCH)
    targets = np.full(len(found), UNLABELLED, np.int8)
    for target, least in _MIN_SHARE.items():
        own = reference.targets == target
        share = evidence[:, own].sum(axis=1) / evidence.sum(axis=1)
        targets[matches[:, own].any(axis=1) & (share >= least)] = target
    return targets


def carried_shares(mixing: np.ndarray, courses: np.ndarray) -> np.ndarray:
    """(courses, components): what regressing out a component takes from a course's own effect."""
    mixing, courses = standardise(mixing.astype(float)), standardise(courses.astype(float))
    return (np.linalg.lstsq(mixing, courses)[0] * (mixing.T @ courses) / len(mixing)).T


def _sources(
    head: Head, reference: Reference, t_r: float, rng: np.random.Generator
) -> list[Source]:
    n_volumes = len(reference.courses)
    makers = [planting.neural_source] * int(rng.integers(4, 15))
    makers += [planting.artefact_source] * int(rng.integers(0, 5))
    sources = [source for make in makers if (source := make(head, rng, n_volumes, t_r))]
    networks = np.flatnonzero(reference.targets == SIGNAL)
    if not len(networks):
        return sources
    # Real networks move together, and they also follow tasks.
    for index, source in enumerate(sources):
        if source.is_signal and rng.random() < 0.4:
            shared = standardise(reference.courses[:, rng.choice(networks)])
            course = standardise(source.course + rng.uniform(0.2, 0.7) * shared)
            sources[index] = replace(source, course=course)
    for z in reference.maps[rng.permutation(networks)[: rng.integers(4)]]:
        excess = np.maximum(z / np.percentile(z, 99.9) - 0.25, 0)
        course = planting.neural_course(rng, "rapid", n_volumes, t_r)
        sources.append(Source(excess / 0.75, course, "network", "rapid", True))
    return sources


def _planted(
    run: Run, reference: Reference, sources: Sequence[Source], rng: np.random.Generator
) -> tuple[Run, Reference]:
    """Peaks are 0.8 to 4 SDs of a typical voxel, and grow with the local intensity as BOLD does."""
    mean = run.series.mean(axis=0)
    sample = run.series[:, mean >= np.median(mean)][:, ::10]
    slow = np.linalg.qr(np.vander(np.linspace(-1, 1, len(sample)), 4))[0]
    noise_share = np.median((sample - slow @ (slow.T @ sample)).std(axis=0) / sample.mean(axis=0))
    peaks = noise_share * np.exp(rng.uniform(np.log(0.8), np.log(4), (len(sources), 1)))
    maps = np.array([source.values for source in sources], np.float32)
    courses = np.array([source.course for source in sources], np.float32).T
    series = run.series + courses @ (maps * peaks * mean).astype(np.float32)
    targets = [SIGNAL if source.is_signal else NOISE for source in sources]
    return replace(run, series=series), Reference(
        np.vstack([reference.maps, maps]),
        np.hstack([reference.courses, courses]),
        np.concatenate([reference.targets, targets]),
    )


def decompose_variant(
    run: Run, reference: Reference, head: Head | None, rng: np.random.Generator
) -> Variant:
    """Nothing is planted without a ``head``."""
    pipeline, volumes = Pipeline.drawn(rng), chosen_volumes(len(run.series), run.t_r, rng)
    run = Run(run.series[volumes], run.mask, run.t_r * volumes.step)
    reference = replace(reference, courses=reference.courses[volumes])
    n_own = len(reference.maps)
    is_planted = rng.random() > _UNPLANTED_SHARE
    sources = _sources(head, reference, run.t_r, rng) if head and is_planted else []
    if sources:
        run, reference = _planted(run, reference, sources, rng)

    filtered = temporal_filter(pipeline, len(run.series), run.t_r, rng)
    images = np.vstack([run.series.mean(axis=0), reference.maps, filtered @ run.series])
    images, mask = vary_space(pipeline, images, run.mask, rng)
    maps, series = np.split(images[1:], [len(reference.maps)])
    most = min(_MAX_COMPONENTS, int(0.7 * np.trace(filtered)))
    # A wider range of orders trains a worse model.
    dim = min(int(rng.integers(25, 70)), most) if rng.random() < 0.35 else -most
    found = probabilistic_ica(Run(series, mask, run.t_r), dim, int(rng.integers(2**31)))
    decomposition, courses = found.decomposition, filtered @ reference.courses
    maps = maps[:, mask.pick(decomposition.mask.volume)]
    targets = carry_labels(decomposition, replace(reference, maps=maps, courses=courses))

    is_neural = np.array([source.is_signal for source in sources], bool)
    carried = carried_shares(decomposition.mixing, courses[:, n_own:][:, is_neural])
    names = np.array([(s.place, s.design) for s in sources], str).reshape(-1, 2)[is_neural]
    return Variant(decomposition, targets, str(pipeline), carried, names)


def labelled_reference(run: Run, labelled: Sequence[tuple[Decomposition, np.ndarray]]) -> Reference:
    maps = [run.mask.pick(found.mask.place(z)) for found, _ in labelled for z in found.maps]
    courses = np.hstack([found.mixing for found, _ in labelled])
    return Reference(np.array(maps), courses, np.concatenate([targets for _, targets in labelled]))


def _vary_mix(variant: Variant, rng: np.random.Generator) -> Variant:
    """Drop much of the noise, or of the signal, as in a clean scan or a ruined one.

    Otherwise the measures that are relative to the run teach what share of any run is noise.
    """
    found, targets = variant.decomposition, variant.targets
    thinned = (targets != SIGNAL, targets == SIGNAL, False)[rng.choice(3, p=(0.25, 0.15, 0.6))]
    kept = rng.random(len(targets)) >= thinned * rng.uniform(0.5, 1)
    if not kept.any():
        return variant
    left = replace(found, maps=found.maps[kept], mixing=found.mixing[:, kept])
    return Variant(left, targets[kept], variant.pipeline, variant.carried[:, kept], variant.planted)


def decompose_simulation(rng: np.random.Generator) -> Variant:
    simulation = simulate_run(
        int(rng.integers(1000, 2**31)),  # small seeds are left for the demo and for tests
        n_volumes=int(rng.integers(120, 260)),
        t_r=float(rng.uniform(0.6, 3.0)),
        voxel_mm=float(rng.uniform(2.8, 3.8)),
        n_networks=int(rng.integers(6, 14)),
        n_artefacts=int(rng.integers(16, 28)),
    )
    targets = np.where(simulation.is_signal, SIGNAL, NOISE)
    reference = Reference(simulation.maps, simulation.courses, targets)
    return _vary_mix(decompose_variant(simulation.run, reference, simulation.head, rng), rng)
