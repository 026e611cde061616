"""Real runs, sources to plant in them, and what a cleaning leaves of signal and of noise."""

import json
from functools import cached_property

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import compute_regressor
from scipy import linalg, ndimage, stats

N_SOURCES, BLOB_SD_MM, NULL_VOXELS = 12, 5, 15_000


def residual(values, regressors):
    return values - (regressors @ np.linalg.pinv(regressors)).astype("f4") @ values


class RealRun:
    """A folder of bold.nii.gz, bold.json, mask.nii.gz and a labelled MELODIC folder."""

    def __init__(self, folder):
        self.folder, self.mask_img = folder, nib.load(folder / "mask.nii.gz")
        self.inside = self.mask_img.get_fdata() > 0
        self.series = self.voxels(nib.load(folder / "bold.nii.gz"))
        self.t_r = json.loads((folder / "bold.json").read_text())["RepetitionTime"]
        self.mm = np.array(self.mask_img.header.get_zooms()[:3])
        self.motion = np.loadtxt(path) if (path := folder / "motion.par").is_file() else None
        count = len(self.series)
        orders = np.arange(1 + int(count * self.t_r / 50))
        self.drifts = np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, orders))

    def voxels(self, image):
        return np.asarray(image.dataobj, np.float32)[self.inside].T

    def image(self, series):
        volumes = np.zeros((*self.inside.shape, len(series)), np.float32, order="F")
        volumes[self.inside] = series.T
        return nib.Nifti1Image(volumes, self.mask_img.affine)

    def regressor(self, events):
        times = (np.arange(len(self.series)) + 0.5) * self.t_r
        rows = [events.onset, events.duration, np.ones(len(events))]
        return compute_regressor(np.array(rows), "spm", times, oversampling=20)[0][:, 0]

    def random_events(self, rng, length):
        """Stimuli of ``length`` seconds, with rests at least as long on average."""
        seconds = len(self.series) * self.t_r
        rests = rng.uniform(0.5, 1.5, int(seconds)) * max(4, length)
        onsets = np.cumsum(rests + length) - length
        return pd.DataFrame({"onset": onsets[onsets < seconds], "duration": length})

    def blobs(self, rng, count, peak):
        """One map of blobs near the surface. ``peak`` is in SDs of a typical voxel there."""
        xyz, unit = self._sites
        centres = rng.choice(xyz, count)
        places = np.argwhere(self.inside) * self.mm
        squares = np.min([((places - centre) ** 2).sum(axis=1) for centre in centres], axis=0)
        shape = np.exp(-squares / (2 * BLOB_SD_MM**2))
        return (np.where(shape > 0.05, shape, 0) * peak * unit).astype("f4")

    @cached_property
    def _sites(self):
        depth = ndimage.distance_transform_edt(self.inside, self.mm)[self.inside]
        mean = self.series.mean(axis=0)
        chosen = (abs(depth - 10.5) < 5.5) & (mean > 0.9 * np.median(mean))
        unit = np.median(residual(self.series[:, chosen][:, ::5], self.drifts).std(axis=0))
        return np.argwhere(self.inside)[chosen] * self.mm, unit

    def effects(self, series, design, contrast):
        """A contrast's effect and t, in a GLM with drifts and each voxel's own AR(1) noise."""
        design, series = np.column_stack([design, self.drifts]), series - series.mean(axis=0)
        contrast = np.pad(contrast, (0, self.drifts.shape[1]))
        rest = residual(series, self.drifts)
        lag = (rest[1:] * rest[:-1]).sum(axis=0) / ((rest**2).sum(axis=0) + 1e-9)
        effect, t = np.zeros((2, series.shape[1]))
        for rho in np.unique(rounded := lag.round(1)):
            y, x = (own[1:] - rho * own[:-1] for own in (series[:, rounded == rho], design))
            row = contrast @ np.linalg.pinv(x)
            error = np.linalg.norm(residual(y, x), axis=0) / np.sqrt(len(x) - x.shape[1])
            effect[rounded == rho] = row @ y
            t[rounded == rho] = row @ y / (np.linalg.norm(row) * error + 1e-9)
        return effect, t

    def detect(self, series, designs, maps):
        """The amplitude found, the share found at equal false positives, and those at p < 0.01."""
        empty = np.flatnonzero(~maps.any(axis=0) & (np.ptp(self.series, axis=0) > 0))
        empty = empty[:: max(1, len(empty) // NULL_VOXELS)]
        kept, hits, nulls = [], [], []
        for design, planted in zip(designs.T, maps, strict=True):
            core = np.flatnonzero(planted > planted.max() / 2)
            effect, t = self.effects(series[:, np.append(core, empty)], design, [1])
            kept.append(effect[: len(core)].sum() / max(planted[core].sum(), 1e-9))
            hits.append(t[: len(core)])
            nulls.append(abs(t[len(core) :]))
        found = (np.concatenate(hits) > np.quantile(nulls, 0.999)).mean() if maps.any() else np.nan
        cutoff = stats.t.isf(0.005, len(series) - self.drifts.shape[1] - 2)
        return np.array([np.mean(kept), found, (np.array(nulls) > cutoff).mean()])

    @cached_property
    def melodic(self):
        """MELODIC's own time courses of this run, and their labels."""
        folder = max(self.folder.glob("*.ica"), key=lambda path: path.name == "plain.ica")
        return np.loadtxt(folder / "melodic_mix"), pd.read_table(folder / "labels.tsv")

    def components_left(self, before, after):
        """Networks kept and artefacts removed at their peaks, and noise removed after smoothing."""
        courses, labels = residual(self.melodic[0], self.drifts), self.melodic[1].label
        gram = courses.T @ courses
        unmixing = linalg.solve(gram + len(courses) / 1000 * np.eye(len(gram)), courses.T)
        sd = residual(before, self.drifts).std(axis=0) + 1e-6
        maps = [unmixing.astype("f4") @ (own - own.mean(axis=0)) / sd for own in (before, after)]
        spread = np.median(abs(maps[0]), axis=1, keepdims=True) / stats.norm.ppf(0.75)

        def share(label, view):
            rows = np.flatnonzero(labels == label)
            views = [view(own[rows], rows) for own in maps]
            was, now = (np.vdot(gram[np.ix_(rows, rows)], own @ own.T) for own in views)
            return now / was

        def peaks(own, rows):
            return own * (abs(maps[0][rows]) > 4 * spread[rows])

        def smoothed(own, _):
            volumes = self.image(np.vstack([own, np.ones_like(sd)])).dataobj
            blurred = ndimage.gaussian_filter(
                volumes, [*(8 / self.mm), 0], mode="constant", truncate=3
            )
            return blurred[self.inside].T[:-1] / blurred[self.inside].T[-1]

        removed = (1 - share("noise", view) for view in (peaks, smoothed))
        return np.array([np.sqrt(share("signal", peaks)), *removed])
