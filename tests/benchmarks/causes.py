"""Counts findings over time, from an empty database: python -m tests.benchmarks.causes [--help]

A second, shorter run then shows how much time goes on the causes that are now known.
"""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from fuzzsvc.store.database import Database
from fuzzsvc.store.models import Finding, Job
from tests.fixtures.processes import Deployment

MINUTES = (1, 5, 10)


def report_of(service, seconds, seed, workers):
    options = ["--duration", seconds, "--seed", seed, "--workers", workers, "--json"]
    process = service.start("run", *options)
    assert process.wait() in (0, 1), process.log.read_text()
    return json.loads(process.out.read_text())


def seconds_to_findings(url):
    with Database(url).read() as session:
        began = session.scalar(select(Job.created_at).order_by(Job.id))
        seen = session.scalars(select(Finding.first_seen).where(Finding.duplicate_of.is_(None)))
        return sorted((each - began).total_seconds() for each in seen)


def measure(folder, seed=0, workers=2):
    """Returns the URL of the database, which then knows the causes."""
    url = f"sqlite:///{folder}/causes.db"
    with closing(Deployment(url, Path(folder), builds_folder=Path(folder, "none"))) as service:
        first = report_of(service, 60 * MINUTES[-1], seed, workers)
        Path(folder, "report.json").write_text(json.dumps(first))
        seconds = seconds_to_findings(url)
        counts = [sum(each <= 60 * minute for each in seconds) for minute in MINUTES]
        print(f"first finding: {seconds[0]:.1f} s after the job was made")
        print(f"findings after {MINUTES} minutes: {counts}, from {first['counts']}", flush=True)
        spent = report_of(service, 120, seed + 1, workers)["time"]
        print(f"time on known causes in the next run: {spent['known'] / sum(spent.values()):.0%}")
    return url


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--folder", help="where to keep the database and the report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(options.folder or folder, options.seed, options.workers)


if __name__ == "__main__":
    main()
