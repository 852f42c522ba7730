"""One worker process: DBOS runs its shards in a thread, while the main thread reports and listens.

`supervisor` starts it, and replaces it when it ends.
"""

import faulthandler
import logging
import os
import secrets
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from fuzzsvc.jobs import installations, listings, logs
from fuzzsvc.jobs.execution import Execution, plan_of
from fuzzsvc.jobs.heartbeat import BEAT_SECONDS, Contact
from fuzzsvc.jobs.offer import Offer
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.jobs.recorder import Recorder
from fuzzsvc.jobs.routine import repeating
from fuzzsvc.runner.sandbox import Sandbox, SandboxError
from fuzzsvc.search.targets import load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import now, open_database, patiently
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import dispatch, shards
from fuzzsvc.store.models import Shard, Worker

OFFER_SECONDS = 10  # How often it looks for new builds and targets.
# A shard gets this long to begin, or to stop when told, before the process is given up.
PATIENCE_SECONDS = 90
LEAVING_SECONDS = 8

log = logging.getLogger(__name__)


@dataclass
class Stint:
    """What the main thread has heard about the shard at hand."""

    shard_id: int
    fenced: bool = False
    make_way: bool = False
    in_order_at: float = field(default_factory=time.monotonic)


class WorkerProcess:
    def __init__(self, settings: Settings, supervisor: int) -> None:
        self.id = f"worker-{secrets.token_hex(6)}"
        self.settings = settings
        self.supervisor = supervisor
        self.leaving = False
        self.sandboxes = ExitStack()
        self.sandbox: tuple[installations.Installation, Sandbox] | None = None
        self.database = open_database(settings.database_url)
        self.queue = Queue(self.database)
        self.causes = Causes()
        self.contact = Contact()
        self.stint: Stint | None = None
        self.idle_at = time.monotonic()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "leaving", True))
        self._learn_listings()
        with self.database.write() as session:
            moments = {"started_at": now(session), "seen_at": now(session)}
            place = {"host": socket.gethostname(), "pid": os.getpid()}
            session.add(Worker(id=self.id, **moments, **place, builds=[], targets=[]))
        self.queue.listen(self.id, self._run_shard)
        offer = Offer(self.settings, self.database, self.id)
        offer.publish()
        log.info("%s is ready", self.id)
        with repeating([(OFFER_SECONDS, offer.publish)]):
            while not self.leaving and os.getppid() == self.supervisor:
                try:
                    self._beat()
                except DBAPIError as error:
                    log.warning("%s", logs.one_line(error))
                time.sleep(BEAT_SECONDS)
        self._leave()

    def _learn_listings(self) -> None:
        """So that the coverage page shows its gaps before the first job."""
        default = installations.default()
        try:
            if not listings.are_known(self.database, default):
                listings.learn(self.database, default, self._sandbox_for(default.name))
        except SandboxError as error:
            log.error("%s", error)  # Other builds may work, and jobs on this one will say why not.

    def _beat(self) -> None:
        stint = self.stint
        with self.database.write() as session:
            worker = session.get(Worker, self.id)
            if worker is None:
                log.warning("%s was given up for dead, and ends", self.id)
                self.leaving = True
                return
            worker.seen_at = now(session)
            if self.contact.renew():
                dispatch.bury_silent(session, self.settings.worker_timeout)
            self.queue.dispatch(session)
            shard = session.scalar(select(Shard).where(Shard.worker_id == self.id))
            if stint and shard and shard.id == stint.shard_id:
                shards.advance_clock(session, shard.job)
                stint.make_way = shard.yielding or shards.seconds_left(shard.job) <= 0
                if not stint.make_way or shard.job.kind != "fuzz":
                    stint.in_order_at = time.monotonic()
            elif stint:
                stint.fenced = True
        if stint or not shard:
            self.idle_at = time.monotonic()
        if time.monotonic() - (stint.in_order_at if stint else self.idle_at) > PATIENCE_SECONDS:
            log.error("%s is stuck, and ends. Its threads are at:", self.id)
            faulthandler.dump_traceback()
            self.leaving = True

    def _leave(self) -> None:
        self.leaving = True
        deadline = time.monotonic() + LEAVING_SECONDS
        while self.stint and time.monotonic() < deadline:
            time.sleep(0.05)
        with suppress(DBAPIError), self.database.write() as session:
            shard = session.scalar(select(Shard).where(Shard.worker_id == self.id))
            if shard and not self.stint:  # It was given at the last moment.
                shards.release(session, shard)
            if worker := session.get(Worker, self.id):
                dispatch.bury(session, worker, "was stopped")
                self.queue.dispatch(session)

    def _run_shard(self, shard_id: int) -> None:
        if self.leaving:
            return
        self.stint = stint = Stint(shard_id)
        recorder = Recorder(self.database, shard_id, self.causes)
        failure = None
        try:
            with suppress(shards.Fenced):
                try:
                    self._execute(self._read(shard_id), stint, recorder)
                except shards.Fenced:
                    raise
                except Exception as error:
                    log.exception("shard %d failed", shard_id)
                    failure, self.sandbox = logs.one_line(error), None
                recorder.write(lambda session, shard: self._end(session, shard, stint, failure))
        finally:
            self.stint = None

    @patiently
    def _read(self, shard_id: int) -> Shard:
        with self.database.read() as session:
            return shards.held(session, shard_id)

    def _execute(self, shard: Shard, stint: Stint, recorder: Recorder) -> None:
        log.info("job %d: shard %d begins on %s", shard.job_id, shard.id, shard.job.build)
        execution = Execution(
            self.database,
            self._sandbox_for(shard.job.build),
            recorder,
            stop=lambda: stint.fenced or self.leaving,
            make_way=lambda: stint.make_way,
        )
        plan = plan_of(shard, self.settings.target_folders)
        if shard.job.kind == "fuzz":
            # The loop would take a name that only other workers know for a path.
            load_targets(plan.target_folders).check_names(plan.targets)
            execution.search(plan)
        else:
            execution.go_through_items(shard, plan)

    def _end(self, session: Session, shard: Shard, stint: Stint, failure: str | None) -> None:
        job = shard.job
        if failure:
            shards.fail(session, shard, failure)
        elif self.leaving or stint.make_way:
            shards.release(session, shard)
        else:
            shards.complete(session, shard)
        log.info("job %d: shard %d ends after %d; %s", job.id, shard.id, shard.done, job.state)
        if not self.leaving:
            self.queue.dispatch(session)

    def _sandbox_for(self, build: str) -> Sandbox:
        """Only the last one used is kept: each build takes 300 MB."""
        installation = installations.find(self.settings.builds_folder, build)
        if self.sandbox is None or self.sandbox[0] != installation:
            self.sandbox = None
            self.sandboxes.close()
            self.sandbox = installation, self.sandboxes.enter_context(Sandbox(installation.python))
        return self.sandbox[1]
