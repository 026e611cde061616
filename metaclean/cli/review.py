from typing import Any

from metaclean.cli._options import Commands, add_command, add_output
from metaclean.cli.report import add_page_options
from metaclean.core.errors import InputError

_NOT_WITH_APPLY = ("out", "bold", "motion", "tr", "model", "head", "threshold")


def register(commands: Commands) -> None:
    parser = add_command(commands, "review", "Correct labels in a browser, and re-apply.", handle)
    add_page_options(parser)
    add_output(parser, "OUT.nii.gz", "where to clean a run that has no record of its own", False)
    add = parser.add_argument
    add("--apply", action="store_true", help="only re-apply the corrections, with no browser")
    add("--port", type=int, default=0, metavar="N", help="port on 127.0.0.1 (default: any)")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


def handle(apply: bool, **options: Any) -> None:
    from metaclean.workflows.reviewing import apply_corrections, review

    if not apply:
        review(**options)
        return
    for name in _NOT_WITH_APPLY:
        if options[name] is not None:
            raise InputError(
                f"--{name}", "--apply uses the run's recorded settings", "Leave it out"
            )
    record = apply_corrections(options["ica"], options["labels"], nthreads=options["nthreads"])
    print(f"Corrected components: {record['corrected_components']}")
    print(
        f"Removed {len(record['noise_components'])} of {record['components']} components "
        f"and {record['variance_removed']:.1%} of the variance"
    )
