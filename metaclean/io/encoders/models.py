"""An encoder's model file and checkpoint."""

import hashlib
from pathlib import Path

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import StrPath
from metaclean.encoders.base import Encoder
from metaclean.encoders.fine_tuning import LinearHead
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.provenance import Provenance
from metaclean.io.checkpoint import CheckpointFile
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, state_arrays

KIND = "connectome encoder"


def save_encoder(encoder: Encoder, path: StrPath) -> None:
    """Write a fitted encoder to a safetensors file.

    Parameters
    ----------
    encoder : VarCoNet or HFMCA
        The fitted encoder. Its settings, regions and hashes of its training people are saved too.
    path : path
        The model file to write.

    Returns
    -------
    None
        The file is the result; ``load_encoder`` reads it.

    Examples
    --------
    >>> import metaclean, numpy as np, tempfile
    >>> runs = np.random.default_rng(0).normal(size=(4, 100, 5))
    >>> encoder = metaclean.VarCoNet(t_r=2.0, steps=2).fit(runs)
    >>> path = f"{tempfile.mkdtemp()}/model.safetensors"
    >>> metaclean.save_encoder(encoder, path)
    >>> metaclean.load_encoder(path).steps
    2
    """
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
    """Read a model file from ``save_encoder`` or ``metaclean embed fit``.

    Parameters
    ----------
    path : path
        The model file.
    device : str
        ``"cpu"`` or ``"cuda"``.
    t_r : float, optional
        The repetition time, in seconds, of the plain arrays that the encoder will be given.

    Returns
    -------
    VarCoNet or HFMCA
        The fitted encoder.

    Examples
    --------
    >>> import metaclean, numpy as np, tempfile
    >>> runs = np.random.default_rng(0).normal(size=(4, 100, 5))
    >>> encoder = metaclean.VarCoNet(t_r=2.0, steps=2).fit(runs)
    >>> path = f"{tempfile.mkdtemp()}/model.safetensors"
    >>> metaclean.save_encoder(encoder, path)
    >>> np.allclose(metaclean.load_encoder(path, t_r=2.0).transform(runs), encoder.transform(runs))
    True
    """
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
