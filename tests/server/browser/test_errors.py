"""Errors are in the user's words, and where they can be seen."""

import json
import os

from playwright.sync_api import expect

from fuzzsvc.server.api.jobs import SMALL_PROGRAM


def problem(page, label):
    return page.locator(".field", has_text=label).locator(".problem")


def test_a_form_says_what_is_wrong_even_in_a_closed_part(page, deployment, refused):
    before = deployment.get("/jobs")["total"]
    start = page.get_by_role("button", name="Start job")
    page.goto("/jobs/new")
    for box in page.get_by_role("group", name="Pipelines").get_by_role("checkbox").all():
        box.uncheck()
    start.click()
    expect(problem(page, "Pipelines")).to_have_text("Tick at least one pipeline.")

    page.get_by_label("pir", exact=True).check()
    page.get_by_label("Seconds").fill("100000")
    page.get_by_label("Seed").fill("1.5")
    page.locator("summary").click()
    page.get_by_label("Priority").fill("101")
    page.locator("summary").click()
    start.click()
    expect(problem(page, "Priority")).to_be_visible()
    expect(page.locator(".problem:not(:empty)")).to_have_text(
        ["give at most 86,400", "give a whole number", "give at most 100"]
    )
    refused(422)
    assert deployment.get("/jobs")["total"] == before


def test_a_link_is_checked_and_found_and_severity_goes_back(page, findings, refused):
    _, id, _ = findings(2)
    save, heading = page.get_by_role("button", name="Save"), page.locator("main .heading")
    page.goto(f"/findings/{id}")
    page.get_by_label("Link to its report").fill("ftp://tracker.test/Issues/4711")
    page.get_by_label("Severity").select_option("low")
    save.click()
    expect(problem(page, "Link to")).to_contain_text("web address that starts with https://")
    refused(422)
    page.get_by_label("Link to its report").fill("https://tracker.test/Issues/4711")
    save.click()
    expect(heading).to_contain_text("low severity")
    page.get_by_label("Severity").select_option("automatic")
    save.click()
    expect(heading).to_contain_text("critical severity")
    for words in ("issues/4711", "4711"):
        page.goto(f"/findings?q={words}")
        expect(page.locator("a.title")).to_have_attribute("href", f"/findings/{id}")


def test_addresses_may_carry_foreign_parameters(page, findings, refused):
    address, id = findings(1)
    for path in ("/", "/jobs", "/jobs/new", "/campaigns", "/coverage", f"/findings/{id}"):
        assert page.request.get(f"{path}?utm_source=x").ok, path
    page.goto(f"{address}&utm_source=x")
    expect(page.locator("h1")).to_have_text("Findings 1")
    assert page.request.get(page.get_by_role("link", name="CSV").get_attribute("href")).ok
    page.goto("/findings?state=newe")
    expect(page.locator("main p")).to_contain_text(["state: choose 'new', 'confirmed'"])
    refused(422)


def test_a_file_corrected_on_disk_is_asked_for_again(page, refused, tmp_path):
    file, check = tmp_path / "mine.json", page.get_by_role("button", name="Check")
    file.write_text("{")
    os.utime(file, (0, 1e9))
    page.goto("/jobs/check")
    page.get_by_label("Program files").set_input_files(file)
    check.click()
    expect(page.locator(".problem").first).to_contain_text("mine.json: ")
    refused(422)
    file.write_text(json.dumps(SMALL_PROGRAM))
    check.click()
    expect(page.locator(".problem").first).to_contain_text("mine.json has changed")
    page.get_by_label("Program files").set_input_files(file)
    check.click()
    expect(page.locator("h1")).to_contain_text("Check")
    page.wait_for_url(lambda url: not url.endswith("check"))


def test_the_documented_upload_works_as_it_is_filled_in(page, deployment, tmp_path):
    """With the server alone, as `page` sees to."""
    (file := tmp_path / "mine.json").write_text(json.dumps(SMALL_PROGRAM))
    page.goto("/docs")
    page.get_by_text("Submit Program Files").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("[type=file]").set_input_files(file)
    default_build = deployment.get("/coverage")["build"]
    for chosen in ([], ["legacy", "pir"]):
        if chosen:
            page.locator("select[multiple]").select_option(chosen)
        with page.expect_response("**/api/jobs/files") as response:
            page.get_by_role("button", name="Execute").click()
        job = response.value.json()
        assert job["build"] == default_build
    assert job["request"]["pipelines"] == chosen
    expect(page.locator(".live-responses-table")).to_contain_text('"queued"')
