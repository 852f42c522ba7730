"""Jobs that replay findings on builds."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fuzzsvc.store import builds
from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.findings import verdicts
from fuzzsvc.store.jobs import jobs, shards, sharing, workers
from fuzzsvc.store.models import Finding, Job, JobItem, Shard, Variant
from fuzzsvc.store.requests import JobOrigin, JobTemplate

BACKGROUND_PRIORITY = -100
MAX_AUTOMATIC_ITEMS = 1_000
# After someone cancels an automatic job, or its build proves broken.
PAUSE = timedelta(hours=1)


def variants_to_replay(session: Session, finding_ids: Iterable[int]) -> list[int]:
    """A duplicate has no variants of its own, so it stands for the one that it shows."""
    findings = [require(session, Finding, finding_id) for finding_id in finding_ids]
    held = select(Variant.id).where(Variant.finding_id.in_([each.id for each in findings]))
    return sorted({*session.scalars(held), *(each.summary["variant_id"] for each in findings)})


def create(
    session: Session, variant_ids: Sequence[int], template: JobTemplate, origin: JobOrigin
) -> Job:
    items = [{"variant_id": variant_id} for variant_id in variant_ids]
    return jobs.create(session, template, origin, "retest", items)


def ask_for(session: Session, variant_ids: Sequence[int], build: str) -> Job:
    """A job that replays these on the build: one that was already asked for, or a new one."""
    lock(session, Lock.SCHEDULE)
    covering = (
        select(JobItem.job_id)
        .join(Job)
        .where(Job.state.in_(jobs.OPEN), Job.origin == "api", Job.build == builds.resolved(build))
        .where(JobItem.variant_id.in_(variant_ids))
        .group_by(JobItem.job_id)
        .having(func.count() == len(variant_ids))
    )
    earlier = session.scalar(select(Job).where(Job.id.in_(covering)).order_by(Job.id))
    return earlier or create(session, variant_ids, JobTemplate(build=build), "api")


def served_builds(session: Session) -> list[str]:
    return sorted(workers.by_build(session))


def builds_meant(session: Session, build: str | None) -> list[str]:
    return [build] if build else served_builds(session) or [builds.default_name()]


def fill_matrix(session: Session, priority: int = BACKGROUND_PRIORITY) -> None:
    """See that each variant gets replayed on each build that a worker has."""
    lock(session, Lock.SCHEDULE)
    for build in served_builds(session):
        automatic = select(Job).filter_by(origin="automatic", kind="retest", build=build)
        last = session.scalar(automatic.order_by(Job.id.desc()).limit(1))
        if last and last.finished_at is None:
            raise_priority(session, last, priority)
        elif (
            last
            and last.state != "done"
            and last.finished_at
            and now(session) < last.finished_at + PAUSE
        ):
            continue
        elif missing := verdicts.never_replayed(session, build, MAX_AUTOMATIC_ITEMS):
            create(session, missing, JobTemplate(build=build, priority=priority), "automatic")


def raise_priority(session: Session, job: Job, priority: int) -> None:
    """A shard keeps its place in the line, so those that wait must join it anew."""
    if priority > job.priority:
        require(session, Job, job.id, locked=True).priority = priority
        for shard in session.scalars(select(Shard).filter_by(job=job).where(sharing.IN_LINE)).all():
            shards.withdraw(session, shard)
