import ast
import csv
import io
import zipfile

import pytest

from tests.fixtures.records import make_diagnosis, record


@pytest.fixture
def client(client):
    record(client.database, make_diagnosis("relu", "error", ["legacy"], passes=["a_pass"]))
    record(client.database, make_diagnosis("tanh", "crash"))
    record(client.database, make_diagnosis("exp", "wrong-value", ["pir"]))
    return client


def found(client, query=""):
    return [one["id"] for one in client.get(f"/api/findings?{query}").json()["items"]]


def test_findings_are_filtered_sorted_and_paged(client):
    expected = {
        "": [3, 2, 1],
        "symptom=&q=": [3, 2, 1],
        "sort=oldest": [1, 2, 3],
        "limit=1&offset=1": [2],
        "pass=a_pass": [1],
        "pipeline=pir": [3, 2],
        "op=tanh&state=new&state=fixed": [2],
        "job=3": [3],
        "q=TANH": [2],
        "q=%25": [],
    }
    assert {query: found(client, query) for query in expected} == expected
    assert client.get("/api/findings?symptoms=crash").status_code == 422


def test_a_finding_has_the_fields_of_a_report(client):
    finding = client.get("/api/findings/2").json()
    wanted = make_diagnosis("tanh", "crash").model_dump()
    for field in ("title", "symptoms", "pipelines", "blame", "program", "script"):
        assert finding[field] == wanted[field]
    for missing in (4, 0, -1, 10**30):
        assert client.get(f"/api/findings/{missing}").status_code == 404


def test_triage_is_checked_and_kept_in_the_history(client):
    refused = client.patch("/api/findings/1", json={"state": "reported"})
    assert refused.json()["detail"][0]["loc"] == ["body", "link"]
    assert client.patch("/api/findings/1", json={"link": "javascript:1"}).status_code == 422
    client.patch("/api/findings/1", json={"state": "reported", "link": "https://tracker.test/1"})
    finding = client.post("/api/findings/1/comments", json={"text": "Seen"}).json()
    assert finding["state"] == "reported"
    assert [entry["kind"] for entry in finding["history"]] == ["found", "link", "state", "comment"]


def test_a_bulk_change_is_all_or_nothing(client):
    assert (
        client.patch("/api/findings", json={"ids": [1, 9], "state": "ignored"}).status_code == 404
    )
    assert found(client, "state=ignored") == []
    assert (
        client.patch("/api/findings", json={"ids": [1, 2], "state": "ignored"}).status_code == 204
    )
    assert found(client, "state=ignored") == [2, 1]


def test_findings_are_merged_and_parted_again(client):
    merged = client.post("/api/findings/merge", json={"ids": [3, 1, 2]}).json()
    assert (merged["id"], merged["duplicates"], found(client)) == (1, [2, 3], [1])
    assert client.get("/api/findings/1/program?variant=3").json()["ops"][0]["type"] == "exp"
    assert client.post("/api/findings/2/unmerge").json()["state"] == "new"
    part = client.post("/api/findings/1/split", json={"variants": [3]}).json()
    assert (part["id"], part["ops"]) == (4, ["exp"])


def test_a_retest_is_listed_until_it_ends(client):
    (job,) = client.post("/api/findings/2/retest").json()
    assert [one["id"] for one in client.get("/api/findings/2/retest").json()] == [job["id"]]
    assert client.get("/api/findings/1/retest").json() == []
    client.post(f"/api/jobs/{job['id']}/cancel")
    assert client.get("/api/findings/2/retest").json() == []


def test_each_export_is_a_file_of_its_kind(client):
    def export(form):
        response = client.get(f"/api/findings/2/{form}")
        assert response.headers["content-disposition"].startswith("attachment")
        return response

    diagnosis = make_diagnosis("tanh", "crash")
    assert export("script").text == diagnosis.script
    assert client.post("/api/jobs/files", files={"programs": export("program").content}).is_success
    assert ast.unparse(ast.parse(export("test").text).body[-2].bases[0]) == "unittest.TestCase"
    assert "no PIR pass" in client.get("/api/findings/2/passtest").json()["detail"]
    assert zipfile.ZipFile(io.BytesIO(export("model").content)).namelist()
    assert "tanh" in export("issue").text


def test_lists_are_exported_whole_and_without_formulas(client):
    titles = ["=1+1", " @SUM(A1)", "-2", 'a,"b"\nc']
    for op, title in zip(("abs", "sin", "cos", "sqrt"), titles, strict=True):
        record(client.database, make_diagnosis(op, "hang", title=title))
    text = client.get("/api/findings/export.csv?symptom=hang&limit=1").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["title"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2", 'a,"b"\nc']
    exported = client.get("/api/findings/export.json?symptom=hang&limit=1").json()
    assert [finding["title"] for finding in exported] == titles


def test_any_text_in_a_diagnosis_can_be_shown(client):
    diagnosis = make_diagnosis("abs")
    diagnosis.evidence[0].output = "bytes \udcff and \0"
    finding_id = record(client.database, diagnosis)
    finding = client.get(f"/api/findings/{finding_id}").json()
    assert finding["diagnosis"]["evidence"][0]["output"] == "bytes \udcff and \0"
    assert client.get(f"/api/jobs/{finding_id}").is_success
    assert "bytes \\udcff and \\x00" in client.get(f"/findings/{finding_id}").text
