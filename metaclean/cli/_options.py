"""Options that several commands share, each defined once."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_SHARED: dict[str, dict[str, Any]] = {
    "--mask": {"type": Path, "metavar": "M", "help": "brain mask on the run's grid"},
    "--tr": {
        "type": float,
        "metavar": "S",
        "help": "repetition time in seconds (default: from the sidecar, then the header)",
    },
    "--dummy-scans": {
        "type": int,
        "metavar": "N",
        "help": "leading volumes to keep out of the fit (default: from fMRIPrep's confounds)",
    },
    "--dim": {
        "type": int,
        "default": 0,
        "metavar": "N",
        "help": "number of components; -N caps the automatic choice (default: at most 200)",
    },
    "--engine": {
        "choices": ["builtin", "fsl"],
        "default": "builtin",
        "help": "fsl calls an installed MELODIC (default: builtin)",
    },
    "--model": {"type": Path, "metavar": "F", "help": "model file (default: the shipped one)"},
    "--head": {"metavar": "NAME", "help": "the model's classifier to use (default: its own)"},
    "--threshold": {
        "type": float,
        "metavar": "0-100",
        "help": "remove components whose signal probability is below this percentage, as FIX does",
    },
    "--mode": {
        "choices": ["soft", "aggressive"],
        "default": "soft",
        "help": "soft keeps the variance that noise shares with signal (default: soft)",
    },
    "--motion": {"type": Path, "metavar": "FILE", "help": "also remove 24 motion regressors"},
    "--highpass": {"type": float, "metavar": "S", "help": "also remove drifts slower than S s"},
    "--seed": {"type": int, "default": 0, "metavar": "N", "help": "random seed (default: 0)"},
    "--nthreads": {"type": int, "metavar": "N", "help": "default: the cores granted to the job"},
    "--device": {"default": "cpu", "help": "cpu or cuda (default: cpu)"},
}


def add_command(
    commands: Commands, name: str, summary: str, handler: Callable[..., int | None]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.set_defaults(handler=handler)
    return parser


def add_shared(parser: argparse.ArgumentParser, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag])


def add_output(
    parser: argparse.ArgumentParser, metavar: str, summary: str, required: bool = True
) -> None:
    parser.add_argument("-o", "--out", type=Path, required=required, metavar=metavar, help=summary)
