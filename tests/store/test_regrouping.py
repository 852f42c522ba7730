from itertools import permutations

import pytest

from fuzzsvc.store.findings import curation, findings
from fuzzsvc.store.requests import FindingChange, FindingQuery
from fuzzsvc.triage.records.cause import Cost, Workaround
from tests.fixtures.engine import cause
from tests.fixtures.records import make_diagnosis, record

A, B, C = "choice a True", "choice b True", "choice c True"
OFF = Workaround(Cost.ONEDNN, ("config.disable_onednn()",))


def diagnosis(*conditions, op="pool2d", workarounds=()):
    own = cause((op, *conditions))
    own.culprits["legacy"].workarounds = list(workarounds)
    return make_diagnosis(op, pipelines=["legacy"], cause=own, title=" ".join(conditions))


def listed(database):
    with database.read() as session:
        return [
            findings.detail(session, each.id) for each in findings.every(session, FindingQuery())
        ]


def titles(database):
    return sorted(sorted(each.title for each in one.variants) for one in listed(database))


@pytest.mark.parametrize("order", list(permutations([(A,), (A, B), (A, C)]))[::2])
def test_findings_are_the_same_in_any_order(database, order):
    for conditions in order:
        record(database, diagnosis(*conditions))
    (finding,) = listed(database)
    assert (finding.variant_count, finding.occurrences, finding.title) == (3, 3, A)


def test_a_wider_trigger_regroups_findings_and_says_so(database):
    assert [record(database, diagnosis(*each)) for each in ((A, B), (A, C), (A,))] == [1, 2, 1]
    (finding,) = listed(database)
    assert finding.duplicates == [2]
    assert [each.text for each in finding.history if each.kind == "regrouped"] == [
        "Regrouped: new evidence puts variant 2 of #2 in #1"
    ]


def test_what_people_have_decided_stands(database):
    for conditions in (A, B), (A, C):
        finding_id = record(database, diagnosis(*conditions))
        with database.write() as session:
            curation.change(session, finding_id, FindingChange(state="confirmed"), "ada")
    record(database, diagnosis(A))
    assert titles(database) == [[A, f"{A} {B}"], [f"{A} {C}"]]


def test_a_split_by_people_is_not_undone(database):
    record(database, diagnosis(A))
    record(database, diagnosis(A, B))
    with database.write() as session:
        curation.split(session, 1, [2], "ada")
    record(database, diagnosis(A, C))
    assert titles(database) == [[A, f"{A} {C}"], [f"{A} {B}"]]


def test_a_condition_that_another_variant_does_without_leaves_the_title(database):
    record(database, diagnosis("given Min", A, op="clip"))
    record(database, diagnosis("given Max", op="clip").model_copy(update={"symptoms": ["error"]}))
    (finding,) = listed(database)
    assert finding.title == "clip gives wrong values when Max or Min is given"
    assert finding.diagnosis.trigger == ["Max or Min is given"]


def test_a_workaround_must_have_cured_every_variant(database):
    def deleting(name):
        return Workaround(Cost.PASSES, (f'config.delete_pass("{name}")',))

    record(database, diagnosis(A, workarounds=[deleting("p"), OFF]))
    assert listed(database)[0].workarounds == {"legacy": 'config.delete_pass("p")'}
    record(database, diagnosis(A, B, workarounds=[deleting("q"), OFF]))
    (finding,) = listed(database)
    assert finding.workarounds == {"legacy": OFF.statement}
    assert finding.diagnosis.evidence[0].workaround == OFF.statement
    assert finding.script.startswith(f"# Workaround on legacy: {OFF.statement}\n")
    record(database, diagnosis(A, C))
    assert listed(database)[0].workarounds == {"legacy": None}
