"""Each action happens once, on what the user meant, and loses nothing."""

import re

import pytest
from playwright.sync_api import expect

LINK = "https://tracker.test/1"


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def state(page):
    return page.locator("main .heading .state")


def shown_states(page):
    return page.locator("td > .state")


@pytest.fixture
def states(deployment):
    return lambda *ids: [deployment.get(f"/findings/{id}")["state"] for id in ids]


@pytest.fixture
def patch(deployment):
    return lambda path, **fields: deployment.api.patch(path, json=fields).raise_for_status()


@pytest.fixture
def campaign(deployment, request):
    fields = {"name": request.node.name, "cron": "0 2 1 1 *", "job": {"duration": 600}}
    return f"/campaigns/{deployment.api.post('/campaigns', json=fields).json()['id']}"


def test_keys_typed_ahead_of_the_server_all_take_effect(page, findings, slow_network):
    page.goto(findings(5)[0])
    with slow_network():
        press(page, "jcjijcji")
    expect(shown_states(page)).to_have_text(["Confirmed", "Ignored"] * 2 + ["New"])


def test_keys_typed_ahead_of_a_step_reach_the_next_finding(page, findings, slow_network, states):
    address, *ids = findings(3)
    page.goto(address)
    page.locator("a.title").first.click()
    page.wait_for_url(f"/findings/{ids[0]}")
    with slow_network():
        press(page, "c]i]nci")
    expect(page.get_by_label("Comment")).to_have_value("ci")
    expect(page.locator("#place")).to_have_text("3 of 3")
    assert states(*ids) == ["confirmed", "ignored", "new"]
    page.go_back()
    expect(state(page)).to_have_text("Ignored")


def test_leaving_waits_for_earlier_keys_and_refuses_later_ones(
    page, findings, slow_network, states
):
    address, *ids = findings(3)
    page.goto(address)
    with slow_network():
        press(page, "jcjigojc")
    page.wait_for_url("/")
    expect(page.locator("#toast")).to_contain_text(f"“Confirm #{ids[2]}” was not done")
    assert states(*ids) == ["confirmed", "ignored", "new"]


def test_a_call_without_an_answer_says_so_and_keeps_the_selection(page, findings):
    address, first, second = findings(2)
    page.goto(address)
    page.route("**/api/**", lambda route: route.abort())
    press(page, "jxjxc")
    expect(page.locator("#toast")).to_contain_text(f"No answer to “Confirm #{first}, #{second}”")
    expect(page.locator(".bulk output")).to_have_text("2 selected")
    page.errors.clear()


def test_a_double_click_is_one_action(page, deployment, campaign):
    before = deployment.get("/jobs")["total"]
    page.goto("/jobs/new")
    page.get_by_role("button", name="Start job").dblclick(delay=80)
    page.get_by_role("button", name="Cancel").dblclick(delay=80)
    expect(state(page)).to_have_text("Cancelled")
    page.get_by_role("button", name="Run again").dblclick(delay=80)
    expect(state(page)).to_have_text("Queued")
    page.goto(campaign)
    page.get_by_role("button", name="Pause").dblclick(delay=80)
    expect(state(page)).to_have_text("Paused")
    assert deployment.get(campaign)["paused"]
    jobs = deployment.get("/jobs")
    assert jobs["total"] == before + 2
    assert [job["state"] for job in jobs["items"][:2]] == ["queued", "cancelled"]


def test_a_finding_is_retested_once(page, deployment, findings, slow_network):
    _, id = findings(1)
    page.goto(f"/findings/{id}")
    with slow_network():
        press(page, "rrc")
    expect(state(page)).to_have_text("Confirmed")
    page.reload()
    with page.expect_response("**/retest"):
        press(page, "r")
    assert len(deployment.get(f"/findings/{id}/retest")) == 1


def test_only_what_was_meant_is_changed(page, deployment, findings, refused):
    address, *ids = findings(3)
    page.goto(address)
    page.get_by_label("Select all").check()
    page.keyboard.press("Enter")
    page.get_by_label("Set severity").press("ArrowDown")
    page.get_by_label("Select all").uncheck()
    page.locator("a.title").first.focus()
    press(page, "m")
    expect(page.locator("#toast")).to_contain_text("at least two")
    refused(409)
    press(page, "ji")
    expect(shown_states(page)).to_have_text(["New", "Ignored", "New"])

    press(page, "x")
    page.get_by_label("Set severity").focus()
    press(page, ["ArrowDown", "ArrowDown", "Enter"])
    expect(page.locator("#toast")).to_contain_text("is now high")
    details = [deployment.get(f"/findings/{id}") for id in ids]
    assert [detail["chosen_severity"] for detail in details] == [None, "high", None]
    assert [entry["kind"] for entry in details[1]["history"]] == ["found", "state", "severity"]


