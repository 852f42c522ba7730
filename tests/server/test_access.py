import pytest
from fastapi.testclient import TestClient
from pydantic import ValidationError

from fuzzsvc.server.access import check_exposure
from fuzzsvc.settings import Settings
from fuzzsvc.store import tokens
from fuzzsvc.store.errors import Conflict, NotFound
from tests.fixtures.records import make_diagnosis, record

EVERYWHERE = "0.0.0.0"  # Only a setting: these tests open no socket.


def new_token(client, name="ci", read_only=False):
    with client.database.write() as session:
        return tokens.create(session, name, read_only)


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_loopback_answers_to_loopback_names_only(client):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"):
        assert client.get("/api/jobs", headers={"Host": host}).status_code == 200, host
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost", "["):
        for path in ("/api/jobs", "/", "/health"):
            assert client.get(path, headers={"Host": host}).status_code == 403, host


def test_another_page_can_link_to_the_dashboard_and_do_nothing_else(client):
    foreign = [
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ]
    for headers in foreign:
        assert client.post("/api/jobs", json={}, headers=headers).status_code == 403, headers
    assert client.get("/api/jobs").json()["total"] == 0
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=link).status_code == 200
    assert client.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status_code == 403
    own = {"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}
    assert client.post("/api/jobs", json={}, headers=own).status_code == 201


def test_elsewhere_everything_but_health_needs_a_token(connect):
    client = connect(host=EVERYWHERE)
    secret = new_token(client)
    for path in ("/", "/findings", "/api/findings", "/metrics", "/openapi.json", "/docs"):
        assert client.get(path).status_code == 401, path
        assert client.get(path, headers=bearer(secret + "x")).status_code == 401, path
        assert client.get(path, headers=bearer(secret)).status_code == 200, path
    assert client.get("/static/%2e%2e/templates/base.html").status_code == 404
    assert client.get("/health").status_code == 200


def test_a_read_only_token_changes_nothing_and_a_writer_is_named(connect):
    client = connect(host=EVERYWHERE)
    reader, writer = new_token(client, "reader", read_only=True), new_token(client, "writer")
    path = f"/api/findings/{record(client.database, make_diagnosis())}"
    assert client.patch(path, json={"state": "ignored"}, headers=bearer(reader)).status_code == 403
    assert client.get(path, headers=bearer(reader)).json()["state"] == "new"
    changed = client.patch(path, json={"state": "ignored"}, headers=bearer(writer)).json()
    assert changed["history"][-1]["actor"] == "writer"


def test_signing_in_lasts_until_the_token_is_revoked(connect):
    client = connect(host=EVERYWHERE)
    secret = new_token(client)
    sign_in = client.get("/findings?q=a", headers={"Accept": "text/html"}).headers["location"]
    assert client.post(sign_in, data={"token": "wrong"}).status_code == 401
    signed_in = client.post(sign_in, data={"token": f" {secret}\n"})
    assert signed_in.headers["location"] == "/findings?q=a"
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    assert client.get("/findings").status_code == 200
    forged = client.post("/api/jobs", json={}, headers={"Origin": "http://other.test"})
    assert forged.status_code == 403
    with client.database.write() as session:
        tokens.revoke(session, "ci")
    assert client.get("/findings").status_code == 401


def test_signing_in_never_leads_to_another_site(connect):
    client = connect(host=EVERYWHERE)
    form = {"token": new_token(client)}
    for wanted in ("//other.test", "/\\other.test", "http://other.test", "/\t/other.test"):
        assert client.post("/login", params={"next": wanted}, data=form).headers["location"] == "/"


@pytest.mark.parametrize("address", ["https://fuzz.test", " HTTPS://Fuzz.Test:443/"])
def test_with_a_public_address_everybody_needs_a_token(connect, address):
    client = connect(public_url=address)
    hosts = [{"Host": host} for host in ("fuzz.test", "127.0.0.1:8000", "localhost")]
    assert [client.get("/api/jobs", headers=host).status_code for host in hosts] == [401] * 3
    signed = bearer(new_token(client)) | {"Origin": "https://fuzz.test"}
    for host in hosts:
        assert client.post("/api/jobs", json={}, headers=host | signed).status_code == 201
    assert client.get("/api/jobs", headers=signed | {"Host": "other.test"}).status_code == 403


@pytest.mark.parametrize("address", ["fuzz.test", "fuzz.test:8000", "ftp://fuzz.test", "https://"])
def test_a_public_address_that_no_browser_could_open_is_refused(address):
    with pytest.raises(ValidationError, match="give a web address"):
        Settings(public_url=address)


def test_the_first_token_closes_the_server_and_revoking_does_not_open_it(connect, database_url):
    client = connect(database_url=database_url)

    def statuses(*secrets):
        asked = [{}, *map(bearer, secrets)]
        return [client.get("/api/jobs", headers=headers).status_code for headers in asked]

    assert statuses("made up") == [200, 401]
    first = new_token(client, read_only=True)
    assert statuses(first) == [401, 200]
    with client.database.write() as session:
        tokens.revoke(session, "ci")
        assert tokens.listed(session) == []
        with pytest.raises(NotFound):
            tokens.revoke(session, "ci")
    assert statuses(first) == [401, 401]
    second = new_token(client)
    assert statuses(first, second) == [401, 401, 200]
    assert client.post("/api/jobs", json={}, headers=bearer(second)).status_code == 201


def test_what_is_forwarded_or_comes_from_afar_needs_a_token(client):
    names = """Forwarded Via X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto X-Forwarded-Port
        X-Forwarded-Server X-Real-IP X-Client-IP True-Client-IP CF-Connecting-IP CDN-Loop
        X-Original-Forwarded-For X-Original-URL X-Envoy-External-Address"""
    for name in names.split():
        assert client.get("/api/jobs", headers={name: ""}).status_code == 401, name
    assert client.get("/api/jobs", headers={"X-Requested-With": "curl"}).status_code == 200
    afar = TestClient(client.app, "http://localhost", client=("192.0.2.1", 1))
    assert afar.get("/api/jobs").status_code == 401


def test_only_a_script_without_a_token_is_told_about_the_header(client):
    def advice(**headers):
        return client.get("/api/jobs", headers=headers).json()["detail"]

    secret = new_token(client)
    assert "Authorization: Bearer" in advice()
    assert advice(Referer="http://localhost:8000/jobs").startswith("you are not signed in")
    client.post("/login", data={"token": secret})
    assert "revoked" not in client.get("/login").text
    with client.database.write() as session:
        tokens.revoke(session, "ci")
    assert advice() == "your token has been revoked: sign in with a new one"
    assert advice(**bearer(secret)).endswith("revoked: ask the operator for a new one")
    assert "revoked" in client.get("/login").text


def test_the_operator_is_told_when_nobody_could_get_in(client, caplog):
    check_exposure(Settings(), client.database)
    assert caplog.text == ""
    check_exposure(Settings(public_url="https://fuzz.test"), client.database)
    assert "tokens create" in caplog.text
    with pytest.raises(Conflict, match="tokens create"):
        check_exposure(Settings(host=EVERYWHERE), client.database)
    new_token(client)
    check_exposure(Settings(host=EVERYWHERE), client.database)


def test_every_answer_carries_the_content_policy(client):
    for path in ("/", "/docs", "/nowhere", "/api/jobs", "/static/app.js"):
        policy = client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
