"""Campaigns: job templates that run on a schedule."""

import hashlib
import logging
from collections.abc import Sequence
from itertools import islice

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES
from fuzzsvc.store import builds
from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.edits import rebased
from fuzzsvc.store.errors import Conflict, NotFound
from fuzzsvc.store.jobs import cron, jobs, retests, workers
from fuzzsvc.store.models import Campaign, Job
from fuzzsvc.store.paging import paged
from fuzzsvc.store.requests import CampaignChange, CampaignRequest, JobTemplate, Paging
from fuzzsvc.store.saved_models import checks
from fuzzsvc.store.views import CampaignView, JobSummary, Page, WorkerView

SHOWN_RUNS = 5

log = logging.getLogger(__name__)


def create(session: Session, request: CampaignRequest) -> int:
    lock(session, Lock.SCHEDULE)
    _require_free(session, request.name)
    campaign = Campaign(**request.model_dump(), created_at=now(session))
    _schedule(session, campaign)
    session.add(campaign)
    session.flush()
    return campaign.id


def change(session: Session, campaign_id: int, request: CampaignChange) -> None:
    lock(session, Lock.SCHEDULE)
    campaign = require(session, Campaign, campaign_id)
    edited = {
        name: value
        for name, value in request.model_dump(exclude={"seen"}).items()
        if value is not None
    }
    current = {name: getattr(campaign, name) for name in edited}
    if request.job and "job" in request.seen:
        # A form ticks the default pipelines, and has no say in the fields that it lacks.
        stored = JobTemplate.model_validate(campaign.job)
        stored.pipelines = stored.pipelines or list(DEFAULT_PIPELINES)
        current["job"] = stored.model_dump()
        edited["job"] = current["job"] | request.job.model_dump(exclude_unset=True)
    changes = {
        name: value
        for name, value in rebased(edited, request.seen, current).items()
        if value != getattr(campaign, name)
    }
    if "name" in changes:
        _require_free(session, changes["name"])
    for name, value in changes.items():
        setattr(campaign, name, value)
    if changes.keys() & {"cron", "timezone", "paused"}:
        _schedule(session, campaign)
    _cancel_stranded_run(session, campaign)


def delete(session: Session, campaign_id: int) -> None:
    """Its runs and their findings stay."""
    lock(session, Lock.SCHEDULE)
    campaign = require(session, Campaign, campaign_id)
    session.execute(update(Job).filter_by(campaign_id=campaign.id).values(campaign_id=None))
    session.delete(campaign)


def start_run(session: Session, campaign_id: int) -> Job:
    lock(session, Lock.SCHEDULE)
    campaign = require(session, Campaign, campaign_id)
    _cancel_stranded_run(session, campaign)
    if unfinished := _unfinished_run(session, campaign):
        raise Conflict(f"its last run, job {unfinished.id}, has not ended")
    template = JobTemplate.model_validate(campaign.job)
    if template.seed is not None and campaign.runs:
        template.seed = derived_seed(template.seed, f"run {campaign.runs}")
    job = jobs.create(session, template, "campaign")
    job.campaign_id = campaign.id
    campaign.runs += 1
    # The run is to say what is fixed, so replays must not wait behind it.
    retests.fill_matrix(session, job.priority)
    checks.check_watched(session, job.priority, again=True)
    return job


def start_due_runs(session: Session) -> None:
    """However many ticks were missed, one run starts. A tick during a run is skipped."""
    lock(session, Lock.SCHEDULE)
    due = select(Campaign).where(Campaign.next_run_at <= now(session))
    for campaign in session.scalars(due).all():
        _schedule(session, campaign)
        if campaign.next_run_at is None:
            log.warning("campaign %d: %s", campaign.id, cron.in_words(campaign.cron))
            continue
        try:
            log.info("campaign %d starts job %d", campaign.id, start_run(session, campaign.id).id)
        except Conflict as reason:
            log.info("campaign %d skips a tick: %s", campaign.id, reason)


def derived_seed(seed: int, purpose: str) -> int:
    """Unlike `seed + 1`, this never repeats the search of a job with the next seed."""
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:4])


def find(session: Session, name_or_id: str) -> int:
    named = session.scalar(select(Campaign.id).where(Campaign.name == name_or_id))
    if named is None and name_or_id.isdecimal():
        return require(session, Campaign, int(name_or_id)).id
    if named is None:
        raise NotFound(f"there is no campaign {name_or_id!r}")
    return named


def search(session: Session, paging: Paging) -> Page[CampaignView]:
    statement = select(Campaign).order_by(Campaign.id)
    return paged(session, statement, paging, lambda rows: _views(session, rows))


def every(session: Session) -> list[CampaignView]:
    return _views(session, session.scalars(select(Campaign).order_by(Campaign.id)).all())


def view(session: Session, campaign_id: int) -> CampaignView:
    return _views(session, [require(session, Campaign, campaign_id)])[0]


def _views(session: Session, campaigns: Sequence[Campaign]) -> list[CampaignView]:
    latest = select(func.max(Job.id)).where(Job.campaign_id.in_([each.id for each in campaigns]))
    runs = session.scalars(select(Job).where(Job.id.in_(latest.group_by(Job.campaign_id)))).all()
    last_runs = {run.campaign_id: run for run in jobs.summaries(session, runs)}
    alive = workers.alive(session)
    views = []
    for campaign in campaigns:
        ticks = cron.ticks(campaign.cron, campaign.timezone, now(session))
        derived = {
            "schedule": cron.in_words(campaign.cron),
            "next_runs": [] if campaign.paused else list(islice(ticks, SHOWN_RUNS)),
            "last_run": last_runs.get(campaign.id),
            "blocked": _why_blocked(campaign, last_runs.get(campaign.id), alive),
        }
        views.append(CampaignView.model_validate(vars(campaign) | derived))
    return views


def _schedule(session: Session, campaign: Campaign) -> None:
    ticks = cron.ticks(campaign.cron, campaign.timezone, now(session))
    campaign.next_run_at = None if campaign.paused else next(ticks, None)


def _build_of(campaign: Campaign) -> str:
    return builds.resolved(campaign.job.get("build"))


def _why_blocked(
    campaign: Campaign, last_run: JobSummary | None, alive: list[WorkerView]
) -> str | None:
    reason = jobs.why_unserved(_build_of(campaign), alive)
    if campaign.paused or not reason:
        return None
    if last_run and last_run.state in jobs.OPEN:
        return f"{reason}, so job {last_run.id} waits and later runs are skipped"
    return f"{reason}, so its next run would wait"


def _cancel_stranded_run(session: Session, campaign: Campaign) -> None:
    """A run on a build that the campaign has left, and no worker has, would block it for ever."""
    run = _unfinished_run(session, campaign)
    if run and run.build not in (_build_of(campaign), *retests.served_builds(session)):
        log.info("campaign %d cancels job %d, which waits for %r", campaign.id, run.id, run.build)
        jobs.cancel(session, run.id)


def _unfinished_run(session: Session, campaign: Campaign) -> Job | None:
    runs = select(Job).where(Job.campaign_id == campaign.id, Job.state.in_(jobs.OPEN))
    return session.scalar(runs)


def _require_free(session: Session, name: str) -> None:
    if session.scalar(select(Campaign.id).where(Campaign.name == name)):
        raise Conflict(f"there is already a campaign {name!r}")
