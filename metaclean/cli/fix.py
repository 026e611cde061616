from pathlib import Path
from typing import Any

from metaclean.cli._options import Commands, add_output, add_shared
from metaclean.core.errors import InputError

_SUMMARY = "Label and clean a FEAT folder, with FIX's flags and file names."


def register(commands: Commands) -> None:
    # To FIX, -h is the high-pass: a script that kept it must not print help and carry on.
    parser = commands.add_parser("fix", help=_SUMMARY, description=_SUMMARY, add_help=False)
    parser.set_defaults(handler=handle)
    parser.add_argument("--help", action="help", help="show this help message and exit")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.add_argument("feat", type=Path, nargs="?", metavar="DIR", help="a FEAT folder")
    stage = parser.add_mutually_exclusive_group()
    stage.add_argument("-c", "--classify", action="store_true", help="only write the labels")
    stage.add_argument("-a", "--apply", type=Path, metavar="LABELS", help="only clean, with these")
    add_shared(parser, "--model", "--head", "--threshold")
    parser.add_argument("-m", "--motion", action="store_true", help="remove 24 motion regressors")
    parser.add_argument(
        "-h",
        "--highpass",
        type=float,
        metavar="S",
        help="filter those as the data was: 0 detrends, -1 is none (default: from design.fsf)",
    )
    parser.add_argument("-A", "--aggressive", action="store_true", help="remove shared variance")
    parser.add_argument(
        "-x",
        "--confounds",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="remove these columns too; may be repeated",
    )
    add_output(parser, "OUT", "write here, not into the FEAT folder", required=False)
    parser.add_argument("--overwrite", action="store_true", help="replace FIX's own cleaned run")
    add_shared(parser, "--tr", "--seed", "--nthreads")


def handle(feat: Path | None, classify: bool, apply: Path | None, **options: Any) -> None:
    from metaclean.workflows.fix import fix, fix_apply, fix_classify
    from metaclean.workflows.labelling import summarise

    labelling = {name: options.pop(name) for name in ("model", "head", "threshold", "seed")}
    if apply:
        cleaned = fix_apply(apply, feat, **options)
    elif feat is None:
        raise InputError("DIR", "it is missing", "Give a FEAT folder, or -a with a label file")
    elif classify:
        shared = {name: options[name] for name in ("out", "tr", "nthreads")}
        labelled = fix_classify(feat, **labelling, **shared)
        print(f"{summarise(labelled.labels)}\nWrote {labelled.labels_file}")
        return
    else:
        labelled, cleaned = fix(feat, **labelling, **options)
        print(f"{summarise(labelled.labels)}\nWrote {labelled.labels_file}")
    print(f"Removed {cleaned.variance_removed:.1%} of the variance\nWrote {cleaned.out_file}")
