"""``metaclean embed``."""

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from metaclean import encoders
from metaclean.cli._cohort_options import COHORT_HELP, add_atlas_label
from metaclean.cli._options import Commands, add_command, add_output, add_shared
from metaclean.encoders.settings import CONTROLS, METHODS, PRESETS, SCHEMES, flag


def register(commands: Commands) -> None:
    summary = "Train and use learned connectomes: VarCoNet and HFMCA."
    parser = commands.add_parser("embed", help=summary, description=summary)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    fit = _add_action(actions, "fit", "train an encoder on a cohort's runs")
    add_output(fit, "MODEL", "model file to write")
    fit.add_argument("--label", metavar="COLUMN", help="then fine-tune it to predict this column")
    _add_encoder(fit, "fine-tune this model, in place of training one")

    apply = _add_action(actions, "apply", "write each run's features")
    add_output(apply, "OUT", "folder for embeddings.npy and runs.tsv")
    apply.add_argument("--model", type=Path, required=True, help="from `embed fit`")

    _add_evaluate(_add_action(actions, "evaluate", "score identification by duration, and ICC"))

    tune = _add_action(actions, "tune", "search VarCoNet's settings for the best identification")
    add_output(tune, "OUT", "folder for the trials and the best model")
    tune.add_argument("--trials", type=int, metavar="N", help="settings to try (default: 20)")
    _add_settings(tune, ["varconet"])

    _add_probe(_add_action(actions, "probe", "cross-validate a classifier of a phenotype"))


def run(action: str, **options: Any) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    getattr(encoders, f"{action}_encoder")(**given)


def _add_action(actions: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser = add_command(actions, name, summary, partial(run, name))
    parser.add_argument("table", type=Path, metavar="TABLE", help=COHORT_HELP)
    add_atlas_label(parser)
    add_shared(parser, "--device", "--nthreads")
    return parser


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "OUT", "folder for summary.json, tables and figures")
    add = parser.add_argument
    add("--model", type=Path, required=True, help="from `embed fit`")
    durations = "window lengths (default: those of 120 300 480 that fit every run)"
    add("--seconds", type=float, nargs="+", metavar="S", help=durations)
    add("--windows", type=int, metavar="N", help="windows of each length in a run (default: 10)")
    add("--runs", nargs="+", metavar="RUN", help="use only these runs")


def _add_probe(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "OUT", "folder for summary.json, tables and figures")
    add = parser.add_argument
    add("--label", required=True, metavar="COLUMN", help="the table's column to predict")
    add("--positive", metavar="CLASS", help="the class that F1 and the connections are about")
    add("--site", metavar="COLUMN", help="each run's site (default: site, if there is one)")
    add("--schemes", nargs="+", choices=SCHEMES, help="how to hold people out (default: both)")
    add("--folds", type=int, metavar="K", help="folds of k-fold (default: 5)")
    add("--repeats", type=int, metavar="N", help="repeats of k-fold (default: 2)")
    add("--controls", nargs="+", choices=CONTROLS, help="also score the encoder in these forms")
    _add_encoder(parser, "probe this model, in place of training one in every split")


def _add_encoder(parser: argparse.ArgumentParser, model_help: str) -> None:
    parser.add_argument("--method", choices=list(METHODS), help="default: varconet")
    parser.add_argument("--model", type=Path, help=model_help)
    parser.add_argument("--tuned", type=Path, metavar="DIR", help="use `embed tune`'s settings")
    _add_settings(parser, list(METHODS))


def _add_settings(parser: argparse.ArgumentParser, methods: list[str]) -> None:
    add_shared(parser, "--seed")
    group = parser.add_argument_group("settings", "Each overrides the preset.")
    group.add_argument("--preset", choices=list(PRESETS), help="paper: the published sizes")
    owners: dict[str, dict[str, Any]] = {}
    for method in methods:
        for setting in fields(METHODS[method]):
            owners.setdefault(setting.name, {})[method] = setting
    for name, by_method in owners.items():
        setting = next(iter(by_method.values()))
        defaults = ", ".join(f"{method}: {own.default}" for method, own in by_method.items())
        choices = setting.metadata["allowed"] if setting.type is str else None
        group.add_argument(
            flag(name),
            type=setting.type,
            choices=choices,
            metavar=None if choices else "N" if setting.type is int else "X",
            help=f"{setting.metadata['help']} ({defaults})",
        )
