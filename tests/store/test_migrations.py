import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, text

from fuzzsvc.jobs import queue
from fuzzsvc.store import tokens
from fuzzsvc.store.database import Database, alembic_config, open_database
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.findings import findings, unconfirmed
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge
from fuzzsvc.store.jobs import campaigns, jobs
from fuzzsvc.store.requests import FindingQuery, Paging
from tests.fixtures.records import make_diagnosis, record

REVISIONS = sorted(path.stem for path in Path(__file__).parent.glob("revisions/????.json"))


def load(session, revision):
    """Each revision has a file with rows for all its tables, as that release wrote them."""
    rows = json.loads((Path(__file__).parent / f"revisions/{revision}.json").read_text())
    tables = MetaData()
    tables.reflect(session.connection())
    for table in tables.sorted_tables:
        if table.name == "alembic_version":
            continue
        assert rows[table.name]
        for row in rows[table.name]:
            names, values = ", ".join(f'"{n}"' for n in row), ", ".join(f":{n}" for n in row)
            session.execute(text(f"INSERT INTO {table.name} ({names}) VALUES ({values})"), row)
        if (
            session.get_bind().dialect.name == "postgresql"
            and table.autoincrement_column is not None
        ):
            sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
            session.execute(text(f"SELECT setval({sequence}, max(id)) FROM {table.name}"))


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_populated_database_of_each_revision_still_opens(database_url, revision):
    with closing(Database(database_url)) as database:
        with database.write() as session:
            command.upgrade(alembic_config(session), revision)
            load(session, revision)
        database.migrate()
        with database.read() as session:
            finding = findings.detail(session, 1)
            assert (finding.title[:4], finding.state, finding.occurrences) == (
                "relu",
                "confirmed",
                1,
            )
            assert (finding.reach, finding.severity) == ("legacy-model", "low")
            assert findings.ids(session, FindingQuery(reach="legacy-model")) == [1]
            assert finding.history[-1].text == "a comment"
            assert jobs.detail(session, 1).report.findings[0].program == finding.program
            assert campaigns.view(session, 1).last_run.state == "queued"
            assert unconfirmed.search(session, Paging()).total == 1
            assert [token.read_only for token in tokens.listed(session)] == [True]
        knowledge = StoredKnowledge(database, Causes())
        assert len(knowledge.new_causes()) == len(knowledge.new_corpus()) == 1
        assert record(database, make_diagnosis("tanh")) == 2


def test_the_revisions_give_the_models_and_leave_dbos_alone(database):
    queue.migrate(database)
    with database.write() as session:
        command.check(alembic_config(session))


def test_many_may_open_a_new_database_at_once(database_url):
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(open_database, [database_url] * 4))
    assert [record(database, make_diagnosis()) for database in databases] == [1] * 4
    for database in databases:
        database.close()


def test_a_newer_database_is_refused(database):
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer"):
        database.migrate()


@pytest.mark.parametrize("url", ["fuzzsvc.db", "sqlite://", "mysql://host/name"])
def test_an_unusable_address_is_explained(url):
    with pytest.raises(Invalid, match="sqlite:///FILE"):
        Database(url)
