"""What stands before every route: access, the limit on body size, and protective headers."""

import asyncio
from contextlib import suppress

from sqlalchemy.exc import OperationalError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fuzzsvc.models.limits import MAX_INPUT_BYTES, MAX_MODEL_BYTES
from fuzzsvc.server import access
from fuzzsvc.server.errors import answer
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database

# Parsed JSON takes ten to thirty times its size in memory.
MAX_PROGRAMS_BYTES = 8 * 2**20
MAX_OTHER_BYTES = 256 * 2**10
LARGE_BODIES = {
    "/api/jobs": MAX_PROGRAMS_BYTES,
    "/api/jobs/files": MAX_PROGRAMS_BYTES,
    "/api/models": MAX_MODEL_BYTES + MAX_INPUT_BYTES + MAX_OTHER_BYTES,
}
LINGER_SECONDS = 2
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
STATIC_FOLDERS = ("/static/", "/swagger/")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, database: Database) -> None:
        self.app, self.settings, self.database = app, settings, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        limit = _body_limit(request)
        received = 0
        is_arriving = "content-length" in request.headers or "transfer-encoding" in request.headers
        # Back shows a stored page without asking the server, even after signing out.
        caching = "private, no-cache" if scope["path"].startswith(STATIC_FOLDERS) else "no-store"

        async def receive_within_limit() -> Message:
            nonlocal received, is_arriving
            message = await receive()
            is_arriving = message.get("more_body", False)
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", caching)
            elif is_arriving and not message.get("more_body"):
                # Closing now would reset the connection, and a proxy would lose this answer.
                await send({**message, "more_body": True})
                await _discard_body(receive)
                message = {"type": "http.response.body"}
            await send(message)

        try:
            request.state.visitor = await access.admit(request, self.settings, self.database)
            _check_size(int(request.headers.get("content-length", 0)), limit)
        except (HTTPException, OperationalError) as error:
            return await answer(request, error)(scope, receive, send_with_headers)
        await self.app(scope, receive_within_limit, send_with_headers)


def _body_limit(request: Request) -> int:
    """Only the files of a multipart form go to disk as they arrive. All else is held in memory."""
    limit = LARGE_BODIES.get(request.scope["path"], MAX_OTHER_BYTES)
    has_files = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    return limit if has_files else min(limit, MAX_PROGRAMS_BYTES)


async def _discard_body(receive: Receive) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass


def _check_size(size: int, limit: int) -> None:
    """Starlette's own limiter answers in plain text, and does not say what the limit is."""
    if size > limit:
        raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
