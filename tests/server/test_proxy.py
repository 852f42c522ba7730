"""A real server behind nginx with TLS, set up as the manual says, in a network of its own."""

import json
import re
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import pytest

from fuzzsvc.server.guard import MAX_PROGRAMS_BYTES
from fuzzsvc.store import tokens
from fuzzsvc.store.database import open_database
from tests.fixtures._requirements import program
from tests.fixtures.namespaces import Namespace
from tests.fixtures.processes import Deployment, wait_for

ROOT = Path(__file__).parents[2]
ADDRESS = "192.0.2.10"  # It exists only in the namespace, which has no route out.
PUBLIC = "https://fuzz.test"
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    {server}
}}
"""


class Answer(NamedTuple):
    status: int
    headers: dict
    body: str


class Site:
    def __init__(self, stack, folder, host):
        self.folder, self.host = folder, host
        self.network = stack.enter_context(closing(Namespace("net")))
        self.network.run(program("ip"), "link", "set", "lo", "up")
        self.network.run(program("ip"), "address", "add", ADDRESS, "dev", "lo")
        self._start_nginx(stack)
        url = f"sqlite:///{folder}/fuzzsvc.db"
        self.database = stack.enter_context(closing(open_database(url)))
        self.service = Deployment(url, folder, host=host, public_url=PUBLIC)
        self.service.prefix = self.network.prefix
        stack.callback(self.service.close)

    def _start_nginx(self, stack):
        folder = self.folder
        self.network.run(
            *(program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
            *("-subj", "/CN=fuzz.test", "-addext", "subjectAltName=DNS:fuzz.test"),
            *("-keyout", folder / "key.pem", "-out", folder / "certificate.pem"),
        )
        server = re.search(r"```nginx(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
        server = server.replace("/etc/fuzzsvc", str(folder)).replace("127.0.0.1", self.host)
        (folder / "nginx.conf").write_text(NGINX.format(server=server))
        command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        nginx = stack.enter_context(subprocess.Popen([*self.network.prefix, *command]))
        stack.callback(nginx.kill)
        wait_for(lambda: (folder / "nginx.pid").exists() or nginx.poll() is not None)
        assert nginx.poll() is None

    def new_token(self, name):
        with self.database.write() as session:
            return tokens.create(session, name)

    def ask(self, url, *options):
        body = self.folder / "answer"
        body.write_text("")
        status, headers = self.network.run(
            *(program("curl"), "--disable", "--silent", "--show-error", "--noproxy", "*"),
            *("--cacert", self.folder / "certificate.pem", "--resolve", f"fuzz.test:443:{ADDRESS}"),
            *("--output", body, "--write-out", "%{http_code} %{header_json}", *options, url),
        ).split(" ", 1)
        return Answer(int(status), json.loads(headers), body.read_text())


@pytest.fixture(scope="module", params=["127.0.0.1", ADDRESS])
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(stack, tmp_path_factory.mktemp("proxy"), request.param)
        # On loopback, the public address alone has to close the server.
        if site.host == ADDRESS:
            site.new_token("first")
        site.service.serve(port=8000)
        yield site


def test_nobody_gets_in_without_a_token(site):
    for origin in (PUBLIC, f"http://{site.host}:8000"):
        assert site.ask(f"{origin}/health").status == 200
        for path in ("/", "/api/findings", "/metrics", "/docs"):
            assert site.ask(origin + path).status == 401, path
        assert site.ask(f"{origin}/api/jobs", "--data", "{}").status == 401


def test_a_script_gets_in_with_one_and_meets_the_server_s_own_limit(site):
    bearer = ("--oauth2-bearer", site.new_token("script"))
    for origin in (PUBLIC, f"http://{site.host}:8000"):
        assert site.ask(f"{origin}/api/jobs", *bearer, "--data", "{}").status == 201
    sound, upload = ROOT / "tests/cases/sound/conv-bias-relu.json", site.folder / "program.json"
    for size, status in ((MAX_PROGRAMS_BYTES // 2, 201), (MAX_PROGRAMS_BYTES, 413)):
        upload.write_text(sound.read_text().ljust(size))
        answer = site.ask(f"{PUBLIC}/api/jobs/files", *bearer, "--form", f"programs=@{upload}")
        assert answer.status == status
    assert "over the limit" in json.loads(answer.body)["detail"]


def test_a_refusal_gets_through_while_the_upload_is_still_arriving(site):
    upload = site.folder / "large.json"
    upload.write_bytes(b" " * MAX_PROGRAMS_BYTES)
    for _ in range(10):  # It is a race.
        answer = site.ask(f"{PUBLIC}/api/jobs", "--data-binary", f"@{upload}")
        assert (answer.status, "a token is required" in answer.body) == (401, True)


def test_a_person_signs_in_works_and_signs_out(site):
    jar = site.folder / "cookies"

    def browse(path, *options, origin=PUBLIC):
        headers = ("--header", "Accept: text/html", "--header", f"Origin: {origin}")
        return site.ask(PUBLIC + path, "--cookie", jar, "--cookie-jar", jar, *headers, *options)

    [sign_in] = browse("/jobs").headers["location"]
    signed_in = browse(sign_in, "--data", f"token={site.new_token('person')}")
    assert signed_in.headers["location"] == ["/jobs"]
    assert {"HttpOnly", "Secure"} <= set(signed_in.headers["set-cookie"][0].split("; "))
    page = browse("/jobs")
    assert (page.status, page.headers["cache-control"]) == (200, ["no-store"])
    assert "Signed in as person" in page.body
    assert "Signed in as person" in browse("/jobs/", "--location").body
    assert browse("/api/jobs", "--data", "{}").status == 201
    assert browse("/api/jobs", "--data", "{}", origin="https://other.test").status == 403
    browse("/logout", "--data", "")
    assert browse("/api/jobs").status == 401
