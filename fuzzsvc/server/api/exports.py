"""Findings as files."""

import csv
import io
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from fuzzsvc.server.api.findings import VariantId
from fuzzsvc.server.routing import Route, RowId, TheService, download
from fuzzsvc.store import findings
from fuzzsvc.store.columns import printable
from fuzzsvc.store.requests import FindingQuery
from fuzzsvc.store.views import FindingSummary, json_text
from fuzzsvc.triage.diagnosis import Diagnosis


def _export(name: str) -> Any:
    return lambda diagnosis: getattr(import_module("fuzzsvc.triage.exports"), name)(diagnosis)


router = APIRouter(prefix="/api/findings", tags=["Exports"], route_class=Route)

Form = Literal["script", "program", "test", "model", "issue"]
FORMS: dict[Form, tuple[Callable[[Diagnosis], str | bytes], str, str]] = {
    "script": (lambda diagnosis: diagnosis.script, "text/x-python", "finding_{}.py"),
    "program": (lambda one: json_text(one.program, 1), "application/json", "finding_{}.json"),
    "test": (_export("regression_test"), "text/x-python", "test_finding_{}.py"),
    "model": (_export("saved_model"), "application/zip", "finding_{}_model.zip"),
    "issue": (_export("issue_markdown"), "text/markdown", "finding_{}.md"),
}
COLUMNS = [name for name in FindingSummary.model_fields if name != "blame"]
BLAME_COLUMNS = ["blamed_passes", "blamed_ops"]


def _offering(*media_types: str) -> dict[str, Any]:
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


@router.get("/export.csv", **_offering("text/csv"))
def export_findings_as_csv(
    query: Annotated[FindingQuery, Query()], service: TheService
) -> Response:
    """Every finding that matches; `limit` and `offset` do not apply."""
    # Excel reads UTF-8 only after a byte order mark.
    text = io.StringIO()
    text.write("\ufeff")
    writer = csv.writer(text)
    writer.writerow(COLUMNS + BLAME_COLUMNS)
    with service.database.read() as session:
        for finding in findings.every(session, query):
            values = [getattr(finding, name) for name in COLUMNS]
            writer.writerow(map(_cell, [*values, finding.blame.passes, finding.blame.ops]))
    return download(text.getvalue(), "text/csv", "findings.csv")


@router.get("/export.json", **_offering("application/json"))
def export_findings_as_json(
    query: Annotated[FindingQuery, Query()], service: TheService
) -> Response:
    """Every finding that matches; `limit` and `offset` do not apply."""
    with service.database.read() as session:
        matches = findings.every(session, query)
    return download(json_text(matches), "application/json", "findings.json")


@router.get("/{id}/{form}", **_offering(*(media_type for _, media_type, _ in FORMS.values())))
def export_finding(
    id: RowId, form: Form, service: TheService, variant: VariantId = None
) -> Response:
    """The standalone script, program JSON, a pytest test, the saved model, or an issue's text."""
    with service.database.read() as session:
        diagnosis = findings.diagnosis(session, id, variant)
    write, media_type, file_name = FORMS[form]
    return download(write(diagnosis), media_type, file_name.format(id))


def _cell(value: Any) -> str:
    text = " ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    # A spreadsheet would run a cell that starts like this.
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return printable(f"'{text}" if is_formula else text)
