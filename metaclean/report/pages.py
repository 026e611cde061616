"""Filling templates. Styles and scripts are inlined, so that a page is one file."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from metaclean import __version__

_HERE = Path(__file__).parent


def _figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec).replace("-", "\N{MINUS SIGN}")


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "sentence": _sentence}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(page: str, scripts: Sequence[str], **values: Any) -> str:
    """The page's policy lets only these ``scripts`` run, and nothing load from elsewhere."""

    def joined(names: Sequence[str]) -> str:
        return "\n".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names)

    script = joined([f"{name}.js" for name in scripts])
    text = (
        _environment()
        .get_template(f"{page}.html")
        .render(
            style=joined(["base.css", f"{page}.css"]),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
            **values,
        )
    )
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode
