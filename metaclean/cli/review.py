"""The commands that show a run's components, and take corrections."""

from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag
from metaclean.core.options.review import ReportOptions, ReviewOptions

_NOT_WITH_APPLY = ("out", "bold", "motion", "tr", "model", "head", "threshold")


def register(commands: Commands) -> None:
    summary = "Write the HTML report of an ICA folder."
    add_command(
        commands, "report", summary, ReportOptions, calling("write_report", "Wrote {}".format)
    )
    summary = "Correct labels in a browser, and re-apply."
    add_command(commands, "review", summary, ReviewOptions, _review).add_argument(
        "--apply", action="store_true", help="only re-apply the corrections, with no browser"
    )


def _review(apply: bool, **given: Any) -> None:
    if not apply:
        metaclean.review(**given)
        return
    for name in _NOT_WITH_APPLY:
        if name in given:
            raise InputError(flag(name), "--apply uses the run's recorded settings", "Leave it out")
    record = metaclean.apply_corrections(
        given["ica"], given.get("labels"), nthreads=given.get("nthreads")
    )
    print(f"Corrected components: {record['corrected_components']}")
    print(
        f"Removed {len(record['noise_components'])} of {record['components']} components "
        f"and {record['variance_removed']:.1%} of the variance"
    )
