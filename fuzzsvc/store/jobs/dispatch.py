"""Decides which worker works on which job. Any process may call this, in a write transaction.

A higher priority always goes first. Jobs of one priority share the workers evenly, and take turns
when there are more jobs than workers.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session, contains_eager

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import jobs, shards, workers
from fuzzsvc.store.models import Job, Shard, Worker

# Long enough for a triage to finish, short enough that a small job soon has its turn.
TURN = timedelta(seconds=15)

log = logging.getLogger(__name__)


def dispatch(session: Session) -> list[Shard]:
    """Give shards to idle workers, and ask busy ones to make way. Returns the shards given."""
    staff = workers.responsive(session)
    served = sorted({build for worker in staff for build in worker.builds})
    waiting = [shard for build in served for shard in _next_in_line(session, build, len(staff))]
    if not waiting:
        return []
    at_work = session.scalars(select(Shard).where(Shard.worker_id.is_not(None)))
    stints = {shard.worker_id: shard for shard in at_work}
    crew = Counter(shard.job_id for shard in stints.values() if not shard.yielding)

    def strongest_claim(worker: Worker) -> Shard | None:
        def weakness(shard: Shard) -> tuple[int, int, float]:
            served_at = shard.job.served_at
            return (
                -shard.job.priority,
                crew[shard.job_id],
                served_at.timestamp() if served_at else 0,
            )

        possible = (shard for shard in waiting if shard.job.build in worker.builds)
        return min(possible, key=weakness, default=None)

    def readiness(worker: Worker) -> tuple[int, int, int]:
        """Idle workers come first, then those about to be, then those on the least urgent jobs."""
        stint = stints.get(worker.id)
        if stint is None:
            return 0, 0, len(worker.builds)  # Spare those with rare builds.
        return (1, 0, 0) if stint.yielding else (2, stint.job.priority, -crew[stint.job_id])

    given = []
    for worker in sorted(staff, key=readiness):
        stint, claim = stints.get(worker.id), strongest_claim(worker)
        if claim is None:
            continue
        if stint is None:
            able = sum(claim.job.build in each.builds for each in staff)
            share = claim.job.size and math.ceil(claim.job.size / able)
            given.append(shards.give(session, claim, worker.id, share))
        elif not stint.yielding:
            if not _must_make_way(session, stint, claim.job, crew):
                continue
            stint.yielding = True
            crew[stint.job_id] -= 1
        crew[claim.job_id] += 1
        if claim.quota == 0 or (stint and claim.quota):
            waiting.remove(claim)
    return given


def _next_in_line(session: Session, build: str, staff: int) -> Sequence[Shard]:
    """However long the line, only the jobs at work and as many others can get a worker now."""
    line = select(Shard).join(Job).where(Shard.worker_id.is_(None), Job.build == build)
    order = (Job.priority.desc(), Job.served_at.nulls_first(), Shard.id)
    first = line.options(contains_eager(Shard.job)).order_by(*order).limit(2 * staff)
    return session.scalars(first).all()


def _must_make_way(session: Session, stint: Shard, rival: Job, crew: Counter[int]) -> bool:
    if rival.priority != stint.job.priority:
        return rival.priority > stint.job.priority
    had_its_turn = stint.given_at is not None and now(session) - stint.given_at > TURN
    return crew[stint.job_id] > crew[rival.id] + 1 or (had_its_turn and not crew[rival.id])


def bury(session: Session, worker: Worker, reason: str) -> None:
    """Forget a worker, and put back what it was doing."""
    for shard in session.scalars(select(Shard).where(Shard.worker_id == worker.id)).all():
        shards.lose(session, shard, f"the worker on {worker.host} (process {worker.pid}) {reason}")
    session.delete(worker)


def bury_silent(session: Session, timeout: float) -> None:
    cutoff = now(session) - timedelta(seconds=timeout)
    for worker in session.scalars(select(Worker).where(Worker.seen_at < cutoff)).all():
        log.warning("worker %s went silent", worker.id)
        bury(session, worker, "went silent")


def end_abandoned_commands(session: Session, timeout: float) -> None:
    """A job of `run` or `check` cannot move to another worker; without its process, it is over."""
    cutoff = now(session) - timedelta(seconds=timeout)
    abandoned = select(Job).filter_by(state="running", origin="command")
    for job in session.scalars(abandoned.where(Job.active_at < cutoff)).all():
        jobs.finish(session, job, "failed", "the command that ran it went silent")
