"""The system's Chromium, on pages of a real `fuzzsvc serve`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.fixtures._requirements import lacking

# These only keep a failure from hanging.
PAGE_MILLISECONDS = 30_000


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        lacking("Chromium")
    expect.set_options(timeout=PAGE_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        browser.program = program
        yield browser


@pytest.fixture
def page(browser, deployment):
    """Fails the test on a console error, or a request to anywhere but the server."""
    address = str(deployment.api.base_url.join("/"))
    context = browser.new_context(
        base_url=address,
        timezone_id="Asia/Shanghai",
        permissions=["clipboard-read", "clipboard-write"],
    )
    context.set_default_timeout(PAGE_MILLISECONDS)
    page = context.new_page()
    page.errors, requested = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    context.close()
    assert page.errors == []
    assert [url for url in requested if not url.startswith(address)] == []


@pytest.fixture
def refused(page):
    """Chromium logs each refusal as an error. This takes out one that the test has asked for."""

    def refused(status):
        (line,) = page.errors
        assert f"responded with a status of {status}" in line
        page.errors.clear()

    return refused
