"""The system's Chromium, on pages of a real server."""

import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.fixtures._requirements import lacking
from tests.fixtures.records import make_diagnosis, record
from tests.fixtures.threaded_server import ThreadedServer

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
        # The shell is spared the windows of the whole browser, but has no back-forward cache.
        shell = shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=shell or program)
        browser.program = program
        yield browser


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A server without workers, for made-up findings."""
    with closing(ThreadedServer(tmp_path_factory.mktemp("server"))) as deployment:
        yield deployment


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
        while not page.errors:
            page.wait_for_event("console")
        (line,) = page.errors
        assert f"responded with a status of {status}" in line
        page.errors.clear()

    return refused


@pytest.fixture
def slow_network(page):
    """Within it, no request of the page reaches the server. They all do afterwards."""

    @contextmanager
    def slow_network():
        held, is_slow = [], True
        page.route("**/*", lambda route: held.append(route) if is_slow else route.continue_())
        yield
        is_slow = False
        for route in held:
            route.continue_()

    return slow_network


@pytest.fixture
def findings(deployment, request):
    """Makes findings, and gives the address of a list of just those, then their ids."""

    def findings(count):
        name = "".join(filter(str.isalpha, request.node.name))
        ids = [record(deployment.database, make_diagnosis(f"{name}{n}")) for n in range(count)]
        return f"/findings?q={name}", *ids

    return findings
