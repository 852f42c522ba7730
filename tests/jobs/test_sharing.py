"""The rules of sharing, on DBOS's real queues, with workers that are no more than their rows."""

from collections import Counter
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from sqlalchemy import func, select, text, update

from fuzzsvc.jobs import queue
from fuzzsvc.store.database import Database, alembic_config
from fuzzsvc.store.jobs import jobs, recovery, retests, shards, sharing
from fuzzsvc.store.models import Job, Shard, Worker
from tests.fixtures.records import make_diagnosis, new_job, record
from tests.store.test_migrations import load


class Fleet:
    """Workers that do as real ones do, on a clock that the test moves."""

    def __init__(self, database):
        self.now, self.builds, self.engine = datetime.now(UTC), {}, database.engine
        self.read, self.write = (self._timed(each) for each in (database.read, database.write))
        queue.migrate(database)
        self.queue = queue.Queue(self)

    def _timed(self, begin):
        @contextmanager
        def transaction():
            with begin() as session:
                session.info["now"] = self.now
                yield session

        return transaction

    def close(self):
        self.queue.close()

    def hire(self, *names, builds=("3.3.1",)):
        row = {"host": "h", "pid": 1, "started_at": self.now, "seen_at": self.now, "targets": []}
        with self.write() as session:
            session.add_all(Worker(id=name, builds=builds, **row) for name in names)
        self.builds |= dict.fromkeys(names, builds)

    def submit(self, build="3.3.1", **fields):
        with self.write() as session:
            return new_job(session, build, **fields).id

    def job(self, job_id):
        with self.read() as session:
            return jobs.detail(session, job_id)

    def shard(self, worker):
        with self.read() as session:
            return session.scalar(select(Shard).filter_by(worker_id=worker))

    def end(self, worker, how=shards.complete, *arguments, done=0):
        shard_id = self.shard(worker).id
        with self.write() as session:
            shard = shards.held(session, shard_id)
            shard.done = done
            how(session, shard, *arguments)

    def pull(self, worker):
        """Take the first workflow of the queue, in the order that `test_failures` shows in DBOS."""
        with self.read() as session:
            build = sharing.next_build(session, self.builds[worker])
        if build:
            self.queue.clean_up()
            line = self.queue.client.list_workflows(queue_name=queue.BUILD + build)
            ranked = sorted((each.priority, int(each.workflow_id[6:])) for each in line)
            with self.write() as session:
                held = (shards.held(session, shard_id) for _, shard_id in ranked)
                shards.give(session, next(each for each in held if not each.worker_id), worker)

    def step(self, seconds=1, silent=()):
        """Which job each worker has afterwards."""
        self.now += timedelta(seconds=seconds)
        heard = [name for name in self.builds if name not in silent]
        with self.write() as session:
            session.execute(update(Worker).where(Worker.id.in_(heard)).values(seen_at=self.now))
            while recovery.remove_silent_worker(session, 20):
                pass
        self.queue.feed_all()
        for name in heard:
            if not self.shard(name):
                self.pull(name)
        with self.write() as session:
            for shard in session.scalars(select(Shard).where(Shard.worker_id.in_(heard))).all():
                sharing.make_way_if_due(session, shard, self.builds[shard.worker_id])
        for name in heard:
            if (shard := self.shard(name)) and shard.yielding:
                self.end(name, shards.release)
                self.pull(name)
        return {name: shard.job_id for name in self.builds if (shard := self.shard(name))}


@pytest.fixture
def fleet(database):
    with closing(Fleet(database)) as fleet:
        yield fleet


def test_a_job_spreads_over_all_free_workers_and_those_that_come_later(fleet):
    fleet.hire("a", "b")
    job = fleet.submit(duration=600)
    assert fleet.step() == {"a": 1, "b": 1}
    fleet.hire("c")
    assert fleet.step() == {"a": 1, "b": 1, "c": 1}
    assert {fleet.shard(name).number for name in "abc"} == {0, 1, 2}
    for name in "abc":
        assert fleet.job(job).state == "running"
        fleet.end(name)
    assert (fleet.job(job).state, fleet.step()) == ("done", {})


