"""Pages agree with each other, and with what happens while they are open."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from fuzzsvc.store.database import now
from fuzzsvc.store.findings import recording, verdicts
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import jobs, retests
from fuzzsvc.store.models import Job, Variant
from fuzzsvc.store.requests import JobTemplate
from tests.fixtures.records import make_diagnosis, new_job, record
from tests.fixtures.threaded_server import ThreadedServer


def state(page):
    return page.locator("main .heading .state")


def new_campaign(deployment, name, **job):
    fields = {"name": name, "cron": "0 2 1 1 *", "job": job}
    return f"/campaigns/{deployment.api.post('/campaigns', json=fields).json()['id']}"


def test_the_overview_counts_what_its_links_open(page, deployment, findings):
    _, older = findings(1)
    run = deployment.api.post(f"{new_campaign(deployment, 'news')}/run").json()["id"]
    with deployment.database.write() as session:
        session.get_one(Job, run).started_at = now(session)
        jobs.finish(session, session.get_one(Job, run), "done")
    record(deployment.database, make_diagnosis("newer"))
    with deployment.database.write() as session:
        new_job(session, targets=["oldest"]).state = "running"
        for _ in range(7):
            new_job(session)
        retests.create(session, [older], JobTemplate(), "automatic")

    page.goto("/")
    card = page.locator(".card", has=page.get_by_role("heading", name="Jobs"))
    expect(card.locator("tr").first).to_contain_text("Fuzz oldest")
    queued = deployment.get("/jobs", state="queued")["total"]
    expect(card).to_contain_text(f"1 running, {queued} queued")
    expect(card).to_contain_text("1 automatic retest")
    page.get_by_role("link", name="1 of 1 · Triage").click()
    expect(page.locator("a.title")).to_have_text([re.compile("^newer")])
    page.get_by_label("Symptom").select_option("wrong-value")
    page.wait_for_url(re.compile("symptom="))
    expect(page.locator("a.title")).to_have_count(1)


def test_a_job_has_no_more_new_findings_than_findings(page, deployment):
    with deployment.database.write() as session:
        job = new_job(session)
        for op in ("twin", "other_twin"):
            recording.place(session, job, make_diagnosis(op), Causes())
        jobs.finish(session, job, "done")
    ids = deployment.get("/findings/ids", job=job.id)
    deployment.api.post("/findings/merge", json={"ids": ids}).raise_for_status()
    page.goto(f"/jobs/{job.id}")
    expect(page.locator(".figures")).to_contain_text(re.compile(r"Findings\s*1\s*New\s*1"))
    expect(page.locator("#verdict")).to_contain_text("Failed: 1 finding (1 new)")


def test_filters_describe_one_failure(page, deployment):
    diagnosis = make_diagnosis("mixed", "error", symptoms=["crash", "error"])
    diagnosis.evidence[1].symptom = "crash"  # On pir.
    record(deployment.database, diagnosis)
    for pipeline, count in (("legacy", 1), ("pir", 0)):
        page.goto(f"/findings?q=mixed&symptom=error&pipeline={pipeline}")
        expect(page.locator("h1")).to_have_text(f"Findings {count}")


def test_steps_go_past_the_end_of_a_page(page, findings):
    address, first, second, third = findings(3)
    page.goto(f"{address}&state=new&limit=1")
    page.locator("a.title").click()
    page.wait_for_url(f"/findings/{first}")
    page.keyboard.type("c]c]")
    page.wait_for_url(f"/findings/{third}")
    page.keyboard.type("[")
    page.wait_for_url(f"/findings/{second}")


def test_back_shows_the_present(page, findings):
    address, id = findings(1)
    page.goto(address)
    page.locator("a.title").click()
    page.wait_for_url(f"/findings/{id}")
    page.keyboard.press("c")
    expect(state(page)).to_have_text("Confirmed")
    page.go_back()
    expect(page.locator("td > .state")).to_have_text("Confirmed")


def test_open_pages_follow_what_others_do(page, deployment, findings):
    _, id = findings(1)
    campaign = new_campaign(deployment, "watched", targets=["scatter"])
    campaign_page, jobs_page = page.context.new_page(), page.context.new_page()
    campaign_page.goto(campaign)
    jobs_page.goto("/jobs?state=cancelled")
    page.goto(f"/findings/{id}")
    page.get_by_label("Comment").fill("Half a thou")

    run = deployment.api.post(f"{campaign}/run").json()["id"]
    deployment.api.post(f"/jobs/{run}/cancel")
    deployment.api.patch(campaign, json={"paused": True})
    with deployment.database.write() as session:
        variant = session.get_one(Variant, deployment.get(f"/findings/{id}")["variant_id"])
        verdicts.record_sighting(session, variant, variant.build, "legacy-cpu", "error")

    expect(state(campaign_page)).to_have_text("Paused")
    for open_page in (campaign_page, jobs_page):
        expect(open_page.get_by_role("link", name="Fuzz scatter")).to_be_visible()
    expect(page.locator(".matrix")).to_contain_text("legacy-cpu")
    page.keyboard.type("ght")
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")


def test_a_campaign_says_why_it_cannot_run(page, deployment):
    campaign = new_campaign(deployment, "stranded", build="gone")
    run = deployment.api.post(f"{campaign}/run").json()["id"]
    page.goto(campaign)
    expect(state(page)).to_have_text("Blocked")
    expect(page.locator("main .notice")).to_contain_text(f"job {run} waits and later runs are")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Build").select_option("Default")
    page.get_by_role("button", name="Save campaign").click()
    expect(page.locator("td .state")).to_have_text("Cancelled")
    assert deployment.api.post(f"{campaign}/run").is_success


class TestServerDown:
    @pytest.fixture
    def deployment(self, tmp_path):
        with closing(ThreadedServer(tmp_path)) as deployment:
            yield deployment

    def test_a_page_says_that_it_is_out_of_date(self, page, deployment):
        page.goto(f"/jobs/{deployment.submit()}")
        expect(state(page)).to_have_text("Queued")
        page.route("**/jobs/*", lambda route: route.fulfill(status=502))  # As a proxy would.
        expect(page.locator("#stale")).to_contain_text("The server does not answer")
        page.unroute("**/jobs/*")
        expect(page.locator("#stale")).to_be_hidden()
        expect(state(page)).to_have_text("Queued")
        deployment.close()
        expect(state(page)).to_have_text("Unknown")
        page.close()
        page.errors.clear()
