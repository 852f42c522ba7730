"""The overview, coverage, and the API's own documentation."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from fuzzsvc.server.api import status
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import Route, TheService
from fuzzsvc.store.requests import Name

router = APIRouter(route_class=Route)


@router.get("/")
def overview_page(request: Request, service: TheService) -> Response:
    return render(request, "overview.html", overview=status.get_overview(service))


@router.get("/coverage")
def coverage_page(
    request: Request,
    service: TheService,
    build: Name | None = None,
    kind: Literal["passes", "kernels", "ops"] = "passes",
    gaps: bool = False,
) -> Response:
    coverage = status.get_coverage(service, build)
    sections = (
        {"": coverage.ops}
        if kind == "ops"
        else {name: getattr(pipeline, kind) for name, pipeline in coverage.pipelines.items()}
    )
    findings = {
        "passes": coverage.findings_by_pass,
        "kernels": coverage.findings_by_kernel,
        "ops": {"": coverage.findings_by_op},
    }
    return render(
        request,
        "coverage.html",
        coverage=coverage,
        sections=sections,
        findings=findings[kind],
        builds=status.list_builds(service),
        kind=kind,
        gaps=gaps,
    )


@router.get("/docs")
def api_page(request: Request) -> Response:
    return render(request, "api-docs.html")
