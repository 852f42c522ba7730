"""Writers that meet, on PostgreSQL, where they do not take turns."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest
from sqlalchemy import event, func, select

from fuzzsvc.search.events import Diagnosed, Discovered, Progress, Recognised, Unconfirmed
from fuzzsvc.search.knowledge import CorpusEntry
from fuzzsvc.store import builds, tokens
from fuzzsvc.store.database import now, open_database
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings import curation, knowledge, recording
from fuzzsvc.store.jobs import campaigns, heartbeats, jobs, retests, shards, sharing
from fuzzsvc.store.models import (
    Build,
    CorpusProgram,
    Finding,
    Job,
    Shard,
    UnconfirmedFailure,
    Variant,
    Worker,
)
from fuzzsvc.store.requests import CampaignRequest
from tests.fixtures.records import make_diagnosis, new_job, occurrence_of, record, recorders

DIAGNOSES = [make_diagnosis(op) for op in ("relu", "tanh", "exp")]


@pytest.fixture
def database(postgresql):
    """A wait that would never end is an error, and so is a deadlock that a retry would hide."""
    url = f"{postgresql.new_database()}&options=-clock_timeout%3D8s"
    errors = []
    with closing(open_database(url)) as database:
        event.listen(database.engine, "handle_error", lambda e: errors.append(e.original_exception))
        yield database
    assert errors == []


def at_once(*tasks):
    barrier = threading.Barrier(len(tasks))

    def run(task):
        barrier.wait()
        return task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def writing(database, function, *arguments):
    """The result, or None if it is refused."""
    with suppress(Conflict), database.write() as session:
        return function(session, *arguments)


def test_a_writer_waits_for_none_with_another_job_and_another_finding(database):
    for diagnosis in DIAGNOSES:
        record(database, diagnosis)
    first, second = (recorders(database, 1, writing(database, new_job).id)[0] for _ in range(2))
    with database.write() as session:
        job = shards.held(session, first.shard_id).job
        recording.count(session, job, [Recognised(1, occurrence_of(DIAGNOSES[0]))])
        second.stream([Recognised(2, occurrence_of(DIAGNOSES[1])), Progress()])
        writing(database, jobs.cancel, writing(database, new_job).id)
    with database.read() as session:
        assert session.scalars(select(Finding.occurrences).order_by(Finding.id)).all() == [2, 2, 1]


def test_a_heartbeat_waits_for_no_writer_of_its_job(database):
    [recorder] = recorders(database, 1, writing(database, new_job).id)
    with database.write() as session:
        moments = {"started_at": now(session), "seen_at": now(session)}
        session.add(Worker(id="w", host="h", pid=1, builds=[], targets=[], **moments))
    with database.write() as session:
        shard = shards.held(session, recorder.shard_id)
        assert writing(database, heartbeats.beat, "w", shard) == (None, 0)
        assert writing(database, heartbeats.beat, "gone", shard) is None


def test_shards_of_several_jobs_count_exactly_while_people_merge_and_unmerge(database):
    job_ids = [writing(database, new_job).id for _ in range(3)]
    writers = [each for job_id in job_ids for each in recorders(database, 2, job_id)]
    progress = Progress(Counter({("counts", "checked"): 1, ("coverage", "ops", "relu"): 1}))

    def search(recorder):
        recorder.stream(Diagnosed(each, occurrence_of(each)) for each in DIAGNOSES)
        for size in range(5, 0, -1):
            met = [Recognised(n, occurrence_of(each)) for n, each in enumerate(DIAGNOSES, 1)]
            entry = CorpusEntry("a behaviour", "graph", 10 * size + recorder.shard_id, {})
            recorder.stream([*met, Discovered(entry), Unconfirmed(met[0].occurrence, ""), progress])
        recorder.write(shards.complete)

    def curate():
        recorder = recorders(database, 1, writing(database, new_job).id)[0]
        recorder.stream(Diagnosed(each, occurrence_of(each)) for each in DIAGNOSES)
        for _ in range(10):
            writing(database, curation.merge, 1, [2, 3], "someone")
            for duplicate in (2, 3):
                writing(database, curation.unmerge, duplicate, "someone")

    at_once(curate, *(partial(search, each) for each in writers))
    with database.read() as session:
        for table in (Variant, Finding):
            assert session.scalars(select(table.occurrences)).all() == [6 * 6 + 1] * 3
        ended = [jobs.detail(session, job_id) for job_id in job_ids]
        assert [(job.state, job.counts.checked) for job in ended] == [("done", 10)] * 3
        assert session.scalar(select(Build.coverage)) == {"ops": {"relu": 30}}
        assert session.scalars(select(UnconfirmedFailure.occurrences)).all() == [30]
        smallest = 10 + min(each.shard_id for each in writers)
        assert session.scalars(select(CorpusProgram.size)).all() == [smallest]


def test_a_reader_that_follows_the_ids_misses_no_cause_and_no_program(database):
    reader, seen = knowledge.StoredKnowledge(database, knowledge.Causes()), Counter()

    def read():
        seen.update(causes=len(reader.new_causes()), corpus=len(reader.new_corpus()))

    def add(writer):
        for name in (f"op{writer}{number}" for number in range(5)):
            record(database, make_diagnosis(name))
            with database.write() as session:
                knowledge.add_to_corpus(session, [CorpusEntry(name, "graph", 1, {})])
                session.flush()
                with reading:  # Between the id and its commit.
                    read()

    reading = threading.Lock()
    at_once(*(partial(add, writer) for writer in range(4)))
    read()
    assert seen == {"causes": 20, "corpus": 20}


def test_a_shard_may_be_cancelled_just_as_it_makes_way(database):
    [recorder] = recorders(database, 1, writing(database, new_job).id)
    with database.write() as session:
        [urgent] = shards.cut(session, new_job(session, priority=1), 1, None)
    with database.write() as session:
        shard = session.get(Shard, recorder.shard_id)
        writing(database, jobs.cancel, shard.job_id)
        sharing.make_way_if_due(session, shard, [shard.job.build])
        assert shard.yielding and session.get(Shard, urgent.id).promised_at


def test_what_may_happen_once_happens_once(database):
    def successes(function, *arguments):
        return list(filter(None, at_once(*[partial(writing, database, function, *arguments)] * 6)))

    record(database, DIAGNOSES[0])
    assert len(successes(campaigns.create, CampaignRequest(name="a", cron="0 0 * * *"))) == 1
    assert len(successes(campaigns.start_run, 1)) == len(successes(tokens.create, "admin")) == 1
    assert len(successes(builds.register, "new", "1.0")) == 6
    assert len({job.id for job in successes(retests.ask_for, [1], "new")}) == 1
    with database.read() as session:
        assert session.scalar(select(func.count(Job.id))) == 3
