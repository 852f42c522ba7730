"""Run one campaign again and again on PostgreSQL, and watch the database grow.

python -m tests.benchmarks.campaigns [--runs 40] [--programs 300] [TARGET ...]
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, select, text

from fuzzsvc.store.database import Database
from fuzzsvc.store.models import CorpusProgram, Finding, TriggerRecord, Variant
from tests.fixtures.databases import PostgreSQL
from tests.fixtures.processes import Deployment

COUNTED = Finding, Variant, CorpusProgram, TriggerRecord
SIZES = text("SELECT schemaname, relname, pg_total_relation_size(relid) FROM pg_stat_user_tables")
PARTS = ("knowledge", "reports", "queue")


def part_of(schema, table):
    if schema == "dbos" or table in ("shards", "workers"):
        return "queue"
    return "reports" if table in ("jobs", "job_items", "hits") else "knowledge"


def row(database):
    with database.read() as session:
        counts = [session.scalar(select(func.count()).select_from(each)) for each in COUNTED]
        sizes = Counter()
        for schema, table, size in session.execute(SIZES):
            sizes[part_of(schema, table)] += size // 1024
    return *counts, *(sizes[each] for each in PARTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["matmul", "pooling", "softmax"])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--programs", type=int, default=300)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="campaigns-"))
    with closing(PostgreSQL()) as postgresql:
        url = postgresql.new_database()
        with closing(Deployment(url, folder, builds_folder=folder / "none")) as service:
            service.serve(workers=1)
            job = {"targets": arguments.targets, "max_programs": arguments.programs}
            campaign = {"name": "again", "cron": "0 0 1 1 *", "job": job}
            service.api.post("/campaigns", json=campaign).raise_for_status()
            database = Database(url)
            tables = (each.__tablename__ for each in COUNTED)
            print("run", "seconds", *tables, *(f"{each} kB" for each in PARTS), sep="\t")
            for number in range(1, arguments.runs + 1):
                started = service.api.post("/campaigns/1/run").raise_for_status().json()
                run = service.job(started["id"], seconds=3600)
                assert run["state"] == "done", run["error"]
                print(number, round(run["seconds"]), *row(database), sep="\t", flush=True)


if __name__ == "__main__":
    main()
