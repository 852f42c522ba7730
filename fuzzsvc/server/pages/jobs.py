"""The list of jobs, the form for a new one, and one job as it runs."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from fuzzsvc.jobs.service import Service
from fuzzsvc.server.api import jobs, status
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import PageRoute, RowId, TheService
from fuzzsvc.store import builds
from fuzzsvc.store.requests import DEFAULT_DURATION, JobQuery, JobTemplate

router = APIRouter(route_class=PageRoute)


def choices(service: Service) -> dict[str, Any]:
    """What the fields of a job offer."""
    return {"targets": status.list_targets(service), "builds": status.list_builds(service)}


@router.get("/jobs")
def jobs_page(
    request: Request, query: Annotated[JobQuery, Query()], service: TheService
) -> Response:
    return render(request, "jobs.html", query=query, page=jobs.list_jobs(query, service))


@router.get("/jobs/new")
def new_job_page(
    request: Request, job: Annotated[JobTemplate, Query()], service: TheService
) -> Response:
    """The query fills the form in, so that a gap in coverage can link to a job aimed at it."""
    job.duration = job.duration or DEFAULT_DURATION
    return render(request, "new-job.html", job=job, choices=choices(service))


@router.get("/jobs/check")
def check_page(request: Request, service: TheService) -> Response:
    members = (f'  "{name}": {json.dumps(value)}' for name, value in jobs.SMALL_PROGRAM.items())
    example = "{\n" + ",\n".join(members) + "\n}"
    return render(request, "check.html", builds=status.list_builds(service), example=example)


@router.get("/jobs/{id}")
def job_page(request: Request, id: RowId, service: TheService) -> Response:
    job = jobs.get_job(id, service)
    with service.database.read() as session:
        hits = job.coverage.model_dump()
        reached = builds.counted(session, job.build, hits) if job.coverage.ops else None
    return render(request, "job.html", job=job, reached=reached)