def test_a_decision_spares_reports_and_merges_and_can_be_undone(
    page, findings, patch, states, refused
):
    address, ignored, reported, new, duplicate = findings(4)
    patch(f"/findings/{ignored}", state="ignored")
    patch(f"/findings/{duplicate}", duplicate_of=new)
    page.goto(address)
    patch(f"/findings/{reported}", state="reported", link=LINK)  # The page does not know yet.
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.locator("#toast")).to_contain_text(f"left alone: #{reported} is reported")
    expect(shown_states(page)).to_have_text(["Confirmed", "Reported", "Confirmed"])
    page.get_by_role("button", name="Undo").dblclick(delay=80)
    expect(shown_states(page)).to_have_text(["Ignored", "Reported", "New"])

    page.goto(f"{address}&state=duplicate")
    press(page, "ji")
    expect(page.locator("#toast")).to_contain_text(f"#{duplicate} is merged into #{new}")
    refused(409)
    assert states(duplicate) == ["duplicate"]


def test_undo_typed_ahead_takes_back_the_last_action(page, findings, slow_network, states):
    address, *ids = findings(2)
    page.goto(address)
    with slow_network():
        press(page, "jcjiz")
    expect(page.locator("#toast")).to_have_text("Undone")
    assert states(*ids) == ["confirmed", "new"]


def test_what_is_typed_outlasts_other_actions_and_a_visit_elsewhere(page, deployment, findings):
    _, id = findings(1)
    page.goto(f"/findings/{id}")
    page.get_by_label("State").select_option("reported")
    page.get_by_label("Link to its report").fill(LINK)
    page.get_by_label("Comment").fill("First")
    page.get_by_role("button", name="Comment").click()
    expect(page.locator(".timeline")).to_contain_text("First")
    expect(page.get_by_label("Comment")).to_have_value("")
    page.get_by_label("Comment").fill("Second")
    page.goto("/jobs")
    page.goto(f"/findings/{id}")
    page.get_by_role("button", name="Save").click()
    expect(state(page)).to_have_text("Reported")
    expect(page.get_by_label("Comment")).to_have_value("Second")
    assert deployment.get(f"/findings/{id}")["link"] == LINK


def test_the_campaign_form_overwrites_nobody(page, deployment, campaign, patch, refused):
    def stored():
        fields = deployment.get(campaign)
        return fields["cron"], fields["job"]["duration"], fields["job"]["seed"]

    save = page.get_by_role("button", name="Save campaign")
    page.goto(f"{campaign}/edit")
    patch(campaign, cron="0 3 1 1 *", job={"duration": 600, "seed": 5, "fail_on": "new"})
    page.get_by_label("Seconds").fill("30")
    save.click()
    page.wait_for_url(campaign)
    assert stored() == ("0 3 1 1 *", 30, 5)
    assert deployment.get(campaign)["job"]["fail_on"] == "new"

    patch(campaign, job={"duration": 40, "seed": 5})
    page.go_back()
    expect(page.get_by_label("Seconds")).to_have_value("40")
    page.get_by_label("Seconds").fill("50")
    patch(campaign, job={"duration": 45, "seed": 6})
    save.click()
    expect(page.locator(".problem.general")).to_contain_text("duration became “45”")
    refused(409)
    expect(page.get_by_label("Seed")).to_have_value("6")
    assert stored() == ("0 3 1 1 *", 45, 6)
    save.click()
    page.wait_for_url(campaign)
    assert stored() == ("0 3 1 1 *", 50, 6)


def test_a_merge_keeps_the_report_and_is_undone_from_a_merged_variant(page, findings, patch):
    address, ignored, reported = findings(2)
    patch(f"/findings/{ignored}", state="ignored")
    patch(f"/findings/{reported}", state="reported", link=LINK)
    page.goto(address)
    press(page, "jxjxm")
    expect(shown_states(page)).to_have_text(["Reported"])
    page.locator("a.title").click()
    expect(page.get_by_role("link", name=LINK)).to_be_visible()
    page.locator("#variants a.title").last.click()
    page.wait_for_url(re.compile("variant="))
    page.locator("#triage").get_by_role("button", name="Undo").click()
    expect(state(page)).to_have_text("Ignored")
    expect(page).to_have_url(f"/findings/{ignored}")
