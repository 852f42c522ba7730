import re
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

from prometheus_client.parser import text_string_to_metric_families

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import jobs, reports
from fuzzsvc.store.models import Build, Job, Worker
from tests.fixtures.records import make_diagnosis, new_job, record

NIGHTLY = {"name": "Nightly", "cron": "0 2 * * *", "timezone": "Asia/Shanghai"}


def finish(session, job, checked=500):
    job.started_at, job.seconds = job.created_at, 10.0
    reports.add_tally(job, {("counts", "checked"): checked, ("coverage", "ops", "relu"): 7})
    jobs.finish(session, job, "done")


def test_a_campaign_from_creation_to_deletion(client):
    campaign = client.post("/api/campaigns", json=NIGHTLY | {"job": {"duration": 5}}).json()
    path = f"/api/campaigns/{campaign['id']}"
    first = datetime.fromisoformat(campaign["next_runs"][0])
    assert first.astimezone(ZoneInfo("Asia/Shanghai")).hour == 2
    assert client.post("/api/campaigns", json=NIGHTLY).status_code == 409
    job = client.post(f"{path}/run").json()
    assert client.post(f"{path}/run").status_code == 409
    assert [run["id"] for run in client.get(f"{path}/runs").json()["items"]] == [job["id"]]
    assert client.patch(path, json={"paused": True}).json()["next_runs"] == []
    replaced = client.put(path, json=NIGHTLY).json()
    assert (replaced["paused"], replaced["job"]["duration"]) == (False, None)
    assert client.delete(path).status_code == 204
    assert client.get(f"{path}/runs").status_code == 404
    assert client.get(f"/api/jobs/{job['id']}").is_success


def test_a_schedule_is_previewed_or_refused(client):
    preview = client.get("/api/campaigns/schedule", params={"cron": "30 6 * * 1"}).json()
    assert "Monday" in preview["schedule"]
    assert {datetime.fromisoformat(run).weekday() for run in preview["next_runs"]} == {0}
    assert client.get("/api/campaigns/schedule", params={"cron": "0 0 30 2 *"}).status_code == 422


def test_the_overview_tells_what_is_new_since_the_last_campaign_run(connect, database_url):
    client = connect(database_url=database_url)
    older = record(client.database, make_diagnosis("relu"))
    assert [one["id"] for one in client.get("/api/overview").json()["news"]] == [older]
    client.post("/api/campaigns", json=NIGHTLY)
    run = client.post("/api/campaigns/1/run").json()
    newer = record(client.database, make_diagnosis("tanh"))
    with client.database.write() as session:
        finish(session, session.get_one(Job, run["id"]))
    overview = client.get("/api/overview").json()
    assert ([one["id"] for one in overview["news"]], overview["news_total"]) == ([newer], 1)
    assert overview["findings"]["new"] == 2
    assert (overview["active_jobs"], overview["recent_jobs"][0]["state"]) == ([], "done")
    causes = [point["causes"] for point in overview["causes"]]
    assert (causes[0], causes[-1], sorted(causes)) == (0, 2, causes)
    (point,) = overview["runs"]
    assert (point["programs_per_second"], point["reached"]["ops"]) == (50, 1)


def test_the_overview_counts_kernels_as_the_coverage_report_does(client):
    names = {"legacy": ["elementwise_add", "relu"], "pir": ["add", "add_raw", "unlisted"]}
    with client.database.write() as session:
        job = new_job(session)
        build = session.get_one(Build, job.build)
        build.passes, build.kernels = {"legacy": [], "pir": []}, ["add_raw", "relu", "tanh"]
        for pipeline, kernels in names.items():
            reports.add_tally(job, {("coverage", "kernels", pipeline, name): 1 for name in kernels})
        finish(session, job)
    section = client.get("/api/coverage").json()["pipelines"]["legacy"]["kernels"]
    (point,) = client.get("/api/overview").json()["runs"]
    assert point["reached"]["kernels"] == section["reached"] == 2
    assert re.search(r"Kernels on pir\D*1 of 3", client.get("/jobs/1").text)


def test_coverage_leads_to_findings_and_targets(client):
    record(client.database, make_diagnosis("relu", pipelines=["pir"]))
    with client.database.write() as session:
        finish(session, new_job(session))
    coverage = client.get("/api/coverage").json()
    ops = {item["name"]: item for item in coverage["ops"]["items"]}
    assert (ops["relu"]["hits"], coverage["findings_by_op"]) == (7, {"relu": 1})
    assert coverage["findings_by_kernel"] == {"pir": {"relu": 1}}
    assert ops["matmul_v2"]["status"] == "gap"
    assert "matmul" in ops["matmul_v2"]["targets"]
    assert client.get("/api/coverage?build=unheard-of").status_code == 404


def test_metrics_count_what_the_database_holds(connect, database_url):
    client = connect(database_url=database_url)
    record(client.database, make_diagnosis())
    with client.database.write() as session:
        finish(session, new_job(session), checked=5)
        finish(session, job := new_job(session), checked=6)
        reports.add_tally(job, {("counts", "failed"): 5, ("counts", "untriaged"): 2})
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["fuzzsvc_findings", "new"] == samples[("fuzzsvc_occurrences_total",)] == 1
    assert samples["fuzzsvc_jobs", "done"] == 3
    assert samples["fuzzsvc_programs_total", "checked"] == 11
    assert (samples["fuzzsvc_programs_total", "failed"], samples[("fuzzsvc_untriaged",)]) == (3, 2)
    assert ("fuzzsvc_programs_total", "untriaged") not in samples


def test_health_follows_the_database(connect, postgresql):
    client = connect(database_url=postgresql.new_database())
    assert client.get("/health").json() == {"status": "ok", "workers": 0}
    postgresql.crash()
    try:
        assert [client.get(path).status_code for path in ("/health", "/api/jobs", "/")] == [503] * 3
    finally:
        postgresql.start()
    assert client.get("/health").status_code == 200


def test_the_server_never_imports_paddle():
    program = """
import sys
from fastapi.testclient import TestClient
from fuzzsvc.server.app import create_app
from fuzzsvc.settings import Settings
from tests.fixtures.records import make_diagnosis, record

app = create_app(Settings())
finding = record(app.state.service.database, make_diagnosis())
client = TestClient(app, "http://localhost", client=("127.0.0.1", 1))
for path in ("/jobs/new", "/coverage", f"/findings/{finding}", f"/api/findings/{finding}/model"):
    assert client.get(path).is_success, path
assert "paddle" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_overview_sums_up_a_fleet_that_the_api_lists_whole(client):
    client.post("/api/jobs", json={}).raise_for_status()
    with client.database.write() as session:
        row = {"host": "h", "started_at": now(session), "seen_at": now(session), "targets": []}
        session.add_all(Worker(id=f"w{n}", pid=n, builds=["b"], **row) for n in range(30))
    page = client.get("/").text
    assert page.count(">pid ") == 12 and "And 18 more. 0 of all are busy." in page
    assert len(client.get("/api/workers").json()) == 30
