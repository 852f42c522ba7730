"""The pages of models, with made-up answers to their checks."""

from playwright.sync_api import expect

from fuzzsvc.models.limits import MAX_MODEL_BYTES
from tests.fixtures.records import make_diagnosis
from tests.fixtures.stored_models import CURE, answer, linear_files, write_files

MARKUP = """"'></title></svg><u>{{7*7}}</u>"""


def test_a_model_is_uploaded_diagnosed_watched_and_deleted(page, deployment, refused, tmp_path):
    folder = write_files(tmp_path / "my net", linear_files())
    with (tmp_path / "huge.zip").open("wb") as huge:
        huge.truncate(MAX_MODEL_BYTES + 1)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/models")
    page.keyboard.press("n")
    for files, problem in (
        ([tmp_path / "huge.zip"], "over the limit of 1 GiB"),
        ([folder / "net.json"], "net.pdiparams"),
    ):
        page.get_by_label("Its files").set_input_files(files)
        page.get_by_role("button", name="Upload and check").click()
        expect(page.locator(".problem:visible")).to_contain_text(problem)
    refused(422)
    page.get_by_label("Its files").set_input_files(list(folder.iterdir()))
    page.get_by_role("button", name="Upload and check").dblclick()
    expect(page.locator("#progress")).to_contain_text("no worker is running")
    assert deployment.get("/jobs")["total"] == 1

    answer(deployment.database, 1, make_diagnosis(), layer=MARKUP)
    diagnosis = page.locator(".diagnosis")
    for words in ("#1 relu fails", MARKUP, *CURE, "12 ms, against 1.5 s"):
        expect(diagnosis).to_contain_text(words)
    heights = [each.bounding_box()["y"] for each in page.locator(".growth circle").all()]
    expect(page.locator(".growth .fault")).to_contain_text("op 1, relu")
    assert heights[0] > heights[2] > heights[1]  # The fault, in the middle, is drawn last.

    page.get_by_label("Watch it as").fill("net")
    page.get_by_role("button", name="Watch").click()
    expect(page.locator("h1")).to_have_text("net")
    for path, words in (
        ("/jobs/1", "against 1.5 s"),
        ("/findings/1", "It breaks the watched model net"),
        ("/findings?model=net", "breaks net"),
        ("/models", "faulty"),
        ("/models/net", "Fuzz it"),
    ):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(words)
        assert page.locator("u").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Models 0")
