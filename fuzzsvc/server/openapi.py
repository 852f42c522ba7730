"""What the OpenAPI document says beyond the routes' own signatures."""

from functools import cache
from typing import Any

from fastapi import FastAPI

from fuzzsvc.ir.schema import ProgramDocument

DESCRIPTION = """Finds the programs that PaddlePaddle's predictor gets wrong with oneDNN.
Everything that the [dashboard](/) does goes through this API.

A server that has tokens or a public address asks everybody for `Authorization: Bearer TOKEN`.
"""
REFERENCE = "#/components/schemas/{model}"


def complete(app: FastAPI) -> None:
    from_routes = app.openapi

    @cache
    def document() -> dict[str, Any]:
        spec = from_routes()
        # The guard checks tokens, and `ops.validity` programs, so no signature shows either.
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{}, {"token": []}]
        program = ProgramDocument.model_json_schema(ref_template=REFERENCE)
        schemas = spec["components"]["schemas"]
        schemas |= {**program.pop("$defs"), "Program": program}
        programs = schemas["JobRequest"]["properties"]["programs"]["anyOf"][0]
        programs["items"] = {"$ref": REFERENCE.format(model="Program")}
        return spec

    app.openapi = document  # type: ignore[method-assign]
