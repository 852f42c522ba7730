"""Campaigns that an earlier release stored with a schedule that is refused today."""

from datetime import timedelta

import pytest

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import campaigns
from fuzzsvc.store.models import Campaign

PATH = "/api/campaigns/1"
REASON = "the step in */90 is too long"


@pytest.fixture
def client(connect):
    client = connect()
    for name in ("refused", "sound"):
        client.post("/api/campaigns", json={"name": name, "cron": "0 2 * * *"})
    with client.database.write() as session:
        session.get_one(Campaign, 1).cron = "*/90 * * * *"
        for number in (1, 2):
            session.get_one(Campaign, number).next_run_at = now(session) - timedelta(minutes=1)
    return client


def test_it_opens_and_says_what_is_wrong(client):
    for path in (PATH, "/api/campaigns", "/campaigns", "/campaigns/1", "/campaigns/1/edit"):
        assert REASON in client.get(path).raise_for_status().text, path
    assert client.get(PATH).json()["next_runs"] == []
    assert "Scheduled" not in client.get("/campaigns/1").text


def test_it_does_not_fire_and_holds_up_no_other(client):
    with client.database.write() as session:
        campaigns.start_due_runs(session)
    assert [each["runs"] for each in client.get("/api/campaigns").json()["items"]] == [0, 1]
    assert client.post(f"{PATH}/run").status_code == 201


def test_it_can_be_edited_and_mended(client):
    for change in (
        {"name": "old"},
        {"paused": True},
        {"paused": False},
        {"timezone": "Asia/Tokyo"},
    ):
        assert REASON in client.patch(PATH, json=change).json()["schedule"]
    mended = client.patch(PATH, json={"cron": "30 * * * *"}).json()
    assert mended["schedule"] == "At minute 30 of every hour"
    with client.database.write() as session:
        session.info["now"] = now(session) + timedelta(hours=1)
        campaigns.start_due_runs(session)
    assert client.get(PATH).json()["runs"] == 1
