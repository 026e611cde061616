"""A trained classifier, and its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify import SHIPPED_MODEL
from metaclean.classify.network import Network
from metaclean.core.errors import InputError, StrPath
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, state_arrays

KIND = "classifier"
ARCHITECTURE = 2
SHARED_HEAD = "shared"
DEFAULT_THRESHOLD = 30.0


@dataclass(frozen=True, eq=False)
class Model:
    """An ensemble whose mean log-odds, over ``temperature``, is the log-odds of signal.

    ``familiar`` describes the training data (see ``novelty``); ``details`` says how it was made.
    """

    members: list[Network]
    head_names: list[str]
    default_head: str = SHARED_HEAD
    temperature: float = 1.0
    threshold: float = DEFAULT_THRESHOLD
    familiar: dict[str, np.ndarray] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    name: str = "unsaved"
    checksum: str = ""

    def head_index(self, head: str | None) -> int:
        if (head or self.default_head) not in self.head_names:
            remedy = f"Give one of {', '.join(self.head_names)}"
            raise InputError("--head", f"{self.name} has no classifier {head!r}", remedy)
        return self.head_names.index(head or self.default_head)


_STORED_FIELDS = ("head_names", "default_head", "temperature", "threshold", "details")


def save_model(path: StrPath, model: Model) -> None:
    tensors = {f"familiar/{name}": value for name, value in model.familiar.items()}
    for index, member in enumerate(model.members):
        for name, value in state_arrays(member).items():
            is_kernel = value.ndim > 1 and name != "heads"  # nearly all of the file's size
            tensors[f"member{index}/{name}"] = value.astype(np.float16) if is_kernel else value
    metadata = {name: getattr(model, name) for name in _STORED_FIELDS}
    metadata |= {"architecture": ARCHITECTURE, "n_members": len(model.members)}
    write_model(path, KIND, tensors, metadata)


def load_model(path: StrPath | None = None) -> Model:
    path = Path(path or SHIPPED_MODEL)
    file = read_model(path, KIND)
    if file.metadata.get("architecture") != ARCHITECTURE:
        remedy = "Use the metaclean that wrote it, or train or adapt again with this one"
        raise InputError(path, "holds a network of another design", remedy)

    def group(prefix: str) -> dict[str, np.ndarray]:
        items = file.tensors.items()
        return {key.removeprefix(prefix): value for key, value in items if key.startswith(prefix)}

    members = []
    for index in range(file.metadata["n_members"]):
        members.append(Network(len(file.metadata["head_names"])).eval())
        load_arrays(members[-1], group(f"member{index}/"))
    stored = {name: file.metadata[name] for name in _STORED_FIELDS}
    return Model(
        members, familiar=group("familiar/"), name=path.name, checksum=file.checksum, **stored
    )
