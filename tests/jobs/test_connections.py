from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from fuzzsvc.jobs import queue
from fuzzsvc.store.database import Database
from tests.fixtures.databases import PgBouncer
from tests.fixtures.processes import SOUND_TARGET, Deployment, wait_for


def run_a_job(service, workers):
    (service.folder / "targets").mkdir()
    (service.folder / "targets/sound.py").write_text(SOUND_TARGET)
    service.settings["target_folders"] = service.folder / "targets"
    service.start("worker", "--workers", workers)
    service.serve()
    wait_for(lambda: sum(bool(each["builds"]) for each in service.workers()) == workers)
    job = service.job(service.submit(targets=["sound"], max_programs=40))
    assert (job["state"], job["counts"]["checked"], job["report"]["notices"]) == ("done", 40, [])


def open_transactions(url):
    with psycopg.connect(url) as connection:
        others = "SELECT count(xact_start) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        return connection.execute(f"{others} AND datname = current_database()").fetchone()[0]


def test_a_new_database_works_behind_pgbouncer(postgresql, tmp_path):
    with closing(PgBouncer(postgresql, connections=4)) as bouncer:
        url = postgresql.new_database()
        service = Deployment(bouncer.before(url), tmp_path)
        with closing(service):
            run_a_job(service, workers=2)
            # No process keeps a connection to itself, as DBOS would for its background jobs.
            wait_for(lambda: not open_transactions(url), seconds=20)
    logs = "".join(each.log.read_text() for each in service.processes)
    assert "WARNING" not in logs and "ERROR" not in logs, logs


def test_many_may_create_the_queue_at_once_behind_pgbouncer(postgresql):
    with (
        closing(PgBouncer(postgresql, connections=10)) as bouncer,
        closing(Database(bouncer.before(postgresql.new_database()))) as database,
        ThreadPoolExecutor(5) as pool,
    ):
        list(pool.map(queue.migrate, [database] * 5))
        with closing(queue.Queue(database)) as made:
            assert made.client.list_workflows() == []
