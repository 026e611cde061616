"""``metaclean fix``"""

from pathlib import Path
from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command
from metaclean.core.errors import InputError
from metaclean.core.options.fix import FixApplyOptions, FixClassifyOptions, FixOptions


def register(commands: Commands) -> None:
    summary = "Label and clean a FEAT folder, with FIX's flags and file names."
    # To FIX, -h is the high-pass: a script that kept it must not print help and carry on.
    parser = add_command(commands, "fix", summary, FixOptions, handle, add_help=False)
    parser.add_argument("--help", action="help", help="show this help message and exit")
    stage = parser.add_mutually_exclusive_group()
    stage.add_argument("-c", "--classify", action="store_true", help="only write the labels")
    stage.add_argument("-a", "--apply", type=Path, metavar="LABELS", help="only clean, with these")


def handle(classify: bool, apply: Path | None, **given: Any) -> None:
    options, labelled, cleaned = FixOptions(**given), None, None
    if apply:
        cleaned = metaclean.fix_apply(apply, **options.keywords(FixApplyOptions))
    elif options.feat is None:
        raise InputError("DIR", "it is missing", "Give a FEAT folder, or -a with a label file")
    elif classify:
        labelled = metaclean.fix_classify(**options.keywords(FixClassifyOptions))
    else:
        labelled, cleaned = metaclean.fix(**given)
    if labelled:
        print(f"{labelled.labels}\nWrote {labelled.labels_file}")
    if cleaned:
        print(f"Removed {cleaned.variance_removed:.1%} of the variance\nWrote {cleaned.out_file}")
