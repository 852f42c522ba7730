"""Findings, coverage and throughput over time."""

from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fuzzsvc.store.models import Finding, Job
from fuzzsvc.store.views import View

POINTS = 20
LATEST_JOBS = 30


class CausePoint(View):
    at: datetime
    causes: int  # The findings made by then, without duplicates.


class JobPoint(View):
    job_id: int
    at: datetime  # When it ended.
    programs_per_second: float
    reached: dict[str, int]  # Ops, passes and kernels, by all jobs on the build until then.


def causes_over_time(session: Session) -> list[CausePoint]:
    """Evenly spaced, from just before the first finding to the latest finding or job."""
    first = session.scalar(select(func.min(Finding.first_seen)))
    if first is None:
        return []
    newest_finding = session.scalar(select(func.max(Finding.first_seen)))
    newest_job = session.scalar(select(Job.active_at).order_by(Job.id.desc()).limit(1))
    start = first - timedelta(seconds=1)
    end = max(newest_finding or first, newest_job or first)
    moments = [end - (end - start) * (step / (POINTS - 1)) for step in reversed(range(POINTS))]
    counts = select(*(func.count().filter(Finding.first_seen <= moment) for moment in moments))
    totals = session.execute(counts.where(Finding.state != "duplicate")).one()
    return [CausePoint(at=at, causes=total) for at, total in zip(moments, totals, strict=True)]


def latest_jobs(session: Session, build: str) -> list[JobPoint]:
    """The latest fuzzing jobs that ran on the build, oldest first."""
    rows = session.execute(
        select(Job.id, Job.finished_at, Job.counts, Job.seconds, Job.reached)
        .where(Job.kind == "fuzz", Job.build == build, Job.seconds > 0)
        .where(Job.finished_at.is_not(None), Job.reached.is_not(None))
        .order_by(Job.id.desc())
        .limit(LATEST_JOBS)
    )
    points = [
        JobPoint(
            job_id=row.id,
            at=row.finished_at,
            programs_per_second=round(row.counts.get("checked", 0) / row.seconds, 1),
            reached=row.reached,
        )
        for row in rows
    ]
    return sorted(points, key=lambda point: point.at)
