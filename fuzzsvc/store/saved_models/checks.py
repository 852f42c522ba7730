"""The jobs that check stored models, and what checks have found."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.ir.pipelines import PIPELINES
from fuzzsvc.models.report import ModelReport
from fuzzsvc.store import builds
from fuzzsvc.store.database import Lock, lock
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings.locking import lock_findings_of
from fuzzsvc.store.findings.summaries import refresh_holders
from fuzzsvc.store.jobs import jobs, retests
from fuzzsvc.store.models import Job, ModelCheck, ModelHit, SavedModel
from fuzzsvc.store.requests import DEFAULT_MODEL_DURATION, JobOrigin, JobTemplate
from fuzzsvc.store.saved_models import library


def create(session: Session, saved: SavedModel, template: JobTemplate, origin: JobOrigin) -> Job:
    """The model must be held."""
    duration = template.duration or DEFAULT_MODEL_DURATION
    template = template.model_copy(update={"duration": duration})
    job = jobs.create(session, template, origin, "check", [{"given_names": [saved.label]}])
    session.add(ModelCheck(job_id=job.id, name=saved.label, model_id=saved.id))
    return job


def repeat(session: Session, check: ModelCheck, template: JobTemplate) -> Job:
    if check.model_id is None:
        raise Conflict("its model has been deleted")
    return create(session, library.hold(session, str(check.model_id)), template, "api")


def ask_for(session: Session, saved: SavedModel, template: JobTemplate) -> Job:
    """The same check that was already asked for and has not ended, or a new one."""
    asked = select(Job).join(ModelCheck).where(ModelCheck.model_id == saved.id)
    here = Job.build == builds.resolved(template.build)
    earlier = session.scalars(asked.where(here, Job.state.in_(jobs.OPEN), Job.origin == "api"))
    wanted = set(template.pipelines or PIPELINES)
    return next(
        (job for job in earlier if wanted <= set(job.request["pipelines"])), None
    ) or create(session, saved, template, "api")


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
    faults = (fault for pipeline in report.pipelines for fault in pipeline.faults)
    variant_ids = {fault.variant_id for fault in faults if fault.variant_id}
    lock_findings_of(session, variant_ids)  # That also keeps the model from being deleted.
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
    if saved:
        new = variant_ids - library.variants_hit(session, saved)
        session.add_all(ModelHit(model_id=saved.id, variant_id=each) for each in new)
        refresh_holders(session, new)
