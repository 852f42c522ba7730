"""One worker process: DBOS runs its shards in a thread, while the main thread reports and listens.

`supervisor` starts it, and replaces it when it ends.
"""

import faulthandler
import logging
import os
import secrets
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from fuzzsvc.jobs import installations, listings, logs
from fuzzsvc.jobs.execution import Execution, plan_of
from fuzzsvc.jobs.periodic import repeating
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.jobs.recorder import Recorder
from fuzzsvc.jobs.workers.capabilities import Capabilities
from fuzzsvc.runner.sandbox import Sandbox, SandboxError
from fuzzsvc.search.targets import load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import now, open_database, patiently
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import heartbeats, recovery, shards, sharing
from fuzzsvc.store.models import Shard, Worker

BEAT_SECONDS = 1.0
RESCAN_SECONDS = 10  # How often it looks for new builds and targets.
CONNECTIONS = 2  # One for the shard, and one for the heartbeat and DBOS.
PULL_SECONDS = 0.25  # A pull comes to nothing if another worker was quicker.
# A shard gets this long to stop when told, before the process is given up.
PATIENCE_SECONDS = 90
LEAVING_SECONDS = 8

log = logging.getLogger(__name__)


@dataclass
class Assignment:
    """What the main thread has heard about the shard at hand."""

    shard: Shard  # As it was when taken.
    fenced: bool = False
    make_way: bool = False
    healthy_at: float = field(default_factory=time.monotonic)


