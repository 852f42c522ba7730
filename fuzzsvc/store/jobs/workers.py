"""Which worker processes are alive. `recovery` removes those that go silent."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import now
from fuzzsvc.store.models import Job, Shard, Worker
from fuzzsvc.store.views import WorkerView

# After a few missed heartbeats a worker no longer counts, though it keeps what it has.
RESPONSIVE = timedelta(seconds=10)


def _is_responsive(session: Session) -> ColumnElement[bool]:
    return Worker.seen_at > now(session) - RESPONSIVE


def by_build(session: Session) -> Counter[str]:
    offers = select(Worker.builds).where(_is_responsive(session))
    return Counter(build for builds in session.scalars(offers) for build in builds)


def by_job(session: Session) -> Counter[int]:
    """A command's processes count too, though they have no row."""
    responsive = select(Worker.id).where(_is_responsive(session))
    at_work = or_(Shard.worker_id.in_(responsive), Job.origin == "command")
    counts = select(Shard.job_id, func.count()).join(Job).where(at_work).group_by(Shard.job_id)
    return Counter(dict(session.execute(counts).all()))


def alive(session: Session) -> list[WorkerView]:
    columns = Worker.id, Worker.host, Worker.pid, Worker.builds, Worker.started_at, Worker.seen_at
    rows = select(*columns, Shard.job_id).outerjoin(Shard, Shard.worker_id == Worker.id)
    in_order = rows.where(_is_responsive(session)).order_by(Worker.started_at, Worker.id)
    return [WorkerView(**row) for row in session.execute(in_order).mappings()]


def target_names(session: Session) -> set[str]:
    return {name for names in session.scalars(select(Worker.targets)) for name in names}
