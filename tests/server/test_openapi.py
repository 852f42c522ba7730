"""Schemathesis sends a real server what the OpenAPI document allows, and what it does not."""

import os
from contextlib import closing

import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.fixtures.processes import Deployment
from tests.fixtures.records import make_diagnosis, record

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
SETTINGS = hypothesis.settings(
    max_examples=int(os.environ.get("OPENAPI_EXAMPLES", 5)),  # For each operation.
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)


def test_no_request_gives_a_server_error_or_an_undocumented_answer(
    database, database_url, tmp_path
):
    for op in ("relu", "tanh", "exp"):
        record(database, make_diagnosis(op))
    statuses = set()

    def exercise(case):
        # Most drawn ids name nothing, so every other one is turned into one that does.
        drawn = case.path_parameters.get("id")
        if isinstance(drawn, int) and drawn % 2 == 0:
            case.path_parameters["id"] = 1
        response = case.call()
        statuses.add(response.status_code)
        case.validate_response(response, checks=CHECKS)

    with closing(Deployment(database_url, tmp_path)) as deployment:
        deployment.serve()
        deployment.api.post("/campaigns", json={"name": "Nightly", "cron": "0 2 * * *"})
        schema = schemathesis.openapi.from_url(str(deployment.api.base_url.join("/openapi.json")))
        for operation in schema.get_all_operations():
            modes = schemathesis.GenerationMode
            cases = [operation.ok().as_strategy(generation_mode=mode) for mode in modes]
            SETTINGS(hypothesis.given(hypothesis.strategies.one_of(cases))(exercise))()
    assert {200, 201, 404, 422} <= statuses
