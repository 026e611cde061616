"""A trained classifier."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metaclean.classify.network import Network
from metaclean.core.errors import InputError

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

    @property
    def architecture(self) -> int:
        return self.members[0].architecture

    def head_index(self, head: str | None) -> int:
        if (head or self.default_head) not in self.head_names:
            remedy = f"Give one of {', '.join(self.head_names)}"
            raise InputError("--head", f"{self.name} has no classifier {head!r}", remedy)
        return self.head_names.index(head or self.default_head)
