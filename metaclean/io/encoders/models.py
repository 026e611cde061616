"""An encoder's model file and checkpoint."""

import hashlib
from pathlib import Path

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import StrPath
from metaclean.core.runtime import log
from metaclean.encoders.base import Encoder
from metaclean.encoders.fine_tuning import LinearHead
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.provenance import Provenance
from metaclean.io.checkpoint import CheckpointFile
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, state_arrays

KIND = "connectome encoder"


def save_encoder(encoder: Encoder, path: StrPath) -> None:
    provenance, head = encoder.provenance_, encoder.head_
    tensors = {"pattern": provenance.pattern}
    for owner, module in (("network", encoder.network_), ("head", head)):
        if module is not None:
            tensors |= {f"{owner}/{name}": value for name, value in state_arrays(module).items()}
    metadata = {
        "method": encoder.method,
        "settings": encoder.settings(),
        "seed": int(encoder.seed),
        "regions": provenance.regions,
        "seen": sorted(provenance.seen),
        "likeness": provenance.likeness,
        "classes": None if head is None else head.classes,
    }
    write_model(path, KIND, tensors, metadata)


def load_encoder(path: StrPath, device: str = "cpu", t_r: float | None = None) -> Encoder:
    """A fitted encoder. ``t_r`` is that of the plain arrays which it will be given, if any."""
    model = read_model(path, KIND)
    saved = model.metadata
    encoder = make_encoder(saved["method"], seed=saved["seed"], device=device, **saved["settings"])
    encoder.t_r = t_r
    encoder.provenance_ = Provenance(
        tuple(saved["regions"]),
        frozenset(saved["seen"]),
        model.tensors["pattern"],
        saved["likeness"],
    )
    encoder.network_, encoder.head_ = encoder.build_network(len(saved["regions"])), None
    load_arrays(encoder.network_, model.under("network/"))
    if saved["classes"]:
        encoder.head_ = LinearHead(model.tensors["head/weight"].shape[1], saved["classes"])
        load_arrays(encoder.head_, model.under("head/"))
    return encoder


def checkpoint_file(path: Path, encoder: Encoder, cohort: Cohort) -> CheckpointFile:
    """A checkpoint that is resumed only with the same data and settings."""
    digest = hashlib.sha256(repr((cohort.participant_ids, cohort.runs)).encode())
    for values in (cohort.trs, *cohort.series):
        digest.update(values.tobytes())
    if any(cohort.censored):
        digest.update(repr(cohort.censored).encode())
    identity = {**encoder.settings(), "seed": encoder.seed, "data": digest.hexdigest()}
    return CheckpointFile(path, identity)


def embed_cohort(model_path: StrPath, cohort: Cohort, device: str = "cpu") -> np.ndarray:
    """Runs x features, for scoring. It warns of people whom the model was trained on."""
    encoder = load_encoder(model_path, device)
    features = encoder.transform(cohort)
    if n_seen := encoder.provenance_.has_seen(cohort).sum():
        message = "%d of these %d runs are of people whom %s was trained on, which inflates scores"
        log.warning(message, n_seen, len(cohort), model_path)
    return features
