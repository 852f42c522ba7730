"""Every refusal, as JSON for the API and as a page for the dashboard."""

import logging
from errno import EDQUOT, ENOSPC
from typing import Any
from urllib.parse import urlencode

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.server.problems import LONGEST_TEXT, Problem, from_validator, problem
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import JsonResponse
from fuzzsvc.store.errors import Invalid, NotFound, Refusal

HANDLED = (HTTPException, RequestValidationError, InvalidModel, Refusal, OperationalError)
MOST_PROBLEMS = 20

logger = logging.getLogger(__name__)


class Refused(BaseModel):
    detail: str


class Problems(BaseModel):
    detail: list[Problem]


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    400: {"model": Refused, "description": "The request cannot be read"},
    401: {"model": Refused, "description": "The token is missing, unknown or revoked"},
    403: {"model": Refused, "description": "A read-only token, or a foreign Host or Origin"},
    404: {"model": Refused, "description": "There is no such thing"},
    409: {"model": Refused, "description": "The present state rules it out"},
    413: {"model": Refused, "description": "The body is too large"},
    422: {"model": Problems, "description": "A field is wrong, or past its limit"},
    503: {"model": Refused, "description": "The database is away, or a disk is full"},
}


def answer(request: Request, error: Exception) -> Response:
    status, detail = _describe(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    path = request.scope["path"]
    if path.startswith("/api/") or path in ("/metrics", "/health", "/openapi.json"):
        return JsonResponse({"detail": detail}, status, headers)
    if status == 401 and "text/html" in request.headers.get("accept", ""):
        query = request.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", 303)
    page = render(request, "refusal.html", status=status, detail=detail)
    page.status_code = status
    page.headers.update(headers or {})
    return page


def _describe(error: Exception) -> tuple[int, Any]:
    match error:
        # FastAPI answers 400 to whatever goes wrong while it spools an upload.
        case HTTPException(__cause__=OSError() as cause) if cause.errno in (ENOSPC, EDQUOT):
            return 503, f"the server's temporary folder cannot take this upload: {cause.strerror}"
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 422, list(map(from_validator, error.errors()[:MOST_PROBLEMS]))
        case Invalid():
            return 422, [problem(("body", *error.field.split(".")), error.reason, "invalid")]
        case InvalidModel():  # It names the file or the shape.
            return 422, [problem(("body",), str(error), "invalid-model")]
        case Refusal():
            return 404 if isinstance(error, NotFound) else 409, str(error)[:LONGEST_TEXT]
    logger.error("The database is away: %s", getattr(error, "orig", error))
    return 503, "the database does not answer; try again shortly"
