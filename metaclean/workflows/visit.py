"""``--multi-run``: one decomposition and one fit for all runs of a visit.

The runs are joined only while that is needed, so no more than one copy of them is ever held.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from metaclean.clean.quality import correlation
from metaclean.clean.regression import Regression
from metaclean.clean.task import Task, judge_components
from metaclean.clean.visit import SharedWeights, Stretch, for_ica, own_columns, share_cleaner
from metaclean.core.errors import InputError
from metaclean.core.masking import has_anatomy
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import current_threads, log, noting_warnings
from metaclean.core.structures import Decomposition, Mask, OddVolumes, Run, SampleMask
from metaclean.ica.pica import DEFAULT_MAX_COMPONENTS, IcaFit
from metaclean.io.bold import MIN_VOXELS, LoadedRun, open_bold
from metaclean.io.images import image_path
from metaclean.io.predictions import protect_edited_labels
from metaclean.io.surfaces import SurfaceRun, is_surface
from metaclean.io.timing import require_tr
from metaclean.io.visit import (
    MAX_RUNS,
    MAX_VISIT_VOLUMES,
    JoinedRuns,
    describe_stretch,
    join_surfaces,
    require_one_grid,
)
from metaclean.layouts.plan import Layout
from metaclean.workflows.cleaning import CleanedRun
from metaclean.workflows.confounds import Confounds
from metaclean.workflows.decomposing import Decomposer, data_checksum
from metaclean.workflows.fitting import (
    complete_fit,
    label_components,
    load_for_cleaning,
    open_run,
    read_run,
)
from metaclean.workflows.labelling import loading_classifier

_LEAST_OVERLAP, _LEAST_LIKENESS = 0.5, 0.8
_VOLUMES_IN_ALL_THREADS = 16_000


@dataclass(frozen=True, eq=False)
class Member:
    """What is known of one run once it has been read. Its volumes are not kept."""

    layout: Layout
    stretch: Stretch
    brain: Mask
    is_complete: bool
    mean: np.ndarray
    t_r: float
    checksum: str
    confounds: Confounds
    task: Task | None
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class VisitDecomposer(Decomposer):
    """``loaded`` has the joined file and the voxels that all runs share, but no volumes."""

    members: Sequence[Member] = field(kw_only=True)

    @cached_property
    def recipe(self) -> dict[str, Any]:
        runs = [describe_stretch(own.stretch) | {"scale": None} for own in self.members]
        return super().recipe | {"data": " ".join(m.checksum for m in self.members), "runs": runs}

    @property
    def summary(self) -> dict[str, Any]:
        return super().summary | {"runs": len(self.members)}

    def _decompose(self, loaded: LoadedRun, dim: int) -> IcaFit:
        file = loaded.file
        assert isinstance(file, JoinedRuns)
        series = for_ica(file.read_brain(loaded.run.mask), file.stretches)
        # The estimate for joined runs can near their length, and cleaning would then cost signal.
        dim = dim or -min(DEFAULT_MAX_COMPONENTS, len(series) // 2)
        fit = super()._decompose(replace(loaded, run=replace(loaded.run, series=series)), dim)
        is_ordinary = np.concatenate([own.is_ordinary for own in file.stretches])
        mixing = np.zeros((len(is_ordinary), len(fit.decomposition)), np.float32)
        mixing[is_ordinary] = fit.decomposition.mixing
        return replace(fit, decomposition=replace(fit.decomposition, mixing=mixing))


class Visit:
    """``fit`` treats the visit as one long run. ``share`` then hands its result to each run."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        assert layout.ica_dir is not None
        protect_edited_labels(layout.ica_dir)
        with loading_classifier(settings) as classifier:
            self.members = members = _read_members(layout.runs, settings)
            self.stretches = [own.stretch for own in members]
            first, t_r, brain = layout.targets[0], members[0].t_r, _common_brain(members)
            no_volumes = Run(np.empty((0, len(brain)), np.float32), brain, t_r)
            loaded = LoadedRun(self._joined(0), no_volumes, True, 0, OddVolumes())
            self.ica = VisitDecomposer(
                first.source, first.mask, loaded, settings, layout.ica_dir, members=members
            )
            components, verdict = label_components(layout, self.ica, settings, classifier)
        confounds, steady = self._confounds()
        followers = self._followers(self.ica.decomposition)
        self.fit = complete_fit(
            settings, t_r, confounds, components, verdict, self._task(members), followers, steady
        )
        self._brains = {0: [(own.brain, own.is_complete) for own in members]}
        self._shared: list[SharedWeights] = []

    def clean_jointly(self, space: int = 0) -> CleanedRun:
        """The joined runs with their fit, in the space of each run's target of this number."""
        targets = [own.layout.targets[space] for own in self.members]
        if is_surface(targets[0].source):
            return CleanedRun(self.fit, join_surfaces([t.source for t in targets], self.stretches))
        file, odd = self._joined(space), self.fit.confounds.odd
        if space not in self._brains:
            self._brains[space] = [_brain_of(self._load(own, space)) for own in self.members]
        brain = Mask(file.grid, np.any([own.volume for own, _ in self._brains[space]], axis=0))
        timing = self.members[0].t_r, odd.dummy_scans, tuple(odd.causes), odd.steps
        run = Run(file.read_brain(brain), brain, *timing)
        return CleanedRun(self.fit, LoadedRun(file, run, True, 0, odd))

    def share(self, first: SharedWeights) -> None:
        """Take the weights of the decomposed space, and fit those of the others."""
        for space in range(len(self.members[0].layout.targets)):
            shared = self.clean_jointly(space).weights if space else first
            if not all(is_complete for _, is_complete in self._brains.get(space, ())):
                whole = Regression(self.fit.model, self._joined(space).levelled_blocks())
                shared = replace(shared, everywhere=whole.noise_weights)
            self._shared.append(shared)

    def cleaned(self, member: Member) -> Iterator[CleanedRun]:
        """One run in each of its spaces."""
        stretch, fit = member.stretch, self.fit
        components = replace(fit.components, mixing=fit.mixing[stretch.rows])
        fit = replace(fit, confounds=member.confounds, components=components, task=member.task)
        for space, shared in enumerate(self._shared):
            cleaner = share_cleaner(self.fit.cleaner, shared, stretch, member.confounds.groups)
            yield CleanedRun(replace(fit, cleaner=cleaner), self._load(member, space))

    def _joined(self, space: int) -> JoinedRuns:
        sources = [own.layout.targets[space].source for own in self.members]
        return JoinedRuns.of(sources, self.stretches)

    @staticmethod
    def _load(member: Member, space: int) -> LoadedRun | SurfaceRun:
        target, odd = member.layout.targets[space], member.stretch.odd
        file = open_run(target.source)
        return load_for_cleaning(file, target.mask, member.t_r, odd.dummy_scans, lambda _: odd)[0]

    def _confounds(self) -> tuple[Confounds, np.ndarray]:
        """Those of every run, and the steady volumes. Later runs' dummy scans count as odd."""
        each = [own.confounds for own in self.members]
        steady, kept = (
            np.concatenate([getattr(own.volumes, name) for own in each])
            for name in ("steady", "kept")
        )
        skip, starts = each[0].odd.dummy_scans, [own.rows.start for own in self.stretches[1:]]
        censored = tuple((skip + np.flatnonzero(~kept[skip:])).tolist())
        causes: dict[int, str] = {}
        steps = list(starts)
        for stretch in self.stretches:
            start, odd = stretch.rows.start, stretch.odd
            dummies = dict.fromkeys(range(odd.dummy_scans if start else 0), "dummy scan")
            causes |= {start + number: why for number, why in (dummies | odd.causes).items()}
            steps += [start + number for number in odd.steps]
        groups = {"runs": 1.0 * np.greater_equal.outer(np.arange(len(kept)), starts)}
        groups |= own_columns(self.stretches, [own.groups for own in each])
        volumes, odd = (
            SampleMask(len(kept), skip, censored),
            OddVolumes(skip, causes, (*sorted(steps),)),
        )
        return Confounds(groups, volumes, _joined_motion(each), each[0].given, odd), steady

    def _task(self, members: Sequence[Member]) -> Task | None:
        """Conditions of one name are one condition in all runs."""
        named = [
            dict(zip(own.task.conditions, own.task.regressors.T[:, :, None], strict=True))
            if own.task and own in members
            else {}
            for own in self.members
        ]
        columns = {name: own.sum(1) for name, own in own_columns(self.stretches, named).items()}
        return Task(list(columns), np.column_stack([*columns.values()])) if columns else None

    def _followers(self, found: Decomposition) -> list[dict[str, Any]]:
        """Each task is judged in its own runs, so that rest and other tasks do not dilute it."""
        by_task: dict[frozenset[str], list[Member]] = {}
        for member in (own for own in self.members if own.task):
            by_task.setdefault(frozenset(member.task.conditions), []).append(member)  # type: ignore[union-attr]
        judged = []
        for members in by_task.values():
            rows, task = np.r_[tuple(own.stretch.rows for own in members)], self._task(members)
            assert task is not None
            each = [own.confounds for own in members]
            judged += judge_components(
                found.mixing[rows],
                replace(task, regressors=task.regressors[rows]),
                np.concatenate([own.volumes.kept for own in each]),
                found.t_r,
                _joined_motion(each),
                found,
            )
        judged.sort(key=lambda own: (not own["motion"], own["explained"]))  # the last one counts
        return sorted(
            {own["component"]: own for own in judged}.values(), key=lambda own: own["component"]
        )


