"""A model's files, in chunks that go by their hash, so that equal weights are stored once.

Each chunk has a transaction of its own: one for a whole model would hold up every other writer.
"""

import hashlib
import io
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import delete, exists, insert, select, text, update
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Database, Lock, lock, now
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.models import Chunk, FilePart, SavedModel

CHUNK_BYTES = 4 * 2**20
# A model whose files have not grown for this long was being stored by a process that died.
ABANDONED = timedelta(minutes=10)


def write(database: Database, model_id: int, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        for position, start in enumerate(range(0, len(content) or 1, CHUNK_BYTES)):
            data = content[start : start + CHUNK_BYTES]
            digest = hashlib.sha256(data).hexdigest()
            with database.write() as session:
                lock(session, Lock.CHUNKS)
                touch = update(SavedModel).filter_by(id=model_id).values(added_at=now(session))
                if not session.scalar(touch.returning(SavedModel.id)):
                    raise Conflict("storing the model stalled for too long; add it again")
                if not session.scalar(select(exists().where(Chunk.digest == digest))):
                    session.execute(insert(Chunk), {"digest": digest, "data": data})
                session.add(
                    FilePart(model_id=model_id, file_name=name, position=position, digest=digest)
                )


def read(session: Session, model_id: int) -> dict[str, bytes]:
    """A chunk at a time, so that the model is in memory only once."""
    files: dict[str, io.BytesIO] = defaultdict(io.BytesIO)
    parts = select(FilePart.file_name, FilePart.digest).filter_by(model_id=model_id)
    for name, digest in session.execute(parts.order_by(FilePart.position)).all():
        files[name].write(session.execute(select(Chunk.data).filter_by(digest=digest)).scalar_one())
    return {name: content.getvalue() for name, content in files.items()}


def sweep(database: Database) -> None:
    """Delete what no model needs."""
    with database.write() as session:
        lock(session, Lock.CHUNKS)
        stalled = SavedModel.digest.is_(None), SavedModel.added_at < now(session) - ABANDONED
        session.execute(delete(SavedModel).where(*stalled))
        is_unused = ~exists().where(FilePart.digest == Chunk.digest)
        unused = session.scalars(select(Chunk.digest).where(is_unused)).all()
    for digest in unused:
        with database.write() as session:
            lock(session, Lock.CHUNKS)
            session.execute(delete(Chunk).where(Chunk.digest == digest, is_unused))
    if unused and database.is_sqlite:  # Its log still has the pages as they were.
        with database.engine.connect() as connection:
            connection.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))
