"""Fills the matrix of builds and pipelines."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.ir.pipelines import REACHES
from fuzzsvc.store.database import now, require
from fuzzsvc.store.findings import history
from fuzzsvc.store.findings.locking import lock_findings_of
from fuzzsvc.store.findings.summaries import reach_of, refresh
from fuzzsvc.store.models import Finding, Hit, Job, Variant, Verdict
from fuzzsvc.triage.records.diagnosis import Diagnosis, Replay


def record_diagnosis(session: Session, variant: Variant, diagnosis: Diagnosis) -> None:
    for evidence in diagnosis.evidence:
        cell = record_sighting(session, variant, variant.build, evidence.pipeline, evidence.symptom)
        cell.detail, cell.cpu = evidence.summary, diagnosis.environment.cpu


def record_sighting(
    session: Session, variant: Variant, build: str, pipeline: str, symptom: str | None
) -> Verdict:
    cell = _cell(session, variant, build, pipeline)
    cell.result, cell.symptom, cell.detail, cell.cpu = "fails", symptom, "", None
    cell.attempts = cell.failures = 0
    cell.checked_at = now(session)
    if pipeline not in variant.pipelines:
        variant.pipelines = [*variant.pipelines, pipeline]
    return cell


def record_replays(session: Session, job: Job, variant_id: int, replays: Iterable[Replay]) -> None:
    lock_findings_of(session, [variant_id])
    variant = require(session, Variant, variant_id)
    for replay in replays:
        cell = _cell(session, variant, job.build, replay.pipeline)
        cell.replayed = True
        if replay.widened:
            _widen(session, job, variant, replay.widened, replay.pipeline)
        # A CPU that cannot show the fault says nothing against one that could.
        if replay.result == "unavailable" and cell.result != "unavailable":
            continue
        if replay.result == "fails":
            record_sighting(session, variant, job.build, replay.pipeline, replay.symptom)
            session.merge(Hit(job_id=job.id, variant_id=variant.id, targets={}))
        cell.result, cell.symptom, cell.detail = replay.result, replay.symptom, replay.detail
        cell.attempts, cell.failures = replay.attempts, replay.failures
        cell.cpu, cell.checked_at = replay.environment.cpu, now(session)
    refresh(session, require(session, Finding, variant.finding_id), job)


def _widen(session: Session, job: Job, variant: Variant, widened: Diagnosis, pipeline: str) -> None:
    if REACHES.index(widened.reach) >= REACHES.index(reach_of(variant)):
        return  # Another build's retest came first.
    variant.diagnosis = widened.model_dump()
    if culprit := widened.cause.culprits.get(pipeline):
        variant.workarounds = {**variant.workarounds, pipeline: culprit.workarounds}
    text = f"Shows as a Paddle 3 model on {job.build}, with the reach {widened.reach}"
    history.note(session, require(session, Finding, variant.finding_id), "variant", text, job=job)


def never_replayed(session: Session, build: str, most: int) -> list[int]:
    replayed = select(Verdict).filter_by(variant_id=Variant.id, build=build, replayed=True)
    missing = select(Variant.id).where(~replayed.exists()).order_by(Variant.id)
    return list(session.scalars(missing.limit(most)))


def _cell(session: Session, variant: Variant, build: str, pipeline: str) -> Verdict:
    key = {"variant_id": variant.id, "build": build, "pipeline": pipeline}
    cell = session.get(Verdict, key) or Verdict(
        **key, result="unavailable", checked_at=now(session)
    )
    session.add(cell)
    return cell
