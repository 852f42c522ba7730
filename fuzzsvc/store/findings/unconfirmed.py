"""Failures that never came back. They are kept apart from findings."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fuzzsvc.search.events import Unconfirmed
from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.errors import NotFound
from fuzzsvc.store.models import Job, UnconfirmedFailure
from fuzzsvc.store.paging import paged
from fuzzsvc.store.requests import Paging
from fuzzsvc.store.views import Page, UnconfirmedView
from fuzzsvc.triage.records.diagnosis import ProgramJson

MAX_KEPT = 1_000  # Kinds of failure; those not seen for longest go first.
MAX_OUTPUT = 10_000


def record(session: Session, job: Job, event: Unconfirmed) -> None:
    """Keep the latest of each kind, with a count."""
    lock(session, Lock.UNCONFIRMED)
    occurrence = event.occurrence
    kind = {
        "build": job.build,
        "target": occurrence.target,
        "pipeline": occurrence.pipeline,
        "symptom": occurrence.symptom,
        "op_types": list(occurrence.op_types),
    }
    row = session.scalar(select(UnconfirmedFailure).filter_by(**kind))
    row = row or UnconfirmedFailure(**kind, occurrences=0)
    row.job_id, row.seen_at, row.output = job.id, now(session), event.output[-MAX_OUTPUT:]
    row.program = occurrence.program
    row.occurrences += 1
    session.add(row)
    latest = select(UnconfirmedFailure.id).order_by(UnconfirmedFailure.seen_at.desc())
    session.execute(
        delete(UnconfirmedFailure).where(UnconfirmedFailure.id.in_(latest.offset(MAX_KEPT)))
    )


def search(session: Session, paging: Paging, job_id: int | None = None) -> Page[UnconfirmedView]:
    statement = select(UnconfirmedFailure).filter_by(**({"job_id": job_id} if job_id else {}))
    statement = statement.order_by(UnconfirmedFailure.seen_at.desc(), UnconfirmedFailure.id)
    return paged(
        session, statement, paging, lambda rows: list(map(UnconfirmedView.model_validate, rows))
    )


def program(session: Session, failure_id: int) -> ProgramJson:
    kept = require(session, UnconfirmedFailure, failure_id).program
    if kept is None:
        raise NotFound(f"the program of unconfirmed failure {failure_id} was too large to keep")
    return kept
