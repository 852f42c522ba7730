"""Connections, transactions and migrations.

On SQLite, writers take turns. On PostgreSQL, one that decides from what it reads must first lock
that: a row with `require(..., locked=True)`, and anything wider with `lock`.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import IntEnum, auto
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session
from sqlalchemy.sql.functions import FunctionElement
from tenacity import before_sleep_log, retry, retry_if_exception, stop_after_delay, wait_fixed

from fuzzsvc.resources import resource_folder
from fuzzsvc.store.columns import Moment
from fuzzsvc.store.errors import Conflict, Invalid, NotFound
from fuzzsvc.store.models import Base

if TYPE_CHECKING:
    from alembic.config import Config

# PostgreSQL ends the transaction of a frozen process after this long, which frees its locks.
FROZEN_MILLISECONDS = 10_000
BUSY_SECONDS = 60  # How long a writer waits for its turn on SQLite.
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 600  # For the database to come back.
CONNECTIONS = 10  # To PostgreSQL, at most, of a server or a command.
JOB_LOCKS = int.from_bytes(b"fuzz") << 32  # Apart from `Lock`, and from other programs' keys.

Row = TypeVar("Row", bound=Base)


class Lock(IntEnum):
    """Take them in this order, or two writers may wait for each other.

    A worker's row and then a job's come after SCHEDULE, and a build's row after CORPUS.
    """

    MIGRATION = int.from_bytes(b"fuzzsvc")
    QUEUE_MIGRATION = auto()
    NAMES = auto()  # Of new builds and tokens.
    SCHEDULE = auto()  # Campaigns and retests, which start a job only if there is none like it.
    FINDINGS = auto()  # Which variants there are, and in which findings.
    CORPUS = auto()
    UNCONFIRMED = auto()
    CLAIMS = auto()
    CHUNKS = auto()  # Which of them some model needs.


def is_outage(error: BaseException) -> bool:
    """The database is away or busy, so the same request may succeed later."""
    if not isinstance(error, DBAPIError):
        return False
    if isinstance(error.orig, sqlite3.Error):
        return "locked" in str(error.orig)
    return isinstance(error, OperationalError) or error.connection_invalidated


# For work in progress, which a restart of the database must not cost.
patiently = retry(
    retry=retry_if_exception(is_outage),
    wait=wait_fixed(1),
    stop=stop_after_delay(PATIENCE_SECONDS),
    before_sleep=before_sleep_log(logging.getLogger(__name__), logging.DEBUG),
    reraise=True,
)


class Database:
    def __init__(self, url: str, connections: int = CONNECTIONS) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = (
            _sqlite_engine(self.url)
            if self.is_sqlite
            else _postgresql_engine(self.url, connections)
        )

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view, which waits for no writer."""
        with Session(self.engine) as session:
            if self.is_sqlite:
                session.execute(text("BEGIN"))
            else:
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on leaving, unless an exception leaves too."""
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            if self.is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            yield session

    @contextmanager
    def alone(self, what: Lock) -> Iterator[None]:
        """A lock on PostgreSQL, around work of many transactions.

        It polls, because building an index concurrently would wait for a statement that waits.
        """
        while True:
            with self.write() as session:
                if session.scalar(select(func.pg_try_advisory_xact_lock(int(what)))):
                    session.execute(text("SET LOCAL idle_in_transaction_session_timeout = '2min'"))
                    yield
                    return
            time.sleep(0.1)

    def migrate(self) -> None:
        """Bring the tables up to date. Any number of processes may do so at once."""
        known = sorted(path.name[:4] for path in resource_folder("migrations").glob("*/[0-9]*.py"))
        current = self._revision()
        if current == known[-1]:
            return
        if current and current not in known:
            raise Conflict(f"a newer fuzzsvc wrote this database (revision {current}); upgrade")
        from alembic import command  # Slow to import, and seldom needed.

        with self.write() as session:
            lock(session, Lock.MIGRATION)
            command.upgrade(alembic_config(session), "head")

    def _revision(self) -> str | None:
        with self.read() as session:
            if not inspect(session.connection()).has_table("alembic_version"):
                return None
            return session.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]

    def close(self) -> None:
        self.engine.dispose()


def open_database(url: str, connections: int = CONNECTIONS) -> Database:
    database = Database(url, connections)
    try:
        database.migrate()
    except DBAPIError as error:
        reason = " ".join(str(error.orig).split())
        raise Invalid(
            "FUZZSVC_DATABASE_URL", f"cannot open {database.url.database}: {reason}"
        ) from None
    return database


def alembic_config(session: Session) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    return config


class Clock(FunctionElement[datetime]):
    """The database's time, inside a statement. Machines' clocks differ."""

    type = Moment()
    inherit_cache = True


compiles(Clock, "postgresql")(lambda *_, **__: "timezone('UTC', clock_timestamp())")
compiles(Clock, "sqlite")(lambda *_, **__: "strftime('%Y-%m-%d %H:%M:%f000', 'now')")


def now(session: Session) -> datetime:
    """One time for a whole transaction, by the database's clock."""
    if "now" not in session.info:
        is_local = session.get_bind().dialect.name == "sqlite"
        moment = datetime.now(UTC) if is_local else session.scalar(text("SELECT clock_timestamp()"))
        session.info["now"] = moment.astimezone(UTC)
    return session.info["now"]  # type: ignore[no-any-return]


