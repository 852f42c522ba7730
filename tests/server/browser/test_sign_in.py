from contextlib import closing

import pytest
from playwright.sync_api import expect

from fuzzsvc.store import tokens
from tests.fixtures.records import make_diagnosis, record
from tests.fixtures.threaded_server import ThreadedServer

TITLE = "Not for strangers"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sign-in")
    with closing(ThreadedServer(folder, public_url="http://fuzz.test")) as deployment:
        record(deployment.database, make_diagnosis(title=TITLE))
        yield deployment


def sign_in(page, deployment, path, name, read_only=False):
    with deployment.database.write() as session:
        secret = tokens.create(session, name, read_only)
    page.goto(path)
    page.get_by_label("Token").fill(secret)
    page.keyboard.press("Enter")
    page.wait_for_url(path)


def test_a_reader_signs_in_and_is_offered_no_changes(page, deployment):
    sign_in(page, deployment, "/jobs", '"><u>reader</u>', read_only=True)
    expect(page.locator("h1")).to_contain_text("Jobs")
    expect(page.get_by_text("New job", exact=True)).to_be_hidden()
    assert page.locator("u").count() == 0


@pytest.mark.parametrize("back_forward_cache", [False, True])
def test_after_signing_out_back_shows_no_page(browser, deployment, back_forward_cache):
    """Over plain HTTP and under a name, where browsers ignore `Clear-Site-Data`."""
    # Playwright switches that cache off. People's browsers have it, and a disk cache behind it.
    with browser.browser_type.launch(
        executable_path=browser.program,
        args=["--host-resolver-rules=MAP fuzz.test 127.0.0.1", "--no-proxy-server"],
        ignore_default_args=["--disable-back-forward-cache"] if back_forward_cache else [],
    ) as own:
        page = own.new_page(base_url=f"http://fuzz.test:{deployment.api.base_url.port}")
        sign_in(page, deployment, "/findings", f"leaver {back_forward_cache}")
        page.get_by_role("link", name=TITLE).click()
        expect(page.locator("h1")).to_contain_text(TITLE)
        page.get_by_role("link", name="Overview").click()
        page.wait_for_url("/")
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("/login")
        for wanted in ("%2F", "%2Ffindings%2F1", "%2Ffindings"):
            page.evaluate("history.back()")
            expect(page).to_have_url(f"/login?next={wanted}")
            expect(page.locator("h1")).to_have_text("Sign in")
            assert TITLE not in page.content()


def test_someone_whose_token_is_revoked_is_told_so(page, deployment, refused):
    sign_in(page, deployment, "/jobs/new", "revoked")
    with deployment.database.write() as session:
        tokens.revoke(session, "revoked")
    page.get_by_role("button", name="Start job").click()
    expect(page.locator("body")).to_contain_text("token has been revoked: sign in")
    refused(401)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("revoked")
