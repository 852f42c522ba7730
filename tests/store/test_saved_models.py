from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import func, select, update

from fuzzsvc.jobs import watching
from fuzzsvc.jobs.service import Service
from fuzzsvc.report.retest import retest
from fuzzsvc.search.events import ModelProgress
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import now
from fuzzsvc.store.errors import Conflict, NotFound
from fuzzsvc.store.findings import curation, findings
from fuzzsvc.store.jobs import jobs, shards
from fuzzsvc.store.models import Base, Chunk, Job, SavedModel
from fuzzsvc.store.requests import CampaignRequest, FindingQuery, JobQuery, ModelQuery
from fuzzsvc.store.saved_models import checks, deletion, files, library, matrix
from tests.fixtures.records import make_diagnosis, record
from tests.fixtures.stored_models import CURE, answer, linear_files, serve_builds, take, write_files


@pytest.fixture
def service(database_url, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 1_000)
    with closing(Service(Settings(database_url=database_url))) as service:
        serve_builds(service.database, "3.3.1")
        yield service


@pytest.fixture
def add(service, tmp_path):
    numbers = count()

    def add(name, content=None, shapes=()):
        folder = write_files(tmp_path / f"net{next(numbers)}", content or linear_files())
        return watching.add(service, watching.Source(folder, "net", shapes=shapes), name)

    return add


def read(service, function, *arguments):
    with service.database.read() as session:
        return function(session, *arguments)


def stored_bytes(session):
    return session.scalar(select(func.sum(func.length(Chunk.data)))) or 0


def cells(service):
    listed = read(service, matrix.search, ModelQuery()).items
    return {(model.name, cell.build): cell for model in listed for cell in model.checks}


def test_weights_are_stored_once_and_last_while_a_model_needs_them(service, add):
    content = linear_files(np.random.default_rng(0).random((4, 900), "float32"))
    with ThreadPoolExecutor(2) as pool:
        first, twin = pool.map(add, [None, None], [content] * 2)
    assert (first.id, first.job.id) == (twin.id, twin.job.id)
    other = add("other", content, shapes=["x=2x4"])
    assert other.id != first.id
    assert read(service, stored_bytes) == other.size == first.size + len("x=2x4")
    deletion.remove(service.database, str(first.id))
    assert read(service, files.read, other.id)["model.pdiparams"] == content["net.pdiparams"]
    deletion.remove(service.database, "other")
    assert read(service, stored_bytes) == 0


def test_an_upload_that_dies_is_never_seen_and_is_cleared_up(service, add, monkeypatch):
    write = files.write

    def die(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "write", die)
    with pytest.raises(KeyboardInterrupt):
        add("half")
    files.sweep(service.database)
    assert read(service, stored_bytes) and not cells(service)
    with service.database.write() as session:
        long_ago = now(session) - files.ABANDONED - timedelta(seconds=1)
        session.execute(update(SavedModel).values(added_at=long_ago))
    files.sweep(service.database)
    assert read(service, stored_bytes) == 0


def test_a_finding_names_the_watched_models_that_it_breaks_and_ranks_by_them(service, add):
    def ranked(**filters):
        listed = read(service, findings.search, FindingQuery(**filters)).items
        return [(each.id, each.models, each.severity) for each in listed]

    def rare(op):
        diagnosis = make_diagnosis(op)
        diagnosis.cause.ops[0].incidental = False
        return diagnosis

    record(service.database, rare("first"))
    model = add(None)
    answer(service.database, model.job.id, rare("second"))
    assert ranked() == [(1, [], "high"), (2, [], "high")]
    watching.set_name(service, str(model.id), "net")
    assert ranked() == [(2, ["net"], "critical"), (1, [], "high")]
    with service.database.write() as session:
        curation.merge(session, 1, [2], "someone")
    assert ranked(model="net") == [(1, ["net"], "critical")]
    report = read(service, jobs.detail, model.job.id).report
    assert report.models[0].pipelines[0].faults[0].finding == 1
    assert report.findings[0].workarounds == {"pir": "; ".join(CURE)}
    deletion.remove(service.database, "net")
    assert ranked() == [(1, [], "high")]


@pytest.mark.parametrize(("op", "others"), [("relu", []), ("tanh", ["tanh"])])
def test_a_fault_says_if_its_finding_is_named_after_other_ops(service, add, op, others):
    job_id = add(None).job.id
    answer(service.database, job_id, make_diagnosis(op))
    with service.database.read() as session:
        (fault,) = jobs.detail(session, job_id).report.models[0].pipelines[0].faults
    assert (fault.places[0].op, fault.other_ops) == ("relu", others)


