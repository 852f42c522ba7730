"""The life of a shard: given to a worker, written to, and ended in one of four ways."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fuzzsvc.search.events import Notice
from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import jobs, reports
from fuzzsvc.store.models import Job, Shard
from fuzzsvc.store.requests import MAX_DURATION

MAX_MISHAPS = 4  # In a row. Then the job fails.
# A shard that fails after this long had bad luck; one that fails sooner may always fail.
HEALTHY_STINT = timedelta(seconds=60)
# Heartbeats move a job's clock. A longer gap means that nobody was working on it.
MAX_CLOCK_GAP = 10.0


class Fenced(Exception):
    """The shard is gone: its job has ended, or its worker was given up for dead."""


def held(session: Session, shard_id: int) -> Shard:
    shard = session.get(Shard, shard_id)
    if shard is None:
        raise Fenced
    return shard


def give(session: Session, waiting: Shard, worker_id: str, share: int | None) -> Shard:
    """Cut a worker's share off a waiting shard. One without a quota serves any number."""
    job = waiting.job
    shard = Shard(job=job, worker_id=worker_id, number=job.shards_given, given_at=now(session))
    if waiting.quota is not None:
        shard.first, shard.quota = waiting.first, min(share or waiting.quota, waiting.quota)
        waiting.first += shard.quota
        waiting.quota -= shard.quota
        if not waiting.quota:
            session.delete(waiting)
    job.shards_given += 1
    job.state, job.served_at = "running", now(session)
    job.started_at = job.started_at or now(session)
    job.active_at = job.active_at or now(session)
    session.add(shard)
    session.flush()
    return shard


def advance_clock(session: Session, job: Job) -> None:
    gap = (now(session) - job.active_at).total_seconds() if job.active_at else 0
    if 0 < gap < MAX_CLOCK_GAP:
        job.seconds += gap
    job.active_at = now(session)


def seconds_left(job: Job) -> float:
    return float(job.request["duration"] or MAX_DURATION) - job.seconds


def complete(session: Session, shard: Shard) -> None:
    """Its worker did all that there was to do."""
    job = shard.job
    advance_clock(session, job)
    job.mishaps, job.error = 0, None
    if shard.quota is None:
        drop_waiting(session, job)
    _end(session, shard)


def release(session: Session, shard: Shard) -> None:
    """Its worker stopped when asked. What is left waits for another."""
    advance_clock(session, shard.job)
    if shard.done:
        shard.job.mishaps, shard.job.error = 0, None
    _return_the_rest(session, shard)


def fail(session: Session, shard: Shard, reason: str) -> None:
    """Its worker met an error."""
    advance_clock(session, shard.job)
    if shard.given_at and now(session) - shard.given_at > HEALTHY_STINT:
        shard.job.mishaps = 0
    shard.job.error = reason
    _mishap(session, shard, reason)


def lose(session: Session, shard: Shard, reason: str) -> None:
    """Its worker died or went silent. Only a shard that got nowhere is suspected of killing it."""
    if shard.done:
        shard.job.mishaps = 0
    _mishap(session, shard, reason)


def _mishap(session: Session, shard: Shard, reason: str) -> None:
    job = shard.job
    job.mishaps += 1
    if job.mishaps >= MAX_MISHAPS:
        jobs.finish(session, job, "failed", f"{job.mishaps} attempts failed, the last: {reason}")
    else:
        reports.add_notice(job, Notice("warning", "", f"A shard was interrupted: {reason}"))
        _return_the_rest(session, shard)


def _return_the_rest(session: Session, shard: Shard) -> None:
    if shard.quota is not None and shard.quota > shard.done:
        first, quota = shard.first + shard.done, shard.quota - shard.done
        session.add(Shard(job=shard.job, first=first, quota=quota))
    _end(session, shard)


def drop_waiting(session: Session, job: Job) -> None:
    session.execute(delete(Shard).where(Shard.job_id == job.id, Shard.worker_id.is_(None)))


def _end(session: Session, shard: Shard) -> None:
    job = shard.job
    reports.drop_held_tally(job, shard.id)
    session.delete(shard)
    if seconds_left(job) <= 0:
        drop_waiting(session, job)
    workers = session.scalars(select(Shard.worker_id).where(Shard.job_id == job.id)).all()
    if not any(workers):
        job.active_at = None
    if not workers:
        conclude(session, job)


def conclude(session: Session, job: Job) -> None:
    """End a job whose budget is spent. It has failed if part of what was asked could not run."""
    errors = [
        ": ".join(filter(None, (notice["target"], notice["text"])))
        for notice in job.notices
        if notice["level"] == "error"
    ]
    if job.kind != "fuzz" and job.size and job.done < job.size and seconds_left(job) <= 0:
        errors.append(f"time was up after {job.counts.get('checked', 0)} of {job.size} programs")
    error = job.error or next(iter(errors), None)
    jobs.finish(session, job, "failed" if error else "done", error)
