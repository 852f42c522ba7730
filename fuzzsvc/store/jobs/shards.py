"""The life of a shard: cut off its job, given to a worker, written to, and ended.

A job's lock stands for its shards too. `held` takes it, and all else here needs it.
"""

from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fuzzsvc.search.events import Notice
from fuzzsvc.store.database import now, require, wait_in_line
from fuzzsvc.store.jobs import jobs, reports
from fuzzsvc.store.models import Job, Shard, Worker
from fuzzsvc.store.requests import MAX_DURATION

MAX_ATTEMPTS = 4  # Attempts in a row. Then the job fails.
# A shard that fails after this long had bad luck; one that fails sooner may always fail.
HEALTHY_RUN = timedelta(seconds=60)
# A longer gap in a job's clock means that nobody was working on it.
MAX_CLOCK_GAP = 10.0
CLOCK_STEP = timedelta(seconds=0.5)
MISSED_BEATS = timedelta(seconds=3)


class Fenced(Exception):
    """The shard is gone: its job has ended, or its worker was given up for dead."""


def held(session: Session, shard_id: int) -> Shard:
    if job_id := session.scalar(select(Shard.job_id).filter_by(id=shard_id)):
        wait_in_line(session, job_id)
        job = require(session, Job, job_id, locked=True)
        if shard := session.scalar(select(Shard).filter_by(id=shard_id, job=job)):
            return shard
    raise Fenced


def cut(session: Session, job: Job, due: int, most: int | None) -> list[Shard]:
    """Cut shards off the job's rest until it has its due. A rest without a quota never runs out."""
    has = session.execute(select(func.count(Shard.queued_at)).filter_by(job_id=job.id)).scalar_one()
    made: list[Shard] = []
    rests = select(Shard).filter_by(job=job, queued_at=None).order_by(Shard.id)
    for rest in session.scalars(rests).all():
        while has + len(made) < due and rest.quota != 0:
            shard = Shard(job_id=job.id, first=rest.first, queued_at=now(session))
            if rest.quota is not None:
                shard.quota = min(most or rest.quota, rest.quota)
                rest.first, rest.quota = rest.first + shard.quota, rest.quota - shard.quota
            made.append(shard)
        if rest.quota == 0:
            session.delete(rest)
    session.add_all(made)
    session.flush()
    return made


def give(session: Session, shard: Shard, worker_id: str) -> None:
    job = shard.job
    if shard.promised_at is None:
        _take_over_a_promise(session, job)
    shard.worker_id, shard.number, shard.given_at = worker_id, job.shards_given, now(session)
    shard.attempt = job.failed_attempts + 1
    job.shards_given += 1
    job.state, job.started_at = "running", job.started_at or now(session)
    advance_clock(session, job)


def _take_over_a_promise(session: Session, job: Job) -> None:
    """DBOS may hand out another of the job's shards than the one that a worker made way for."""
    waiting = select(Shard).filter_by(job_id=job.id, worker_id=None)
    promised = waiting.where(Shard.promised_at.is_not(None)).limit(1)
    if other := session.scalar(promised.with_for_update(of=Shard, skip_locked=True)):
        other.promised_at = None


def withdraw(session: Session, shard: Shard) -> None:
    """Take it out of the line, unless a worker has it by now. Its workflow will find nothing."""
    if shard.worker_id is None:
        _return_the_rest(session, shard)


def worker_count(session: Session, job: Job) -> int:
    return session.execute(
        select(func.count(Shard.worker_id)).filter_by(job_id=job.id)
    ).scalar_one()


def keep_time(session: Session) -> None:
    """Move the clocks of the jobs that a living worker is on. One machine a second will do."""
    living = select(Worker.id).where(Worker.seen_at > now(session) - MISSED_BEATS)
    worked_on = select(Shard.job_id).where(Shard.worker_id.in_(living))
    behind = select(Job).where(Job.id.in_(worked_on), Job.active_at < now(session) - CLOCK_STEP)
    for job in session.scalars(behind.with_for_update(key_share=True, skip_locked=True)).all():
        advance_clock(session, job)


def advance_clock(session: Session, job: Job) -> None:
    gap = (now(session) - job.active_at).total_seconds() if job.active_at else 0
    if 0 < gap < MAX_CLOCK_GAP:
        job.seconds += gap
    if not -MAX_CLOCK_GAP < gap < 0:  # Or another writer read the time later, and came first.
        job.active_at = now(session)


def duration(job: Job) -> float:
    return float(job.request["duration"] or MAX_DURATION)


def seconds_left(job: Job) -> float:
    return duration(job) - job.seconds


def complete(session: Session, shard: Shard) -> None:
    """Its worker did all that there was to do."""
    job = shard.job
    advance_clock(session, job)
    job.failed_attempts, job.error = 0, None
    if shard.quota is None:
        drop_waiting(session, job)
    _end(session, shard)


def release(session: Session, shard: Shard) -> None:
    """Its worker stopped when asked. What is left waits for another."""
    advance_clock(session, shard.job)
    if shard.done:
        shard.job.failed_attempts, shard.job.error = 0, None
    _return_the_rest(session, shard)


def fail(session: Session, shard: Shard, reason: str) -> None:
    """Its worker met an error."""
    advance_clock(session, shard.job)
    shard.job.error = reason
    was_healthy = shard.given_at is not None and now(session) - shard.given_at > HEALTHY_RUN
    _count_failed_attempt(session, shard, reason, was_healthy)


def lose(session: Session, shard: Shard, reason: str) -> None:
    """Its worker died or went silent. Only a shard that got nowhere is suspected of killing it."""
    _count_failed_attempt(session, shard, reason, was_healthy=shard.done > 0)


def _count_failed_attempt(session: Session, shard: Shard, reason: str, was_healthy: bool) -> None:
    """Shards that ran side by side are one attempt, or a dead machine would fail the job."""
    job = shard.job
    job.failed_attempts = 1 if was_healthy else max(job.failed_attempts, shard.attempt)
    if job.failed_attempts >= MAX_ATTEMPTS:
        jobs.finish(
            session, job, "failed", f"{job.failed_attempts} attempts failed, the last: {reason}"
        )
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
