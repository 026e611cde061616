"""What the served pages can do to a study. One run alone is a study without a table."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag
from metaclean.core.options.denoising import ThresholdChoice
from metaclean.core.options.review import OF_ONE_RUN, PageOptions, ReviewOptions
from metaclean.layouts.study import common_folder, find_places, is_one_run
from metaclean.report.pages import render
from metaclean.report.server import Action, Page
from metaclean.workflows.group_report import render_group
from metaclean.workflows.run_states import StudyRun, read_run, read_study
from metaclean.workflows.study.jobs import Job
from metaclean.workflows.study.run_session import Request, RunSession

if TYPE_CHECKING:
    from metaclean.workflows.study.adapting import Proposal

_RUNS_IN_MEMORY = 4


class StudySession:
    def __init__(self, options: ReviewOptions) -> None:
        self.options, self.paths = options, options.ica
        self.is_study = len(self.paths) > 1 or not is_one_run(self.paths[0])
        self.job: Job | None = None
        self._proposal: Proposal | None = None
        self._sessions: dict[str, RunSession] = {}  # the most recently used comes last
        self._lock = threading.Lock()
        places = find_places(self.paths)
        self.root = common_folder(self.paths)
        self._places = {StudyRun.key_of(place.ica_dir): place for place in places}
        if not self.is_study:
            self._run_page({"run": next(iter(self._places))})  # bad input stops the command
            return
        for name in OF_ONE_RUN:
            if getattr(options, name) is not None:
                raise InputError(flag(name), "it is for one run", "Give that run's .ica folder")
        if not places and not self._read():
            remedy = "Give the output of metaclean run or bids, or MELODIC folders"
            raise InputError(self.paths[0], "holds no run", remedy)
        if options.model or options.head:
            from metaclean.workflows.labelling import load_classifier

            load_classifier(options.model, options.head)

    @property
    def pages(self) -> dict[str, Page]:
        if not self.is_study:
            return {"": lambda _: self._run_page({"run": next(iter(self._places))})}
        return {"": self._table_page, "run": self._run_page, "queue": self._queue_page}

    @property
    def actions(self) -> dict[str, Action]:
        def on_run(method: Callable[[RunSession, Request], Request]) -> Action:
            return lambda request: method(self._session(request.get("run")), request)

        of_a_run = {
            "prepare": RunSession.prepare,
            "component": RunSession.component,
            "voxel": RunSession.voxel,
            "draft": RunSession.keep_draft,
            "read": RunSession.read_file,
            "save": RunSession.save,
            "apply": RunSession.apply,
        }
        of_the_study = {
            "job": lambda _: self.job.status if self.job else {},
            "dismiss": self._dismiss,
            "apply-saved": self._apply_saved,
            "adapt": self._adapt,
            "accept": self._accept,
        }
        actions = {name: on_run(method) for name, method in of_a_run.items()}
        return actions | (of_the_study if self.is_study else {})

    def close(self) -> None:
        if self.job:
            self.job.stop()
            self.job.wait()

    def _read(self) -> list[StudyRun]:
        runs = read_study(self.paths)
        self._places = {run.key: run.place for run in runs if run.place}
        return runs

    def _session(self, key: Any) -> RunSession:
        if not (place := self._places.get(key := str(key))):
            raise InputError(self.root, "this run is not in it any more", "Go back to all runs")
        with self._lock:
            if not (session := self._sessions.pop(key, None)):
                keywords: dict[str, Any] = self.options.keywords(PageOptions)
                keywords["ica"] = place.ica_dir
                out = Path(self.options.out) if self.options.out else None
                session = RunSession(place, PageOptions(**keywords), out)
            session.place, self._sessions[key] = place, session
            for idle in list(self._sessions.values())[:-_RUNS_IN_MEMORY]:
                idle.close()
        return session

    def _table_page(self, _query: Request) -> str:
        return render_group(self._read(), self.root, is_served=True)

    def _run_page(self, query: Request) -> str:
        key, study = str(query.get("run")), {"key": StudyRun.key_of(self.root)}
        return self._session(key).page(key, study if self.is_study else None)

    def _queue_page(self, _query: Request) -> str:
        from metaclean.workflows.study.queue import build_queue

        return render("queue", ["queue"], data=build_queue(self._read()))

    def _start(self, kind: str, work: Callable[[Job], dict[str, Any]]) -> Request:
        with self._lock:
            if self.job:
                self.job.require_finished()
            self.job = Job(kind, work)
            return self.job.status

    def _dismiss(self, _request: Request) -> Request:
        """Stop the job, or forget one that has ended."""
        with self._lock:
            if self.job and self.job.status["isRunning"]:
                self.job.stop()
            else:
                self.job = self._proposal = None
        return {}

    def _clean(
        self, job: Job, runs: Sequence[StudyRun], choice: ThresholdChoice | None = None
    ) -> dict[str, Any]:
        count = 0
        for run in job.over(runs, "Cleaning"):
            with job.attempt(run):
                assert run.place is not None
                if not (now := read_run(run.place)).can_be_cleaned:
                    remedy = "Clean it with the command that made it"
                    raise InputError(run.ica_dir, now.summary.cause, remedy)
                self._session(run.key).apply({}, choice)
                count += 1
        return {"nCleaned": count, "nRuns": len(runs)}

    def _saved_runs(self) -> list[StudyRun]:
        return [run for run in self._read() if run.can_be_cleaned and run.is_unapplied]

    def _apply_saved(self, _request: Request) -> Request:
        return self._start("clean", lambda job: self._clean(job, self._saved_runs()))

    def _adapt(self, _request: Request) -> Request:
        def work(job: Job) -> dict[str, Any]:
            job.announce("Starting")
            from metaclean.workflows.study.adapting import propose

            options, self._proposal = self.options, None
            given = ThresholdChoice(**options.keywords(ThresholdChoice))
            proposal = propose(job, self._read(), given, options.tr, options.nthreads)
            self._proposal = None if job.is_stopped else proposal
            return proposal.findings

        return self._start("adapt", work)

    def _accept(self, request: Request) -> Request:
        proposal = self._proposal
        if not proposal or request.get("checksum") != proposal.findings["checksum"]:
            raise InputError(self.root, "that adapted model is gone", "Adapt again")

        def work(job: Job) -> dict[str, Any]:
            model, self._proposal = proposal.save(self.root), None
            # From here on the pages show each run's own model, which is this one.
            self.options = replace(self.options, model=None, head=None)
            for session in list(self._sessions.values()):
                session.options = replace(session.options, model=None, head=None)
                session.close()
            runs = {run.key: run for run in (*proposal.runs, *self._saved_runs())}
            choice = ThresholdChoice(model=model, threshold=self.options.threshold)
            return self._clean(job, list(runs.values()), choice) | {"model": str(model)}

        return self._start("clean", work)
