"""Joining the modules in static/ into one script or style sheet, since a page is one file."""

import re
from pathlib import Path

_STATIC = Path(__file__).parent / "static"
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)


def joined_script(*entries: str) -> str:
    """Each module keeps its own scope, and comes after those that it imports.

    Modules may use ``import { a, b } from "./x.js"``, and ``export`` before a declaration.
    """
    done: dict[str, str] = {}

    def add(name: str) -> None:
        if name in done:
            return
        text = (_STATIC / f"{name}.js").read_text(encoding="utf-8")
        for _, needed in _IMPORT.findall(text):
            add(needed)
        exported = ", ".join(own for _, own in _EXPORT.findall(text))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', text))
        done[name] = (
            f'modules["{name}"] = await (async () => {{\n{body}return {{ {exported} }};\n}})();'
        )

    for entry in entries:
        add(entry)
    return "\n".join(["const modules = {};", *done.values()])


def joined_style(name: str) -> str:
    text = (_STATIC / f"{name}.css").read_text(encoding="utf-8")
    return re.sub(r'@import "([\w-]+)\.css";', lambda found: joined_style(found[1]), text)
