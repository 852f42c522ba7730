import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fuzzsvc.jobs import notifications
from fuzzsvc.settings import Settings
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


def test_only_the_destination_that_was_down_is_tried_again(database, destination, monkeypatch):
    monkeypatch.setattr(notifications, "RETRY", timedelta(0))
    settings = Settings(notify_urls=f"{destination.url}/a {destination.url}/b")
    record(database, make_diagnosis())
    for down in ({"/a"}, set(), set()):
        destination.down = down
        notifications.send_due(database, settings)
    assert [path for path, _ in destination.received] == ["/b", "/a"]


def test_a_wrong_address_is_refused_without_being_shown():
    with pytest.raises(Invalid, match="address 1") as refusal:
        notifications.check_destinations(Settings(notify_urls="nothing://secret"))
    assert "secret" not in str(refusal.value)
