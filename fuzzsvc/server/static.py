"""Scripts and styles, under an address that changes with them so that browsers can keep them."""

import hashlib

from fastapi.staticfiles import StaticFiles
from starlette.responses import Response
from starlette.types import Scope

from fuzzsvc.resources import resource_folder

FOLDER = resource_folder("web") / "static"
_CONTENT = b"".join(path.read_bytes() for path in sorted(FOLDER.rglob("*.*")))
ADDRESS = f"/static/{hashlib.sha256(_CONTENT).hexdigest()[:12]}"


class LastingFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response
