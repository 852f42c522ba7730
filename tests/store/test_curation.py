import pytest
from pydantic import ValidationError

from fuzzsvc.store import tokens
from fuzzsvc.store.errors import Conflict, Invalid, NotFound
from fuzzsvc.store.findings import curation, findings
from fuzzsvc.store.models import Token
from fuzzsvc.store.requests import FindingChange, FindingQuery
from tests.fixtures.records import make_diagnosis, record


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
    link = "https://example.org/1"
    finding = change(three, 2, state="Reported", link=link, severity="low", comment="sent")
    assert (finding.state, finding.link, finding.severity) == ("reported", link, "low")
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
