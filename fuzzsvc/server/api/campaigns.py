"""/api/campaigns"""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from fuzzsvc.server.api.jobs import Job, list_jobs
from fuzzsvc.server.routing import Route, RowId, TheService
from fuzzsvc.store.jobs import campaigns, cron
from fuzzsvc.store.requests import (
    CampaignChange,
    CampaignRequest,
    Cron,
    JobQuery,
    Paging,
    Request,
    Timezone,
)
from fuzzsvc.store.views import CampaignView, JobSummary, Page

router = APIRouter(prefix="/api/campaigns", tags=["Campaigns"], route_class=Route)

PREVIEWED_RUNS = 5


class ScheduleQuery(Request):
    cron: Cron
    timezone: Timezone = "UTC"


class Schedule(BaseModel):
    schedule: str
    timezone: str
    next_runs: list[datetime]


@router.post("", status_code=201)
def create_campaign(request: CampaignRequest, service: TheService) -> CampaignView:
    return service.create_campaign(request)


@router.get("")
def list_campaigns(paging: Annotated[Paging, Query()], service: TheService) -> Page[CampaignView]:
    with service.database.read() as session:
        return campaigns.search(session, paging)


@router.get("/schedule")
def preview_schedule(query: Annotated[ScheduleQuery, Query()]) -> Schedule:
    """A cron expression in words, with its next runs."""
    ticks = cron.ticks(query.cron, query.timezone, datetime.now(UTC))
    return Schedule(
        schedule=cron.in_words(query.cron),
        timezone=query.timezone,
        next_runs=list(islice(ticks, PREVIEWED_RUNS)),
    )


@router.get("/{id}")
def get_campaign(id: RowId, service: TheService) -> CampaignView:
    with service.database.read() as session:
        return campaigns.view(session, id)


@router.patch("/{id}")
def change_campaign(id: RowId, change: CampaignChange, service: TheService) -> CampaignView:
    """Also pauses and resumes it."""
    return service.change_campaign(id, change)


@router.put("/{id}")
def replace_campaign(id: RowId, request: CampaignRequest, service: TheService) -> CampaignView:
    return service.change_campaign(id, CampaignChange(**dict(request)))


@router.delete("/{id}", status_code=204)
def delete_campaign(id: RowId, service: TheService) -> None:
    """Its jobs and findings stay."""
    with service.database.write() as session:
        campaigns.delete(session, id)


@router.post("/{id}/run", status_code=201)
def run_campaign_now(id: RowId, service: TheService) -> Job:
    return Job.of(service.run_campaign(id))


@router.get("/{id}/runs")
def list_campaign_runs(
    id: RowId, paging: Annotated[Paging, Query()], service: TheService
) -> Page[JobSummary]:
    """Newest first."""
    return list_jobs(JobQuery(campaign=get_campaign(id, service).id, **dict(paging)), service)
