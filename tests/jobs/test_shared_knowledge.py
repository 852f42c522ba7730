"""What one worker learns spares the others, in the same job and in later ones."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import func, select, update

from fuzzsvc.jobs.execution import Execution
from fuzzsvc.search.events import Visited
from fuzzsvc.search.knowledge import Claim, Trigger
from fuzzsvc.search.plan import Plan
from fuzzsvc.store.database import now
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge
from fuzzsvc.store.jobs import jobs, shards
from fuzzsvc.store.models import Job, Variant
from fuzzsvc.triage import investigation
from tests.fixtures.records import make_diagnosis, new_job, record, recorders
from tests.standin.faults import FAULTS
from tests.standin.sandbox import StandIn

CLAIM = Claim(("a_fuse_pass",))


def recorders_of_new_job(database, count, build=None):
    with database.write() as session:
        job = new_job(session, build)
    return recorders(database, count, job.id)


def knowledge_of(recorder):
    return StoredKnowledge(recorder.database, Causes(), recorder.shard_id)


def test_a_claim_lasts_until_it_is_given_up_or_its_worker_is_gone(database):
    writers = [*recorders_of_new_job(database, 2), *recorders_of_new_job(database, 1)]
    first, second, third = map(knowledge_of, writers)
    assert [each.claim(CLAIM) for each in (first, first, second, third)] == [1, 1, 0, 0]
    assert (first.claims(), third.claims()) == (set(), {CLAIM})
    assert knowledge_of(*recorders_of_new_job(database, 1, "2.6.2")).claim(CLAIM)
    assert first.claim(None) and second.claim(CLAIM)
    writers[1].write(lambda session, shard: shards.lose(session, shard, "killed"))
    assert third.claim(CLAIM) and not first.claim(CLAIM)
    with database.write() as session:  # As when a command is killed, and no server runs.
        session.execute(update(Job).filter_by(id=2).values(active_at=now(session) - timedelta(1)))
    assert first.claim(CLAIM)


def test_the_records_of_triggers_add_up_for_each_build(database):
    record(database, make_diagnosis())
    trigger = Trigger(1, "pir", ("relu", ""))
    for recorder in recorders_of_new_job(database, 2):
        recorder.stream([Visited(Counter({trigger: 3}), Counter({trigger: 1}))] * 2)
    assert knowledge_of(*recorders_of_new_job(database, 1)).outcomes() == {trigger: (12, 4)}
    assert knowledge_of(*recorders_of_new_job(database, 1, "2.6.2")).outcomes() == {}


def test_workers_that_meet_one_new_failure_together_analyse_it_once(database, monkeypatch):
    fault, writers = FAULTS["conv-uneven-padding"], recorders_of_new_job(database, 3)
    monkeypatch.setattr("fuzzsvc.store.findings.knowledge.CLAIM_SILENCE", timedelta(hours=1))
    analyses, analyse, claim = [], investigation.analyse, StoredKnowledge.claim
    monkeypatch.setattr(
        investigation, "analyse", lambda *given: analyses.append(1) or analyse(*given)
    )
    barrier, arrived = threading.Barrier(len(writers), timeout=30), set()

    def claim_together(knowledge, what):
        if knowledge not in arrived:
            arrived.add(knowledge)
            barrier.wait()
        return claim(knowledge, what)

    def search(recorder):
        plan = Plan((fault.target,), max_programs=150, seed=2, pipelines=("legacy",))
        Execution(database, StandIn([fault]), recorder, lambda: False).search(plan)

    monkeypatch.setattr(StoredKnowledge, "claim", claim_together)
    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(search, writers))
    with database.read() as session:
        report = jobs.detail(session, 1).report
        variants = session.scalar(select(func.count(Variant.id)))
    assert (len(analyses), len(arrived), report.counts.untriaged) == (variants, 3, 0)
    assert [each.occurrences for each in report.findings] == [report.counts.failed]
