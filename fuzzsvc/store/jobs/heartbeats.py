"""What each worker does every second. Its statements are built once: that is most of their cost."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Clock
from fuzzsvc.store.jobs.sharing import IN_LINE
from fuzzsvc.store.models import Job, Shard, Worker


class Answer(NamedTuple):
    waiting_priority: int | None  # The highest in any queue, but for the worker's own job.
    job_seconds: float | None  # None if the worker has no such shard.


_BEAT = update(Worker).where(Worker.id == bindparam("worker_id")).values(seen_at=Clock())
_own = (Shard.id == bindparam("shard_id"), Shard.job_id == Job.id)
_waiting = (IN_LINE, Shard.job_id == Job.id, Job.id != bindparam("job_id"))
_NEWS = select(
    select(func.max(Job.priority)).where(*_waiting).scalar_subquery(),
    select(Job.seconds).where(*_own).scalar_subquery(),
)


def beat(session: Session, worker_id: str, shard: Shard | None) -> Answer | None:
    """None if the worker has been given up for dead."""
    connection = session.connection()
    if not connection.execute(_BEAT, {"worker_id": worker_id}).rowcount:
        return None
    keys = {"shard_id": shard.id if shard else 0, "job_id": shard.job_id if shard else 0}
    return Answer(*connection.execute(_NEWS, keys).one())
