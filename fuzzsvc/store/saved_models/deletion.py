"""Deleting a model deletes all that came from it, but for the findings: they are about Paddle."""

from sqlalchemy import delete, select, tuple_, update
from sqlalchemy.orm import Session, undefer
from sqlalchemy.orm.attributes import flag_modified

from fuzzsvc.report.erasure import without_values
from fuzzsvc.store.database import Database, Lock, lock
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.models import (
    CorpusProgram,
    Job,
    ModelCheck,
    Sample,
    SavedModel,
    UnconfirmedFailure,
    Variant,
)
from fuzzsvc.store.saved_models import files, library
from fuzzsvc.triage.records.diagnosis import Diagnosis


def remove(database: Database, name_or_id: str) -> None:
    with database.write() as session:
        saved = library.hold(session, name_or_id)
        name = saved.name
        checks = select(Job, ModelCheck.name).join(ModelCheck).filter_by(model_id=saved.id)
        locked = checks.order_by(Job.id).with_for_update(of=Job, key_share=True)
        its_jobs = session.execute(locked.options(undefer(Job.tally))).all()
        library.set_name(session, saved, None)
        _erase_values(session, saved)
        _delete_programs(session, saved, name)
        for job, label in its_jobs:
            if job.state in jobs.OPEN and job.origin != "command":
                jobs.finish(session, job, "cancelled")
            for remarks in ("unjudged", "untriaged"):  # They name its layers and weights.
                if job.tally.get(remarks, {}).pop(label, None):
                    flag_modified(job, "tally")
        session.execute(update(ModelCheck).filter_by(model_id=saved.id).values(report=None))
        session.delete(saved)
    files.sweep(database)


def _erase_values(session: Session, saved: SavedModel) -> None:
    """From the few diagnoses whose fault did not show with made-up ones."""
    holding = select(Variant).filter_by(values_from=saved.digest)
    for variant in session.scalars(holding.options(undefer(Variant.diagnosis))):
        variant.diagnosis = without_values(Diagnosis.model_validate(variant.diagnosis)).model_dump()
        variant.values_from = None


def _delete_programs(session: Session, saved: SavedModel, name: str | None) -> None:
    """Those that its checks cut out of it, and those that it gave as a target."""
    checks = select(ModelCheck.job_id, ModelCheck.name).filter_by(model_id=saved.id)
    lock(session, Lock.CORPUS)
    lock(session, Lock.UNCONFIRMED)
    for table in (Sample, UnconfirmedFailure):
        is_its = tuple_(table.job_id, table.target).in_(checks) | (table.target == name)
        session.execute(delete(table).where(is_its))
    session.execute(delete(CorpusProgram).where(CorpusProgram.target == name))
