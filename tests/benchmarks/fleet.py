"""Simulate a fleet: real workers and a real server on PostgreSQL, with the stand-in sandbox.

python -m tests.benchmarks.fleet [--workers 256] [--delay 2] [--polls 10] [--pgbouncer]

Two things are stretched, so that few cores can carry it. A call of the search takes `--delay`
seconds, and DBOS's background threads, which find no work of ours, wait `--polls` times as long.
Heartbeats, the queue and the database run in real time, on the same cores as all the workers.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import func, select, text

from fuzzsvc.jobs import logs, worker
from fuzzsvc.jobs.execution import Execution
from fuzzsvc.jobs.recorder import Recorder
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.search import loop
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.targets import load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database
from fuzzsvc.store.findings.knowledge import StoredKnowledge
from fuzzsvc.store.models import Shard, Worker
from fuzzsvc.triage.investigation import Investigator
from tests.fixtures.databases import PgBouncer, PostgreSQL
from tests.fixtures.processes import Deployment, wait_for
from tests.standin.faults import FAULTS
from tests.standin.sandbox import StandIn

PLANTED = [
    FAULTS[name]
    for name in ("conv-uneven-padding", "conv-transpose-groups", "conv-depthwise-strides")
]
PAGES = ("/", "/findings", "/jobs", "/jobs/1", "/api/workers")
TRIAGE_DELAY = 0.005  # Like Paddle's own, or one triage would outlast the run.
PROGRAMS_EACH = 8  # Of the urgent job.


class Stretched(StandIn):
    def _wait(self):
        until = time.monotonic() + self.delay
        while not self._stop():
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.5))
        raise OutOfTime


class Stopwatch:
    """Of the time that a worker is at work on a shard, and neither writes, reads nor waits."""

    def __init__(self):
        self.shared = multiprocessing.RawArray("d", 2)  # The total, and since when it runs.

    def read(self):
        total, since = self.shared
        return total + (time.monotonic() - since if since else 0)

    @contextmanager
    def set(self, running):
        was_running = self._switch(running)
        try:
            yield
        finally:
            self._switch(was_running)

    def _switch(self, running):
        was_running = bool(self.shared[1])
        self.shared[:] = self.read(), time.monotonic() * running
        return was_running

    def attach(self):
        self._wrap(Execution, "search", running=True)
        self._wrap(Backlog, "wait", running=False)
        for name in ("write", "_read_causes"):
            self._wrap(Recorder, name, running=False)
        for name in ("new_causes", "new_corpus", "variant", "outcomes", "claims", "claim"):
            self._wrap(StoredKnowledge, name, running=False)

    def _wrap(self, owner, name, running):
        setattr(owner, name, self.set(running)(getattr(owner, name)))


def work(url, folder, arguments, stopwatch):
    sandbox, delay, wait = Stretched(PLANTED), arguments.delay, threading.Event.wait
    study, triage = Investigator._study, Backlog.triage_next

    def longer_wait(event, timeout=None):
        is_stretched = timeout and threading.current_thread() is not threading.main_thread()
        return wait(event, min(timeout * arguments.polls, 1e6) if is_stretched else timeout)

    def noted_study(self, fault, program):
        with open(folder / "studies", "a") as file:
            print(*sandbox.faults_in(program, fault.pipeline), file=file)
        return study(self, fault, program)

    def quick_triage(self):
        sandbox.delay = TRIAGE_DELAY
        yield from triage(self)
        sandbox.delay = delay

    def sandbox_for(*_):
        sandbox.delay = delay
        return sandbox

    Investigator._study, Backlog.triage_next = noted_study, quick_triage
    worker.WorkerProcess._sandbox_for, threading.Event.wait = sandbox_for, longer_wait
    stopwatch.attach()
    loop.OVERTIME = 1.0  # What a real turn takes at most. A stretched one would use up all five.
    logging.basicConfig(filename=folder / "workers.log", format=logs.FORMAT)
    logging.getLogger("fuzzsvc").setLevel("INFO")
    settings = Settings(database_url=url, builds_folder=folder / "none")
    worker.WorkerProcess(settings, os.getppid()).run()
    os._exit(0)


def cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


class Fleet:
    def __init__(self, service, postgresql, arguments):
        size = arguments.workers
        self.service, self.postgresql, self.size = service, postgresql, size
        url, context = service.settings["database_url"], multiprocessing.get_context("fork")
        self.busy = [Stopwatch() for _ in range(size)]
        self.processes = [
            context.Process(target=work, args=(url, service.folder, arguments, each), daemon=True)
            for each in self.busy
        ]
        load_targets()
        gc.freeze()  # Or each worker would soon have its own copy of every module.
        for process in self.processes:
            process.start()
        self.database = Database(url)
        offering = select(func.count()).where(Worker.builds != [])
        wait_for(lambda: self.ask(offering) == size, 300)

    def ask(self, query):
        with self.database.read() as session:
            return session.scalar(query)

    def close(self):
        for process in self.processes:
            process.kill()
        self.database.close()

    def watch(self, label, seconds, meanwhile=lambda: time.sleep(1)):
        groups = {
            "workers": [psutil.Process(each.pid) for each in self.processes],
            "PostgreSQL": psutil.Process(self.postgresql.process.pid).children(),
        }
        before = {name: cpu_seconds(each) for name, each in groups.items()}
        began, busy = time.monotonic(), sum(each.read() for each in self.busy)
        while time.monotonic() - began < seconds:
            meanwhile()
        span = (time.monotonic() - began) * self.size
        busy = sum(each.read() for each in self.busy) - busy
        cores = [f"{n} {1000 * (cpu_seconds(p) - before[n]) / span:.1f}" for n, p in groups.items()]
        print(f"{label}: {busy / span:.1%} busy; ms of CPU a worker and second:", ", ".join(cores))

    def measure_search(self):
        targets = sorted({each.target for each in PLANTED})
        job_id = self.service.submit(targets=targets, duration=3600, seed=1)
        self.await_all(job_id, "the first job")
        times = {page: [] for page in PAGES}

        def browse():
            for page, seconds in times.items():
                address = self.service.api.base_url.copy_with(path=page)
                seconds.append(self.service.api.get(address).raise_for_status().elapsed)
                time.sleep(0.4)

        self.watch("searching", 40, browse)
        for page, each in times.items():
            ms = [1000 * elapsed.total_seconds() for elapsed in each[1:]]  # The first compiles it.
            print(f"  {page}: median {statistics.median(ms):.0f} ms, worst {max(ms):.0f} ms")
        clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        print("connections:", self.ask(text(clients)) - 1)
        studies = self.service.folder / "studies"
        studied = Counter(studies.read_text().split() if studies.exists() else ())
        counts = self.service.get(f"/jobs/{job_id}")["counts"]
        print("studies:", dict(studied), "of", counts["failed"], "failures")
        return job_id

    def await_all(self, job_id, label):
        began, had = time.monotonic(), set()
        while len(had) < self.size:
            assert time.monotonic() - began < 120, f"{label} had only {len(had)} workers"
            time.sleep(0.1)
            with self.database.read() as session:
                had |= set(session.scalars(select(Shard.worker_id).filter_by(job_id=job_id))) - {
                    None
                }
        print(f"{label} had all workers after {time.monotonic() - began:.1f} s")

    def measure_urgency(self, search_id):
        programs = PROGRAMS_EACH * self.size
        began = time.monotonic()
        job_id = self.service.submit(targets=["embedding"], max_programs=programs, priority=1)
        print(f"the urgent job was accepted in {time.monotonic() - began:.2f} s")
        self.await_all(job_id, "it")
        self.service.api.post(f"/jobs/{search_id}/cancel").raise_for_status()
        victims = self.processes[: round(self.size / 10)]
        if victims:
            for process in victims:
                process.kill()
            job = self.service.job(job_id, seconds=300)
            checked = job["counts"]["checked"]
            print(f"{len(victims)} killed: {job['state']}, {checked} of {programs} programs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--delay", type=float, default=2.0)
    parser.add_argument("--polls", type=float, default=10.0)
    parser.add_argument("--pgbouncer", action="store_true", help="with 40 connections")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="fleet-"))
    print(f"{arguments.workers} workers. Logs are kept in {folder}")
    with ExitStack() as stack:
        postgresql = stack.enter_context(
            closing(PostgreSQL(connections=2 * arguments.workers + 50))
        )
        url = postgresql.new_database()
        if arguments.pgbouncer:
            url = stack.enter_context(closing(PgBouncer(postgresql, 40))).before(url)
        service = stack.enter_context(closing(Deployment(url, folder)))
        service.serve()
        fleet = Fleet(service, postgresql, arguments)
        with closing(fleet):
            time.sleep(arguments.polls + 1)  # Until DBOS has noticed the build's queue.
            fleet.watch("idle", 5)
            fleet.measure_urgency(fleet.measure_search())
    print(f"load average {os.getloadavg()[0]:.0f}")


if __name__ == "__main__":
    main()
