"""The one error that users are meant to read."""

from os import PathLike

StrPath = str | PathLike[str]


class InputError(ValueError):
    """Bad input: which file or option, what is wrong with it, and what to do."""

    def __init__(self, subject: StrPath, cause: str, remedy: str) -> None:
        super().__init__(str(subject), cause, remedy)
        self.subject, self.cause, self.remedy = str(subject), cause, remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}."


def refuse_negative(option: str, value: int | None) -> None:
    if value is not None and value < 0:
        raise InputError(option, f"got {value}", "Give 0 or more")
