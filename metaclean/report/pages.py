"""Filling templates. Styles and scripts are inlined, so that a page is one file."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from metaclean import __version__
from metaclean.report.scripts import joined_script, joined_style

_HERE = Path(__file__).parent


def figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec).replace("-", "\N{MINUS SIGN}")


def sentence(text: str) -> str:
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
    environment.filters |= {"figure": figure, "sentence": sentence}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(page: str, scripts: Sequence[str], **values: Any) -> str:
    """The page's policy lets only these ``scripts`` run, and nothing load from elsewhere."""
    script = joined_script(*scripts)
    text = (
        _environment()
        .get_template(f"{page}.html")
        .render(
            style=joined_style("base") + joined_style(page),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
            **values,
        )
    )
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode
