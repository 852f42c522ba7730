"""Pages over made-up findings, which need no worker."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from fuzzsvc.search.events import Notice
from fuzzsvc.server.api.jobs import SMALL_PROGRAM
from fuzzsvc.store.jobs import reports
from fuzzsvc.store.models import Job
from fuzzsvc.triage.records.cause import Cost, Culprit, Signature, Site, Workaround
from fuzzsvc.triage.records.diagnosis import Comparison, Graph, GraphOp, Measurement
from tests.fixtures.records import make_diagnosis, record
from tests.fixtures.threaded_server import ThreadedServer

MARKUP = """"'></title></textarea></svg><u class="injected">{{7*7}}</u>"""


def full_of_markup():
    diagnosis = make_diagnosis(MARKUP, passes=[MARKUP], title=MARKUP, script=MARKUP)
    diagnosis.trigger, diagnosis.nearest_passing_change = [MARKUP, MARKUP], MARKUP
    diagnosis.program["inputs"][MARKUP] = {"shape": [1]}
    diagnosis.program["ops"][0] |= {"inputs": {"X": [MARKUP]}, "attrs": {MARKUP: MARKUP}}
    diagnosis.program["runs"] = [{"inputs": {MARKUP: {"shape": [1]}}}]
    diagnosis.nearest_passing = diagnosis.program
    texts = dict.fromkeys(("name", "source", "function"), MARKUP)
    diagnosis.cause.culprits["legacy"] = Culprit(
        site=Site(kind="kernel", url=f"https://source.test/{MARKUP}", **texts),
        passes=[MARKUP],
        signatures=[Signature("wrong")],
        workarounds=[Workaround(Cost.PASSES, (MARKUP,))],
    )
    evidence = diagnosis.evidence[0]
    evidence.summary = evidence.output = evidence.workaround = MARKUP
    evidence.primitives = [MARKUP]
    diagnosis.evidence[1].benchdnn = MARKUP
    diagnosis.evidence[1].measurement = Measurement(onednn=[3, 4], plain=[1, 1])
    graph = Graph(ops=[GraphOp(type=MARKUP, inputs=[MARKUP], outputs=["y"])], shapes={})
    evidence.graph_before = evidence.graph_after = graph
    shapes = {"right_shape": [1], "actual_shape": [1], "right_dtype": "a", "actual_dtype": "a"}
    values = {"right": [1], "actual": ["nan"], "allowed": [0]}
    evidence.comparison = Comparison(output=MARKUP, run=0, start=0, **shapes, **values)
    return diagnosis


class TestEmptyDatabase:
    @pytest.fixture
    def deployment(self, tmp_path):
        with closing(ThreadedServer(tmp_path)) as deployment:
            yield deployment

    def test_one_button_starts_a_first_job(self, page):
        page.goto("/")
        page.get_by_role("button", name="Start a first job").click()
        expect(page.locator("h1")).to_have_text("Fuzz all targets")
        expect(page.locator(".notice")).to_contain_text("no worker is running")


def test_markup_stays_text_and_every_page_fits_a_phone(page, deployment):
    finding = record(deployment.database, full_of_markup())
    post = deployment.api.post
    post(f"/findings/{finding}/comments", json={"text": MARKUP}).raise_for_status()
    link = "https://tracker.test/" + MARKUP.replace(" ", "/")
    deployment.api.patch(f"/findings/{finding}", json={"link": link}).raise_for_status()
    template = {"name": MARKUP, "cron": "0 2 1 1 *", "job": {"build": MARKUP}}
    campaign = post("/campaigns", json=template).json()["id"]
    job = post(f"/campaigns/{campaign}/run").json()["id"]
    with deployment.database.write() as session:
        reports.add_notice(session.get_one(Job, job), Notice("warning", MARKUP, MARKUP))
    quoting = ["/", "/findings", f"/findings?q={MARKUP}&op={MARKUP}", f"/findings/{finding}"]
    quoting += ["/jobs", f"/jobs/{job}", f"/jobs/new?targets={MARKUP}", "/campaigns"]
    upload = {"programs": (MARKUP.replace('"', ""), json.dumps(SMALL_PROGRAM))}
    check = post("/jobs/files", files=upload).json()["id"]
    quoting += [f"/campaigns/{campaign}", f"/campaigns/{campaign}/edit"]
    page.set_viewport_size({"width": 360, "height": 700})
    others = [f"/jobs/{check}", "/jobs/check", "/coverage?kind=ops", "/findings/unconfirmed"]
    for path in [*quoting, *others, "/login"]:
        page.goto(path)
        assert page.locator("u").count() == 0, path
        assert (MARKUP in page.locator("main").text_content()) == (path in quoting), path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_the_first_screen_tells_site_frequency_and_workarounds(page, deployment):
    diagnosis = full_of_markup()
    diagnosis.cause = make_diagnosis("mish").cause
    diagnosis.cause.tried, diagnosis.cause.failed, diagnosis.cause.disputed = 8, 6, True
    diagnosis.cause.culprits["pir"] = Culprit(
        site=Site(kind="kernel", name="mish", source="a/b.cc", line=7, url="https://source.test/b"),
        passes=["exposing_pass"],
        signatures=[Signature("wrong")],
        workarounds=[Workaround(Cost.PASSES, ('config.delete_pass("exposing_pass")',))],
    )
    page.goto(f"/findings/{record(deployment.database, diagnosis)}")
    answers = page.locator(".answers")
    for words in (
        "It failed in 6 of 8 fresh programs",
        "mish kernel on pir",
        "Deleting exposing_pass avoids it",
        'config.delete_pass("exposing_pass") # pir',
        "No setting is known to cure it on legacy",
    ):
        expect(answers).to_contain_text(words)
    expect(page.get_by_role("link", name=re.compile("b.cc:7"))).to_have_attribute(
        "href", "https://source.test/b"
    )
    expect(page.locator(".values th")).to_have_text(["Index", "Plain CPU", "oneDNN", "Difference"])


