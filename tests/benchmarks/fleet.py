"""Simulate a fleet: real workers and a real server on PostgreSQL, with the stand-in sandbox.

python -m tests.benchmarks.fleet [--workers 256] [--seconds 20] [--polls 10] [--pgbouncer]

Three things are stretched, so that few cores can carry it. A call of the search takes a second for
every 32 workers. Past 64 workers, a heartbeat comes every second for every 64. DBOS's background
threads, which find no work of ours, wait `--polls` times as long. Triage, the queue and the
database run in real time, on the same cores as all the workers.
Exits with 1 if a job is lost or miscounted.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import func, select, text
from sqlalchemy.orm import configure_mappers

from fuzzsvc.jobs import logs
from fuzzsvc.jobs.execution import Execution
from fuzzsvc.jobs.recorder import Recorder
from fuzzsvc.jobs.workers import process
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.search import loop
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.plan import Plan
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database
from fuzzsvc.store.findings.knowledge import StoredKnowledge
from fuzzsvc.store.jobs import shards
from fuzzsvc.store.models import Shard, Variant, Worker
from fuzzsvc.triage.investigation import Investigator
from tests.fixtures.databases import PgBouncer, PostgreSQL
from tests.fixtures.engine import Memory
from tests.fixtures.processes import Deployment, wait_for
from tests.standin.faults import FAULTS
from tests.standin.sandbox import StandIn

PLANTED = [
    FAULTS[name]
    for name in ("conv-uneven-padding", "conv-transpose-groups", "conv-depthwise-strides")
]
TARGETS = sorted({each.target for each in PLANTED})
SOUND = "embedding"
PAGES = ("/", "/findings", "/jobs", "/jobs/1", "/api/workers")
TRIAGE_DELAY = 0.005  # Like Paddle's own, or one triage would outlast the run.
PROGRAMS_EACH = 4  # Of the job during which workers are killed.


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


def set_niceness(niceness):
    """Of this thread. Only root may."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


def time_the_job_lock(total):
    """Add up the CPU time spent with a job's row locked, which more cores would not shorten."""
    held, write, locked_at = shards.held, Database.write, {}

    def noted_held(session, shard_id):
        set_niceness(-15)  # With a core of its own, it would not wait behind all the others.
        shard = held(session, shard_id)
        locked_at[session] = time.thread_time()
        return shard

    @contextmanager
    def noted_write(database):
        try:
            with write(database) as session:
                yield session
        finally:
            set_niceness(0)
        if session in locked_at:
            total.value += time.thread_time() - locked_at.pop(session)

    shards.held, Database.write = noted_held, noted_write


def work(url, folder, arguments, stopwatch, locked):
    sandbox, delay, wait = Stretched(PLANTED), arguments.workers / 32, threading.Event.wait
    analyse, triage, analysed = Investigator._analyse, Backlog.triage_next, set()

    def longer_wait(event, timeout=None):
        is_stretched = timeout and threading.current_thread() is not threading.main_thread()
        return wait(event, min(timeout * arguments.polls, 1e6) if is_stretched else timeout)

    def noted_analysis(self, fault, program):
        causes = sandbox.faults_in(program, fault.pipeline) - analysed
        analysed.update(causes)
        with open(folder / "triages", "a") as file:
            print(*causes, file=file)
        return analyse(self, fault, program)

    def quick_triage(self):
        sandbox.delay = min(delay, TRIAGE_DELAY)
        analysed.clear()
        yield from triage(self)
        sandbox.delay = delay

    def sandbox_for(*_):
        sandbox.delay = delay
        return sandbox

    Investigator._analyse, Backlog.triage_next = noted_analysis, quick_triage
    process.WorkerProcess._sandbox_for, threading.Event.wait = sandbox_for, longer_wait
    process.BEAT_SECONDS *= max(1, arguments.workers / 64)
    process.PULL_SECONDS *= max(1, arguments.workers / 64)
    stopwatch.attach()
    time_the_job_lock(locked)
    loop.OVERTIME = 1.0  # What a real turn takes at most. A stretched one would use up all five.
    logging.basicConfig(filename=folder / "workers.log", format=logs.FORMAT)
    logging.getLogger("fuzzsvc").setLevel("INFO")
    settings = Settings(database_url=url, builds_folder=folder / "none")
    process.WorkerProcess(settings, os.getppid()).run()
    os._exit(0)


def cpu_seconds(processes):
    total = 0
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:2])
    return total


