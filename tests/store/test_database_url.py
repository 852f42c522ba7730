from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import pytest
from sqlalchemy import text

from fuzzsvc.store.database import Database, open_database
from tests.fixtures.processes import SOUND_TARGET, Deployment
from tests.fixtures.records import make_diagnosis, record

FROZEN = "idle_in_transaction_session_timeout"


def with_query(postgresql, **query):
    return f"{postgresql.new_database()}&{urlencode(query)}"


def shown(url, *names):
    with closing(Database(url)) as database:
        with database.read():  # A rollback must not undo them.
            pass
        with database.read() as session:
            return [session.scalar(text(f"SHOW {name}")) for name in names]


def test_the_operator_s_options_join_ours_and_go_before_them(postgresql, monkeypatch):
    url = with_query(postgresql, options="-c work_mem=7MB -c lock_timeout=3s")
    assert shown(url, "work_mem", "lock_timeout", FROZEN) == ["7MB", "3s", "10s"]
    assert shown(with_query(postgresql, options=f"-c {FROZEN}=0"), FROZEN) == ["0"]
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=9MB")
    assert shown(postgresql.new_database(), "work_mem", FROZEN) == ["9MB", "10s"]


@pytest.mark.parametrize(
    ("query", "variable", "seconds"),
    [({}, "", "10"), ({}, "4", "4"), ({"connect_timeout": 3}, "4", "3")],
)
def test_so_does_their_time_to_connect(postgresql, monkeypatch, query, variable, seconds):
    monkeypatch.delenv("PGCONNECT_TIMEOUT", raising=False)
    if variable:
        monkeypatch.setenv("PGCONNECT_TIMEOUT", variable)
    with closing(Database(with_query(postgresql, **query))) as database, database.read() as session:
        connection = session.connection().connection.driver_connection
        assert connection.info.get_parameters()["connect_timeout"] == seconds


def test_so_does_their_time_to_wait_for_sqlite(sqlite_url):
    for query, milliseconds in (("", 60_000), ("?timeout=2", 2_000)):
        with closing(Database(sqlite_url + query)) as database, database.read() as session:
            assert session.scalar(text("PRAGMA busy_timeout")) == milliseconds


def test_writers_see_each_other_whatever_the_default_isolation(postgresql):
    url = with_query(postgresql, options="-c default_transaction_isolation=serializable")
    with closing(open_database(url)) as database, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: record(database, make_diagnosis()), range(8))) == [1] * 8


def test_a_job_runs_in_a_schema_of_the_operator_s_choice(postgresql, tmp_path):
    url = with_query(postgresql, options="-c search_path=fuzzing -c TimeZone=Asia/Shanghai")
    (tmp_path / "targets").mkdir()
    (tmp_path / "targets/sound.py").write_text(SOUND_TARGET)
    service = Deployment(url, tmp_path, target_folders=tmp_path / "targets")
    with closing(Database(url)) as database, closing(service):
        with database.write() as session:
            session.execute(text("CREATE SCHEMA fuzzing"))
        service.serve(workers=1)
        assert service.job(service.submit(targets=["sound"], max_programs=3))["state"] == "done"
        with database.read() as session:
            schemas = text("SELECT schemaname FROM pg_tables WHERE tablename = 'jobs'")
            assert session.scalars(schemas).all() == ["fuzzing"]
