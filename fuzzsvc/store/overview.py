"""The state of the whole service at a glance."""

from datetime import datetime
from typing import get_args

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from fuzzsvc.store import builds, trends
from fuzzsvc.store.database import require
from fuzzsvc.store.findings import findings
from fuzzsvc.store.jobs import jobs, workers
from fuzzsvc.store.models import Finding, Job, JobItem, Tag, Variant
from fuzzsvc.store.requests import FindingQuery, FindingState, JobQuery, JobState
from fuzzsvc.store.views import FindingSummary, JobSummary, View, WorkerView

MOST_NEWS = 8
WORST = FindingQuery(state=["open"], reach="default", limit=5)
MOST_JOBS = 5  # Of those queued, and of those that have ended.


class Overview(View):
    worst: list[FindingSummary]  # The first of the open findings that an untouched Config shows.
    worst_total: int
    since: datetime | None  # When the last campaign run to end had started. None: there was none.
    news: list[FindingSummary]  # The first of those that became new or regressed since then.
    news_total: int
    findings: dict[str, int]  # By state.
    jobs: dict[str, int]  # By state. As in the list of jobs, automatic retests are left out.
    automatic_retests: int  # Queued or running.
    active_jobs: list[JobSummary]  # All that run, then some that are queued.
    recent_jobs: list[JobSummary]
    workers: list[WorkerView]
    causes: list[trends.CausePoint]
    runs: list[trends.JobPoint]  # On the default build.


def overview(session: Session) -> Overview:
    since = session.scalar(
        select(Job.started_at)
        .where(Job.campaign_id.is_not(None), Job.state == "done")
        .order_by(Job.id.desc())
        .limit(1)
    )
    worst, news = (findings.search(session, query) for query in (WORST, news_query(since)))
    running, queued, automatic = (
        jobs.search(session, query)
        for query in (
            JobQuery(state=["running"]),
            JobQuery(state=["queued"], limit=MOST_JOBS),
            JobQuery(state=["queued", "running"], origin="automatic", limit=1),
        )
    )
    listed = Job.origin != "automatic"
    ended = select(Job).where(listed, Job.finished_at.is_not(None)).order_by(Job.id.desc())
    return Overview(
        worst=worst.items,
        worst_total=worst.total,
        since=since,
        news=news.items,
        news_total=news.total,
        findings=findings_by_state(session),
        jobs=jobs_by_state(session, listed),
        automatic_retests=automatic.total,
        active_jobs=running.items + queued.items,
        recent_jobs=jobs.summaries(session, session.scalars(ended.limit(MOST_JOBS)).all()),
        workers=workers.alive(session),
        causes=trends.causes_over_time(session),
        runs=trends.latest_jobs(session, builds.default_name()),
    )


def news_query(since: datetime | None) -> FindingQuery:
    return FindingQuery(state=["new", "regressed"], since=since, sort="regressed", limit=MOST_NEWS)


def findings_by_state(session: Session) -> dict[str, int]:
    return dict.fromkeys(get_args(FindingState), 0) | _by_state(session, Finding)


def jobs_by_state(session: Session, *conditions: ColumnElement[bool]) -> dict[str, int]:
    return dict.fromkeys(get_args(JobState), 0) | _by_state(session, Job, *conditions)


def _by_state(
    session: Session, model: type[Finding] | type[Job], *conditions: ColumnElement[bool]
) -> dict[str, int]:
    counts = select(model.state, func.count()).where(*conditions).group_by(model.state)
    return dict(session.execute(counts).all())


def findings_by_pipeline(session: Session, kind: str) -> dict[str, dict[str, int]]:
    """For each pipeline, how many findings on it involve each pass, or each op."""
    pipeline = aliased(Tag)
    rows = session.execute(
        select(pipeline.value, Tag.value, func.count())
        .join(pipeline, pipeline.finding_id == Tag.finding_id)
        .where(Tag.kind == kind, pipeline.kind == "pipeline")
        .where(Tag.finding_id.not_in(select(Finding.id).where(Finding.state == "duplicate")))
        .group_by(pipeline.value, Tag.value)
    )
    counts: dict[str, dict[str, int]] = {}
    for name, value, count in rows:
        counts.setdefault(name, {})[value] = count
    return counts


def open_retests(session: Session, finding_id: int) -> list[JobSummary]:
    variants = select(Variant.id).filter_by(finding_id=require(session, Finding, finding_id).id)
    has_one = exists().where(JobItem.job_id == Job.id, JobItem.variant_id.in_(variants))
    rows = session.scalars(select(Job).where(Job.state.in_(jobs.OPEN), has_one)).all()
    return jobs.summaries(session, rows) if rows else []


def occurrences(session: Session) -> int:
    total = select(func.sum(Finding.occurrences)).where(Finding.state != "duplicate")
    return int(session.scalar(total) or 0)


def program_counts(session: Session) -> dict[str, int]:
    """The `counts` of all jobs, summed."""
    totals: dict[str, int] = {}
    for counts in session.scalars(select(Job.counts)):
        for name, count in counts.items():
            totals[name] = totals.get(name, 0) + count
    return totals