def lock(session: Session, what: Lock, shared: bool = False) -> None:
    """Held until the commit, so the ids of rows added under it rise in the order of commits."""
    if session.get_bind().dialect.name == "postgresql":
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        session.execute(select(take(int(what))))


def wait_in_line(session: Session, job_id: int) -> None:
    """Before locking a job's row: a row's change wakes all who wait for it, and this only one."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(JOB_LOCKS + job_id)))


def require(session: Session, model: type[Row], key: int | str, locked: bool = False) -> Row:
    """A locked row is read afresh. Others may still add rows that refer to it."""
    row = None
    if locked:
        session.flush()
    if isinstance(key, str) or 0 < key < 2**31:
        locking = {"key_share": True} if locked else None
        row = session.get(model, key, with_for_update=locking, populate_existing=locked)
    if row is None:
        raise NotFound(f"there is no {model.__name__.lower()} {key!r}")
    return row


def _parse(address: str) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise Invalid("FUZZSVC_DATABASE_URL", "give sqlite:///FILE or postgresql://USER@HOST/DATABASE")


def _sqlite_engine(url: URL) -> Engine:
    timeout = {"timeout": str(BUSY_SECONDS)}
    engine = create_engine(url.set(query=timeout | dict(url.query)), max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        _switch_to_wal(connection)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")  # Or a deleted model stays in free pages.
        connection.execute("PRAGMA journal_size_limit = 16000000")

    return engine


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    # This statement ignores the busy timeout when two processes create the file at once.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _postgresql_engine(url: URL, connections: int) -> Engine:
    """What the operator gives libpq, in the URL or its variables, goes before our defaults."""
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or str(CONNECT_SECONDS)}
    engine = create_engine(
        url.set(query=timeout | dict(url.query)),
        pool_size=connections,
        max_overflow=0,
        pool_timeout=PATIENCE_SECONDS,
        pool_pre_ping=True,
        # Behind PgBouncer, the next transaction may get a connection that has prepared nothing.
        connect_args={"prepare_threshold": None},
        # At a stricter level, a writer would not see what was committed while it waited for a lock.
        isolation_level="READ COMMITTED",
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        connection.execute(
            f"SELECT set_config(name, '{FROZEN_MILLISECONDS}', false) FROM pg_settings "
            "WHERE name = 'idle_in_transaction_session_timeout' AND source <> 'client'"
        )
        connection.commit()

    return engine
