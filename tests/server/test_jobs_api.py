import html
import json
import re
from pathlib import Path

import pytest

from fuzzsvc.ir import limits
from fuzzsvc.server.api.jobs import EXAMPLES, SMALL_PROGRAM
from fuzzsvc.server.guard import MAX_OTHER_BYTES, MAX_PROGRAMS_BYTES
from fuzzsvc.store.requests import MAX_DURATION
from tests.fixtures.records import make_diagnosis, record

INVALID = Path(__file__).parents[1] / "cases" / "invalid"


def problem(response):
    assert response.status_code == 422, response.text
    first = response.json()["detail"][0]
    return ".".join(map(str, first["loc"])), first["msg"]


def test_a_job_is_queued_cancelled_and_run_again(client):
    job = client.post("/api/jobs", json={"targets": ["matmul"], "seed": 2**62 + 1}).json()
    assert (job["state"], job["waiting"]) == ("queued", "no worker is running")
    assert job["request"]["seed"] == 2**62 + 1
    assert client.post(f"/api/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    again = client.post(f"/api/jobs/{job['id']}/again").json()
    assert again["request"]["targets"] == ["matmul"]
    assert [one["id"] for one in client.get("/api/jobs?state=queued").json()["items"]] == [
        again["id"]
    ]


def test_the_report_stands_at_the_top_level_and_under_report(client):
    record(client.database, make_diagnosis())
    job = client.get("/api/jobs/1").json()
    assert job["report"] == client.get("/api/jobs/1/report").json()
    for field in ("counts", "seconds", "coverage", "findings"):
        assert job[field] == job["report"][field]
    assert job["findings"][0]["script"] == make_diagnosis().script
    assert client.get("/api/jobs/1/summary").json().keys() < job.keys() - {"findings", "report"}


def test_the_documented_examples_are_accepted(client):
    for example in EXAMPLES.values():
        assert client.post("/api/jobs", json=example["value"]).status_code == 201


def test_programs_keep_their_places_and_one_that_was_not_judged_does_not_pass(client):
    other = SMALL_PROGRAM | {"inputs": {"x": {"shape": [5, 2]}}}
    job = client.post("/api/jobs", json={"programs": [SMALL_PROGRAM, SMALL_PROGRAM, other]}).json()
    assert [(one["name"], one["same_as"], one["result"]) for one in job["report"]["programs"]] == [
        ("programs[0]", None, None),
        ("programs[1]", "programs[0]", None),
        ("programs[2]", None, None),
    ]
    cancelled = client.post(f"/api/jobs/{job['id']}/cancel").json()
    assert {one["result"] for one in cancelled["report"]["programs"]} == {"undecided"}


def test_invalid_programs_are_refused_by_op_or_tensor_and_rule(client):
    named = {
        "add-does-not-broadcast": "elementwise_add",
        "matmul-batch-dims-clash": "matmul_v2",
        "op-writes-a-file": "save",
        "tensor-too-large": "tensor",
    }
    for name, subject in named.items():
        content = (INVALID / f"{name}.json").read_bytes()
        posted = client.post("/api/jobs", json={"programs": [SMALL_PROGRAM, json.loads(content)]})
        place, message = problem(posted)
        assert place == "body.programs.1"
        assert subject in message
        assert "(rule " in message
        assert problem(client.post("/api/jobs/files", files={"programs": content}))[1] == message
    assert client.get("/api/jobs").json()["total"] == 0


def test_json_is_read_as_people_save_and_send_it(client):
    text = json.dumps(SMALL_PROGRAM, indent=1).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        body = f'{{"programs": [{text}]}}'.encode(encoding)
        form_encoded = {"Content-Type": "application/x-www-form-urlencoded"}  # As curl -d says.
        assert client.post("/api/jobs", content=body, headers=form_encoded).json()["items"] == 1
        uploaded = client.post("/api/jobs/files", files={"programs": text.encode(encoding)})
        assert uploaded.json()["items"] == 1


def test_broken_json_is_refused_with_its_cause(client):
    causes = {
        b'{"seed": 1,}': "line 1",
        b'{"seed": 1, "seed": 2}': "twice",
        b"[" * 100_000: "nested",
        b'{"duration": NaN}': "Input should be",
        b'{"seed": ' + b"9" * 5000 + b"}": "digits",
        b'{"targets": ["\\ud800"]}': "unicode",
        json.dumps(dict.fromkeys(range(3000))).encode(): "members",
        b"\xff\xff\xff": "not valid JSON",
    }
    for body, cause in causes.items():
        assert cause in problem(client.post("/api/jobs", content=body))[1]
    for content in (b"null", b"[]", b"7", b""):
        refused = client.post("/api/jobs/files", files={"programs": content})
        assert problem(refused)[0] == "body.programs.0"


def test_paths_and_source_are_no_targets(client, tmp_path):
    (tmp_path / "test_x.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for target in (str(tmp_path / "test_x.py"), str(tmp_path), "import os"):
        assert problem(client.post("/api/jobs", json={"targets": [target]}))[0] == "body.targets"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "body",
    [
        {"duration": MAX_DURATION + 1},
        {"programs": [SMALL_PROGRAM | {"runs": [{}] * (limits.MAX_RUNS + 1)}]},
        {"programs": [SMALL_PROGRAM | {"ops": SMALL_PROGRAM["ops"] * (limits.MAX_OPS + 1)}]},
    ],
    ids=["duration", "runs", "ops"],
)
def test_a_limit_is_named_when_passed(client, body):
    message = problem(client.post("/api/jobs", json=body))[1]
    assert any(str(limit) in message for limit in (MAX_DURATION, limits.MAX_RUNS, limits.MAX_OPS))


def test_a_body_that_is_too_large_is_refused_whether_or_not_it_says_its_length(client):
    claimed = {"Content-Length": str(MAX_PROGRAMS_BYTES + 1)}
    assert client.post("/api/jobs", content=b"{}", headers=claimed).status_code == 413
    chunks = iter([b" " * MAX_OTHER_BYTES, b"{}"])
    assert client.post("/api/campaigns", content=chunks).status_code == 413


def test_a_job_names_ops_and_passes(client):
    job = client.post("/api/jobs", json={"ops": ["cumsum"] * 2, "passes": ["fc_fuse_pass"]}).json()
    assert (job["request"]["ops"], job["request"]["passes"]) == (["cumsum"], ["fc_fuse_pass"])
    assert "Fuzz cumsum, fc_fuse_pass" in client.get(f"/jobs/{job['id']}").text
    for field in ("ops", "passes"):
        assert problem(client.post("/api/jobs", json={field: ["."]}))[0] == f"body.{field}"


def test_the_link_beside_an_op_fills_in_that_op(client):
    page = client.get("/coverage?kind=ops").text
    link = re.search(r'href="([^"]*)" aria-label="Fuzz cumsum"', page)[1]
    assert 'name="ops" value="cumsum"' in client.get(html.unescape(link)).text
