"""Options that ``train`` and ``evaluate`` share."""

import argparse
from pathlib import Path
from typing import Any

from metaclean.cli._options import add_shared

_SETTINGS = {
    "steps": "steps of stage A",
    "cycles": "alternations of stages B and C",
    "batch_maps": "components with maps in a batch",
    "batch_series": "bare time courses in a batch",
}


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "manifests", type=Path, nargs="+", metavar="MANIFEST", help="or labelled .ica folders"
    )
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="what the manifests' paths are relative to"
    )
    for name, summary in _SETTINGS.items():
        parser.add_argument("--" + name.replace("_", "-"), type=int, metavar="N", help=summary)
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="networks to train at once"
    )
    parser.add_argument(
        "-w", "--work-dir", type=Path, metavar="DIR", help="for the cache and the checkpoints"
    )
    add_shared(parser, "--device", "--nthreads")


def with_settings(options: dict[str, Any]) -> dict[str, Any]:
    from metaclean.training.stages import Settings

    given = {name: options[name] for name in _SETTINGS if options[name] is not None}
    rest = {name: value for name, value in options.items() if name not in _SETTINGS}
    return {**rest, "settings": Settings(**given)}
