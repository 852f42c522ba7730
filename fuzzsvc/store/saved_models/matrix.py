"""Stored models by builds."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from fuzzsvc.models.report import Result
from fuzzsvc.store import builds
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.models import Hit, Job, ModelCheck, SavedModel, Variant
from fuzzsvc.store.paging import paged
from fuzzsvc.store.requests import ModelQuery
from fuzzsvc.store.saved_models import library
from fuzzsvc.store.views import ModelCell, ModelView, Page

Place = tuple[int | None, str]  # A model's id, and a build.
# The watched ones by name, then the others, newest first.
IN_ORDER = (
    select(SavedModel)
    .where(library.IS_WHOLE)
    .order_by(~library.IS_WATCHED, func.lower(SavedModel.name), SavedModel.id.desc())
)


def search(session: Session, query: ModelQuery) -> Page[ModelView]:
    statement = IN_ORDER
    if query.watched is not None:
        statement = statement.where(library.IS_WATCHED if query.watched else ~library.IS_WATCHED)
    return paged(session, statement, query, lambda rows: views(session, rows))


def every(session: Session) -> list[ModelView]:
    return views(session, session.scalars(IN_ORDER).all())


def views(session: Session, models: Sequence[SavedModel]) -> list[ModelView]:
    def latest(condition: ColumnElement[bool]) -> dict[Place, tuple[ModelCheck, Job]]:
        ours = ModelCheck.model_id.in_([each.id for each in models])
        last = select(func.max(Job.id)).join(ModelCheck).where(ours, condition)
        last = last.group_by(ModelCheck.model_id, Job.build)
        rows = session.execute(select(ModelCheck, Job).join(Job).where(ours, Job.id.in_(last)))
        return {(check.model_id, job.build): (check, job) for check, job in rows}

    # Neither a check under way nor one that was cancelled takes the place of an answer.
    answered = latest(Job.state.in_(("done", "failed")))
    under_way = latest(Job.state.in_(jobs.OPEN))
    shown = latest(Job.state == "cancelled") | under_way | answered
    findings = _findings(session, [job.id for _, job in shown.values()])
    cells: dict[int | None, list[ModelCell]] = defaultdict(list)
    for key, (check, job) in shown.items():
        cell = ModelCell(
            build=job.build,
            job_id=job.id,
            result=_result(check, job),
            findings=sorted(findings[job.id, check.name]),
            checked_at=job.finished_at,
            open_job_id=under_way[key][1].id if key in under_way else None,
        )
        cells[key[0]].append(cell)
    ages = {build.name: place for place, build in enumerate(builds.in_order(session))}
    return [
        ModelView.model_validate(
            vars(each)
            | {"checks": sorted(cells[each.id], key=lambda cell: ages.get(cell.build, -1))}
        )
        for each in models
    ]


def _result(check: ModelCheck, job: Job) -> Result | None:
    if check.result in ("sound", "faulty"):
        return "sound" if check.result == "sound" else "faulty"
    return "undecided" if job.finished_at else None


def _findings(session: Session, job_ids: list[int]) -> dict[tuple[int, str], set[int]]:
    """By job, and the name that the model has in it."""
    found = defaultdict(set)
    hits = select(Hit.job_id, Hit.targets, Variant.finding_id).join(Variant)
    for job_id, names, finding_id in session.execute(hits.where(Hit.job_id.in_(job_ids))):
        for name in names:
            found[job_id, name].add(finding_id)
    return found