def visit_threads(layout: Layout, nthreads: int | None) -> int:
    """Each thread holds blocks as long as the visit, so a long one gets fewer unless asked."""
    n_volumes = sum(open_bold(own.targets[0].source).n_volumes for own in layout.runs)
    return nthreads or min(current_threads(), max(2, _VOLUMES_IN_ALL_THREADS // n_volumes))


def _brain_of(loaded: LoadedRun | SurfaceRun) -> tuple[Mask, bool]:
    assert isinstance(loaded, LoadedRun)
    return loaded.run.mask, loaded.is_complete


def _joined_motion(each: Sequence[Confounds]) -> np.ndarray | None:
    """Each run goes on from where the last one ended: the pause between them is no jerk."""
    known = [own.motion for own in each if own.motion is not None]
    if len(known) < len(each):
        return None
    return np.vstack([np.diff(own, axis=0, prepend=own[:1]) for own in known]).cumsum(axis=0)


def _read_members(layouts: Sequence[Layout], settings: Settings) -> list[Member]:
    """The headers of all runs are compared before any volume is read."""
    if len(layouts) > MAX_RUNS:
        raise InputError("--multi-run", f"got over {MAX_RUNS} runs", "Give the runs of one visit")
    files = [open_bold(own.targets[0].source) for own in layouts]
    require_one_grid(files)
    t_rs = [
        require_tr(file, own.t_r or settings.tr) for own, file in zip(layouts, files, strict=True)
    ]
    for file, t_r in zip(files, t_rs, strict=True):
        if not math.isclose(t_r, t_rs[0], rel_tol=1e-3):
            cause = f"its TR is {t_r:g} s, and that of {files[0].path} is {t_rs[0]:g} s"
            raise InputError(file.path, cause, "Clean runs with different TRs apart")
    stops = list(accumulate(file.n_volumes for file in files))
    if stops[-1] > MAX_VISIT_VOLUMES:
        cause = f"the runs have {stops[-1]:,} volumes, over the limit of {MAX_VISIT_VOLUMES:,}"
        raise InputError("--multi-run", cause, "Give fewer runs")
    members = [
        _read_member(layout, replace(settings, tr=t_r), slice(stop - file.n_volumes, stop))
        for layout, t_r, file, stop in zip(layouts, t_rs, files, stops, strict=True)
    ]
    for (file, member), (later, other) in combinations(zip(files, members, strict=True), 2):
        if member.checksum == other.checksum:
            raise InputError(later.path, f"it is the same run as {file.path}", "Give each run once")
    unit = members[0].stretch.scale
    return [replace(m, stretch=replace(m.stretch, scale=m.stretch.scale / unit)) for m in members]


def _read_member(layout: Layout, settings: Settings, rows: slice) -> Member:
    with noting_warnings() as warnings:
        loaded, confounds, task = read_run(layout, settings)
    run, stretch = loaded.run, Stretch(rows, loaded.odd)
    return Member(
        layout,
        replace(stretch, scale=stretch.noise_level(run.series)),
        run.mask,
        loaded.is_complete,
        run.mask.place(run.mean),
        run.t_r,
        data_checksum(run),
        replace(confounds, groups=confounds.groups | {"drift": stretch.drift}),
        task,
        warnings,
    )


def _common_brain(members: Sequence[Member]) -> Mask:
    """The voxels with data in every run. Others would give each run components of its own."""
    first = members[0]
    brains = [
        own.brain.volume & (own.mean != 0 if has_anatomy(own.mean) else True) for own in members
    ]
    common = brains[0]
    for member, brain in zip(members[1:], brains[1:], strict=True):
        path, other = (image_path(own.layout.targets[0].source) for own in (member, first))
        common = common & brain
        if common.sum() < max(MIN_VOXELS, _LEAST_OVERLAP * min(brain.sum(), brains[0].sum())):
            cause = f"its brain does not lie where that of {other} does"
            raise InputError(path, cause, "Align the runs, or clean them apart")
        means = first.mean[common], member.mean[common]
        has_contrast = all(has_anatomy(own) and own.std() > own.mean() / 20 for own in means)
        if has_contrast and (r := correlation(*means) or 0) < _LEAST_LIKENESS:
            with noting_warnings() as noted:
                text = "%s: its mean image is unlike that of %s (r = %.2f): are they aligned?"
                log.warning(text, path, other, r)
            member.warnings.extend(noted)
    return Mask(first.brain.grid, common)
