"""DBOS carries each shard to its worker, enqueued in the transaction that gives it out.

Each worker process has a queue of its own. A shared one could not weigh builds, priorities and
turns together, since DBOS limits concurrency per queue; `store.dispatch` does that.
"""

import logging
from collections.abc import Callable
from datetime import timedelta

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import FROZEN_MILLISECONDS, Database, now
from fuzzsvc.store.jobs import dispatch
from fuzzsvc.store.models import Shard, Worker

APPLICATION = "fuzzsvc"
# Left to itself DBOS derives this from our code, and an upgrade would strand queued work.
VERSION = "1"
WORKFLOW = "run_shard"
POLL_SECONDS = 0.1
KEPT = timedelta(minutes=5)  # So that DBOS has long finished with whatever we delete.

log = logging.getLogger(__name__)


class Queue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.url = database.url.render_as_string(hide_password=False)
        logging.getLogger("dbos").setLevel(logging.WARNING)
        DBOS.migrate(self.url)
        self.client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def dispatch(self, session: Session) -> None:
        for shard in dispatch.dispatch(session):
            options: EnqueueOptions = {
                "workflow_name": WORKFLOW,
                "workflow_id": _workflow_id(shard.id),
                "queue_name": str(shard.worker_id),
                "app_version": VERSION,
            }
            self.client.enqueue_in_transaction(session, options, shard.id)

    def listen(self, worker_id: str, run_shard: Callable[[int], None]) -> None:
        """Call `run_shard`, in another thread, for one shard after another."""
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self.url,
                "application_version": VERSION,
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "sys_db_pool_size": 4,
                "sys_db_idle_transaction_timeout_sec": FROZEN_MILLISECONDS / 1000,
                "run_migrations": False,
            }
        )

        @DBOS.step()
        def step(shard_id: int) -> None:
            run_shard(shard_id)

        @DBOS.workflow(name=WORKFLOW)
        def workflow(shard_id: int) -> None:
            step(shard_id)

        DBOS.listen_queues([worker_id])
        self.client.register_queue(
            worker_id, worker_concurrency=1, polling_interval_sec=POLL_SECONDS
        )
        DBOS.launch()

    def tidy(self) -> None:
        """Delete what DBOS holds of shards and workers that are gone."""
        queues = {queue.name for queue in self.client.list_queues()}
        with self.database.read() as session:
            workers = set(session.scalars(select(Worker.id)))
            in_use = set(map(_workflow_id, session.scalars(select(Shard.id))))
            cutoff = (now(session) - KEPT).isoformat()
        for name in queues - workers:
            self.client.delete_queue(name)
        old = self.client.list_workflows(end_time=cutoff, load_input=False, load_output=False)
        if ended := {each.workflow_id for each in old} - in_use:
            self.client.delete_workflows(sorted(ended))

    def close(self) -> None:
        self.client.destroy()


def _workflow_id(shard_id: int) -> str:
    return f"shard-{shard_id}"
