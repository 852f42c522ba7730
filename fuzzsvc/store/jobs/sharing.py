"""What DBOS's queues lack: how many workers each job is due, and when a shard must make way."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import and_, case, func, or_, select, update
from sqlalchemy.orm import Session

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import workers
from fuzzsvc.store.models import Job, Shard

# Long enough for a triage to finish, short enough that a small job soon has its turn.
TURN = timedelta(seconds=15)
# After this long, the worker that made way for a shard has died or taken another.
PROMISE = timedelta(seconds=10)

IN_LINE = and_(Shard.queued_at.is_not(None), Shard.worker_id.is_(None))


def shares(session: Session) -> dict[int, tuple[int, int]]:
    """By job that has too few shards in line or at work: how many it is due, of how many workers.

    Jobs of one build and priority divide its workers evenly, and what a small one cannot use goes
    to the rest. Each is due at least one, so with more jobs than workers the line decides.
    """
    uncut = case((Shard.queued_at.is_(None), func.coalesce(Shard.quota, 2**30)), else_=1)
    needs = select(Job.id, Job.build, Job.priority, func.count(Shard.queued_at), func.sum(uncut))
    rows = session.execute(needs.join(Shard).where(Job.origin != "command").group_by(Job.id)).all()
    if all(has == need for *_, has, need in rows):
        return {}
    capacity, rivals = workers.by_build(session), defaultdict(list)
    for job_id, build, priority, has, need in rows:
        if capacity[build]:
            rivals[build, priority].append((min(need, capacity[build]), job_id, has))
    short = {}
    for (build, _), jobs in rivals.items():
        free = capacity[build]
        for position, (need, job_id, has) in enumerate(sorted(jobs)):
            due = max(1, min(need, math.ceil(free / (len(jobs) - position))))
            free -= due
            if has < due:
                short[job_id] = due, capacity[build]
    return dict(sorted(short.items()))


def next_build(session: Session, builds: Sequence[str]) -> str | None:
    """Whose queue a free worker should take from. DBOS orders each queue only within itself."""
    line = select(Job.build).join(Shard).where(IN_LINE, Job.build.in_(builds))
    order = Job.priority.desc(), Shard.promised_at.is_(None), Shard.id
    return session.scalar(line.order_by(*order).limit(1))


def make_way_if_due(session: Session, shard: Shard, builds: Sequence[str]) -> bool:
    """Each shard in line is promised one worker, so that a small job does not stop them all."""
    unpromised = or_(Shard.promised_at.is_(None), Shard.promised_at < now(session) - PROMISE)
    rival = session.scalar(
        select(Shard)
        .join(Job)
        .where(IN_LINE, unpromised, Job.build.in_(builds))
        .where(Job.id != shard.job_id, Job.priority >= shard.job.priority)
        .order_by(Job.priority.desc(), Shard.id)
        .limit(1)
        .with_for_update(of=Shard, skip_locked=True)
    )
    if not rival or not (
        rival.job.priority > shard.job.priority or _is_fair(session, shard, rival)
    ):
        return False
    rival.promised_at = now(session)
    # By a statement, since the shard is not locked and may have ended meanwhile.
    session.execute(update(Shard).filter_by(id=shard.id).values(yielding=True))
    return True


def _is_fair(session: Session, shard: Shard, rival: Shard) -> bool:
    staying = and_(Shard.worker_id.is_not(None), ~Shard.yielding)
    coming = and_(IN_LINE, Shard.promised_at >= now(session) - PROMISE)
    workers_of = select(func.count()).where(or_(staying, coming))
    ours, theirs = (
        session.execute(workers_of.where(Shard.job_id == each.job_id)).scalar_one()
        for each in (shard, rival)
    )
    had_its_turn = shard.given_at is not None and now(session) - shard.given_at > TURN
    return ours > theirs + 1 or (had_its_turn and not theirs)
