"""Connections, transactions and migrations.

Writers take turns: SQLite demands it, and on PostgreSQL one advisory lock gives the same order.
So a write transaction can decide from what it reads, and ids rise in the order of commits.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session
from tenacity import before_sleep_log, retry, retry_if_exception, stop_after_delay, wait_fixed

from fuzzsvc.resources import resource_folder
from fuzzsvc.store.errors import Conflict, Invalid, NotFound
from fuzzsvc.store.models import Base

if TYPE_CHECKING:
    from alembic.config import Config

WRITE_LOCK = int.from_bytes(b"fuzzsvc")
# PostgreSQL ends the transaction of a frozen process after this long, which frees the lock.
FROZEN_MILLISECONDS = 10_000
BUSY_SECONDS = 60  # How long a writer waits for its turn on SQLite.
CONNECT_SECONDS = 10

Row = TypeVar("Row", bound=Base)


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
    stop=stop_after_delay(600),
    before_sleep=before_sleep_log(logging.getLogger(__name__), logging.DEBUG),
    reraise=True,
)


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgresql_engine(self.url)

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
            else:
                session.execute(text(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"))
            yield session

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
            command.upgrade(alembic_config(session), "head")

    def _revision(self) -> str | None:
        with self.read() as session:
            if not inspect(session.connection()).has_table("alembic_version"):
                return None
            return session.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]

    def close(self) -> None:
        self.engine.dispose()


def open_database(url: str) -> Database:
    database = Database(url)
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


def now(session: Session) -> datetime:
    """One time for a whole transaction, by the database's clock: machines' clocks differ."""
    if "now" not in session.info:
        is_local = session.get_bind().dialect.name == "sqlite"
        moment = datetime.now(UTC) if is_local else session.scalar(text("SELECT clock_timestamp()"))
        session.info["now"] = moment.astimezone(UTC)
    return session.info["now"]  # type: ignore[no-any-return]


def require(session: Session, model: type[Row], key: int | str) -> Row:
    row = session.get(model, key) if isinstance(key, str) or 0 < key < 2**31 else None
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


def _postgresql_engine(url: URL) -> Engine:
    """What the operator gives libpq, in the URL or its variables, goes before our defaults."""
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or str(CONNECT_SECONDS)}
    engine = create_engine(
        url.set(query=timeout | dict(url.query)),
        pool_pre_ping=True,
        # At a stricter level, a writer would not see what was committed while it waited its turn.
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
