from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from fuzzsvc.jobs.recorder import WRITES_PER_SECOND
from fuzzsvc.search.events import Diagnosed, Notice, Progress, Recognised
from fuzzsvc.store.jobs import jobs, shards
from fuzzsvc.store.models import Job
from tests.fixtures.records import make_diagnosis, new_job, occurrence_of, recorders

DIAGNOSED = Diagnosed(make_diagnosis(), occurrence_of(make_diagnosis()))
RECOGNISED = Recognised(1, DIAGNOSED.occurrence)
PROGRESS = Progress(Counter({("counts", "checked"): 5, ("coverage", "passes", "pir", "fuse"): 2}))


@pytest.fixture
def recorder(database):
    with database.write() as session:
        new_job(session)
    return recorders(database, 1)[0]


def report(database):
    with database.read() as session:
        return jobs.detail(session, 1).report


def test_a_diagnosis_is_saved_at_once_and_the_rest_with_progress(database, recorder):
    def events():
        yield DIAGNOSED
        yield RECOGNISED
        assert report(database).findings[0].occurrences == 1
        yield PROGRESS
        assert report(database).findings[0].occurrences == 2
        yield PROGRESS
        yield from [Notice("warning", "graph", "mind")] * 2

    recorder.stream(events())
    final = report(database)
    assert (final.counts.checked, final.coverage.passes) == (10, {"pir": {"fuse": 4}})
    assert len(final.notices) == 1 and final.findings[0].new


def test_a_program_judged_again_after_a_kill_counts_once(database, recorder):
    recorder.hold([DIAGNOSED, PROGRESS])
    with database.write() as session:
        shards.lose(session, shards.held(session, recorder.shard_id), "killed")
    [successor] = recorders(database, 1)
    successor.hold([RECOGNISED, PROGRESS])
    successor.flush(done=1)
    with pytest.raises(shards.Fenced):
        recorder.flush(done=1)
    assert (report(database).counts.checked, report(database).findings[0].occurrences) == (5, 1)


@pytest.mark.parametrize("take", ["stream", "hold"])
def test_two_checks_that_meet_a_new_cause_at_once_count_two_hits(database, recorder, take):
    """Each diagnoses it on one pipeline, and then recognises it on the other."""
    for serial in (1, 2):
        on_pir = replace(DIAGNOSED.occurrence, pipeline="pir")
        getattr(recorder, take)([replace(DIAGNOSED, serial=serial), Recognised(1, on_pir, serial)])
        recorder.flush(done=1)
    assert report(database).findings[0].occurrences == 2


@pytest.mark.parametrize(("lost", "waiting"), [(False, 1), (True, 0)])
def test_a_cancelled_check_keeps_the_failure_that_it_was_triaging(
    database, recorder, lost, waiting
):
    recorder.hold([Progress(Counter({("counts", "failed"): 1, ("counts", "untriaged"): 1}))])
    assert report(database).counts.failed == 0 and "held" not in report(database).model_dump()
    with database.write() as session:
        if lost:  # Then the program is waiting to be done over.
            shards.lose(session, shards.held(session, recorder.shard_id), "killed")
        jobs.cancel(session, 1)
    counts = report(database).counts
    assert (counts.failed, counts.untriaged) == (waiting, waiting)


def test_a_large_crew_writes_less_often_but_loses_no_count_and_no_first_failure(database):
    with database.write() as session:
        new_job(session)
    recorder = recorders(database, 30 * WRITES_PER_SECOND)[0]
    failure = Progress(Counter({("counts", "failed"): 1}))

    def events():
        for event, saved in zip(
            (PROGRESS, PROGRESS, failure, failure, PROGRESS),
            ((5, 0), (5, 0), (10, 1), (10, 1), (10, 1)),
            strict=True,
        ):
            yield event
            assert (report(database).counts.checked, report(database).counts.failed) == saved

    recorder.stream(events())
    with database.read() as session:
        job = session.get(Job, 1)
        assert (job.done, job.counts) == (15, {"checked": 15, "failed": 2})


def test_a_commit_whose_answer_is_lost_is_not_repeated(database, recorder, monkeypatch):
    write, losses = database.write, [True]

    @contextmanager
    def losing_the_answer():
        with write() as session:
            yield session
        if losses and losses.pop():
            raise DBAPIError("COMMIT", (), psycopg.OperationalError(), connection_invalidated=True)

    monkeypatch.setattr(database, "write", losing_the_answer)
    recorder.stream([PROGRESS])
    assert (losses, report(database).counts.checked) == ([], 5)