class Fleet:
    def __init__(self, service, postgresql, arguments):
        size = arguments.workers
        self.service, self.postgresql, self.size = service, postgresql, size
        url, context = service.settings["database_url"], multiprocessing.get_context("fork")
        self.busy = [Stopwatch() for _ in range(size)]
        self.locked = [multiprocessing.RawValue("d") for _ in range(size)]
        self.processes = [
            context.Process(target=work, args=(url, service.folder, arguments, *each), daemon=True)
            for each in zip(self.busy, self.locked, strict=True)
        ]
        warming = Plan((SOUND, *TARGETS), max_programs=100)
        Memory(StandIn()).fuzz(warming)  # Once, for what each worker would cache or import late.
        configure_mappers()
        gc.freeze()  # Or each worker would soon have its own copy of every module.
        for each in self.processes:
            each.start()
        self.database = Database(url)
        offering = select(func.count()).where(Worker.builds != [])
        wait_for(lambda: self.ask(offering) == size, 300)

    def ask(self, query):
        with self.database.read() as session:
            return session.scalar(query)

    def close(self):
        for each in self.processes:
            each.kill()
        self.database.close()

    def totals(self):
        return Counter(
            seconds=time.monotonic(),
            busy=sum(each.read() for each in self.busy),
            workers=cpu_seconds(psutil.Process(each.pid) for each in self.processes),
            database=cpu_seconds(psutil.Process(self.postgresql.process.pid).children()),
            locked=sum(each.value for each in self.locked),
        )

    @contextmanager
    def measuring(self, label):
        before = self.totals()
        yield
        spent = self.totals() - before
        seconds, share = spent["seconds"], 1 / self.size
        print(
            f"{label}: {seconds:.1f} s, {spent['busy'] * share / seconds:.1%} busy. CPU seconds:",
            *(f"{name} {spent[name]:.2f}" for name in ("workers", "database", "locked")),
        )

    def run_on_all(self, label, **request):
        """Start a job, and return once every worker has had a shard of it."""
        with self.measuring(label):
            job_id, had = self.service.submit(**request), {None}
            deadline = time.monotonic() + 120
            while len(had) <= self.size:
                assert time.monotonic() < deadline, f"{label}: only {len(had) - 1} workers came"
                time.sleep(0.1)
                with self.database.read() as session:
                    had.update(session.scalars(select(Shard.worker_id).filter_by(job_id=job_id)))
        return job_id

    def cancel(self, job_id):
        return self.service.api.post(f"/jobs/{job_id}/cancel").raise_for_status().json()

    def measure_search(self, seconds):
        job_id = self.run_on_all("start", targets=[SOUND], duration=3600, seed=1)
        times = {page: [] for page in PAGES}
        with self.measuring("search"):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                for page, each in times.items():
                    address = self.service.api.base_url.copy_with(path=page)
                    each.append(self.service.api.get(address).raise_for_status().elapsed)
                    time.sleep(0.4)
        for page, each in times.items():
            ms = [1000 * elapsed.total_seconds() for elapsed in each[1:]]  # The first compiles it.
            print(f"  {page}: median {statistics.median(ms):.0f} ms, worst {max(ms):.0f} ms")
        clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        print("connections:", self.ask(text(clients)) - 1)
        return job_id

    def measure_triage(self, seconds):
        """An urgent job, in which all workers meet the planted faults at once."""
        job_id = self.run_on_all("urgent", targets=TARGETS, duration=3600, seed=1, priority=1)
        log = self.service.folder / "triages"
        log.touch()
        with self.measuring("triage"):
            time.sleep(seconds)
            wait_for(lambda: len(set(log.read_text().split())) == len(PLANTED), 600)
            wait_for(lambda: not self.ask(select(func.count(Shard.claim))), 600)
        failed = self.cancel(job_id)["counts"]["failed"]
        variants = self.ask(select(func.count(Variant.id)))
        print(f"{failed} failures, {variants} variants; triages:", Counter(log.read_text().split()))

    def survives_kills(self):
        programs = PROGRAMS_EACH * self.size
        job_id = self.service.submit(targets=[SOUND], max_programs=programs, priority=1)
        victims = self.processes[: round(self.size / 10)]
        for each in victims:  # Each as soon as it has a shard of this job.
            worker_id = select(Worker.id).filter_by(pid=each.pid).scalar_subquery()
            has_one = select(func.count()).where(
                Shard.job_id == job_id, Shard.worker_id == worker_id
            )
            wait_for(lambda query=has_one: self.ask(query) or self.has_handed_out(job_id))
            each.kill()
        job = self.service.job(job_id, seconds=300)
        checked, lost = job["counts"]["checked"], len(job["report"]["notices"])
        print(
            f"{len(victims)} killed, {lost} with a shard: {job['state']}, {checked} of {programs}"
        )
        return (job["state"], checked) == ("done", programs)

    def has_handed_out(self, job_id):
        return not self.ask(
            select(func.count()).where(Shard.job_id == job_id, Shard.worker_id.is_(None))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=20.0)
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
            with fleet.measuring("idle"):
                time.sleep(5)
            search_id = fleet.measure_search(arguments.seconds)
            fleet.measure_triage(arguments.seconds)
            fleet.cancel(search_id)
            return not fleet.survives_kills()


if __name__ == "__main__":
    sys.exit(main())