def test_a_lost_shard_leaves_exactly_its_rest_and_is_fenced(fleet):
    fleet.hire("a", "b")
    fleet.submit(max_programs=101)
    fleet.step()
    lost = fleet.shard("a")
    assert (lost.quota, fleet.shard("b").quota) == (51, 50)
    with fleet.write() as session:
        shards.held(session, lost.id).done = 11
    fleet.end("b")
    assert fleet.step(21, silent=["a"]) == {"b": 1}
    assert (fleet.shard("b").first, fleet.shard("b").quota) == (11, 40)
    with pytest.raises(shards.Fenced), fleet.write() as session:
        shards.held(session, lost.id)


def test_equal_jobs_share_and_an_urgent_one_takes_all(fleet):
    fleet.hire(*"abcd")
    fleet.submit(duration=3600)
    fleet.step()
    fleet.submit(duration=3600)
    assert sorted(fleet.step().values()) == [1, 1, 2, 2]
    assert sorted(fleet.step(60).values()) == [1, 1, 2, 2]
    urgent = fleet.submit(duration=60, priority=1)
    assert set(fleet.step().values()) == set(fleet.step(60).values()) == {3}
    with fleet.write() as session:
        jobs.cancel(session, urgent)
    fleet.step()
    assert sorted(fleet.step().values()) == [1, 1, 2, 2]


@pytest.mark.parametrize("priority", [0, 1])
def test_a_small_job_stops_no_more_workers_than_it_needs(fleet, priority):
    fleet.hire(*"abcdef")
    fleet.submit(duration=3600)
    fleet.step()
    fleet.submit(max_programs=1, priority=priority)
    assert Counter(fleet.step(60).values()) == Counter(fleet.step(60).values()) == {1: 5, 2: 1}
    assert (
        sum(fleet.shard(name).number < 6 for name in "abcdef" if fleet.shard(name).job_id == 1) == 5
    )


def test_an_urgent_job_gets_all_workers_in_whatever_order_its_shards_are_handed_out(fleet):
    fleet.hire("a", "b")
    fleet.submit(duration=3600)
    fleet.step()
    fleet.submit(duration=3600, priority=1)
    fleet.queue.feed_all()
    own = fleet.shard("a").id
    with fleet.write() as session:
        assert sharing.make_way_if_due(session, session.get(Shard, own), ["3.3.1"])
    fleet.end("a", shards.release)
    with fleet.write() as session:
        last = session.scalar(select(func.max(Shard.id)).where(sharing.IN_LINE))
        shards.give(session, shards.held(session, last), "a")
    assert fleet.step() == {"a": 2, "b": 2}


def test_jobs_on_two_builds_share_the_workers_that_have_both(fleet):
    fleet.hire(*"abcd", builds=["3.3.1", "2.6.2"])
    fleet.submit(duration=3600)
    fleet.step()
    fleet.submit("2.6.2", duration=3600)
    assert [sorted(fleet.step(20).values()) for _ in range(3)] == [[1, 1, 2, 2]] * 3
    fleet.submit("2.6.2", duration=3600, priority=1)
    assert set(fleet.step().values()) == {3}


def test_replays_that_wait_in_line_move_up_with_their_priority(database, fleet):
    record(database, make_diagnosis(), "3.3.1")
    fleet.hire("a")
    fleet.submit(duration=3600)
    for priority, job in ((retests.BACKGROUND_PRIORITY, 2), (5, 3)):
        with fleet.write() as session:
            retests.fill_matrix(session, priority)
        assert fleet.step() == {"a": job}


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
    assert fleet.job(job).waiting == "no worker is running"
    fleet.hire("a")
    assert fleet.step() == {}
    assert fleet.job(job).waiting == "no worker has the build '2.6.2'"
    fleet.hire("b", builds=["3.3.1", "2.6.2"])
    assert fleet.step() == {"b": 1}


