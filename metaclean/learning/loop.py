"""A seeded, resumable training loop with progress."""

import time
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import torch

from metaclean.core.errors import InputError, refuse_negative
from metaclean.core.runtime import progress

CHECKPOINT_SECONDS = 30.0


def resolve_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError("--device", f"got {name!r}", "Give cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        remedy = "Use --device=cpu, or install a CUDA build of torch"
        raise InputError("--device", f"torch sees no GPU {name!r}", remedy)
    return device


def seed_everything(*keys: int) -> np.random.Generator:
    """Seed torch from ``keys`` and return a numpy generator seeded from them too."""
    refuse_negative("--seed", min(keys))
    rng = np.random.default_rng(keys)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


def state_arrays(module: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_arrays(module: torch.nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


class Checkpoint(Protocol):
    """Where a loop saves itself."""

    def save(self, step: int, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Keep the state after ``step`` steps."""

    def restore(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the saved state, if there is one, and return the number of steps done."""


def training_steps(
    description: str,
    n_steps: int,
    seed: int,
    module: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    checkpoint: Checkpoint | None = None,
) -> Iterator[tuple[int, np.random.Generator]]:
    """Yield each step that is still to do, with its random generator.

    Every step is seeded afresh, so a resumed run repeats an unbroken one, provided that the
    learning rate is a function of the step.
    """
    first = checkpoint.restore(module, optimizer) if checkpoint else 0
    saved_at = time.monotonic()
    for step in progress(range(first, n_steps), description):
        yield step, seed_everything(seed, step)
        if checkpoint and (step + 1 == n_steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            checkpoint.save(step + 1, module, optimizer)
            saved_at = time.monotonic()


def set_cosine_rate(
    optimizer: torch.optim.Optimizer, peak: float, step: int, n_steps: int, warm_up: float = 0.05
) -> None:
    """Rise linearly to ``peak`` over the ``warm_up`` share of the steps, then fall as a cosine."""
    rise = min(1.0, (step + 1) / max(1.0, warm_up * n_steps))
    for group in optimizer.param_groups:
        group["lr"] = peak * rise * (1 + float(np.cos(np.pi * step / n_steps))) / 2
