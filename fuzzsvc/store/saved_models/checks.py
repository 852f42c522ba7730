"""The jobs that check stored models, and what checks have found."""

from sqlalchemy import Text, exists, select, type_coerce
from sqlalchemy.orm import Session

from fuzzsvc.models.report import ModelReport
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import Lock, lock
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings.locking import lock_findings_of
from fuzzsvc.store.findings.summaries import refresh_holders
from fuzzsvc.store.jobs import jobs, retests
from fuzzsvc.store.models import Hit, Job, ModelCheck, ModelHit, SavedModel
from fuzzsvc.store.requests import DEFAULT_MODEL_DURATION, JobOrigin, JobTemplate
from fuzzsvc.store.saved_models import library


def create(session: Session, saved: SavedModel, template: JobTemplate, origin: JobOrigin) -> Job:
    """The model must be held."""
    job = jobs.create(session, _timed(template), origin, "check", [{"given_names": [saved.label]}])
    session.add(ModelCheck(job_id=job.id, name=saved.label, model_id=saved.id))
    return job


def repeat(session: Session, check: ModelCheck, template: JobTemplate) -> Job:
    if check.model_id is None:
        raise Conflict("its model has been deleted")
    return create(session, library.hold(session, str(check.model_id)), template, "api")


def ask_for(session: Session, saved: SavedModel, template: JobTemplate) -> Job:
    """The same check that was already asked for and has not ended, or a new one."""
    request = jobs.with_defaults(_timed(template), "check")
    asked = select(Job).join(ModelCheck).where(ModelCheck.model_id == saved.id)
    for job in session.scalars(asked.where(Job.state.in_(jobs.OPEN), Job.origin == "api")):
        if job.request == request:
            return job
    return create(session, saved, template, "api")


def _timed(template: JobTemplate) -> JobTemplate:
    return template.model_copy(update={"duration": template.duration or DEFAULT_MODEL_DURATION})


def check_watched(session: Session, priority: int, again: bool = False) -> None:
    """On each build that a worker has: those never checked there or, `again`, all of them."""
    lock(session, Lock.SCHEDULE)
    watched = session.scalars(select(SavedModel).where(library.IS_WATCHED)).all()
    for build in retests.served_builds(session) if watched else ():
        here = select(ModelCheck.model_id).join(Job).where(Job.build == build)
        waiting = select(ModelCheck.model_id, Job).join(Job)
        waiting = waiting.where(Job.build == build, Job.state.in_(jobs.OPEN))
        under_way = dict(session.execute(waiting).all())
        settled = () if again else set(session.scalars(here.distinct()))
        for saved in watched:
            job = under_way.get(saved.id)
            if job and job.origin == "automatic":
                retests.raise_priority(session, job, priority)
            elif not job and saved.id not in settled:
                create(session, saved, JobTemplate(build=build, priority=priority), "automatic")


def record(session: Session, job: Job, report: ModelReport) -> None:
    """A command's check of a model that is also stored counts for that one."""
    lock(session, Lock.FINDINGS, shared=True)  # Naming or deleting a model waits for this.
    saved = library.with_digest(session, report.digest)
    session.merge(
        ModelCheck(
            job_id=job.id,
            name=report.name,
            model_id=saved.id if saved else None,
            result=report.result,
            report=report.model_dump(),
        )
    )


def adopt(session: Session, saved: SavedModel) -> None:
    """So does one that came before it was stored."""
    lock(session, Lock.FINDINGS)
    mentions = type_coerce(ModelCheck.report, Text).contains(saved.digest)
    for check in session.scalars(select(ModelCheck).filter_by(model_id=None).where(mentions)).all():
        if check.report and check.report["digest"] == saved.digest:
            check.model_id = saved.id
            credit_hits(session, check.job_id)


def credit_hits(session: Session, job_id: int) -> None:
    """What a job has met in stored models is what breaks those."""
    lock(session, Lock.FINDINGS, shared=True)
    is_known = exists().where(
        ModelHit.model_id == ModelCheck.model_id, ModelHit.variant_id == Hit.variant_id
    )
    met = select(ModelCheck, Hit).join(Hit, Hit.job_id == ModelCheck.job_id)
    met = met.where(ModelCheck.job_id == job_id, ModelCheck.model_id.is_not(None), ~is_known)
    new = {
        (check.model_id, hit.variant_id)
        for check, hit in session.execute(met)
        if check.name in map(printable, hit.targets)
    }
    variant_ids = {variant_id for _, variant_id in new}
    lock_findings_of(session, variant_ids)
    for model_id, variant_id in new:
        session.merge(ModelHit(model_id=model_id, variant_id=variant_id))
    refresh_holders(session, variant_ids)
