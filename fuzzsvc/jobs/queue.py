"""Each shard is a DBOS workflow on the queue of its build. DBOS keeps the line, and hands out.

A workflow runs its shard once. What is left when it makes way, fails or dies becomes a new shard
at the back of the line: resuming a workflow could not share a transaction with fencing off its
last worker, and would forget how often it has failed.
"""

import logging
import math
from collections.abc import Callable
from contextlib import closing, suppress

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, error
from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Database, Lock, require
from fuzzsvc.store.jobs import shards, sharing
from fuzzsvc.store.models import Job, Shard, Worker

APPLICATION = "fuzzsvc"
# Left to itself DBOS derives this from our code, and an upgrade would strand queued work.
VERSION = "1"
WORKFLOW = "run_shard"
SHARD, BUILD = "shard-", "build-"  # What the names of workflows and queues begin with.
LAST_PRIORITY = 101  # DBOS takes the lowest number first, from 1. Ours go from 100 down.
# DBOS limits a worker to one workflow per queue, so one with two builds would take two shards.
# Instead no queue polls by itself, and a free worker wakes the one that it wants.
NEVER_SECONDS = 1e9


def migrate(database: Database) -> None:
    logging.getLogger("dbos").setLevel(logging.WARNING)
    url = database.url.render_as_string(hide_password=False)
    if database.is_sqlite:
        return DBOS.migrate(url)
    # `DBOS.migrate` prepares statements and locks by session, and PgBouncer carries neither.
    with (
        closing(Database(url)) as own,
        own.alone(Lock.QUEUE_MIGRATION),
        closing(Queue(own)) as queue,
    ):
        queue.client._sys_db.run_migrations(fail_on_lock_timeout=True)


def _is_news(record: logging.LogRecord) -> bool:
    """`clean_up` may delete a cancelled job's workflow just as a worker takes it. No harm done."""
    return not (record.exc_info and record.exc_info[0] is error.DBOSNonExistentWorkflowError)


class Queue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def feed(self, session: Session, job: Job) -> None:
        """Put a locked job's due of shards in line."""
        if share := sharing.shares(session).get(job.id):
            self._enqueue(session, job, *share)

    def feed_all(self) -> None:
        with self.database.read() as session:
            shares = sharing.shares(session)
        for job_id, share in shares.items():
            with self.database.write() as session:
                self._enqueue(session, require(session, Job, job_id, locked=True), *share)

    def _enqueue(self, session: Session, job: Job, due: int, capacity: int) -> None:
        for shard in shards.cut(session, job, due, job.size and math.ceil(job.size / capacity)):
            options: EnqueueOptions = {
                "workflow_name": WORKFLOW,
                "workflow_id": f"{SHARD}{shard.id}",
                "queue_name": BUILD + job.build,
                "priority": LAST_PRIORITY - job.priority,
                "app_version": VERSION,
            }
            self.client.enqueue_in_transaction(session, options, shard.id)

    def open(self, build: str) -> None:
        self.client.register_queue(
            BUILD + build, worker_concurrency=1, polling_interval_sec=NEVER_SECONDS
        )

    def listen(self, worker_id: str, run_shard: Callable[[int], None]) -> None:
        """Call `run_shard`, in another thread, for each shard that `pull` gets."""
        engine = DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self.database.url.render_as_string(hide_password=False),
                "system_database_engine": self.database.engine,
                "application_version": VERSION,
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "run_migrations": False,
                "use_listen_notify": False,  # That would take a connection, for no message.
            }
        )

        @DBOS.workflow(name=WORKFLOW)
        def workflow(shard_id: int) -> None:
            DBOS.run_step(None, run_shard, shard_id)

        # We use no delays, timeouts or schedules of DBOS. Their lock would keep one connection of
        # some worker for good, and leave its heartbeat to wait behind its shard. It has no switch.
        engine._background_jobs_stop_event.set()
        DBOS.launch()
        logging.getLogger("dbos").addFilter(_is_news)

    def pull(self, build: str) -> None:
        DBOS.wake_queue(BUILD + build)

    def clean_up(self) -> None:
        """Delete the workflows that are over or unwanted, and requeue what they never began."""
        workflows = self.client.list_workflows(load_input=False, load_output=False)
        with self.database.read() as session:  # Afterwards, so it is no older than the list.
            workers = set(session.scalars(select(Worker.id)))
            wanted = set(session.scalars(select(Shard.id)))
        over = []
        for each in workflows:
            shard_id = int(each.workflow_id.removeprefix(SHARD))
            is_waiting = each.status == "ENQUEUED" and shard_id in wanted
            if is_waiting or (each.status == "PENDING" and each.executor_id in workers):
                continue
            if shard_id in wanted:
                with suppress(shards.Fenced), self.database.write() as session:
                    shards.withdraw(session, shards.held(session, shard_id))
            over.append(each.workflow_id)
        if over:
            self.client.delete_workflows(over)
        for queue in self.client.list_queues():
            if not queue.name.startswith(BUILD):  # Earlier releases had one for each worker.
                self.client.delete_queue(queue.name)

    def close(self) -> None:
        self.client.destroy()
