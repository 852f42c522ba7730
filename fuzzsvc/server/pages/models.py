"""Models by builds, the form that uploads one, and one model's answer."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from fuzzsvc.models.limits import MAX_INPUT_BYTES, MAX_MODEL_BYTES, MAX_OPS
from fuzzsvc.server.api import jobs, models, status
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import PageRoute, TheService
from fuzzsvc.store.requests import DEFAULT_MODEL_DURATION, ModelQuery, Name

router = APIRouter(prefix="/models", route_class=PageRoute)


@router.get("")
def models_page(
    request: Request, query: Annotated[ModelQuery, Query()], service: TheService
) -> Response:
    page = models.list_models(query, service)
    known = status.list_builds(service)[::-1]
    checked = {cell.build for model in page.items for cell in model.checks}
    shown = [build.name for build in known if build.workers or build.name in checked]
    return render(request, "models.html", page=page, builds=shown + sorted(checked - set(shown)))


@router.get("/new")
def new_model_page(request: Request, service: TheService) -> Response:
    return render(
        request,
        "new-model.html",
        builds=status.list_builds(service),
        duration=DEFAULT_MODEL_DURATION,
        limits={"ops": MAX_OPS, "model": MAX_MODEL_BYTES, "inputs": MAX_INPUT_BYTES},
    )


@router.get("/{id}")
def model_page(
    request: Request, id: models.Which, service: TheService, build: Name | None = None
) -> Response:
    """With its answer on that build, or else on the newest."""
    model = models.get_model(id, service)
    cell = max(reversed(model.checks), key=lambda each: each.build == build, default=None)
    job = cell and jobs.get_job(cell.job_id, service)
    running = cell and cell.open_job_id and jobs.get_job_summary(cell.open_job_id, service)
    return render(request, "model.html", model=model, job=job, running=running)
