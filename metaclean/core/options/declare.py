"""How an option is declared: as a dataclass field with its help, default and check.

The field's annotation says what it takes, so that flags, Nipype traits and the docstrings'
Parameters can be made from it.
"""

import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from os import PathLike
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from metaclean.core.docstrings import add_section
from metaclean.core.errors import InputError, StrPath, with_keywords

Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=type)
Check = Callable[[Any], str | None]  # gives the remedy for a wrong value

File = Annotated[StrPath, "file"]
Image = Annotated[Any, "file", "path or image"]
Data = Annotated[Any, "file", "path, array or data frame"]
PerRun = Annotated[Any, "file for each run", "path or data in memory, or a list of them"]
Folder = Annotated[StrPath, "folder"]
FileOrFolder = Annotated[StrPath, "file or folder"]
FileOrName = Annotated[StrPath, "file or name", "path or str"]
Output = Annotated[StrPath, "output"]

_PLAIN_TYPES: dict[Any, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
}
_SELDOM_GIVEN = ("seed", "device", "nthreads", "report", "figure")


def option(
    summary: str,
    default: Any = None,
    metavar: str | None = None,
    check: Check | None = None,
    **command_line: Any,
) -> Any:
    """A keyword; ``MISSING`` as the default makes it required.

    ``command_line`` may give further ``flags``, and anything else that argparse takes.
    """
    metadata = {"help": summary, "metavar": metavar, "check": check, "command_line": command_line}
    return field(default=default, kw_only=True, metadata=metadata)


def argument(summary: str, metavar: str, default: Any = MISSING, **command_line: Any) -> Any:
    """Positional in Python; and in the command too, unless it is given ``flags``."""
    metadata = {"help": summary, "metavar": metavar, "check": None, "command_line": command_line}
    return field(default=default, kw_only=False, metadata=metadata)


def output(summary: str, metavar: str = "OUT", default: Any = MISSING) -> Any:
    return argument(summary, metavar, default, flags=["-o"])


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def between(low: float, high: float = math.inf) -> Check:
    remedy = f"Give {low:g} or more" if high == math.inf else f"Give from {low:g} to {high:g}"
    return lambda value: None if low <= value <= high else remedy


def positive(value: float) -> str | None:
    return None if 0 < value < math.inf else "Give more than 0, or leave it out"


@dataclass(frozen=True)
class Takes:
    """One value's ``kind`` (a type, or a kind of path), and how many: 1, 2 or "+" for a list."""

    kind: Any
    choices: tuple[Any, ...] | None = None
    count: int | str = 1
    in_python: str = "path"

    def __str__(self) -> str:
        """As numpydoc writes a type."""
        one = self.kind.__name__ if isinstance(self.kind, type) else self.in_python
        one = "{" + ", ".join(map(repr, self.choices)) + "}" if self.choices else one
        return {1: one, 2: f"pair of {one}", "+": f"{one}, or a list of them"}[self.count]


def takes(annotation: Any) -> Takes:
    """Read an annotation. Of a union, the first member counts."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return takes(parts[0])
    if origin in (Sequence, tuple):
        return replace(takes(parts[0]), count="+" if origin is Sequence else len(parts))
    if origin is Literal:
        return Takes(type(parts[0]), parts)
    return Takes(parts[1], None, 1, *parts[2:]) if origin is Annotated else Takes(annotation)


def checked(declared: Field, value: Any) -> Any:
    """The value as a plain Python type, or an ``InputError``. One text may stand for a list."""
    wanted, check = takes(declared.type), declared.metadata.get("check")
    if value is None and declared.default is None:
        return None

    def one(item: Any) -> Any:
        abstract, noun = _PLAIN_TYPES.get(wanted.kind, (object, ""))
        if wanted.choices and item not in wanted.choices:
            remedy: str | None = f"Give {' or '.join(map(str, wanted.choices))}"
        elif not isinstance(item, abstract):
            remedy = f"Give {noun}"
        else:
            remedy = check and check(item)  # type: ignore[assignment]
        if remedy:
            shown = f"{item:g}" if isinstance(item, float) else repr(item)
            name = declared.metadata.get("command_line", {}).get("name", flag(declared.name))
            raise InputError(name, f"got {shown}", remedy)
        return wanted.kind(item) if noun else item

    if wanted.count == 1 or hasattr(value, "shape"):
        return one(value)
    return tuple(map(one, [value] if isinstance(value, str | PathLike | numbers.Real) else value))


@dataclass(frozen=True)
class Options:
    """Checks its fields when it is made, so that a wrong option costs no work."""

    _listed_first: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for declared in fields(self):
            object.__setattr__(self, declared.name, checked(declared, getattr(self, declared.name)))

    def keywords(self, kind: type | None = None) -> dict[str, Any]:
        """The values by name: all of them, or those that ``kind`` declares too."""
        own = {declared.name for declared in fields(self)}
        return {f.name: getattr(self, f.name) for f in fields(kind or self) if f.name in own}


def in_reading_order(kind: type) -> list[Field]:
    """Arguments, what is required or ``_listed_first``, then a class's own before its bases'."""
    declared_by = (inspect.get_annotations(base) for base in kind.__mro__)
    names = [*getattr(kind, "_listed_first", ()), *(name for own in declared_by for name in own)]
    return [own for own in fields(kind) if own.kw_only is not True] + sorted(
        (own for own in fields(kind) if own.kw_only is True),
        key=lambda own: (
            own.default is not MISSING,
            own.name in _SELDOM_GIVEN,
            names.index(own.name),
        ),
    )


def add_parameters(documented: Any, options: Sequence[Field], **renamed: str) -> None:
    """Write the Parameters of a docstring from the options' help."""

    def entry(declared: Field) -> tuple[str, str, str]:
        kind, default = str(takes(declared.type)), declared.default
        if default is not MISSING:
            kind += ", optional" if default in (None, (), "") else f", default {default!r}"
        meaning = with_keywords(declared.metadata["help"], renamed)
        return renamed.get(declared.name, declared.name), kind, meaning

    add_section(documented, "Parameters", [entry(own) for own in options if own.metadata])


def with_parameters(kind: Kind) -> Kind:
    """For a public dataclass of options: describe them in its docstring."""
    add_parameters(kind, in_reading_order(kind))
    return kind


def with_options(kind: type) -> Callable[[Callable[[Any], Result]], Callable[..., Result]]:
    """Give a function of one ``kind`` object that object's fields as documented parameters."""

    def decorate(function: Callable[[Any], Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def public(*arguments: Any, **keywords: Any) -> Result:
            return function(kind(*arguments, **keywords))

        options, parameters = in_reading_order(kind), inspect.signature(kind).parameters
        plain = [
            parameters[own.name].replace(annotation=inspect.Parameter.empty) for own in options
        ]
        add_parameters(public, options)
        public.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
        return public

    return decorate


@dataclass(frozen=True)
class Threads(Options):
    nthreads: int | None = option("threads (default: the cores granted)", None, "N", between(1))


@dataclass(frozen=True)
class Seeded(Options):
    seed: int = option("random seed", 0, "N", between(0))


@dataclass(frozen=True)
class OnDevice(Options):
    device: str = option("where to compute: cpu or cuda", "cpu")
