"""The file from which an interrupted training resumes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from metaclean.core.runtime import log
from metaclean.io.model_file import read_model, write_model
from metaclean.learning.loop import load_arrays, state_arrays


@dataclass(frozen=True)
class CheckpointFile:
    """One that was written under other ``settings`` is not resumed."""

    path: Path
    settings: Mapping[str, Any]

    @property
    def key(self) -> str:
        text = json.dumps(self.settings, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()

    def save(self, step: int, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        tensors = {f"module/{name}": value for name, value in state_arrays(module).items()}
        for index, state in optimizer.state_dict()["state"].items():
            for name, value in state.items():
                tensors[f"optimizer/{index}/{name}"] = value.cpu().numpy()
        write_model(self.path, "checkpoint", tensors, {"step": step, "key": self.key})

    def restore(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
        if not self.path.exists():
            return 0
        saved = read_model(self.path, "checkpoint")
        if saved.metadata["key"] != self.key:
            log.info("%s is from other data or settings: starting again", self.path)
            return 0
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in saved.under("optimizer/").items():
            index, name = key.split("/")
            state.setdefault(int(index), {})[name] = torch.tensor(value)
        load_arrays(module, saved.under("module/"))
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        log.info("Resuming from step %d", saved.metadata["step"])
        return int(saved.metadata["step"])