def test_a_model_is_cut_into_pieces_once(service, add, monkeypatch):
    count = add(name="net").piece_count
    monkeypatch.delattr(watching, "pieces_to_keep")
    assert watching.set_name(service, "net", "other").piece_count == count > 0


def test_a_check_by_a_command_counts_for_a_model_that_is_stored_later(service, add):
    model = add(None)
    report = answer(service.database, model.job.id, make_diagnosis())
    deletion.remove(service.database, str(model.id))
    with service.database.write() as session:  # As a command leaves it.
        checks.record(session, session.get_one(Job, model.job.id), report)
    assert add("other", linear_files(seed=1)).checks[0].result is None
    [cell] = add("net").checks
    assert (cell.job_id, cell.result) == (model.job.id, "faulty")
    assert read(service, findings.detail, 1).models == ["net"]


def test_new_builds_and_campaign_runs_check_the_watched_models(service, add):
    def check_new():
        with service.database.write() as session:
            checks.check_watched(session, -100)

    answer(service.database, add("net").job.id, make_diagnosis())
    answer(service.database, add(None, linear_files(seed=1)).job.id)
    serve_builds(service.database, "3.3.1", "3.4.0")
    check_new()
    answer(service.database, cells(service)["net", "3.4.0"].open_job_id)
    check_new()
    before = cells(service)
    assert {
        key: (cell.result, cell.findings, cell.open_job_id) for key, cell in before.items()
    } == {
        ("net", "3.3.1"): ("faulty", [1], None),
        ("net", "3.4.0"): ("sound", [], None),
        (None, "3.3.1"): ("sound", [], None),
    }
    campaign = service.create_campaign(CampaignRequest(name="nightly", cron="0 2 * * *"))
    for _ in range(2):
        service.cancel(service.run_campaign(campaign.id).id)
    queued = read(
        service, jobs.search, JobQuery(origin="automatic", kind="check", state=["queued"])
    )
    assert sorted((job.build, job.models) for job in queued.items) == [
        ("3.3.1", ["net"]),
        ("3.4.0", ["net"]),
    ]
    for job in queued.items:
        service.cancel(job.id)
    assert cells(service) == before


def test_a_check_shows_its_progress_and_deleting_the_model_ends_it(service, add):
    job_id = add("net").job.id
    assert read(service, jobs.detail, job_id).activity is None
    recorder = take(service.database, job_id)
    recorder.hold([ModelProgress("net", "pir: locating", 0.4)])
    job = read(service, jobs.detail, job_id)
    assert (job.activity, job.progress) == ("pir: locating", 0.4)
    deletion.remove(service.database, "net")
    job = read(service, jobs.detail, job_id)
    assert (job.state, job.activity) == ("cancelled", None)
    with pytest.raises(shards.Fenced):
        recorder.flush(done=1)
    with pytest.raises(Conflict, match="deleted"):
        service.run_again(job_id)
    with pytest.raises(NotFound):
        read(service, library.find, "net")


def test_deleting_a_model_leaves_none_of_its_values_or_names(service, add, sandbox):
    weights = np.full((4, 8), 0.7654321, "float32")
    model = add("net", linear_files(weights))
    diagnosis = make_diagnosis(values_from=model.digest, script="print(0.7654321)")
    diagnosis.program["inputs"]["x"]["data"] = [0.7654321] * 2
    answer(service.database, model.job.id, diagnosis)

    def traces():
        with service.database.read() as session:
            rows = [
                row for each in Base.metadata.sorted_tables for row in session.execute(select(each))
            ]
        kept = b"".join(
            each if isinstance(each, bytes) else repr(each).encode() for row in rows for each in row
        )
        if service.database.is_sqlite:
            file = Path(service.database.url.database)
            kept += b"".join(each.read_bytes() for each in file.parent.glob(f"{file.name}*"))
        secrets = (weights[0].tobytes(), b"0.7654321", b"secret_w", b"secret_layer")
        return [each in kept for each in secrets]

    assert all(traces())
    deletion.remove(service.database, "net")
    assert not any(traces())
    erased = read(service, findings.diagnosis, 1)
    assert erased.title == diagnosis.title
    assert {each.result for each in retest(erased, sandbox)} == {"unavailable"}
