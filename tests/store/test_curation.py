import pytest
from pydantic import ValidationError

from fuzzsvc.store import tokens
from fuzzsvc.store.errors import Conflict, Invalid, NotFound
from fuzzsvc.store.findings import curation, decisions, findings, history
from fuzzsvc.store.models import Finding, Token
from fuzzsvc.store.requests import FindingChange, FindingQuery
from tests.fixtures.records import make_diagnosis, record

LINK = "https://example.org/1"


@pytest.fixture
def three(database):
    for op in ("relu", "tanh", "sqrt"):
        record(database, make_diagnosis(op))
    return database


def change(database, finding_id, **fields):
    with database.write() as session:
        curation.change(session, finding_id, FindingChange(**fields), "someone")
        return findings.detail(session, finding_id)


def listed(database):
    with database.read() as session:
        every = list(findings.every(session, FindingQuery()))
    return {each.id: (each.ops, each.occurrences) for each in every}


def test_triage_leaves_a_history(three):
    finding = change(three, 2, state="Reported", link=LINK, severity="low", comment="sent")
    assert (finding.state, finding.link, finding.severity) == ("reported", LINK, "low")
    assert [each.kind for each in finding.history] == [
        "found",
        "link",
        "severity",
        "state",
        "comment",
    ]
    assert list(listed(three)) == [1, 3, 2]
    assert change(three, 2, severity=None).severity == "critical"


def test_what_people_may_not_set(three):
    for state in ("fixed", "regressed", "reported", "duplicate"):
        with pytest.raises(Invalid):
            change(three, 1, state=state)
    with pytest.raises(Invalid):
        change(three, 1, duplicate_of=1)
    with pytest.raises(NotFound):
        change(three, 2**40, state="ignored")
    with pytest.raises(ValidationError):
        change(three, 1, link="javascript:alert(1)")
    assert change(three, 1).state == "new"


def test_a_merge_lasts_and_can_be_undone(three):
    change(three, 1, state="confirmed")
    assert change(three, 1, duplicate_of=2).state == "duplicate"
    assert record(three, make_diagnosis("relu")) == 2
    assert change(three, 2).title.startswith("tanh")
    with pytest.raises(Conflict):
        change(three, 2, duplicate_of=1)
    change(three, 2, duplicate_of=3)
    assert listed(three) == {3: (["relu", "tanh", "sqrt"], 4)}
    assert change(three, 1, duplicate_of=None).state == "confirmed"
    change(three, 2, state="new")
    assert listed(three) == {1: (["relu"], 2), 2: (["tanh"], 1), 3: (["sqrt"], 1)}


def test_a_split_lasts_and_can_be_undone(three):
    with three.write() as session:
        curation.merge(session, 1, [2, 3], "someone")
        for variants in ([1, 2, 3], [9], []):
            with pytest.raises(Invalid):
                curation.split(session, 1, variants, "someone")
        assert curation.split(session, 1, [1], "someone") == 4
    assert record(three, make_diagnosis("relu")) == 4
    assert listed(three) == {1: (["tanh", "sqrt"], 2), 4: (["relu"], 2)}
    change(three, 4, duplicate_of=1)
    assert listed(three) == {1: (["relu", "tanh", "sqrt"], 4)}


def decided(database, finding_id):
    finding = change(database, finding_id)
    return finding.state, finding.link, finding.chosen_severity, finding.duplicate_of


def decide(database, ids, **fields):
    with database.write() as session:
        return decisions.decide(session, decisions.Decision(ids=ids, **fields), "someone")


def undo(database, outcome):
    for fields in outcome.undo:
        change(database, fields.pop("id"), **fields)


