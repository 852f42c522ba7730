"""How routes read requests and write answers, and what they are handed."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Path, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.reading import decode
from fuzzsvc.jobs.service import Service
from fuzzsvc.server.problems import problem
from fuzzsvc.store.views import json_text


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json_text(content).encode()


def download(content: str | bytes, media_type: str, file_name: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return Response(data, media_type=media_type, headers=disposition)


def parsed(content: bytes, *place: str | int) -> Any:
    """JSON, read as the command line reads a file."""
    try:
        return decode(content)
    except InvalidProgram as error:
        raise HTTPException(422, [problem(("body", *place), str(error), error.rule)]) from None


class JsonRequest(Request):
    async def json(self) -> Any:
        return await run_in_threadpool(parsed, await self.body())


class Route(APIRoute):
    """Takes JSON whatever its Content-Type says, and a blank query parameter as an absent one."""

    def takes(self, parameter: str) -> bool:
        return True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            scope = dict(request.scope)
            pairs = request.query_params.multi_items()
            given = [(name, value) for name, value in pairs if value and self.takes(name)]
            scope["query_string"] = urlencode(given).encode()
            if self.body_field and "json" in getattr(self.body_field.field_info, "media_type", ""):
                MutableHeaders(scope=scope)["Content-Type"] = "application/json"
            return await handle(JsonRequest(scope, request.receive))

        return handler


class PageRoute(Route):
    """Ignores unknown parameters, which mail and chat programs add to links."""

    def takes(self, parameter: str) -> bool:
        for field in self.dependant.query_params:
            members = getattr(field.field_info.annotation, "model_fields", {field.alias: field})
            if any(parameter == (member.alias or name) for name, member in members.items()):
                return True
        return False


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _actor(request: Request) -> str:
    return request.state.visitor.name or "local"


TheService = Annotated[Service, Depends(_service)]
Actor = Annotated[str, Depends(_actor)]
RowId = Annotated[int, Path(examples=[1])]
