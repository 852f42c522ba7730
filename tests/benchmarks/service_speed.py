"""Compare a REST job with `run`, and two workers with one: python -m tests.benchmarks.service_speed

Each starts from its own copy of one SQLite database, in which the causes are already known.
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.fixtures.processes import COMMAND, Deployment, wait_for

TARGETS = ["matmul", "conv2d_transpose", "conv_activation", "embedding", "embedding_bag", "scatter"]


def by_command(service, seconds, workers):
    options = ["--duration", seconds, "--workers", workers, "--seed", 1, "--json"]
    process = service.start("run", *TARGETS, *options)
    assert process.wait() in (0, 1), process.log.read_text()
    return json.loads(process.out.read_text())


def by_rest(service, seconds, workers):
    service.serve(workers)
    wait_for(lambda: sum(bool(each["builds"]) for each in service.workers()) == workers)
    job_id = service.submit(targets=TARGETS, duration=seconds, seed=1)
    time.sleep(seconds)
    return service.job(job_id)["report"]


def measure(way, folder, known, seconds, workers):
    home = Path(tempfile.mkdtemp(dir=folder))
    with closing(sqlite3.connect(known)) as source, closing(sqlite3.connect(home / "db")) as copy:
        source.backup(copy)
    with closing(Deployment(f"sqlite:///{home}/db", home, builds_folder=home / "none")) as service:
        report = way(service, seconds, workers)
    rate = report["counts"]["checked"] / report["seconds"]
    print(f"{way.__name__} with {workers}: {rate:.0f} programs a second", flush=True)
    return rate


def time_help():
    began = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--database", type=Path, help="an SQLite file. Default: make one first")
    options = parser.parse_args()
    seconds = options.seconds
    print(f"--help: {statistics.median(time_help() for _ in range(9)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        known = options.database or Path(folder) / "known.db"
        if not options.database:
            with closing(Deployment(f"sqlite:///{known}", Path(folder))) as service:
                by_command(service, 600, 2)
        one = measure(by_command, folder, known, seconds, 1)
        two = measure(by_command, folder, known, seconds, 2)
        rest = measure(by_rest, folder, known, seconds, 2)
    print(f"Two workers against one: {two / one:.2f}. REST against run: {rest / two:.2f}.")


if __name__ == "__main__":
    main()
