from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from pydantic import ValidationError
from sqlalchemy import select

from fuzzsvc.search.events import Recognised
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings import findings, history, recording
from fuzzsvc.store.jobs import campaigns, cron, jobs
from fuzzsvc.store.models import Finding, Job
from fuzzsvc.store.requests import CampaignChange, CampaignRequest, FindingQuery
from tests.fixtures.records import make_diagnosis, occurrence_of, record

START = datetime(2030, 1, 1, 12, 30, tzinfo=UTC)


def at(database, hours, action):
    with database.write() as session:
        session.info["now"] = START + timedelta(hours=hours)
        return action(session)


def finish_all(session):
    for job in session.scalars(select(Job).where(Job.state.in_(jobs.OPEN))).all():
        jobs.finish(session, job, "done")


def runs(database):
    with database.read() as session:
        return session.scalars(select(Job).where(Job.origin == "campaign").order_by(Job.id)).all()


@pytest.fixture
def hourly(database):
    request = CampaignRequest(name="hourly", cron="@hourly", job={"seed": 7})
    at(database, 0, lambda session: campaigns.create(session, request))
    return database


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        # Berlin's clocks go back at 01:00 UTC on 27 October 2030, and forward on 31 March.
        ("30 2 * * *", "10-26T12:00", ["10-27T00:30", "10-28T01:30"]),
        ("30 2 * * *", "10-27T00:30", ["10-28T01:30"]),
        ("30 2 * * *", "10-27T01:10", ["10-28T01:30"]),
        ("30 2 * * *", "03-30T12:00", ["03-31T01:30", "04-01T00:30"]),
        ("30 2,3 * * *", "03-30T12:00", ["03-31T01:30", "04-01T00:30"]),
        ("30 * * * *", "10-26T23:00", ["10-26T23:30", "10-27T00:30", "10-27T01:30", "10-27T02:30"]),
        ("30 * * * *", "03-31T00:00", ["03-31T00:30", "03-31T01:30", "03-31T02:30"]),
    ],
)
def test_each_tick_comes_once_across_clock_changes(expression, after, expected):
    ticks = cron.ticks(expression, "Europe/Berlin", datetime.fromisoformat(f"2030-{after}Z"))
    assert [f"{tick:%m-%dT%H:%M}" for tick in islice(ticks, len(expected))] == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"cron": "61 * * * *"},
        {"cron": "0 0 30 2 *"},
        {"cron": "* * * * * *"},
        {"cron": "R * * * *"},
        {"cron": "*/0 * * * *"},
        {"timezone": "../etc/passwd"},
        {"job": {"programs": [{}]}},
    ],
)
def test_bad_campaigns_are_refused(fields):
    with pytest.raises(ValidationError):
        CampaignRequest(**{"name": "a", "cron": "0 2 * * *"} | fields)


def test_two_servers_fire_a_tick_once(hourly):
    def serve(session):
        campaigns.start_due_runs(session)
        finish_all(session)

    at(hourly, 0.4, serve)
    assert runs(hourly) == []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: at(hourly, 0.5, serve), range(4)))
    assert len(runs(hourly)) == 1


def test_runs_do_not_pile_up_and_an_outage_gets_one_with_a_new_seed(hourly):
    for hours in (1, 2, 3):
        at(hourly, hours, campaigns.start_due_runs)
    with pytest.raises(Conflict):
        at(hourly, 3, lambda session: campaigns.start_run(session, 1))
    assert len(runs(hourly)) == 1
    for hours in (3.1, 100, 100.1):
        at(hourly, hours, finish_all)
        at(hourly, hours, campaigns.start_due_runs)
    first, second = runs(hourly)
    assert first.request["seed"] == 7 != second.request["seed"]


def test_a_pause_is_not_caught_up_and_deleting_keeps_the_runs(hourly):
    at(hourly, 0, lambda session: campaigns.change(session, 1, CampaignChange(paused=True)))
    at(hourly, 5, campaigns.start_due_runs)
    at(hourly, 5, lambda session: campaigns.change(session, 1, CampaignChange(paused=False)))
    at(hourly, 5.1, campaigns.start_due_runs)
    assert runs(hourly) == []
    at(hourly, 5.5, campaigns.start_due_runs)
    assert at(hourly, 6, lambda session: campaigns.view(session, 1)).last_run.state == "queued"
    at(hourly, 6, lambda session: campaigns.delete(session, 1))
    assert [run.campaign_id for run in runs(hourly)] == [None]


def test_findings_are_filtered_by_campaign_until_it_is_deleted(hourly):
    for op in ("relu", "tanh"):
        record(hourly, make_diagnosis(op))
    with hourly.write() as session:
        met = [Recognised(2, occurrence_of(make_diagnosis("tanh")))]
        recording.count(session, campaigns.start_run(session, 1), met)
        assert [each.id for each in findings.every(session, FindingQuery(campaign=1))] == [2]
        campaigns.delete(session, 1)
        assert findings.search(session, FindingQuery(campaign=1)).total == 0


def test_a_run_reports_what_was_fixed_since_the_one_before(hourly):
    record(hourly, make_diagnosis())
    for hours in (1, 2, 3):
        at(hourly, hours, campaigns.start_due_runs)
        at(hourly, hours + 0.1, finish_all)
        if hours == 1:
            at(hourly, 1.2, lambda s: history.note(s, s.get(Finding, 1), "fixed", "elsewhere"))
    assert [run.changes for run in runs(hourly)] == [{}, {"fixed": [1]}, {}]
