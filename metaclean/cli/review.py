"""The commands that show a run's components, and take corrections."""

from typing import Any

import metaclean
from metaclean.cli._flags import Commands, add_command, calling
from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag
from metaclean.core.options.review import ReportOptions, ReviewOptions
from metaclean.core.runtime import log

_NOT_WITH_APPLY = ("out", "bold", "motion", "tr", "model", "head", "threshold")


def register(commands: Commands) -> None:
    summary = "Write the HTML report of an ICA folder, or of a study."
    add_command(
        commands, "report", summary, ReportOptions, calling("write_report", "Wrote {}".format)
    )
    summary = "Correct a study's or a run's labels in a browser, and clean again."
    add_command(commands, "review", summary, ReviewOptions, _review).add_argument(
        "--apply", action="store_true", help="only re-apply the corrections, with no browser"
    )


def _review(apply: bool, **given: Any) -> int:
    if not apply:
        metaclean.review(**given)
        return 0
    from metaclean.layouts.study import is_one_run

    for name in _NOT_WITH_APPLY:
        if name in given:
            raise InputError(flag(name), "--apply uses the run's recorded settings", "Leave it out")
    folders, nthreads = given["ica"], given.get("nthreads")
    if len(folders) == 1 and (is_one_run(folders[0]) or "labels" in given):
        record = metaclean.apply_corrections(folders[0], given.get("labels"), nthreads=nthreads)
        print(f"Corrected components: {record['corrected_components']}")
        print(
            f"Removed {len(record['noise_components'])} of {record['components']} components "
            f"and {record['variance_removed']:.1%} of the variance"
        )
        return 0
    if "labels" in given:
        raise InputError("--labels", "it is for one run", "Give that run's .ica folder")
    outcomes = metaclean.apply_study(folders, nthreads=nthreads)
    failures = {name: cause for name, cause in outcomes.items() if cause}
    for name, cause in failures.items():
        log.error("%s: %s", name, cause)
    print(f"Cleaned {len(outcomes) - len(failures)} of {len(outcomes)} runs with new corrections")
    return 1 if failures else 0
