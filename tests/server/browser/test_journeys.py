"""What a maintainer does, with a real worker and real Paddle behind the pages."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fuzzsvc.server.api.jobs import SMALL_PROGRAM
from tests.fixtures.processes import Deployment

CASES = Path(__file__).parents[2] / "cases"
JOB_MILLISECONDS = 120_000


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, sandbox):
    """`sandbox` is here to skip without oneDNN."""
    folder = tmp_path_factory.mktemp("journeys")
    with closing(Deployment(f"sqlite:///{folder}/fuzzsvc.db", folder)) as deployment:
        deployment.serve(workers=1)
        yield deployment


def state(page):
    return page.locator("main .heading .state")


def figure(page, label):
    return page.locator(".figures > *", has_text=label).locator("b")


def test_submit_and_watch_a_job(page, refused):
    page.goto("/jobs")
    page.keyboard.press("n")
    page.get_by_label("Narrow the list").fill("matmul")
    expect(page.locator("[value=scatter]")).to_be_hidden()
    page.locator("[value=matmul]").check()
    page.get_by_label("Seconds").fill("-1")
    page.get_by_role("button", name="Start job").click()
    expect(page.locator(".field", has_text="Seconds")).to_contain_text("greater than 0")
    refused(422)

    page.get_by_label("Seconds").fill("600")
    page.get_by_label("Seed").fill("9007199254740993")
    page.get_by_role("button", name="Start job").click()
    expect(page.locator("h1")).to_have_text("Fuzz matmul")
    expect(page.locator(".heading")).to_contain_text("seed 9007199254740993")
    expect(figure(page, "Checked")).not_to_have_text("0", timeout=JOB_MILLISECONDS)
    expect(state(page)).to_have_text("Running")
    expect(page.get_by_text("Pruned, by validity filter")).to_be_visible(timeout=JOB_MILLISECONDS)
    page.get_by_role("button", name="Cancel").click()
    expect(state(page)).to_have_text("Cancelled")

    first = page.url
    page.get_by_role("button", name="Run again").click()
    expect(page).not_to_have_url(first)
    page.get_by_role("button", name="Cancel").click()
    expect(state(page)).to_have_text("Cancelled")

    page.goto("/coverage?kind=kernels")
    page.get_by_label("Fuzz matmul_v2", exact=True).first.click()
    expect(page.get_by_label("Ops to reach")).to_have_value("matmul_v2")
    page.get_by_label("Ops to reach").fill("matmul_v2, cumsum")
    page.get_by_role("button", name="Start job").click()
    expect(page.locator("h1")).to_have_text("Fuzz matmul_v2, cumsum")
    page.get_by_role("button", name="Cancel").click()
    expect(state(page)).to_have_text("Cancelled")


def test_triage_a_finding_through_to_export(page, refused, tmp_path):
    page.goto("/jobs/check")
    pasted = page.get_by_role("textbox", name="Program JSON")
    pasted.fill((CASES / "invalid" / "add-does-not-broadcast.json").read_text())
    page.get_by_role("button", name="Check").click()
    expect(page.locator(".field", has=pasted)).to_contain_text(re.compile("elementwise_add.*rule"))
    refused(422)
    pasted.clear()
    page.get_by_label("Program files").set_input_files(CASES / "faulty" / "matvec-then-add.json")
    page.get_by_role("button", name="Check").click()
    expect(state(page)).to_have_text("Done", timeout=JOB_MILLISECONDS)

    page.get_by_role("link", name="Triage these").click()
    page.get_by_label("Symptom").select_option("wrong-value")
    expect(page).to_have_url(re.compile(r"symptom=wrong-value&job=\d+$"))
    page.wait_for_load_state()  # The address changes before the shortcuts are loaded.
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".answers")).to_contain_text("fuse_pass")
    expect(page.locator(".answers .snippet").first).to_contain_text("config.")
    expect(page.locator(".drawing").first).to_contain_text("matmul_v2")
    expect(page.locator("figure", has_text="After").first.locator(".marked").first).to_be_visible()
    expect(page.locator(".heat .level-5").first).to_be_visible()

    page.keyboard.press("c")
    expect(state(page)).to_have_text("Confirmed")
    page.get_by_label("State").select_option("reported")
    page.get_by_label("Link to its report").fill("https://tracker.test/1")
    page.get_by_role("button", name="Save").click()
    expect(state(page)).to_have_text("Reported")
    page.get_by_label("Comment").fill("Seen on two CPUs.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".timeline")).to_contain_text("Seen on two CPUs.")

    page.get_by_role("button", name="Copy as issue").click()
    expect(page.get_by_role("status").last).to_have_text("Copied")
    assert "```python" in page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download script").click()
    download.value.save_as(script := tmp_path / download.value.suggested_filename)
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (ran.returncode, "FAULT: wrong-value" in ran.stdout) == (1, True)

    page.get_by_role("button", name="Retest").click()
    expect(page.locator("#toast")).to_have_text("Retest queued")
    expect(page.get_by_text("Retesting")).to_be_hidden(timeout=JOB_MILLISECONDS)
    expect(page.locator(".matrix .fails").first).to_have_attribute("title", re.compile("runs fail"))


def test_a_check_gives_each_file_its_verdict(page):
    sound, faulty = json.dumps(SMALL_PROGRAM), (CASES / "faulty/matvec-then-add.json").read_text()
    files = [("a.json", sound), ("copy.json", sound), ("b.json", faulty), ("a.json", faulty)]
    page.goto("/jobs/check")
    page.get_by_label("Program files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files]
    )
    page.get_by_role("button", name="Check").click()
    rows = [
        r"a.json\s+Passed",
        r"copy.json the same as a.json\s+Passed",
        r"b.json\s+#\d+ .*matmul[^$]*Failed",
        r"a.json \(2\) the same as b.json\s+#\d+ [^$]*Failed",
    ]
    expect(page.locator("#verdict")).to_contain_text("Failed", timeout=JOB_MILLISECONDS)
    expect(page.locator("#programs tr")).to_have_text(list(map(re.compile, rows)))
    first = page.url
    page.get_by_role("button", name="Run again").click()
    expect(page).not_to_have_url(first)
    expect(page.locator("#programs code")).to_have_text(
        ["a.json", "copy.json", "b.json", "a.json (2)"]
    )
    expect(state(page)).to_have_text("Done", timeout=JOB_MILLISECONDS)


def test_schedule_a_campaign(page, refused):
    page.goto("/campaigns")
    page.get_by_role("link", name="New campaign").click()
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Shanghai")
    page.get_by_label("Name", exact=True).fill("Weekly scatter")
    page.get_by_label("Cron").fill("61 * * * *")
    page.get_by_role("button", name="Create campaign").click()
    expect(page.locator(".field", has_text="Cron")).to_contain_text("schedule is wrong")
    refused(422)

    page.get_by_label("Cron").fill("30 6 1 1 *")
    expect(page.locator("#schedule")).to_contain_text(re.compile("06:30.*January"))
    expect(page.locator("#schedule li").first).to_contain_text("06:30 CST")
    page.locator("[value=scatter]").check()
    page.get_by_label("Seconds").fill("1")
    page.get_by_role("button", name="Create campaign").click()
    expect(page.locator("h1")).to_have_text("Weekly scatter")

    page.get_by_role("button", name="Run now").click()
    expect(state(page)).to_have_text("Done", timeout=JOB_MILLISECONDS)
    page.get_by_role("link", name="its campaign").click()
    expect(page.get_by_role("img", name="Programs checked")).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(state(page)).to_have_text("Paused")
    page.get_by_role("link", name="Edit").click()
    page.get_by_role("button", name="Weekdays").click()
    page.get_by_role("button", name="Save campaign").click()
    expect(page.locator("main")).to_contain_text("Monday to Friday")
    expect(page.locator(".heading")).to_contain_text(re.compile(r"Paused\s+scatter · 1 s"))
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Campaigns 0")
