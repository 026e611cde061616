"""Generated sections of numpydoc docstrings."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

_ORDER = ["Parameters", "Returns", "Attributes", "Raises", "See Also", "Notes", "Examples"]


def add_section(documented: Any, title: str, entries: Iterable[tuple[str, str, str]]) -> None:
    """Add entries of name, type and meaning to a section, after any that are written there."""
    text = inspect.cleandoc(documented.__doc__ or "")
    summary, *rest = re.split(r"\n+^([A-Z][A-Za-z ]+)\n-{3,}\n", text, flags=re.MULTILINE)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    lines = [f"{name} : {kind}\n    {_sentence(meaning)}" for name, kind, meaning in entries]
    sections[title] = "\n".join(filter(None, [sections.get(title), *lines]))
    written = (
        f"{own}\n{'-' * len(own)}\n{sections[own]}"
        for own in sorted(sections, key=_ORDER.index)
        if sections[own]
    )
    documented.__doc__ = "\n\n".join([summary, *written])


def _sentence(text: str) -> str:
    """A line of ``--help`` as reStructuredText."""
    text = re.sub(r"(?<!`)`([^`]+)`(?!`)", r"``\1``", text)
    return (text[:1].upper() + text[1:] if re.match(r"[a-z-]+\b", text) else text).rstrip(".") + "."