@pytest.mark.parametrize(("reported", "ignored"), [(1, 2), (2, 1)])
def test_a_merge_keeps_what_was_decided_and_its_undo_gives_that_back(three, reported, ignored):
    change(three, reported, state="reported", link=LINK, severity="low")
    change(three, ignored, state="ignored")
    before = [decided(three, id) for id in (1, 2, 3)]
    outcome = decide(three, [1, 2, 3], merge=True)
    assert decided(three, 1) == ("reported", LINK, "low", None)
    undo(three, outcome)
    assert [decided(three, id) for id in (1, 2, 3)] == before


def test_search_finds_the_reports_of_a_finding_and_its_duplicates(three):
    change(three, 1, link="https://example.org/Issues/70")
    change(three, 2, link="https://example.org/Issues/71", duplicate_of=1)
    filters = {"symptom": "wrong-value", "pipeline": "pir", "sort": "regressed"}
    with three.read() as session:
        for words, ids in (("issues/70", [1]), ("relu Issues/71", [1]), ("issues/72", [])):
            assert findings.ids(session, FindingQuery(q=words, **filters)) == ids


def test_an_unmerge_leaves_what_was_decided_since(three):
    change(three, 2, state="confirmed", link=LINK)
    change(three, 2, duplicate_of=1)
    change(three, 1, state="reported")
    change(three, 2, duplicate_of=None)
    assert decided(three, 1) == ("reported", LINK, None, None)


def test_a_finding_never_comes_out_of_a_merge_reported_without_its_link(three):
    change(three, 3, state="reported", link=LINK)
    change(three, 3, duplicate_of=2)
    change(three, 2, duplicate_of=1)
    change(three, 3, duplicate_of=None)
    assert change(three, 2, duplicate_of=None).link == LINK


@pytest.mark.thorough
@pytest.mark.parametrize("leaving", [[1], [2], [3], [1, 2], [1, 3], [2, 3]])
@pytest.mark.parametrize("third_into", [1, 2])
def test_after_any_split_a_duplicate_points_at_its_variant_and_can_be_undone(
    three, third_into, leaving
):
    change(three, 2, state="reported", link=LINK)
    change(three, 3, duplicate_of=third_into)
    change(three, 2, duplicate_of=1)
    with three.write() as session:
        part = curation.split(session, 1, leaving, "someone")
    for id, op in ((3, "sqrt"), (2, "tanh")):
        holder = change(three, id)
        while holder.duplicate_of:
            holder = change(three, holder.duplicate_of)
        assert op in holder.ops
    reported = [id for id in (1, part) if decided(three, id)[:2] == ("reported", LINK)]
    assert reported == [part if 2 in leaving else 1]
    assert change(three, 3, duplicate_of=None).ops == ["sqrt"]
    assert change(three, 2, duplicate_of=None).ops == ["tanh"]
    assert decided(three, 2) == ("reported", LINK, None, None)
    assert sorted(listed(three).values()) == [(["relu"], 1), (["sqrt"], 1), (["tanh"], 1)]


def test_a_decision_on_a_regressed_finding_can_be_undone(three):
    with three.write() as session:
        finding = session.get_one(Finding, 1)
        finding.state = "regressed"
        history.note(session, finding, "regressed", "Fails again")
    undo(three, decide(three, [1, 2], state="ignored"))
    assert [decided(three, id)[0] for id in (1, 2)] == ["regressed", "new"]


def test_an_undo_does_not_overwrite_a_later_decision(three):
    outcome = decide(three, [1], state="confirmed")
    change(three, 1, state="reported", link=LINK)
    with pytest.raises(Conflict, match="reported"):
        undo(three, outcome)


def test_tokens_are_hashed_and_revocable(database):
    with database.write() as session:
        secret = tokens.create(session, "ci", read_only=True)
        assert secret not in str(vars(session.get_one(Token, "ci")))
        assert tokens.authenticate(session, secret).read_only
        assert tokens.authenticate(session, secret + "\0\ud800") is None
        with pytest.raises(Conflict):
            tokens.create(session, "ci")
        tokens.revoke(session, "ci")
        assert tokens.authenticate(session, secret) is None
