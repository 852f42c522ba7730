"""The overview, coverage, and the API's own documentation."""

from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from fuzzsvc.server.api import findings, status
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import PageRoute, TheService
from fuzzsvc.store.overview import WORST, news_query
from fuzzsvc.store.requests import Name

router = APIRouter(route_class=PageRoute)


@router.get("/")
def overview_page(request: Request, service: TheService) -> Response:
    overview = status.get_overview(service)
    news = news_query(overview.since)
    filters = news.model_dump(mode="json", exclude={"limit"}, exclude_defaults=True)
    return render(
        request,
        "overview.html",
        overview=overview,
        news_filters=urlencode(filters, doseq=True),
        worst_trail=findings.list_finding_ids(WORST, service),
        trail=findings.list_finding_ids(news, service),
    )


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
