"""/api/findings, and the failures that never became one."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import Field

from fuzzsvc.server.routing import Actor, Route, RowId, TheService
from fuzzsvc.store import overview
from fuzzsvc.store.findings import curation, decisions, findings, unconfirmed
from fuzzsvc.store.requests import (
    MAX_BULK,
    BuildName,
    Comment,
    FindingChange,
    FindingQuery,
    Id,
    Ids,
    Paging,
    Request,
)
from fuzzsvc.store.views import FindingDetail, FindingSummary, JobSummary, Page, UnconfirmedView
from fuzzsvc.triage.records.diagnosis import ProgramJson

router = APIRouter(prefix="/api", tags=["Findings"], route_class=Route)

VariantId = Annotated[Id | None, Query(description="Default: the finding's leading variant.")]


class BulkChange(FindingChange):
    ids: Ids


class Merge(Request):
    ids: Ids
    into: Id | None = Field(None, description="Default: the oldest of `ids`.")


class Split(Request):
    variants: Ids


class Retest(Request):
    build: BuildName | None = Field(None, description="Default: every build.")


class BulkRetest(Retest):
    ids: Ids


class NewComment(Request):
    text: Comment


class UnconfirmedQuery(Paging):
    job: Id | None = None


@router.get("/findings")
def list_findings(
    query: Annotated[FindingQuery, Query()], service: TheService
) -> Page[FindingSummary]:
    with service.database.read() as session:
        return findings.search(session, query)


@router.get("/findings/ids")
def list_finding_ids(query: Annotated[FindingQuery, Query()], service: TheService) -> list[int]:
    """Of every finding that matches, in order; `limit` and `offset` do not apply."""
    with service.database.read() as session:
        return findings.ids(session, query)


@router.get("/findings/facets")
def list_facets(service: TheService) -> dict[str, list[str]]:
    """The values that findings can be filtered by."""
    with service.database.read() as session:
        return findings.facets(session)


@router.patch("/findings", status_code=204)
def change_findings(request: BulkChange, service: TheService, actor: Actor) -> None:
    """The same change to each. If one is refused, none changes."""
    change = FindingChange(**request.model_dump(exclude={"ids"}, exclude_unset=True))
    with service.database.write() as session:
        for id in dict.fromkeys(request.ids):
            curation.change(session, id, change, actor)


@router.post("/findings/decisions")
def decide_on_findings(
    decision: decisions.Decision, service: TheService, actor: Actor
) -> decisions.Decided:
    """Confirm, ignore, rate or merge, as the dashboard's buttons do.

    Findings that are reported, fixed or merged keep that state. The answer says how to undo it.
    """
    with service.database.write() as session:
        return decisions.decide(session, decision, actor)


@router.post("/findings/changes", status_code=204)
def change_each_finding(
    changes: Annotated[list[decisions.ChangeById], Body(max_length=MAX_BULK)],
    service: TheService,
    actor: Actor,
) -> None:
    """A change of its own to each. If one is refused, none changes."""
    with service.database.write() as session:
        for change in changes:
            curation.change(session, change.id, change, actor)


@router.post("/findings/merge")
def merge_findings(request: Merge, service: TheService, actor: Actor) -> FindingDetail:
    """The others become its duplicates, and their variants its own."""
    into = request.into or min(request.ids)
    with service.database.write() as session:
        curation.merge(session, into, sorted(set(request.ids) - {into}), actor)
    return get_finding(into, service)


@router.post("/findings/retest", status_code=201)
def retest_findings(request: BulkRetest, service: TheService) -> list[JobSummary]:
    """Replay them, in one job per build."""
    return service.retest(request.ids, request.build)


@router.get("/findings/{id}")
def get_finding(id: RowId, service: TheService, variant: VariantId = None) -> FindingDetail:
    with service.database.read() as session:
        return findings.detail(session, id, variant)


@router.patch("/findings/{id}")
def change_finding(
    id: RowId, change: FindingChange, service: TheService, actor: Actor
) -> FindingDetail:
    with service.database.write() as session:
        curation.change(session, id, change, actor)
    return get_finding(id, service)


@router.post("/findings/{id}/comments", status_code=201)
def comment_on_finding(
    id: RowId, comment: NewComment, service: TheService, actor: Actor
) -> FindingDetail:
    return change_finding(id, FindingChange(comment=comment.text), service, actor)


@router.post("/findings/{id}/unmerge")
def unmerge_finding(id: RowId, service: TheService, actor: Actor) -> FindingDetail:
    """Make a duplicate a finding of its own again."""
    with service.database.write() as session:
        curation.unmerge(session, id, actor)
    return get_finding(id, service)


@router.post("/findings/{id}/split", status_code=201)
def split_finding(id: RowId, request: Split, service: TheService, actor: Actor) -> FindingDetail:
    """Move some of its variants to a new finding, which is the answer."""
    with service.database.write() as session:
        new_id = curation.split(session, id, request.variants, actor)
    return get_finding(new_id, service)


@router.post("/findings/{id}/retest", status_code=201)
def retest_finding(
    id: RowId, service: TheService, request: Retest | None = None
) -> list[JobSummary]:
    """Replay it, in one job per build."""
    return service.retest([id], request.build if request else None)


@router.get("/findings/{id}/retest")
def list_open_retests(id: RowId, service: TheService) -> list[JobSummary]:
    """The jobs that are to replay it and have not ended."""
    with service.database.read() as session:
        return overview.open_retests(session, id)


@router.get("/occurrences/{id}/program")
def get_occurrence_program(id: RowId, service: TheService) -> ProgramJson:
    """One of a finding's `samples`, as it was met."""
    with service.database.read() as session:
        return findings.sample_program(session, id)


@router.get("/unconfirmed")
def list_unconfirmed(
    query: Annotated[UnconfirmedQuery, Query()], service: TheService
) -> Page[UnconfirmedView]:
    """Failures that never came back in a fresh process."""
    with service.database.read() as session:
        return unconfirmed.search(session, query, query.job)


@router.get("/unconfirmed/{id}/program")
def get_unconfirmed_program(id: RowId, service: TheService) -> ProgramJson:
    with service.database.read() as session:
        return unconfirmed.program(session, id)
