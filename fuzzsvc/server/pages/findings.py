"""The list of findings, one finding, and unconfirmed failures."""

from collections.abc import Collection, Mapping
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.reading import from_json
from fuzzsvc.server.api import campaigns, findings
from fuzzsvc.server.pictures.costs import cost_chart
from fuzzsvc.server.pictures.graph import Drawing, draw_graph, draw_program
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import PageRoute, RowId, TheService
from fuzzsvc.store.errors import NotFound
from fuzzsvc.store.requests import MAX_PAGE, FindingQuery, Paging
from fuzzsvc.store.views import FindingDetail
from fuzzsvc.triage.records.diagnosis import Evidence, ProgramJson

router = APIRouter(route_class=PageRoute)

Value = TypeVar("Value")


@router.get("/findings")
def findings_page(
    request: Request, query: Annotated[FindingQuery, Query()], service: TheService
) -> Response:
    listed = campaigns.list_campaigns(Paging(limit=MAX_PAGE), service)
    return render(
        request,
        "findings.html",
        query=query,
        page=findings.list_findings(query, service),
        trail=findings.list_finding_ids(query, service),
        facets=findings.list_facets(service),
        campaigns={one.id: one.name for one in listed.items},
    )


@router.get("/findings/unconfirmed")
def unconfirmed_page(
    request: Request, query: Annotated[findings.UnconfirmedQuery, Query()], service: TheService
) -> Response:
    return render(request, "unconfirmed.html", page=findings.list_unconfirmed(query, service))


@router.get("/findings/{id}")
def finding_page(
    request: Request, id: RowId, service: TheService, variant: findings.VariantId = None
) -> Response:
    try:
        finding = findings.get_finding(id, service, variant)
    except NotFound:
        if variant is None:
            raise
        return RedirectResponse(f"/findings/{id}", 303)  # A split or an undo has moved the variant.
    diagnosis = finding.diagnosis
    weights = finding.program.get("weights", {})
    rewrites = [
        (group, draw_graph(before, after, weights), draw_graph(after, before, weights))
        for group in _alike(diagnosis.evidence, "passes", "graph_before", "graph_after")
        if (before := group[0].graph_before) and (after := group[0].graph_after)
    ]
    alternatives = {each.pipeline: each.alternative_passes for each in diagnosis.evidence}
    culprits = {
        name: (culprit.site, culprit.passes, alternatives.get(name))
        for name, culprit in diagnosis.cause.culprits.items()
    }
    return render(
        request,
        "finding.html",
        finding=finding,
        diagnosis=diagnosis,
        failing=_drawing(finding.program, diagnosis.blame.ops),
        passing=_drawing(diagnosis.nearest_passing),
        rewrites=rewrites,
        culprits=_agreeing(culprits),
        workarounds=_agreeing({name: _workaround(finding, name) for name in finding.workarounds}),
        alike=_alike,
        cost_chart=cost_chart,
        retests=findings.list_open_retests(id, service),
    )


def _workaround(finding: FindingDetail, pipeline: str) -> tuple[str | None, bool]:
    """The one for all variants, or else the shown one's own; and whether it is the latter."""
    culprit = finding.diagnosis.cause.culprits.get(pipeline)
    if finding.workarounds[pipeline] or not (culprit and culprit.workarounds):
        return finding.workarounds[pipeline], False
    return culprit.workarounds[0].statement, True


def _agreeing(by_pipeline: Mapping[str, Value]) -> list[tuple[Value, list[str]]]:
    """Pipelines that agree are shown once: each value, with those that have it."""
    groups: dict[str, tuple[Value, list[str]]] = {}
    for pipeline, value in by_pipeline.items():
        groups.setdefault(repr(value), (value, []))[1].append(pipeline)
    return list(groups.values())


def _alike(evidence: list[Evidence], *fields: str) -> list[list[Evidence]]:
    """The evidence of the pipelines that agree on these fields."""
    groups = _agreeing({one.pipeline: one.model_dump(include=set(fields)) for one in evidence})
    return [[one for one in evidence if one.pipeline in names] for _, names in groups]


def _drawing(program: ProgramJson | None, marked: Collection[str] = ()) -> Drawing | None:
    try:
        return draw_program(from_json(program), marked) if program else None
    except InvalidProgram:  # A test file's program can be past the limits on submitted ones.
        return None
