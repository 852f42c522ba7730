from concurrent.futures import ThreadPoolExecutor

import pytest

from fuzzsvc.search.events import Recognised, Unconfirmed
from fuzzsvc.search.knowledge import CorpusEntry
from fuzzsvc.store.findings import findings, recording, unconfirmed
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge, add_to_corpus
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.requests import FindingQuery, Paging
from fuzzsvc.store.views import json_text
from fuzzsvc.triage import group
from tests.fixtures.records import make_diagnosis, new_job, occurrence_of, record


def detail(database, finding_id):
    with database.read() as session:
        return findings.detail(session, finding_id)


def search(database, **query):
    with database.read() as session:
        return [each.id for each in findings.search(session, FindingQuery(**query)).items]


def test_workers_that_meet_a_new_cause_at_once_make_one_finding(database):
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: record(database, make_diagnosis()), range(6)))
    assert ids == {1}
    assert (detail(database, 1).occurrences, detail(database, 1).variant_count) == (6, 1)


def test_the_same_cause_in_another_form_is_a_variant(database, monkeypatch):
    record(database, make_diagnosis("relu", "error", ["pir"]))
    monkeypatch.setattr(group, "groups", lambda profiles: [set(profiles)])
    monkeypatch.setattr(group, "neighbourhood", lambda start, profiles: profiles)
    assert record(database, make_diagnosis("tanh", "wrong-value", ["legacy"], ["a_pass"])) == 1
    finding = detail(database, 1)
    assert finding.title.startswith("tanh")  # The worse symptom gives a new finding its title.
    assert finding.symptoms == ["wrong-value", "error"]
    assert finding.pipelines == ["legacy", "pir"]
    assert (finding.blame.passes, finding.blame.ops) == (["a_pass"], ["relu"])
    assert [variant.occurrences for variant in finding.variants] == [1, 1]


def test_occurrences_are_counted_exactly_and_a_varied_few_are_kept(database):
    diagnosis = make_diagnosis()
    record(database, diagnosis)
    alike = [occurrence_of(diagnosis, op_types=(f"op{n}",)) for n in range(500)]
    others = [occurrence_of(diagnosis, target=f"target{n}") for n in range(500)]
    with database.write() as session:
        job = new_job(session)
        for batch in (alike, [occurrence_of(diagnosis, symptom="crash")], others):
            recording.count(session, job, [Recognised(1, each) for each in batch])
        [hit] = jobs.detail(session, job.id).report.findings
    finding = detail(database, 1)
    assert finding.occurrences == 1002
    assert len(finding.samples) == recording.MAX_SAMPLES
    assert "crash" in {sample.symptom for sample in finding.samples}
    assert finding.symptoms == ["wrong-value", "crash"]
    assert (hit.new, hit.targets["graph"], sum(hit.targets.values())) == (False, 501, 1001)


def test_any_character_survives(database):
    odd = "a\0b\ud800c%_é"
    diagnosis = make_diagnosis(title=f"title {odd}", trigger=[odd], script=odd)
    diagnosis.program["outputs"] = [odd]
    record(database, diagnosis)
    with database.write() as session:
        job = new_job(session)
        occurrence = occurrence_of(diagnosis, target=odd)
        recording.count(session, job, [Recognised(1, occurrence)])
        unconfirmed.record(session, job, Unconfirmed(occurrence, odd))
        add_to_corpus(session, [CorpusEntry(odd, odd, 1, diagnosis.program)] * 2)
        assert json_text(jobs.detail(session, job.id)).isascii()
    finding = detail(database, 1)
    assert (finding.program["outputs"], finding.script) == ([odd], odd)
    assert finding.title == "title a\\x00b\\ud800c%_é"
    assert search(database, q="c%_É") == [1]
    assert search(database, q="t%e") == []


def test_filters_search_and_order(database):
    record(database, make_diagnosis("tanh", "error", ["pir"], ["a_pass"]))
    record(database, make_diagnosis("relu", "crash", ["legacy"]), "3.0.0")
    record(database, make_diagnosis("sqrt", "wrong-value"))
    record(database, make_diagnosis("tanh", "error", ["pir"], ["a_pass"]))
    expectations = [
        ({}, [3, 2, 1]),
        ({"sort": "occurrences", "limit": 1}, [1]),
        ({"sort": "title", "offset": 1}, [3, 1]),
        ({"symptom": "crash"}, [2]),
        ({"pipeline": "pir", "op": "sqrt"}, [3]),
        ({"pass": "a_pass"}, [1]),
        ({"build": "3.0.0"}, [2]),
        ({"precision": "bf16"}, []),
        ({"job": 4}, [1]),
        ({"state": ["open"], "severity": "low"}, []),
        ({"q": "RANK  tanh"}, [1]),
        ({"q": "#2"}, [2]),
    ]
    for query, ids in expectations:
        assert search(database, **query) == ids, query
    with database.read() as session:
        assert findings.search(session, FindingQuery(limit=1)).total == 3
        assert findings.facets(session)["op"] == ["relu", "sqrt", "tanh"]
        assert findings.counts_by(session, "pipeline") == {"legacy": 2, "pir": 2}


def test_a_loop_hears_each_cause_once_and_each_smaller_program(database):
    knowledge = StoredKnowledge(database, Causes())
    record(database, make_diagnosis())
    assert [known.cause for known in knowledge.new_causes()] == [make_diagnosis().cause]
    assert knowledge.new_causes() == []
    for sizes, news in [((7, 5, 6), [5]), ((5,), []), ((4,), [4])]:
        with database.write() as session:
            add_to_corpus(session, [CorpusEntry("fused", "graph", size, {}) for size in sizes])
        assert [entry.size for entry in knowledge.new_corpus()] == news
    assert len(StoredKnowledge(database, Causes()).new_corpus()) == 1


def test_unconfirmed_failures_are_bounded_and_no_findings(database, monkeypatch):
    monkeypatch.setattr(unconfirmed, "MAX_KEPT", 2)
    for target in "abcc":
        with database.write() as session:
            event = Unconfirmed(occurrence_of(make_diagnosis(), target=target), "SIGSEGV")
            unconfirmed.record(session, new_job(session), event)
    with database.read() as session:
        kept = unconfirmed.search(session, Paging()).items
    assert [(each.target, each.occurrences) for each in kept] == [("c", 2), ("b", 1)]
    assert search(database) == []


def test_an_exception_undoes_the_whole_transaction(database):
    with pytest.raises(ZeroDivisionError), database.write() as session:
        recording.place(session, new_job(session), make_diagnosis(), Causes())
        raise ZeroDivisionError
    assert search(database) == []
