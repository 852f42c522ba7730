"""The list of campaigns, their form, and one campaign's history."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from fuzzsvc.server.api import campaigns
from fuzzsvc.server.pages.jobs import choices
from fuzzsvc.server.problems import from_validator
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import PageRoute, RowId, TheService
from fuzzsvc.store.requests import CampaignRequest, JobTemplate, Paging

router = APIRouter(prefix="/campaigns", route_class=PageRoute)

SUGGESTED = CampaignRequest(name="Nightly", cron="0 2 * * *", job=JobTemplate(duration=600))


@router.get("")
def campaigns_page(
    request: Request, paging: Annotated[Paging, Query()], service: TheService
) -> Response:
    return render(request, "campaigns.html", page=campaigns.list_campaigns(paging, service))


@router.get("/new")
def new_campaign_page(request: Request, service: TheService) -> Response:
    return render(
        request, "campaign-form.html", id=None, campaign=SUGGESTED, choices=choices(service)
    )


@router.get("/schedule")
def schedule_part(request: Request, cron: str = "", timezone: str = "UTC") -> Response:
    """Always 200: a schedule that is half typed is no error yet."""
    try:
        schedule = campaigns.preview_schedule(campaigns.ScheduleQuery(cron=cron, timezone=timezone))
    except ValidationError as error:
        problem = from_validator(error.errors()[0])["advice"]
        return render(request, "parts/schedule.html", plan=None, problem=problem)
    return render(request, "parts/schedule.html", plan=schedule)


@router.get("/{id}")
def campaign_page(
    request: Request, id: RowId, paging: Annotated[Paging, Query()], service: TheService
) -> Response:
    return render(
        request,
        "campaign.html",
        campaign=campaigns.get_campaign(id, service),
        page=campaigns.list_campaign_runs(id, paging, service),
    )


@router.get("/{id}/edit")
def edit_campaign_page(request: Request, id: RowId, service: TheService) -> Response:
    campaign = campaigns.get_campaign(id, service)
    return render(request, "campaign-form.html", id=id, campaign=campaign, choices=choices(service))
