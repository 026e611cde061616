"""The cohort and the encoder that a job's options name."""

from pathlib import Path

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag
from metaclean.core.options.encoders import EncoderChoice, OnCohort
from metaclean.encoders.base import Encoder
from metaclean.encoders.methods import make_encoder
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.connectome.outputs import SUMMARY_NAME
from metaclean.io.encoders.models import load_encoder
from metaclean.io.tables import read_json

MAX_MATRIX_ENTRIES = 10**9  # runs x regions^2
_FINE_TUNING_SETTINGS = frozenset({"tuning_steps", "tuning_rate", "batch_size"})


def read_runs(options: OnCohort) -> Cohort:
    cohort = read_cohort(options.table, options.atlas)
    if len(cohort) * len(cohort.regions) ** 2 > MAX_MATRIX_ENTRIES:
        cause = f"{len(cohort)} runs of {len(cohort.regions)} regions are over the size limit"
        raise InputError(options.table, cause, "Keep runs x regions^2 under a billion")
    return cohort


def chosen_encoder(options: EncoderChoice) -> Encoder:
    """The trained ``model``, or else an unfitted encoder."""
    settings, tuned = options.overrides(), options.tuned
    if options.model:
        encoder = load_encoder(options.model, options.device)
        other_method = options.method not in (None, encoder.method)
        given = {"method": other_method, "preset": options.preset, "tuned": tuned}
        for name in (*filter(given.get, given), *sorted(settings.keys() - _FINE_TUNING_SETTINGS)):
            raise InputError(flag(name), f"is already decided by {options.model}", "Leave it out")
        return encoder.set_params(seed=options.seed, **settings)
    if tuned:
        record = read_json(Path(tuned, SUMMARY_NAME) if Path(tuned).is_dir() else tuned)
        if "best" not in record or not isinstance(record.get("settings"), dict):
            raise InputError(tuned, "holds no tuned settings", "Give an `embed tune` output folder")
        settings = record["settings"] | settings
    method, preset = options.method or "varconet", options.preset or "default"
    return make_encoder(method, preset, seed=options.seed, device=options.device, **settings)
