"""Findings as files."""

import csv
import io
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from fuzzsvc.ir.pipelines import PIPELINES
from fuzzsvc.report import exports
from fuzzsvc.server.api.findings import VariantId
from fuzzsvc.server.routing import Route, RowId, TheService, download
from fuzzsvc.store.columns import printable
from fuzzsvc.store.errors import NotFound
from fuzzsvc.store.findings import findings
from fuzzsvc.store.requests import FindingQuery
from fuzzsvc.store.views import FindingSummary, json_text
from fuzzsvc.triage.records.diagnosis import Diagnosis

router = APIRouter(prefix="/api/findings", tags=["Exports"], route_class=Route)

# Columns keep their places, so newer ones go last.
LAST_COLUMNS = ["reach", "models", "ordinariness"]
COLUMNS = [
    name
    for name in FindingSummary.model_fields
    if name not in ("blame", "site", "workarounds", *LAST_COLUMNS)
]
BLAME_COLUMNS = ["blamed_passes", "blamed_ops", "site", "source"]


def _offering(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/export.csv", **_offering("text/csv"))
def export_findings_as_csv(
    query: Annotated[FindingQuery, Query()], service: TheService
) -> Response:
    """Every finding that matches; `limit` and `offset` do not apply."""
    # Excel reads UTF-8 only after a byte order mark.
    text = io.StringIO()
    text.write("\ufeff")
    writer = csv.writer(text)
    writer.writerow(
        COLUMNS + BLAME_COLUMNS + [f"workaround_{name}" for name in PIPELINES] + LAST_COLUMNS
    )
    with service.database.read() as session:
        for finding in findings.every(session, query):
            values = [getattr(finding, name) for name in COLUMNS]
            values += [
                finding.blame.passes,
                finding.blame.ops,
                finding.site.name,
                finding.site.source,
            ]
            values += map(finding.workarounds.get, PIPELINES)
            values += [getattr(finding, name) for name in LAST_COLUMNS]
            writer.writerow(map(_cell, values))
    return download(text.getvalue(), "text/csv", "findings.csv")


@router.get("/export.json", **_offering("application/json"))
def export_findings_as_json(
    query: Annotated[FindingQuery, Query()], service: TheService
) -> Response:
    """Every finding that matches; `limit` and `offset` do not apply."""
    with service.database.read() as session:
        lines = ",\n".join(map(json_text, findings.every(session, query)))
    return download(f"[{lines}]\n", "application/json", "findings.json")


def _cell(value: Any) -> str:
    text = " ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    # A spreadsheet would run a cell that starts like this.
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return printable(f"'{text}" if is_formula else text)


def _offer(
    form: str, summary: str, write: Callable[[Diagnosis], str | bytes], media_type: str, name: str
) -> None:
    @router.get(f"/{{id}}/{form}", name=f"export_{form}", summary=summary, **_offering(media_type))
    def export(id: RowId, service: TheService, variant: VariantId = None) -> Response:
        with service.database.read() as session:
            diagnosis = findings.diagnosis(session, id, variant)
        try:
            return download(write(diagnosis), media_type, name.format(id))
        except exports.NotOffered as error:
            raise NotFound(str(error)) from None


_offer("script", "Standalone script", lambda one: one.script, "text/x-python", "finding_{}.py")
_offer(
    "program", "Program", lambda one: json_text(one.program), "application/json", "finding_{}.json"
)
_offer("test", "Regression test", exports.regression_test, "text/x-python", "test_finding_{}.py")
_offer("passtest", "PassTest", exports.pass_test, "text/x-python", "test_finding_{}_pass.py")
_offer("model", "Saved model", exports.saved_model, "application/zip", "finding_{}_model.zip")
_offer("issue", "Text for an issue", exports.issue_markdown, "text/markdown", "finding_{}.md")
