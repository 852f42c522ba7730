"""Nothing is lost: real processes are killed and frozen, on both databases.

One server and two workers serve all the tests of a database, since starting them takes longest.
"""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from fuzzsvc.jobs.installations import RECORD, Installation
from fuzzsvc.store.database import Database
from tests.fixtures.processes import SOUND_TARGET, Deployment, is_gone, wait_for

CASES = Path(__file__).parents[1] / "cases"
PROGRAMS = 1500  # Enough to be interrupted in.
DEADLY_TARGET = """
import os
from fuzzsvc.search.targets import target

@target
def deadly(builder):
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(
    scope="module", params=[pytest.param("sqlite", marks=pytest.mark.thorough), "postgresql"]
)
def service(request, tmp_path_factory, sandbox):
    folder = tmp_path_factory.mktemp(request.param)
    url = f"sqlite:///{folder}/fuzzsvc.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql").new_database()
    # Only the workers have these targets and this build.
    (folder / "targets").mkdir()
    (folder / "targets/sound.py").write_text(SOUND_TARGET)
    (folder / "targets/deadly.py").write_text(DEADLY_TARGET)
    (folder / "builds/lost").mkdir(parents=True)
    lost = Installation(name="lost", version="1.0.0", python=str(folder / "no-python"))
    (folder / "builds/lost" / RECORD).write_text(lost.model_dump_json())
    with closing(Deployment(url, folder, worker_timeout=6)) as service:
        service.worker_settings = {
            "target_folders": folder / "targets",
            "builds_folder": folder / "builds",
        }
        service.machines = [start_machine(service) for _ in range(2)]
        service.serve()
        yield service


def start_machine(service):
    return service.start("worker", "--workers", 1, **service.worker_settings)


def await_workers(service):
    def ready():
        workers = service.workers()
        return len(workers) == 2 and all(
            w["builds"] and psutil.pid_exists(w["pid"]) for w in workers
        )

    wait_for(ready)


def busy_job(service, **budget):
    """A job that is under way, and one of the two processes at work on it."""
    await_workers(service)
    job_id = service.submit(targets=["sound"], **budget or {"max_programs": PROGRAMS})
    service.job(job_id, lambda job: job["counts"]["checked"] and job["workers"] == 2)
    return job_id, psutil.Process(service.workers()[0]["pid"])


def assert_counted_once(job):
    report = job["report"]
    assert job["state"] == "done", job["error"]
    assert report["counts"]["checked"] == report["targets"]["sound"]["checked"] == PROGRAMS


def test_a_killed_machines_shard_runs_elsewhere_and_leaves_no_sandbox(service):
    job_id, worker = busy_job(service)
    supervisor, sandbox = worker.parent(), worker.children(recursive=True)
    supervisor.suspend()  # So that neither reports the other's end.
    worker.kill()
    supervisor.kill()
    job = service.job(job_id)
    start_machine(service)
    assert_counted_once(job)
    assert "went silent" in job["report"]["notices"][0]["text"]
    assert sandbox and all(map(is_gone, sandbox))


def test_a_frozen_worker_that_wakes_counts_nothing(service):
    job_id, worker = busy_job(service)
    frozen = [worker.parent(), worker]
    # Only its supervisor could free SQLite's lock, and that is frozen too: miss the lock.
    with closing(Database(service.settings["database_url"])) as database, database.write():
        for process in frozen:
            process.suspend()
    before = service.job(job_id)
    for process in reversed(frozen):
        process.resume()
    wait_for(lambda: is_gone(worker))
    assert_counted_once(before)
    assert service.job(job_id)["report"] == before["report"]


def test_a_server_killed_in_mid_submission_loses_no_accepted_job(service):
    await_workers(service)
    accepted = []

    def submit_until_refused():
        with suppress(httpx.TransportError):
            while True:
                accepted.append(service.submit(targets=["sound"], max_programs=1))

    earlier = service.get("/jobs")["total"]
    with ThreadPoolExecutor(3) as pool:
        submitters = [pool.submit(submit_until_refused) for _ in range(3)]
        wait_for(lambda: len(accepted) >= 5 or any(each.done() for each in submitters))
        service.server.kill()
    service.serve()
    listed = service.get("/jobs", limit=500)
    stored = [job["id"] for job in listed["items"][: listed["total"] - earlier]]
    assert len(accepted) >= 5 and set(accepted) <= set(stored)
    for job in map(service.job, stored):
        assert (job["state"], job["counts"]["checked"]) == ("done", 1)


def test_a_job_outlives_a_database_restart(service, request):
    if service.settings["database_url"].startswith("sqlite"):
        # SQLite has no server to restart. The nearest thing is a lock held past the timeout.
        job_id, worker = busy_job(service)
        with closing(Database(service.settings["database_url"])) as database, database.write():
            time.sleep(7)
    else:
        postgresql = request.getfixturevalue("postgresql")
        job_id, worker = busy_job(service)
        postgresql.crash()
        time.sleep(7)
        postgresql.start()
    job = service.job(job_id)
    assert_counted_once(job)
    assert job["report"]["notices"] == []
    assert not is_gone(worker)


def test_a_long_job_makes_way_and_can_be_cancelled(service):
    long_id, _ = busy_job(service, duration=3600)
    sound = json.loads((CASES / "sound/conv-bias-relu.json").read_text())
    assert service.job(service.submit(programs=[sound]))["counts"]["checked"] == 1
    assert service.job(service.submit(targets=["sound"], duration=1, priority=5))["state"] == "done"
    assert service.job(long_id, lambda job: job["workers"] == 2)["state"] == "running"
    cancelled = service.api.post(f"/jobs/{long_id}/cancel").json()
    assert service.job(service.submit(targets=["sound"], max_programs=2))["state"] == "done"
    assert service.job(long_id)["counts"] == cancelled["counts"]
    assert cancelled["state"] == "cancelled" and cancelled["counts"]["checked"] > 0


def test_the_line_goes_by_priority_and_then_by_arrival(service):
    first, _ = busy_job(service, duration=3600, priority=9)
    line = [service.submit(targets=["sound"], max_programs=2, priority=n) for n in (-3, 0, 4, 0)]
    service.api.post(f"/jobs/{first}/cancel")
    starts = [service.job(job_id)["started_at"] for job_id in line]
    assert sorted(range(4), key=starts.__getitem__) == [2, 1, 3, 0]


def test_a_shard_that_always_fails_ends_its_job_and_says_why(service):
    await_workers(service)
    job = service.job(service.submit(targets=["sound"], build="lost"))
    assert job["state"] == "failed" and "no-python" in job["error"]


@pytest.mark.thorough
def test_a_shard_that_kills_its_workers_ends_its_job(service):
    await_workers(service)
    job = service.job(service.submit(targets=["deadly"]))
    assert job["state"] == "failed" and "status -9" in job["error"]


def test_ctrl_c_hands_the_shard_back_and_leaves_no_process(service):
    job_id, worker = busy_job(service)
    [machine] = [each for each in service.processes if each.pid == worker.ppid()]
    family = [worker, *worker.children(recursive=True)]
    os.killpg(machine.pid, signal.SIGINT)
    assert machine.wait(60) == 0
    job = service.job(job_id)
    assert_counted_once(job)
    assert job["report"]["notices"] == []
    assert all(map(is_gone, family))
