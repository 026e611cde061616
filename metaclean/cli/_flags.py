"""Commands and their flags, made from the option dataclasses."""

import argparse
from collections.abc import Callable
from dataclasses import MISSING, Field
from pathlib import Path
from typing import Any, TypeAlias

import metaclean
from metaclean.core.options.declare import flag, in_reading_order, takes

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[..., int | None]


def add_command(
    commands: Commands, name: str, summary: str, kind: type, handler: Handler, **parser_options: Any
) -> argparse.ArgumentParser:
    """``handler`` gets the options of ``kind`` that were given, as keywords."""
    parser = commands.add_parser(name, help=summary, description=summary, **parser_options)
    parser.set_defaults(handler=handler)
    for declared in in_reading_order(kind):
        add_flag(parser, declared)
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def calling(function: str, describe: Callable[[Any], str] | None = None) -> Handler:
    """A handler that calls ``metaclean.<function>``, and prints ``describe`` of its result."""

    def handle(**options: Any) -> None:
        result = getattr(metaclean, function)(**options)
        if describe:
            print(describe(result))

    return handle


def add_flag(
    parser: Any, declared: Field, with_underscores: bool = False, **overrides: Any
) -> None:
    wanted, default = takes(declared.type), declared.default
    is_path = isinstance(wanted.kind, str)
    shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
    is_shown = shown not in (MISSING, None, "") and wanted.kind is not bool
    options: dict[str, Any] = {
        "help": declared.metadata["help"] + f" (default: {shown})" * is_shown,
        "default": argparse.SUPPRESS,
    }
    if wanted.kind is bool:
        options["action"] = argparse.BooleanOptionalAction if default else "store_true"
    else:
        options["type"] = str if wanted.kind == "file or name" else Path if is_path else wanted.kind
        options |= {"choices": wanted.choices, "metavar": declared.metadata["metavar"]}
        options |= {} if wanted.count == 1 else {"nargs": wanted.count}
    options |= declared.metadata["command_line"] | overrides
    options["help"] = options["help"].replace("%", "%%")
    if not declared.kw_only and "flags" not in options:
        options["default"] = None  # argparse would take any other for the path itself
        parser.add_argument(declared.name, **options)
        return
    names = [*options.pop("flags", []), options.pop("name", flag(declared.name))]
    options = {"dest": declared.name, "required": default is MISSING, **options}
    if wanted.count == "+":
        options.setdefault("action", "extend")
    parser.add_argument(*names, **options)
    # NiPreps' spelling with underscores works too. As a second flag it would spoil abbreviations.
    spelled = [f"--{name[2:].replace('-', '_')}" for name in names if "-" in name[2:]]
    if spelled and with_underscores:
        parser.add_argument(*spelled, **options | {"help": argparse.SUPPRESS, "required": False})
