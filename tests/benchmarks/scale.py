"""Time REST calls and pages of a real server on a large database of each kind.

python -m tests.benchmarks.scale [URL of a database that the filler has filled]...
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from fuzzsvc.store.database import open_database
from tests.benchmarks.filler import fill
from tests.fixtures.databases import PostgreSQL
from tests.fixtures.processes import Deployment

REPEATS = 40
PATHS = [
    "/api/findings",
    "/api/findings?offset=9900&sort=title",
    "/api/findings?sort=occurrences&state=open",
    "/api/findings?q=conv2d+rank",
    "/api/findings?q=nowhere",
    "/api/findings?symptom=crash&pipeline=pir&precision=fp32",
    "/api/findings?job={n}",
    "/api/findings?campaign=1",
    "/api/findings/facets",
    "/api/findings/{n}",
    "/api/jobs",
    "/api/jobs?state=done&offset=9900",
    "/api/jobs?campaign=1",
    "/api/jobs/{n}",
    "/api/campaigns",
    "/",
    "/findings",
    "/findings?q=conv2d+rank",
    "/findings/{n}",
    "/jobs",
    "/jobs/{n}",
]


def measure(url, folder):
    with closing(Deployment(url, Path(tempfile.mkdtemp(dir=folder)))) as service:
        server = psutil.Process(service.serve().pid)
        print(f"\n{url.partition(':')[0]:60} median    95%   CPU (ms)")
        for path in PATHS:
            times, cpu = [], sum(server.cpu_times()[:2])
            for repeat in range(REPEATS):
                address = service.api.base_url.join(path.format(n=2 + 241 * repeat))
                began = time.perf_counter()
                service.api.get(address).raise_for_status()
                times.append(1000 * (time.perf_counter() - began))
            median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            cpu = 1000 * (sum(server.cpu_times()[:2]) - cpu) / REPEATS
            print(f"{path:60} {median:6.0f} {high:6.0f} {cpu:5.0f}", flush=True)
        print(f"The server's memory: {server.memory_info().rss / 2**20:.0f} MB")


def main():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        urls = sys.argv[1:]
        if not urls:
            postgresql = stack.enter_context(closing(PostgreSQL()))
            urls = [f"sqlite:///{folder}/scale.db", postgresql.new_database()]
            for url in urls:
                with closing(open_database(url)) as database:
                    fill(database)
        for url in urls:
            measure(url, folder)


if __name__ == "__main__":
    main()
