"""The one error that users are meant to read.

Messages name an option by its flag: ``--tr``, ``--dim 30``, ``--kind=tangent``. Outside the command
that becomes the keyword. Text in backticks, such as a command to type, always stays as it is.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import ClassVar

StrPath = str | PathLike[str]

_FLAG = re.compile(
    r"`[^`]*`|(?<![^ (])(?P<flag>--[a-z][a-z-]*|-[oh])(?:=(?P<word>\w+)| (?P<number>-?\d+))?"
    r"(?=$|[ ,:;)])"
)
_KEYWORDS = {
    "-o": "out",
    "-h": "highpass",
    "--bids-filter-file": "filter_file",
    "--mem-mb": "mem_gb",
    "--pair": "pairs",
    "--participant-label": "participants",
    "--run-fmriprep": "fmriprep",
    "--target": "targets",
    "--task-id": "tasks",
}


def with_keywords(text: str, renamed: Mapping[str, str] | None = None) -> str:
    """``text`` with each flag as its Python keyword, in backticks."""

    def keyword(found: re.Match[str]) -> str:
        if not (flag := found["flag"]):
            return found[0]
        name = _KEYWORDS.get(flag, flag[2:].replace("-", "_"))
        name, value = (renamed or {}).get(name, name), found["number"]
        value = f'"{found["word"]}"' if found["word"] else value
        return f"`{name}={value}`" if value else f"`{name}`"

    return _FLAG.sub(keyword, text)


class InputError(ValueError):
    """Bad input: which file or option, what is wrong with it, and what to do.

    Parameters
    ----------
    subject : str or path
        The file or option.
    cause : str
        What is wrong with it.
    remedy : str
        What to do.

    Attributes
    ----------
    subject, cause, remedy : str
        The three parts of the message.

    Examples
    --------
    >>> try:
    ...     metaclean.run("bold.nii.gz", "out", tr=2000)
    ... except metaclean.InputError as error:
    ...     print(error)
    tr: got 2000. Give it in seconds, between 0.02 and 30.
    """

    _names_flags: ClassVar[bool] = False

    def __init__(self, subject: StrPath, cause: str, remedy: str) -> None:
        super().__init__(str(subject), cause, remedy)
        self._renamed: Mapping[str, str] = {}

    def _for_caller(self, text: str) -> str:
        return text if self._names_flags else with_keywords(text, self._renamed)

    @property
    def subject(self) -> str:
        text = self.args[0]
        is_flag = text.startswith("-") and _FLAG.fullmatch(text)
        return self._for_caller(text).strip("`") if is_flag else text

    @property
    def cause(self) -> str:
        return self._for_caller(self.args[1])

    @property
    def remedy(self) -> str:
        return self._for_caller(self.args[2])

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}."


@contextmanager
def naming_flags() -> Iterator[None]:
    """Errors name flags meanwhile, in every thread: the reader is at the command line."""
    before, InputError._names_flags = InputError._names_flags, True
    try:
        yield
    finally:
        InputError._names_flags = before


@contextmanager
def naming_keywords(**renamed: str) -> Iterator[None]:
    """For a caller whose keywords differ from the flags, as in ``tr="t_r"``."""
    try:
        yield
    except InputError as error:
        error._renamed = renamed
        raise


def refuse_negative(option: str, value: int | None) -> None:
    if value is not None and value < 0:
        raise InputError(option, f"got {value}", "Give 0 or more")
