"""Making, ending and reading jobs."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES, PIPELINES
from fuzzsvc.store import builds
from fuzzsvc.store.database import now, require
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings import history
from fuzzsvc.store.jobs import reports, workers
from fuzzsvc.store.jobs.verdict import verdict_of
from fuzzsvc.store.models import (
    Finding,
    HistoryEntry,
    Hit,
    Job,
    JobItem,
    ModelCheck,
    Shard,
    Variant,
)
from fuzzsvc.store.paging import paged
from fuzzsvc.store.requests import (
    DEFAULT_CHECK_DURATION,
    DEFAULT_DURATION,
    JobKind,
    JobOrigin,
    JobQuery,
    JobState,
    JobTemplate,
)
from fuzzsvc.store.views import JobDetail, JobSummary, Page, WorkerView

OPEN = ("queued", "running")


def create(
    session: Session,
    template: JobTemplate,
    origin: JobOrigin,
    kind: JobKind = "fuzz",
    items: Sequence[dict[str, Any]] = (),
) -> Job:
    """A job, all of it in one uncut shard. Each item gives a `program` or a `variant_id`."""
    request = with_defaults(template, kind)
    job = Job(
        kind=kind,
        origin=origin,
        build=request["build"],
        priority=template.priority,
        size=len(items) or template.max_programs,
        request=request,
        created_at=now(session),
    )
    session.add(job)
    session.flush()
    session.add_all(JobItem(job_id=job.id, position=n, **item) for n, item in enumerate(items))
    session.add(Shard(job_id=job.id, quota=job.size))
    return job


def with_defaults(template: JobTemplate, kind: JobKind) -> dict[str, Any]:
    request = template.model_dump(include=set(JobTemplate.model_fields))
    usual_pipelines = DEFAULT_PIPELINES if kind == "fuzz" else PIPELINES
    request["pipelines"] = list(dict.fromkeys(template.pipelines or usual_pipelines))
    request |= {name: list(dict.fromkeys(request[name])) for name in ("targets", "ops", "passes")}
    request["build"] = builds.resolved(template.build)
    if template.seed is None:
        request["seed"] = secrets.randbits(31) if kind == "fuzz" else 0
    if kind == "fuzz" and not (template.duration or template.max_programs):
        request["duration"] = DEFAULT_DURATION
    if kind == "check" and not template.duration:
        request["duration"] = DEFAULT_CHECK_DURATION
    return request


def cancel(session: Session, job_id: int) -> None:
    job = require(session, Job, job_id, locked=True)
    if job.state in OPEN:
        finish(session, job, "cancelled")
    elif job.state != "cancelled":
        raise Conflict(f"job {job.id} is already {job.state}")


def finish(session: Session, job: Job, state: JobState, error: str | None = None) -> None:
    """End a locked job. Its shards go, so whatever their workers still write is turned away."""
    session.execute(delete(Shard).where(Shard.job_id == job.id))
    job.state, job.error, job.finished_at = state, error, now(session)
    job.activity = job.activity_share = None
    reports.add_held_tallies(job)
    builds.absorb_coverage(session, job)
    if job.origin != "command" and job.changes.keys() & {"new", "regressed"}:
        job.digest_due_at = now(session)
    if job.campaign_id:
        _credit_changes_since_last_run(session, job)


def _credit_changes_since_last_run(session: Session, job: Job) -> None:
    """Replays in other jobs show what is fixed or back; a campaign's run reports that too."""
    earlier = select(func.max(Job.finished_at)).filter_by(campaign_id=job.campaign_id)
    since = session.scalar(earlier.where(Job.id < job.id)) or job.created_at
    entries = select(HistoryEntry.kind, HistoryEntry.finding_id).where(
        HistoryEntry.at > since, HistoryEntry.kind.in_(("fixed", "regressed"))
    )
    latest = {finding: kind for kind, finding in session.execute(entries.order_by(HistoryEntry.id))}
    for finding_id, kind in latest.items():
        history.credit(job, kind, finding_id)


def search(session: Session, query: JobQuery) -> Page[JobSummary]:
    equal = {"kind": query.kind, "campaign_id": query.campaign, "build": query.build}
    statement = select(Job).filter_by(**{name: value for name, value in equal.items() if value})
    statement = statement.where(
        Job.origin == query.origin if query.origin else Job.origin != "automatic"
    )
    if query.state:
        statement = statement.where(Job.state.in_(query.state))
    newest_first = statement.order_by(Job.id.desc())
    return paged(session, newest_first, query, lambda rows: summaries(session, rows))


def detail(session: Session, job_id: int) -> JobDetail:
    job = require(session, Job, job_id)
    summary = summaries(session, [job])[0]
    return JobDetail(**dict(summary), report=reports.report(session, job, summary.verdict))


def summaries(session: Session, jobs: Sequence[Job]) -> list[JobSummary]:
    hits = (
        select(Hit.job_id, Finding.id, Finding.state).select_from(Hit).join(Variant).join(Finding)
    )
    findings: dict[int, dict[int, str]] = defaultdict(dict)
    for job_id, finding_id, state in session.execute(
        hits.where(Hit.job_id.in_([job.id for job in jobs]))
    ):
        findings[job_id][finding_id] = state
    models = defaultdict(list)
    checks = select(ModelCheck).where(ModelCheck.job_id.in_([job.id for job in jobs]))
    for check in session.scalars(checks.order_by(ModelCheck.name)):
        models[check.job_id].append(check)
    open_ids = [job.id for job in jobs if job.state in OPEN]
    at_work = workers.by_job(session) if open_ids else Counter()
    alive = [] if all(at_work[job_id] for job_id in open_ids) else workers.alive(session)
    derived = {"error", "waiting", "items", "progress", "activity", "workers"}
    stored = [name for name in JobSummary.model_fields.keys() - derived if hasattr(Job, name)]
    return [
        JobSummary(
            **{name: getattr(job, name) for name in stored},
            verdict=verdict_of(job, findings[job.id]),
            error=job.error if job.state == "failed" else None,
            waiting=None if at_work[job.id] else _why_waiting(job, alive),
            items=0 if job.kind == "fuzz" else job.size or 0,
            models=[check.name for check in models[job.id]],
            model_id=models[job.id][0].model_id if models[job.id] and job.size == 1 else None,
            progress=_progress(job),
            activity=job.activity if at_work[job.id] else None,
            workers=at_work[job.id],
            finding_count=len(findings[job.id]),
            new_count=len(findings[job.id].keys() & set(job.changes.get("new", ()))),
            regressed_count=len(job.changes.get("regressed", ())),
            fixed_count=len(job.changes.get("fixed", ())),
        )
        for job in jobs
    ]


def why_unserved(build: str, alive: Sequence[WorkerView]) -> str | None:
    if any(build in worker.builds for worker in alive):
        return None
    return f"no worker has the build {build!r}" if alive else "no worker is running"


def _why_waiting(job: Job, alive: Sequence[WorkerView]) -> str | None:
    if job.state not in OPEN:
        return None
    if reason := why_unserved(job.build, alive):
        return reason
    rivals = {worker.job_id for worker in alive if job.build in worker.builds}
    if None in rivals:  # That worker is about to get it.
        return None
    listed = ", ".join(map(str, sorted(filter(None, rivals))))
    return f"every worker with its build is busy, with job{'s' * (len(rivals) > 1)} {listed}"


def _progress(job: Job) -> float:
    if job.activity_share is not None:
        return job.activity_share
    duration = job.request["duration"]
    spent = max(job.seconds / duration if duration else 0, job.done / job.size if job.size else 0)
    return 1.0 if job.state == "done" else min(float(spent), 1.0)
