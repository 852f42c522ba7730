"""Compare a REST job with `run`, and two workers with one: python -m tests.benchmarks.service_speed

Each starts from its own copy of one SQLite database, in which the causes are already known.
"""

import argparse
import json
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.fixtures.processes import Deployment, wait_for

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
    # New causes still turn up, by luck, and one costs as much as hundreds of programs.
    new = report["time"]["triage"] / sum(report["time"].values())
    rate = report["counts"]["checked"] / (report["seconds"] * (1 - new))
    print(f"{way.__name__} with {workers}: {rate:.0f}/s, {new:.0%} on new causes", flush=True)
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--database", type=Path, help="an SQLite file. Default: make one first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        known = options.database or Path(folder) / "known.db"
        if not options.database:
            with closing(Deployment(f"sqlite:///{known}", Path(folder))) as service:
                by_command(service, 600, 2)
        rate_by = partial(measure, folder=folder, known=known, seconds=options.seconds)
        one = rate_by(by_command, workers=1)
        two = rate_by(by_command, workers=2)
        with ThreadPoolExecutor() as pool:  # Cores share caches, so this is short of twice one.
            unrelated = sum(pool.map(partial(rate_by, workers=1), [by_command] * 2))
        rest = rate_by(by_rest, workers=2)
    print(f"Two workers against one: {two / one:.2f}. Two unrelated runs: {unrelated / one:.2f}.")
    print(f"REST against run: {rest / two:.2f}.")


if __name__ == "__main__":
    main()
