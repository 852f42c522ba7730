from datetime import UTC, datetime

import pytest

from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.jobs.verdict import verdict_of
from fuzzsvc.store.models import Job
from fuzzsvc.store.requests import JobTemplate

JUDGED = {"checked": 2}
WAITING = {"checked": 2, "failed": 1, "untriaged": 1}


@pytest.mark.parametrize(
    ("fields", "findings", "expected"),
    [
        ({}, {}, "passed"),
        ({"state": "cancelled"}, {}, "passed"),
        ({"counts": JUDGED | {"exhausted": 9, "unconfirmed": 1}}, {}, "passed"),
        ({}, {1: "reported"}, "failed"),
        ({}, {1: "ignored"}, "passed"),
        ({"request": {"fail_on": "new"}}, {1: "new"}, "passed"),
        (
            {"request": {"fail_on": "new"}, "changes": {"regressed": [1]}},
            {1: "regressed"},
            "failed",
        ),
        ({"request": {"fail_on": "new"}, "counts": WAITING}, {1: "new"}, "undecided untriaged"),
        ({"counts": WAITING}, {1: "new"}, "failed untriaged"),
        ({"state": "failed"}, {}, "undecided error"),
        ({"state": "failed"}, {1: "new"}, "failed error"),
        ({"counts": {"steered": 5}}, {}, "undecided nothing-judged"),
        ({"state": "running", "finished_at": None}, {}, "undecided unfinished"),
        ({"kind": "check", "size": 2}, {}, "passed"),
        ({"kind": "check", "size": 3, "state": "cancelled"}, {}, "undecided unjudged"),
    ],
)
def test_a_pass_needs_grounds(fields, findings, expected):
    usual = {"kind": "fuzz", "state": "done", "counts": JUDGED, "request": {}, "changes": {}}
    verdict = verdict_of(Job(**usual | {"finished_at": datetime.now(UTC)} | fields), findings)
    assert [verdict.result, *(each.kind for each in verdict.doubts)] == expected.split()


def test_a_check_has_a_budget_and_a_retest_has_none(database):
    with database.write() as session:
        made = [jobs.create(session, JobTemplate(), "api", kind) for kind in ("check", "retest")]
        assert [job.request["duration"] for job in made] == [300, None]