def test_a_shard_that_kills_each_worker_fails_its_job_but_bad_luck_does_not(fleet):
    fleet.hire("a")
    job = fleet.submit(duration=3600)
    for done in [5] * 10 + [0] * (shards.MAX_ATTEMPTS - 1):
        assert fleet.step() == {"a": 1}
        fleet.end("a", shards.lose, "it died", done=done)
    assert (fleet.job(job).state, fleet.step()) == ("failed", {})
    assert fleet.job(job).error.endswith("it died")


def test_a_machine_that_dies_as_a_job_begins_is_one_attempt(fleet):
    fleet.hire(*"abcdef")
    fleet.submit(duration=3600)
    fleet.step()
    assert fleet.step(21, silent="abcde") == {"f": 1}


@pytest.mark.parametrize("status", ["PENDING", "SUCCESS"])
def test_a_shard_whose_workflow_never_began_it_goes_back_in_line(database, fleet, status):
    """Its worker died just after DBOS had handed it out, or turned it down."""
    fleet.hire("a")
    fleet.submit(max_programs=7)
    fleet.queue.feed_all()
    table = "workflow_status" if database.is_sqlite else "dbos.workflow_status"
    with fleet.write() as session:
        session.execute(text(f"UPDATE {table} SET status = '{status}', executor_id = 'dead'"))
    fleet.queue.clean_up()
    assert (fleet.step(), fleet.shard("a").quota) == ({"a": 1}, 7)
    assert [each.status for each in fleet.queue.client.list_workflows()] == ["ENQUEUED"]


def test_jobs_that_are_open_at_the_upgrade_go_on(database_url):
    """One waits, and the other was with a worker that was killed."""
    with closing(Database(database_url)) as database:
        with database.write() as session:
            command.upgrade(alembic_config(session), "0001")
            load(session, "0001")
            given = "worker_id = (SELECT id FROM workers), given_at = '2027-01-01 00:00:00'"
            session.execute(text(f"UPDATE shards SET {given} WHERE job_id = 3"))
        database.migrate()
        with closing(Fleet(database)) as fleet:
            with fleet.read() as session:
                fleet.now = session.scalar(select(Worker.seen_at))
            fleet.hire("a", "b")
            assert set(fleet.step().values()) == {2}
            assert sorted(fleet.step(21).values()) == [2, 3]


def test_a_jobs_clock_runs_only_while_a_living_worker_is_on_it(fleet):
    fleet.hire("a")
    running, waiting = fleet.submit(duration=600, priority=1), fleet.submit(duration=600)
    fleet.step()
    for silent in ("", "", "a"):
        fleet.step(4, silent)
        with fleet.write() as session:
            shards.keep_time(session)
    assert (fleet.job(running).seconds, fleet.job(waiting).seconds) == (8, 0)


def test_a_killed_command_does_not_run_for_ever(fleet):
    job = fleet.submit()
    with fleet.write() as session:
        session.execute(update(Job).values(origin="command", state="running", active_at=fleet.now))
    for seconds, state in ((59, "running"), (2, "failed")):
        fleet.step(seconds)
        with fleet.write() as session:
            recovery.end_abandoned_commands(session, 60)
        assert fleet.job(job).state == state


def test_each_build_gets_one_job_for_its_missing_replays(database, fleet):
    record(database, make_diagnosis(), "3.3.1")
    fleet.hire("a", builds=["3.3.1", "2.6.2"])
    with fleet.write() as session:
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
    waiting = [fleet.job(job).waiting for job in (first, second)]
    assert waiting == [None, "every worker with its build is busy, with job 1"]
    fleet.step(seconds=15, silent=["a"])
    assert fleet.job(first).waiting == "no worker is running"


def test_a_retest_that_is_under_way_is_not_queued_again(database):
    for op in ("relu", "tanh"):
        record(database, make_diagnosis(op))
    with database.write() as session:
        asked = [([1], "a"), ([1], "a"), ([1], "b"), ([1, 2], "a"), ([2], "a")]
        assert [retests.ask_for(session, *each).id for each in asked] == [3, 3, 4, 5, 5]
        jobs.cancel(session, 4)
        assert retests.ask_for(session, [1], "b").id == 6
