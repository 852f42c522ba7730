import pytest

from fuzzsvc.store.findings import curation, findings, verdicts
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.requests import FindingChange
from fuzzsvc.triage.records.diagnosis import Replay
from tests.fixtures.records import ENVIRONMENT, make_diagnosis, new_job, record


def replay(database, build, legacy, pir, attempts=3, variant_id=1):
    replays = [
        Replay(pipeline=pipeline, result=result, attempts=attempts, environment=ENVIRONMENT)
        for pipeline, result in (("legacy", legacy), ("pir", pir))
    ]
    with database.write() as session:
        job = new_job(session, build)
        verdicts.record_replays(session, job, variant_id, replays)
        jobs.finish(session, job, "done")
        return findings.detail(session, 1), job


@pytest.fixture
def found(database):
    record(database, make_diagnosis(), "3.2.2")
    return database


def test_last_good_and_first_bad_go_by_version(found):
    replay(found, "3.10.0", "fails", "fails")
    replay(found, "3.0.0", "hidden", "passes")
    finding, _ = replay(found, "2.6.2", "passes", "unavailable")
    assert [row.build for row in finding.matrix] == ["2.6.2", "3.0.0", "3.2.2", "3.10.0"]
    assert (finding.last_good, finding.first_bad, finding.state) == ("2.6.2", "3.2.2", "new")


def test_nothing_but_repeated_passes_on_a_newer_build_fix_it(found):
    for build, legacy, pir, attempts in [
        ("3.0.0", "passes", "passes", 3),
        ("3.2.2", "passes", "passes", 3),
        ("3.3.0", "passes", "passes", 1),
        ("3.3.1", "passes", "hidden", 3),
        ("3.3.2", "unavailable", "unavailable", 0),
        ("3.3.3", "fails", "passes", 3),
    ]:
        assert replay(found, build, legacy, pir, attempts)[0].state == "new", build
    finding, job = replay(found, "3.4.0", "passes", "passes")
    assert (finding.state, finding.fixed_in, job.changes) == ("fixed", "3.4.0", {"fixed": [1]})
    assert job.digest_due_at is None


def test_it_regresses_only_on_the_fixing_build_or_a_newer_one(found):
    replay(found, "3.3.0", "passes", "passes")
    record(found, make_diagnosis(), "3.2.2")
    assert replay(found, "3.0.0", "fails", "fails")[0].state == "fixed"
    finding, job = replay(found, "0.0.0", "passes", "fails")
    assert (finding.state, job.changes) == ("regressed", {"regressed": [1]})
    assert job.digest_due_at


def test_a_job_that_meets_it_again_reports_the_regression(found):
    replay(found, "3.3.0", "passes", "passes")
    record(found, make_diagnosis(), "3.3.0")
    with found.read() as session:
        [finding] = jobs.detail(session, 3).report.findings
    assert (finding.state, finding.regressed, finding.new) == ("regressed", True, False)


def test_a_cpu_that_cannot_show_it_erases_nothing(found):
    finding, _ = replay(found, "3.2.2", "unavailable", "unavailable")
    assert finding.matrix[0].cells["pir"].result == "fails"
    with found.read() as session:
        assert verdicts.never_replayed(session, "3.2.2", 10) == []
        assert verdicts.never_replayed(session, "3.3.1", 10) == [1]


def test_every_variant_must_pass_and_ignored_stays_ignored(found):
    record(found, make_diagnosis("tanh"), "3.2.2")
    with found.write() as session:
        curation.merge(session, 1, [2], "someone")
    assert replay(found, "3.3.0", "passes", "passes")[0].fixed_in is None
    with found.write() as session:
        curation.change(session, 1, FindingChange(state="ignored"), "someone")
    finding, _ = replay(found, "3.3.0", "passes", "passes", variant_id=2)
    assert (finding.state, finding.fixed_in) == ("ignored", "3.3.0")
