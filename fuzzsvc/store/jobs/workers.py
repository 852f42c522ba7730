"""Which worker processes are alive. One that goes silent is removed by `recovery.bury_silent`."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import now
from fuzzsvc.store.models import Shard, Worker
from fuzzsvc.store.views import WorkerView

# After a few missed heartbeats a worker no longer counts, though it keeps what it has.
RESPONSIVE = timedelta(seconds=10)


def responsive(session: Session) -> list[Worker]:
    recent = select(Worker).where(Worker.seen_at > now(session) - RESPONSIVE)
    return list(session.scalars(recent.order_by(Worker.started_at, Worker.id)))


def by_build(session: Session) -> Counter[str]:
    offers = select(Worker.builds).where(Worker.seen_at > now(session) - RESPONSIVE)
    return Counter(build for builds in session.scalars(offers) for build in builds)


def alive(session: Session) -> list[WorkerView]:
    jobs = dict(
        session.execute(
            select(Shard.worker_id, Shard.job_id).where(Shard.worker_id.is_not(None))
        ).all()
    )
    return [
        WorkerView.model_validate({**vars(worker), "job_id": jobs.get(worker.id)})
        for worker in responsive(session)
    ]


def target_names(session: Session) -> set[str]:
    return {name for names in session.scalars(select(Worker.targets)) for name in names}