def test_a_finding_opens_with_its_layer_and_falls_back_to_a_variants_workaround(page, deployment):
    def cured_by(op, name):
        diagnosis = make_diagnosis(op, pipelines=["pir"], layer="class Net(nn.Layer): ...")
        statement = f'config.delete_pass("{name}")'
        diagnosis.cause.culprits["pir"].workarounds = [Workaround(Cost.PASSES, (statement,))]
        return record(deployment.database, diagnosis)

    ids = [cured_by("celu", "one_pass"), record(deployment.database, make_diagnosis("selu"))]
    deployment.api.post("/findings/merge", json={"ids": ids}).raise_for_status()
    assert deployment.get(f"/findings/{ids[0]}")["workarounds"]["pir"] is None
    page.goto(f"/findings/{ids[0]}")
    expect(page.locator(".card").first).to_contain_text("class Net(nn.Layer)")
    expect(page.locator(".answers")).to_contain_text('"one_pass") # pir; verified on this variant')


@pytest.mark.parametrize(
    ("symptom", "calls", "title", "last"),
    [
        ("slow", None, "CPU time of a call, in ms", "With oneDNN, round 3: 4k"),
        ("memory-growth", 24, "Memory gained, in bytes", "With oneDNN, 72 calls: 4"),
    ],
)
def test_a_cost_is_charted_beside_the_plain_one(page, deployment, symptom, calls, title, last):
    diagnosis = make_diagnosis(f"costly{calls}", symptom, pipelines=["pir"])
    readings = Measurement(onednn=[2, 3, 4], plain=[1, 1, -1], calls_per_round=calls)
    diagnosis.evidence[0].measurement, diagnosis.evidence[0].benchdnn = readings, "benchdnn --conv"
    page.goto(f"/findings/{record(deployment.database, diagnosis)}")
    expect(page.get_by_role("img", name=title)).to_contain_text(last)
    expect(page.locator(".charted .key")).to_have_text(["With oneDNN", "Without"])
    page.locator(".charted").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == "benchdnn --conv"


def test_reach_is_shown_and_filtered_and_leads_the_overview(page, deployment):
    legacy = record(deployment.database, make_diagnosis("reach_old", reach="legacy-model"))
    record(deployment.database, make_diagnosis("reach_new"))
    page.goto("/findings?q=reach_")
    expect(page.locator("td > [title=Reach]")).to_have_text(["default", "legacy-model"])
    page.get_by_label("Reach").select_option("legacy-model")
    expect(page.locator("a.title")).to_contain_text(["reach_old"])
    expect(page.locator("a.title")).to_have_count(1)
    page.goto(f"/findings/{legacy}")
    expect(page.get_by_title("Reach").first).to_have_text("legacy-model")
    page.goto("/")
    first = page.locator(".card").first
    expect(first.locator("h2")).to_have_text("What breaks ordinary models")
    assert set(first.get_by_title("Reach").all_text_contents()) == {"default"}


def test_a_list_is_triaged_and_merged_from_the_keyboard(page, deployment):
    ops = ("relu", "tanh", "exp", "abs")
    ids = [record(deployment.database, make_diagnosis(op, "hang")) for op in ops]
    titles = page.locator("a.title")
    page.goto("/findings?state=new")
    page.keyboard.press("/")
    page.keyboard.type("hang\n")
    page.wait_for_url("/findings?state=new&q=hang")
    for key in "jji":
        page.keyboard.press(key)
    expect(titles).to_contain_text(["relu", "exp", "abs"])
    expect(titles).to_have_count(3)
    assert deployment.get(f"/findings/{ids[1]}")["state"] == "ignored"
    expect(titles.nth(1)).to_be_focused()
    for key in "xjxm":
        page.keyboard.press(key)
    expect(titles).to_have_count(2)

    titles.first.click()
    page.wait_for_url(f"/findings/{ids[0]}")
    page.keyboard.press("]")
    page.wait_for_url(f"/findings/{ids[2]}")
    page.get_by_label(re.compile("Select variant")).last.check()
    page.get_by_role("button", name="Split selected off").click()
    expect(page.locator("h1")).to_contain_text("abs")
    page.go_back()
    page.keyboard.press("u")
    page.wait_for_url("/findings?state=new&q=hang")
    page.get_by_label("Select all").check()
    page.get_by_label("Set severity").select_option("low")
    expect(page.locator("#toast")).to_contain_text("low")
    assert deployment.get("/findings", severity="low", q="hang")["total"] == 3


def test_a_chosen_theme_lasts(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto("/jobs")
    light = background()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert background() != light
