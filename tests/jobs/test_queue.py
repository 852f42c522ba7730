from contextlib import closing

import pytest

from fuzzsvc.jobs.service import Service
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import now
from fuzzsvc.store.errors import Invalid
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.models import Worker
from fuzzsvc.store.requests import CommandTemplate, JobQuery, JobRequest
from tests.fixtures.records import new_job


@pytest.fixture
def service(database_url):
    with closing(Service(Settings(database_url=database_url))) as service:
        with service.database.write() as session:
            moments = {"started_at": now(session), "seen_at": now(session)}
            session.add(Worker(id="w", host="h", pid=1, builds=["b"], targets=["own"], **moments))
        yield service


def test_a_shard_is_enqueued_with_its_job_or_not_at_all_and_cleaned_up_after(service):
    client = service.queue.client
    with pytest.raises(ZeroDivisionError), service.database.write() as session:
        service.queue.feed(session, new_job(session, "b"))
        raise ZeroDivisionError
    assert client.list_workflows() == []
    job = service.submit(JobRequest(build="b", targets=["own", "matmul"], priority=100))
    service.queue.open("b")
    client.register_queue("worker-of-an-earlier-release")
    service.queue.clean_up()
    assert [(each.queue_name, each.priority) for each in client.list_workflows()] == [
        ("build-b", 1)
    ]
    assert [each.name for each in client.list_queues()] == ["build-b"]
    service.cancel(job.id)
    service.queue.clean_up()
    assert client.list_workflows() == []


def test_a_commands_job_on_files_is_listed_but_never_run_again(service):
    template = CommandTemplate(targets=[f"{'deep/' * 100}\udcff{n}.py" for n in range(2000)])
    with service.database.write() as session:
        jobs.create(session, template, "command")
        assert jobs.search(session, JobQuery()).items[0].request.targets == template.targets
    with pytest.raises(Invalid):
        service.run_again(1)


def test_a_request_names_no_path_and_no_undeclared_op(service):
    program = {"ops": [{"type": "save"}], "outputs": ["x"]}
    for fields in ({"targets": [__file__]}, {"targets": ["."]}, {"programs": [program]}):
        with pytest.raises(Invalid):
            service.submit(JobRequest(**fields))
    with service.database.read() as session:
        assert jobs.search(session, JobQuery()).total == 0
