import html
import json
import re
import threading
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from apprise import Apprise

from fuzzsvc.jobs import notifications
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import open_database
from fuzzsvc.store.errors import Invalid
from fuzzsvc.store.findings import recording
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import jobs
from tests.fixtures.records import make_diagnosis, new_job, record


@pytest.fixture
def destination(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = json.loads(self.rfile.read(int(self.headers["content-length"])))
            is_down = self.path in server.down
            server.received += [] if is_down else [(self.path, content)]
            self.send_response(500 if is_down else 200)
            self.end_headers()
            self.wfile.write(b'{"ok": true, "errcode": 0}')

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.down = [], set()
        server.url = f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_digest_per_run_and_none_for_known_findings(database, destination):
    settings = Settings(notify_urls=destination.url, public_url="https://fuzz.example/")
    with database.write() as session:
        job = new_job(session)
        for op in ("relu", "tanh"):
            recording.place(session, job, make_diagnosis(op), Causes())
        jobs.finish(session, job, "done")
    record(database, make_diagnosis("relu"))
    for _ in range(2):
        notifications.send_due(database, settings)
    [(_, digest)] = destination.received
    assert "2 new" in digest["title"]
    assert (
        "tanh fails when its input has rank 1 https://fuzz.example/findings/2" in digest["message"]
    )


def test_a_digest_gives_each_reach_and_can_leave_out_the_narrower(database, destination):
    with database.write() as session:
        job = new_job(session)
        for op, reach in (("relu", "legacy-model"), ("tanh", "opt-in")):
            recording.place(session, job, make_diagnosis(op, reach=reach), Causes())
        jobs.finish(session, job, "done")
    record(database, make_diagnosis("sqrt", reach="legacy-model"))
    notifications.send_due(database, Settings(notify_urls=destination.url, notify_reach="Opt-in"))
    [(_, digest)] = destination.received
    assert "1 new" in digest["title"]
    assert digest["message"].splitlines() == [
        "New:",
        "#2 [opt-in] tanh fails when its input has rank 1",
    ]


def test_only_the_destination_that_was_down_is_tried_again(database, destination, monkeypatch):
    monkeypatch.setattr(notifications, "RETRY", timedelta(0))
    settings = Settings(notify_urls=f"{destination.url}/a {destination.url}/b")
    record(database, make_diagnosis())
    for down in ({"/a"}, set(), set()):
        destination.down = down
        notifications.send_due(database, settings)
    assert [path for path, _ in destination.received] == ["/b", "/a"]


def telegram_size(content):
    """Its limit holds "after entities parsing"."""
    return len(html.unescape(re.sub("<[^>]+>", "", content["text"])))


@pytest.fixture
def long_digest(sqlite_url):
    with closing(open_database(sqlite_url)) as database:
        with database.write() as session:
            job = new_job(session)
            for number in range(notifications.MAX_LINES):
                title = f"op{number} is wrong if rank < 2 & its input is 空的" + ", and so on" * 10
                recording.place(session, job, make_diagnosis(f"op{number}", title=title), Causes())
            jobs.finish(session, job, "done")
        yield database


@pytest.mark.parametrize(
    ("url", "size", "limit"),
    [
        (f"discord://{'1' * 18}/{'t' * 64}", lambda content: len(content["content"]), 2000),
        ("tgram://123456789:abcdefg_hijklmnop/100", telegram_size, 4096),
        ("wecombot://key", lambda content: len(content["text"]["content"].encode()), 2048),
    ],
    ids=["Discord", "Telegram", "WeCom"],
)
def test_a_long_digest_arrives_whole_in_parts_that_the_service_takes(
    long_digest, destination, monkeypatch, url, size, limit
):
    plugin = type(Apprise.instantiate(url))
    monkeypatch.setattr(plugin, "notify_url", f"http://127.0.0.1:{destination.server_port}/")
    monkeypatch.setattr(plugin, "throttle", lambda *_, **__: None)
    settings = Settings(notify_urls=url, public_url="https://fuzz.example")
    assert notifications.send(long_digest, settings, 1)
    parts = [content for _, content in destination.received]
    assert max(map(size, parts)) <= limit < sum(map(size, parts))
    lines = re.findall(
        r"#(\d+)[^#]+?https://fuzz.example/findings/\1\b", "\n#".join(map(str, parts))
    )
    assert sorted(map(int, lines)) == list(range(1, notifications.MAX_LINES + 1))


def test_an_address_may_choose_another_overflow(long_digest, destination, monkeypatch):
    monkeypatch.setattr(type(Apprise.instantiate(destination.url)), "body_maxlen", 500)
    settings = Settings(notify_urls=f"{destination.url}/?overflow=truncate")
    assert notifications.send(long_digest, settings, 1)
    [(_, digest)] = destination.received
    assert len(digest["message"]) <= 500


def test_a_wrong_address_is_refused_without_being_shown():
    with pytest.raises(Invalid, match="address 1") as refusal:
        notifications.check_destinations(Settings(notify_urls="nothing://secret"))
    assert "secret" not in str(refusal.value)
