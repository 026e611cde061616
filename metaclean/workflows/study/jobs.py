"""Long work behind the study's page, which asks how far it has got."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.report.server import describe_error
from metaclean.workflows.run_states import StudyRun


class Job:
    """Runs ``work(job)`` in a thread. What that returns is the ``result`` in its ``status``."""

    def __init__(self, kind: str, work: Callable[["Job"], dict[str, Any]]) -> None:
        self.status: dict[str, Any] = {"kind": kind, "isRunning": True, "step": "", "failures": []}
        self.is_stopped = False
        self._thread = threading.Thread(target=self._run, args=[work])
        self._thread.start()

    def _run(self, work: Callable[["Job"], dict[str, Any]]) -> None:
        try:
            outcome = {"result": work(self)}
        except Exception as error:
            outcome = {"error": describe_error(error)}  # type: ignore[dict-item]
        self._update(**outcome, isRunning=False, isStopped=self.is_stopped)

    def _update(self, **fields: Any) -> None:
        self.status = self.status | fields  # a new one, as another thread may be reading the last

    def announce(self, step: str) -> None:
        self._update(step=step, total=None)

    def over(self, runs: Sequence[StudyRun], step: str) -> Iterator[StudyRun]:
        """Count the runs off, until the job is stopped."""
        for done, run in enumerate(runs):
            if self.is_stopped:
                return
            self._update(step=f"{step} {run.summary.name}", done=done, total=len(runs))
            yield run

    @contextmanager
    def attempt(self, run: StudyRun) -> Iterator[None]:
        """One run's failure is listed, and harms no other."""
        try:
            yield
        except Exception as error:
            failure = {"name": run.summary.name, "cause": describe_error(error)}
            self._update(failures=[*self.status["failures"], failure])

    def stop(self) -> None:
        """The run in hand is finished first."""
        self.is_stopped = True

    def wait(self) -> None:
        if self._thread.is_alive():
            log.info("Finishing the work in hand")
        self._thread.join()

    def require_finished(self) -> None:
        if self.status["isRunning"]:
            raise InputError(
                "the study", "other work on it is under way", "Wait for it, or stop it"
            )