class WorkerProcess:
    def __init__(self, settings: Settings, supervisor: int) -> None:
        self.id = f"worker-{secrets.token_hex(6)}"
        self.settings = settings
        self.supervisor = supervisor
        self.leaving = False
        self.sandboxes = ExitStack()
        self.sandbox: tuple[installations.Installation, Sandbox] | None = None
        self.database = open_database(settings.database_url, CONNECTIONS)
        self.queue = Queue(self.database)
        self.causes = Causes()
        self.capabilities = Capabilities(settings, self.queue, self.id)
        self.assignment: Assignment | None = None
        self.busy = threading.Lock()
        self.freed = threading.Event()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "leaving", True))
        self._learn_listings()
        with self.database.write() as session:
            moments = {"started_at": now(session), "seen_at": now(session)}
            place = {"host": socket.gethostname(), "pid": os.getpid()}
            session.add(Worker(id=self.id, **moments, **place, builds=[], targets=[]))
        self.queue.listen(self.id, self._run_shard)
        self.capabilities.publish()
        log.info("%s is ready", self.id)
        with repeating([(RESCAN_SECONDS, self.capabilities.publish)]):
            while not self.leaving and os.getppid() == self.supervisor:
                build = None
                try:
                    if build := self._beat():
                        self.queue.pull(build)
                except DBAPIError as error:
                    log.warning("%s", logs.one_line(error))
                if self.freed.wait(PULL_SECONDS if build else BEAT_SECONDS):
                    self.freed.clear()
                    time.sleep(0.05)  # DBOS hands out nothing until it has closed the workflow.
        self._leave()

    def _learn_listings(self) -> None:
        """So that the coverage page shows its gaps before the first job."""
        default = installations.default()
        try:
            if not listings.are_known(self.database, default):
                listings.learn(self.database, default, self._sandbox_for(default.name))
        except SandboxError as error:
            log.error("%s", error)  # Other builds may work, and jobs on this one will say why not.

    def _beat(self) -> str | None:
        """Report, and hear how the shard stands. If there is none, the build to take one of."""
        assignment = self.assignment
        with self.database.write() as session:
            answer = heartbeats.beat(session, self.id, assignment.shard if assignment else None)
            if not answer:
                log.warning("%s was given up for dead, and ends", self.id)
                self.leaving = True
                return None
            if not assignment:
                if answer.waiting_priority is None or self.busy.locked():
                    return None
                return sharing.next_build(session, self.capabilities.builds)
            self._follow(session, assignment, answer)
        if time.monotonic() - assignment.healthy_at > PATIENCE_SECONDS:
            log.error("%s is stuck, and ends. Its threads are at:", self.id)
            faulthandler.dump_traceback()
            self.leaving = True
        return None

    def _follow(self, session: Session, assignment: Assignment, answer: heartbeats.Answer) -> None:
        job = assignment.shard.job
        if answer.job_seconds is None:
            assignment.fenced = True
            return
        assignment.make_way |= answer.job_seconds >= shards.duration(job)
        has_rival = answer.waiting_priority is not None and answer.waiting_priority >= job.priority
        if has_rival and not assignment.make_way:
            shard = session.get(Shard, assignment.shard.id)  # Its priority may have risen.
            if shard and sharing.make_way_if_due(session, shard, self.capabilities.builds):
                assignment.make_way = True
        if not assignment.make_way or job.kind != "fuzz":
            assignment.healthy_at = time.monotonic()

    def _leave(self) -> None:
        self.leaving = True
        self.busy.acquire(timeout=LEAVING_SECONDS)
        with suppress(DBAPIError), self.database.write() as session:
            recovery.remove_worker(session, Worker.id == self.id, "was stopped")

    def _run_shard(self, shard_id: int) -> None:
        """One that it turns down goes back in line when the queue is next cleaned up."""
        if self.leaving or not self.busy.acquire(blocking=False):
            return
        try:
            with suppress(shards.Fenced):
                shard = self._take(shard_id)
                self.assignment = assignment = Assignment(shard)
                recorder = Recorder(self.database, shard_id, self.causes)
                try:
                    self._execute(assignment, recorder)
                except shards.Fenced:
                    raise
                except Exception as error:
                    log.exception("shard %d failed", shard_id)
                    self.sandbox = None
                    recorder.write(partial(shards.fail, reason=logs.one_line(error)))
        except Exception:
            log.exception("%s could not take or end shard %d, and ends", self.id, shard_id)
            self.leaving = True  # Its removal puts the shard back.
        finally:
            self.assignment = None
            self.busy.release()
            self.freed.set()

    @patiently
    def _take(self, shard_id: int) -> Shard:
        with self.database.write() as session:
            # The lock keeps it from being removed without the shard.
            alive = session.get(Worker, self.id, with_for_update={"read": True, "key_share": True})
            shard = shards.held(session, shard_id)
            if not alive or shard.worker_id not in (None, self.id):
                raise shards.Fenced
            shards.give(session, shard, self.id)
            return shard

    def _execute(self, assignment: Assignment, recorder: Recorder) -> None:
        shard, end = assignment.shard, partial(self._end, assignment)
        log.info("job %d: shard %d begins on %s", shard.job_id, shard.id, shard.job.build)
        execution = Execution(
            self.database,
            self._sandbox_for(shard.job.build),
            recorder,
            stop=lambda: assignment.fenced or self.leaving,
            make_way=lambda: assignment.make_way,
        )
        plan = plan_of(shard, self.settings.target_folders)
        if shard.job.kind == "fuzz":
            plan = execution.with_model_targets(plan)
            # The loop would take a name that only other workers know for a path.
            load_targets(plan.target_folders, plan.model_targets).check_names(plan.targets)
            execution.search(plan, end)
        else:
            execution.go_through_items(shard, plan)
            recorder.write(end)

    def _end(self, assignment: Assignment, session: Session, shard: Shard) -> None:
        job = shard.job
        if self.leaving or assignment.make_way:
            shards.release(session, shard)
        else:
            shards.complete(session, shard)
            if job.size and job.state == "running":
                self.queue.feed(session, job)
        log.info("job %d: shard %d ends after %d; %s", job.id, shard.id, shard.done, job.state)

    def _sandbox_for(self, build: str) -> Sandbox:
        """Only the last one used is kept: each build takes 300 MB."""
        installation = installations.find(self.settings.builds_folder, build)
        if self.sandbox is None or self.sandbox[0] != installation:
            self.sandbox = None
            self.sandboxes.close()
            self.sandbox = installation, self.sandboxes.enter_context(Sandbox(installation.python))
        return self.sandbox[1]
