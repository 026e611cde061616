"""The components' time courses, spectra and wavelet images, for the page's charts."""

from typing import Any

import numpy as np
import torch

from metaclean.classify.gradcam import GradCam
from metaclean.classify.inputs import temporal_inputs
from metaclean.classify.model import Model
from metaclean.classify.wavelets import MorletBank
from metaclean.clean.quality import correlation
from metaclean.clean.regressors import standardise
from metaclean.core.structures import Decomposition, count_dummy_scans
from metaclean.report.packing import pack, pack_scaled, pooled

FASTEST_SIGNAL_HZ = 0.1
_TIME_BINS = 200


def course_data(decomposition: Decomposition, movement: np.ndarray | None) -> list[dict[str, Any]]:
    """``movement`` is FD or DVARS, against which each time course's steps are set."""
    courses = standardise(decomposition.steady_mixing.astype(float))
    power = np.abs(np.fft.rfft(courses, axis=0))[1:] ** 2
    is_fast = np.fft.rfftfreq(len(courses), decomposition.t_r)[1:] > FASTEST_SIGNAL_HZ
    steady_movement = (
        None if movement is None else movement[count_dummy_scans(decomposition.mixing) + 1 :]
    )
    return [
        {
            "course": pack(course, np.abs(course).max() / 127 or 1),
            "spectrum": pack_scaled(spectrum),
            "fastShare": float(spectrum[is_fast].sum() / (spectrum.sum() or 1)),
            "joltR": None
            if steady_movement is None
            else correlation(np.abs(np.diff(course)), steady_movement),
        }
        for course, spectrum in zip(courses.T, power.T, strict=True)
    ]


@torch.no_grad()
def wavelet_amplitudes(bank: MorletBank, series: np.ndarray) -> np.ndarray:
    """(seconds,) -> (filters, seconds). Mirroring keeps the run's end out of its start."""
    mirrored = torch.tensor(np.concatenate([series, series[::-1]]))
    return bank.power(mirrored[None])[0, :, : len(series)].sqrt().numpy()


def wavelet_data(
    decomposition: Decomposition, model: Model, gradcam: GradCam | None
) -> tuple[list[float], list[dict[str, Any]]]:
    """The first member's frequencies that the TR can carry, and each component's image in them.

    Explained components also get their Grad-CAM over time, and over this image.
    """
    bank = model.members[0].extractor.wavelets
    hz = bank.log_hz.detach().exp().numpy()
    shown = np.argsort(hz)[: max(2, np.count_nonzero(hz <= 0.5 / decomposition.t_r))]
    series = temporal_inputs(decomposition.steady_mixing, decomposition.t_r)[:, 0]

    def image(values: np.ndarray, levels: int) -> dict[str, Any]:
        return pack_scaled(pooled(values, _TIME_BINS), levels)

    found = [{"wavelet": image(wavelet_amplitudes(bank, row)[shown], 63)} for row in series]
    if gradcam:
        n_seconds = series.shape[1]
        cams = gradcam.over_time(n_seconds), gradcam.over_wavelets(len(hz), n_seconds)[:, shown]
        for row, in_time, in_wavelets in zip(gradcam.rows, *cams, strict=True):
            found[row] |= {"courseCam": image(in_time, 63), "waveletCam": image(in_wavelets, 63)}
    return hz[shown].tolist(), found
