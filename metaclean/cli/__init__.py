"""The ``metaclean`` command.

Each public module here has commands, which ``_GROUPS`` lists. Its ``register`` adds parsers whose
``handler`` default takes the parsed options as keywords, and may return an exit status.
Handlers import what they need, so that ``--help`` stays instant.
"""

import argparse
import gc
import importlib
import logging
import pkgutil
import signal
import sys
from collections.abc import Sequence

from metaclean import __version__
from metaclean.core.container import require_lasting
from metaclean.core.errors import InputError, naming_flags
from metaclean.core.runtime import log

_GROUPS = {
    "Clean": ("run", "bids", "fix"),
    "Check and correct": ("review", "report"),
    "Try it on simulated data": ("demo", "example"),
    "Clean step by step": ("ica", "label", "clean"),
    "Your own classifier": ("adapt", "evaluate", "train"),
    "Connectomes": (
        *("connectome", "compare", "fingerprint", "dynamic"),
        *("embed", "fnirs", "fetch-atlas"),
    ),
}
_DESCRIPTION = """Remove noise from fMRI with ICA. To clean one run:

  metaclean run bold.nii.gz -o out"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="metaclean",
        usage="metaclean COMMAND ...",
        epilog="metaclean COMMAND --help lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"metaclean {__version__}")
    commands = parser.add_subparsers(
        prog="metaclean", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").register(commands)
    groups = (
        f"{title}:" + "".join(f"\n  {own:13}{commands.choices[own].description}" for own in names)
        for title, names in _GROUPS.items()
    )
    parser.description = "\n\n".join([_DESCRIPTION, *groups])
    return parser


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


class _EachWarningOnce(logging.Filter):
    """Several steps of a command may read the same doubtful file."""

    def __init__(self) -> None:
        self.said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.levelno != logging.WARNING or record.getMessage() not in self.said
        self.said.add(record.getMessage())
        return is_new


@naming_flags()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    options = vars(build_parser().parse_args(arguments))
    messages = logging.StreamHandler(sys.stderr)
    messages.setFormatter(_Formatter())
    messages.addFilter(_EachWarningOnce())
    level = log.level
    log.addHandler(messages)
    log.setLevel(logging.WARNING if options.pop("quiet", False) else logging.INFO)
    try:
        if options.get("out"):
            require_lasting(options["out"])
        return options.pop("handler")(**options) or 0
    except (InputError, OSError) as error:
        log.error("%s", error)
        return 1
    except MemoryError:
        log.error("out of memory. Ask for more, or use a tighter mask.")
        return 1
    except KeyboardInterrupt:
        log.error("interrupted.")
        return 130
    finally:
        log.removeHandler(messages)
        log.setLevel(level)


def console() -> None:
    # Schedulers end a job with SIGTERM; exiting by an exception removes its partial files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = main()
    gc.freeze()  # a last collection of torch's objects would only delay the exit
    sys.exit(status)
