"""What has happened to a finding."""

from sqlalchemy.orm import Session

from fuzzsvc.store.database import now
from fuzzsvc.store.models import Finding, HistoryEntry, Job
from fuzzsvc.store.views import HistoryKind

# What a job's report and digest call these.
CHANGES = {"found": "new", "regressed": "regressed", "fixed": "fixed"}


def note(
    session: Session,
    finding: Finding,
    kind: HistoryKind,
    text: str,
    actor: str | None = None,
    job: Job | None = None,
) -> None:
    session.add(
        HistoryEntry(
            finding_id=finding.id,
            at=now(session),
            actor=actor,
            kind=kind,
            text=text,
            job_id=job.id if job else None,
        )
    )
    if job and kind in CHANGES:
        credit(job, CHANGES[kind], finding.id)


def credit(job: Job, change: str, finding_id: int) -> None:
    job.changes = {**job.changes, change: sorted({*job.changes.get(change, ()), finding_id})}
