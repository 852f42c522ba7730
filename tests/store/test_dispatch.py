from datetime import timedelta

import pytest
from sqlalchemy import select

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import dispatch, jobs, retests, shards
from fuzzsvc.store.models import Job, Shard, Worker
from tests.fixtures.records import make_diagnosis, new_job, record


class Fleet:
    """Workers that do as they are asked, on a clock that the test moves."""

    def __init__(self, session):
        self.session = session

    def hire(self, *names, builds=("3.3.1",)):
        moments = dict.fromkeys(("started_at", "seen_at"), now(self.session))
        for name in names:
            self.session.add(Worker(id=name, host="h", pid=1, builds=builds, targets=[], **moments))

    def submit(self, build="3.3.1", **fields):
        return new_job(self.session, build, **fields)

    def shard(self, worker):
        return self.session.scalar(select(Shard).filter_by(worker_id=worker))

    def step(self, seconds=1, silent=()):
        """Which job each worker has afterwards."""
        self.session.info["now"] = now(self.session) + timedelta(seconds=seconds)
        for worker in self.session.scalars(select(Worker).where(Worker.id.not_in(silent))).all():
            worker.seen_at = now(self.session)
        dispatch.bury_silent(self.session, 20)
        for _ in range(2):
            dispatch.dispatch(self.session)
        for shard in self.session.scalars(select(Shard).filter_by(yielding=True)).all():
            shards.release(self.session, shard)
            dispatch.dispatch(self.session)
        given = select(Shard.worker_id, Shard.job_id).where(Shard.worker_id.is_not(None))
        return dict(self.session.execute(given).all())


@pytest.fixture
def fleet(database):
    with database.write() as session:
        yield Fleet(session)


def test_a_job_spreads_over_all_free_workers_and_those_that_come_later(fleet):
    fleet.hire("a", "b")
    job = fleet.submit(duration=600)
    assert fleet.step() == {"a": 1, "b": 1}
    fleet.hire("c")
    assert fleet.step() == {"a": 1, "b": 1, "c": 1}
    assert {fleet.shard(name).number for name in "abc"} == {0, 1, 2}
    for name in "abc":
        assert job.state == "running"
        shards.complete(fleet.session, fleet.shard(name))
    assert (job.state, fleet.step()) == ("done", {})


def test_a_lost_shard_leaves_exactly_its_rest_and_is_fenced(fleet):
    fleet.hire("a", "b")
    fleet.submit(max_programs=101)
    fleet.step()
    lost = fleet.shard("a")
    assert (lost.quota, fleet.shard("b").quota) == (51, 50)
    lost.done = 11
    shards.complete(fleet.session, fleet.shard("b"))
    assert fleet.step(21, silent=["a"]) == {"b": 1}
    assert (fleet.shard("b").first, fleet.shard("b").quota) == (11, 40)
    with pytest.raises(shards.Fenced):
        shards.held(fleet.session, lost.id)


def test_equal_jobs_share_and_an_urgent_one_takes_all(fleet):
    fleet.hire(*"abcd")
    fleet.submit(duration=3600)
    fleet.step()
    fleet.submit(duration=3600)
    assert sorted(fleet.step().values()) == [1, 1, 2, 2]
    assert sorted(fleet.step(60).values()) == [1, 1, 2, 2]
    urgent = fleet.submit(duration=60, priority=1)
    assert set(fleet.step().values()) == set(fleet.step(60).values()) == {3}
    jobs.cancel(fleet.session, urgent.id)
    assert sorted(fleet.step().values()) == [1, 1, 2, 2]


def test_jobs_take_turns_on_a_single_worker(fleet):
    fleet.hire("a")
    for _ in range(3):
        fleet.submit(duration=3600)
    assert [fleet.step(8)["a"] for _ in range(8)] == [1, 1, 2, 2, 3, 3, 1, 1]


def test_a_long_line_for_one_build_hides_no_job_for_another(fleet):
    fleet.hire("a")
    fleet.hire("b", builds=["2.6.2"])
    for _ in range(20):
        fleet.submit()
    fleet.submit(priority=1)
    fleet.submit("2.6.2", priority=-1)
    assert fleet.step() == {"a": 21, "b": 22}


def test_a_job_goes_only_to_workers_with_its_build_and_says_when_there_is_none(fleet):
    job = fleet.submit("2.6.2")
    assert jobs.detail(fleet.session, job.id).waiting == "no worker is running"
    fleet.hire("a")
    assert fleet.step() == {}
    assert jobs.detail(fleet.session, job.id).waiting == "no worker has the build '2.6.2'"
    fleet.hire("b", builds=["3.3.1", "2.6.2"])
    assert fleet.step() == {"b": 1}


def test_a_shard_that_kills_each_worker_fails_its_job_but_bad_luck_does_not(fleet):
    fleet.hire("a")
    job = fleet.submit(duration=3600)
    for done in [5] * 10 + [0] * (shards.MAX_MISHAPS - 1):
        assert fleet.step() == {"a": 1}
        fleet.shard("a").done = done
        shards.lose(fleet.session, fleet.shard("a"), "it died")
    assert (job.state, fleet.step()) == ("failed", {})
    assert job.error.endswith("it died")


def test_a_killed_command_does_not_run_for_ever(fleet):
    job = fleet.submit()
    job.origin, job.state, job.active_at = "command", "running", now(fleet.session)
    for seconds, state in ((59, "running"), (2, "failed")):
        fleet.step(seconds)
        dispatch.end_abandoned_commands(fleet.session, 60)
        assert job.state == state


def test_each_build_gets_one_job_for_its_missing_replays(database):
    record(database, make_diagnosis(), "3.3.1")
    with database.write() as session:
        Fleet(session).hire("a", builds=["3.3.1", "2.6.2"])
        retests.fill_matrix(session)
        jobs.cancel(session, 2)
        retests.fill_matrix(session, priority=5)
        automatic = session.scalars(select(Job).filter_by(origin="automatic").order_by(Job.id))
        assert [(job.build, job.size, job.state, job.priority) for job in automatic] == [
            ("2.6.2", 1, "cancelled", retests.BACKGROUND_PRIORITY),
            ("3.3.1", 1, "queued", 5),
        ]


def test_a_job_says_whom_it_waits_for_and_when_its_worker_is_gone(fleet):
    fleet.hire("a")
    first, second = fleet.submit(priority=1), fleet.submit()
    fleet.step()
    waiting = [job.waiting for job in jobs.summaries(fleet.session, [first, second])]
    assert waiting == [None, "every worker with its build is busy, with job 1"]
    fleet.step(seconds=15, silent=["a"])
    assert jobs.detail(fleet.session, first.id).waiting == "no worker is running"


def test_a_retest_that_is_under_way_is_not_queued_again(database):
    for op in ("relu", "tanh"):
        record(database, make_diagnosis(op))
    with database.write() as session:
        asked = [([1], "a"), ([1], "a"), ([1], "b"), ([1, 2], "a"), ([2], "a")]
        assert [retests.ask_for(session, *each).id for each in asked] == [3, 3, 4, 5, 5]
        jobs.cancel(session, 4)
        assert retests.ask_for(session, [1], "b").id == 6
