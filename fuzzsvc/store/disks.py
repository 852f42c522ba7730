"""Whether a disk has room. Only a write also meets quotas, and a lack of inodes."""

import os
import tempfile
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from fuzzsvc.store.database import Database

PROBE_KIB = 1024  # More than a disk keeps free once it has begun to refuse ordinary writes.
DISK_FULL = "53100"  # PostgreSQL's SQLSTATE.


def folder_problem(folder: Path) -> str | None:
    """Why the folder takes no more data, without its path."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            os.posix_fallocate(probe.fileno(), 0, PROBE_KIB * 1024)
    except OSError as error:
        return error.strerror
    return None


def database_problem(database: Database) -> str | None:
    """The same for the database's disk, on whichever machine that is."""
    with database.read() as session:
        if database.is_sqlite:
            file = session.scalar(text("SELECT file FROM pragma_database_list WHERE name = 'main'"))
            return folder_problem(Path(file).parent)
        # SQL cannot ask for free space. Rows past `work_mem` spill to a file beside the tables,
        # which takes no privilege or lock, and leaves nothing behind.
        session.execute(text("SET LOCAL work_mem = '64kB'"))
        rows = f"unnest(array_fill(repeat('x', 1024), ARRAY[{PROBE_KIB}]))"
        try:
            session.execute(text(f"SELECT count(*) FROM {rows}"))
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != DISK_FULL:
                raise
            return "No space left on device"
    return None
