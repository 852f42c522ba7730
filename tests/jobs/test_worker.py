"""One worker in this process, whose heartbeats the test makes."""

import threading
from contextlib import closing

from fuzzsvc.jobs import queue
from fuzzsvc.jobs.workers.process import PATIENCE_SECONDS, WorkerProcess
from fuzzsvc.settings import Settings
from fuzzsvc.store.jobs import jobs
from tests.fixtures.processes import wait_for
from tests.fixtures.records import new_job
from tests.jobs.test_sharing import Fleet


def test_a_shard_that_does_not_stop_when_told_ends_its_worker(
    database, database_url, monkeypatch, capfd
):
    queue.migrate(database)
    process, unstuck = (
        WorkerProcess(Settings(database_url=database_url), 0),
        threading.Event(),
    )
    monkeypatch.setattr(process, "_execute", lambda *_: unstuck.wait(90))
    with closing(Fleet(database)) as fleet, closing(process.database):
        fleet.hire(process.id)
        with database.write() as session:
            fleet.queue.feed(session, new_job(session, "3.3.1"))
        thread = threading.Thread(target=process._run_shard, args=(2,))
        thread.start()
        wait_for(lambda: process.assignment).healthy_at -= PATIENCE_SECONDS
        process._beat()
        assert not process.leaving  # Nobody has told it to stop.
        with database.write() as session:
            jobs.cancel(session, 1)
        process.assignment.healthy_at -= PATIENCE_SECONDS
        process._beat()
        assert process.leaving and "_run_shard" in capfd.readouterr().err
        unstuck.set()
        thread.join()
