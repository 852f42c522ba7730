"""Runs a job from a command, with no server and no queue. It is recorded like any other."""

import logging
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.jobs.execution import Execution, plan_of
from fuzzsvc.jobs.installations import Installation
from fuzzsvc.jobs.logs import one_line
from fuzzsvc.jobs.recorder import Recorder
from fuzzsvc.models.model import Model
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.settings import Settings
from fuzzsvc.store import builds
from fuzzsvc.store.database import Database, now, patiently, require
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import jobs, shards
from fuzzsvc.store.models import Job, Shard
from fuzzsvc.store.requests import JobKind, JobTemplate
from fuzzsvc.store.views import JobDetail, JobSummary

Watcher = Callable[[JobSummary], None]

log = logging.getLogger(__name__)


class LocalJob:
    def __init__(
        self, settings: Settings, database: Database, installation: Installation, began: float
    ) -> None:
        """`began` is the `time.monotonic()` from which the job's duration counts."""
        self.settings = settings
        self.database = database
        self.installation = installation
        self.began = began
        self.pid = os.getpid()
        self.stopping = multiprocessing.RawValue("b", False)  # Shared with forked workers.
        self.is_working = self.heard_ctrl_c = False  # Of each process alone.
        self.programs: tuple[tuple[str, ProgramConfig], ...] = ()
        self.models: tuple[tuple[str, Model], ...] = ()

    def start(
        self,
        template: JobTemplate,
        kind: JobKind = "fuzz",
        workers: int = 1,
        programs: Sequence[tuple[str, ProgramConfig]] = (),
        models: Sequence[tuple[str, Model]] = (),
        items: Sequence[dict[str, Any]] = (),
    ) -> None:
        """Record the job, with all of it given to this command, so that no worker takes any."""
        self.programs, self.models = tuple(programs), tuple(models)
        template = template.model_copy(update={"build": self.installation.name})
        with self.database.write() as session:
            builds.register(session, self.installation.name, self.installation.version)
            job = jobs.create(session, template, "command", kind, items)
            rest = session.query(Shard).filter_by(job_id=job.id).one()
            if programs or models:
                job.size = rest.quota = len(programs) + len(models)
            self.job_id, self.shards = job.id, []
            for number in range(workers):
                share = rest.quota and math.ceil(rest.quota / (workers - number))
                self.shards += shards.cut(session, job, number + 1, share)
            for shard in self.shards:
                shards.give(session, shard, "command")
            shards.drop_waiting(session, job)

    def run(self, watch: Watcher, sandbox: Sandbox | None = None) -> JobDetail:
        """One shard runs here, and leaves a given `sandbox` open. Several get a process each."""
        with self._stopping_on_signals():
            if len(self.shards) == 1:
                with self._watched(watch):
                    self._work(self.shards[0], sandbox)
            else:
                self._work_in_processes(watch)
        return self._finish()

    def _work_in_processes(self, watch: Watcher) -> None:
        # Forked before any thread or connection exists, they share the imports made so far.
        self.database.engine.dispose()
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=self._work, args=(each,)) for each in self.shards]
        for process in processes:
            process.start()
        with self._watched(watch):
            for process in processes:
                process.join()
                if process.exitcode:
                    self._fail(f"a worker process ended with status {process.exitcode}")

    def _work(self, shard: Shard, sandbox: Sandbox | None = None) -> None:
        try:
            self.is_working = True
            with (
                suppress(shards.Fenced, KeyboardInterrupt),
                nullcontext(sandbox) if sandbox else Sandbox(self.installation.python) as sandbox,
            ):
                recorder = Recorder(self.database, shard.id, Causes())
                execution = Execution(self.database, sandbox, recorder, self._must_stop)
                plan = plan_of(shard, self.settings.target_folders)
                if shard.job.kind == "fuzz":
                    plan = execution.with_model_targets(plan)
                if shard.job.kind == "retest":
                    execution.go_through_items(shard, plan)
                else:
                    left = max((plan.duration or 0) - (time.monotonic() - self.began), 0)
                    plan = replace(plan, programs=self.programs, models=self.models)
                    execution.search(replace(plan, duration=left))
        except Exception as error:
            log.debug("the job failed", exc_info=True)
            self._fail(one_line(error))
        finally:
            self.is_working = False

    def _must_stop(self) -> bool:
        return bool(self.stopping.value) or self.pid not in (os.getpid(), os.getppid())

    @patiently
    def _fail(self, reason: str) -> None:
        self.stopping.value = True
        with self.database.write() as session:
            job = require(session, Job, self.job_id, locked=True)
            job.error = job.error or reason

    @patiently
    def _finish(self) -> JobDetail:
        with self.database.write() as session:
            job = require(session, Job, self.job_id, locked=True)
            job.seconds = time.monotonic() - self.began
            if job.state == "running" and self.stopping.value and not job.error:
                jobs.finish(session, job, "cancelled")
            elif job.state == "running":
                shards.conclude(session, job)
        with self.database.read() as session:
            return jobs.detail(session, self.job_id)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(number: int, frame: object) -> None:
            self.stopping.value = True
            if number == signal.SIGINT and self.heard_ctrl_c and self.is_working:
                raise KeyboardInterrupt  # A second one does not wait for anything.
            self.heard_ctrl_c |= number == signal.SIGINT

        in_main_thread = threading.current_thread() is threading.main_thread()  # No other may.
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main_thread else ()
        earlier = {
            number: signal.signal(number, stop)
            for number in numbers
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # nohup
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def _watched(self, watch: Watcher) -> Iterator[None]:
        ended = threading.Event()

        def keep_watch() -> None:
            while not ended.wait(1):
                watch(self._heartbeat())

        thread = threading.Thread(target=keep_watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    @patiently
    def _heartbeat(self) -> JobSummary:
        with self.database.write() as session:
            job = require(session, Job, self.job_id, locked=True)
            if job.state == "running":
                job.seconds, job.active_at = time.monotonic() - self.began, now(session)
            else:  # Cancelled from the dashboard.
                self.stopping.value = True
            return jobs.summaries(session, [job])[0]
