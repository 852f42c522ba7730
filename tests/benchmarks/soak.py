"""Keep a service busy while something is killed every minute.

python -m tests.benchmarks.soak [--minutes 30] [--workers 2] [--database sqlite|postgresql]

Only the first worker is killed, so the memory of the last shows a whole run, if there are two.
Exits with 1 if an accepted job is lost or miscounted, or a sandbox outlives its worker.
"""

import argparse
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
from sqlalchemy import func, select, text

from fuzzsvc.store.database import Database
from fuzzsvc.store.models import CorpusProgram, Variant
from tests.fixtures.databases import PostgreSQL
from tests.fixtures.processes import Deployment, is_gone, wait_for

SMALL_JOB = {"targets": ["matmul", "embedding"], "max_programs": 100}


def megabytes(*processes):
    """Proportional set size, since a sandbox's processes share most of their pages."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def worker_of(machine):
    return wait_for(psutil.Process(machine.pid).children)[0]


class Soak:
    def __init__(self, service, postgresql, workers):
        self.service, self.postgresql = service, postgresql
        self.database = Database(service.settings["database_url"])
        self.victim, *self.steady = (
            service.start("worker", "--workers", 1) for _ in range(workers)
        )
        self.bereaved = []
        service.serve()

    def kill_worker(self):
        worker = worker_of(self.victim)
        self.bereaved += worker.children(recursive=True)
        worker.kill()

    def kill_machine(self):
        self.bereaved += psutil.Process(self.victim.pid).children(recursive=True)
        worker = worker_of(self.victim)
        self.victim.kill()
        worker.kill()
        self.victim = self.service.start("worker", "--workers", 1)

    def kill_server(self):
        self.service.server.kill()
        self.service.serve()

    def kill_database(self):
        self.postgresql.crash()
        self.postgresql.start()

    def row(self):
        jobs = self.service.get("/jobs", limit=500)["items"]
        with self.database.read() as session:
            size = session.scalar(
                text(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                    if self.database.is_sqlite
                    else "SELECT pg_database_size(current_database())"
                )
            )
            variants = session.scalar(select(func.count(Variant.id)))
            corpus = session.scalar(select(func.count(CorpusProgram.id)))
        worker = worker_of([self.victim, *self.steady][-1])
        return (
            f"{sum(job['counts']['checked'] for job in jobs):9} {variants:9} {corpus:7}"
            f" {size / 2**20:12.1f} {worker.pid:8} {megabytes(worker):10.0f}"
            f" {megabytes(*worker.children(recursive=True)):11.0f}"
            f" {megabytes(psutil.Process(self.service.server.pid)):10.0f}"
        )

    def run(self, minutes):
        kills = [self.kill_worker, self.kill_machine, self.kill_server]
        kills += [self.kill_database] if self.postgresql else []
        long_job = self.service.submit(duration=60 * minutes, seed=1)
        small_jobs, began = [], time.monotonic()
        print("minute  programs  variants  corpus  database MB   worker", end="")
        print("  worker MB  sandbox MB  server MB")
        for minute, kill in zip(range(1, minutes + 1), itertools.cycle(kills)):
            time.sleep(max(0, began + 60 * minute - 4 - time.monotonic()))
            print(f"{minute:6} {self.row()}  {kill.__name__}", flush=True)
            small_jobs.append(self.service.submit(**SMALL_JOB))
            time.sleep(3)
            kill()
        ended = [self.service.job(each, seconds=900) for each in (long_job, *small_jobs)]
        problems = [f"job {job['id']}: {job['error']}" for job in ended if job["state"] != "done"]
        problems += [
            f"job {job['id']} checked {job['counts']['checked']}"
            for job in ended[1:]
            if job["counts"]["checked"] != SMALL_JOB["max_programs"]
        ]
        problems += [f"orphan {each.pid}" for each in self.bereaved if not is_gone(each)]
        print(f"{len(ended)} jobs accepted, {len(problems)} problems", *problems, sep="\n")
        return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="postgresql")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Logs are kept in {folder}")
    with ExitStack() as stack:
        postgresql, url = None, f"sqlite:///{folder}/soak.db"
        if arguments.database == "postgresql":
            postgresql = stack.enter_context(closing(PostgreSQL()))
            url = postgresql.new_database()
        service = stack.enter_context(
            closing(Deployment(url, folder, builds_folder=folder / "none"))
        )
        return bool(Soak(service, postgresql, arguments.workers).run(arguments.minutes))


if __name__ == "__main__":
    sys.exit(main())
