"""A classifier's model file."""

from pathlib import Path

import numpy as np

from metaclean.classify import ARCHITECTURE, FIRST_ARCHITECTURE, SHIPPED_MODEL
from metaclean.classify.model import Model
from metaclean.classify.network import Network
from metaclean.core.errors import InputError, StrPath
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, state_arrays

KIND = "classifier"
_STORED_FIELDS = ("head_names", "default_head", "temperature", "threshold", "details")


def save_model(path: StrPath, model: Model) -> None:
    tensors = {f"familiar/{name}": value for name, value in model.familiar.items()}
    for index, member in enumerate(model.members):
        for name, value in state_arrays(member).items():
            is_kernel = value.ndim > 1 and name.startswith("extractor")  # most of the file
            tensors[f"member{index}/{name}"] = value.astype(np.float16) if is_kernel else value
    metadata = {name: getattr(model, name) for name in _STORED_FIELDS}
    metadata |= {"architecture": model.architecture, "n_members": len(model.members)}
    write_model(path, KIND, tensors, metadata)


def load_model(path: StrPath | None = None) -> Model:
    path = Path(path or SHIPPED_MODEL)
    file = read_model(path, KIND)
    architecture = file.metadata.get("architecture")
    if architecture not in (FIRST_ARCHITECTURE, ARCHITECTURE):
        remedy = "Use the metaclean that wrote it, or train or adapt again with this one"
        raise InputError(path, "holds a network of another design", remedy)

    members = []
    for index in range(file.metadata["n_members"]):
        members.append(Network(len(file.metadata["head_names"]), architecture).eval())
        load_arrays(members[-1], file.under(f"member{index}/"))
    stored = {name: file.metadata[name] for name in _STORED_FIELDS}
    return Model(
        members, familiar=file.under("familiar/"), name=path.name, checksum=file.checksum, **stored
    )
