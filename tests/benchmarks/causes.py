"""Counts findings over time, from an empty database: python -m tests.benchmarks.causes [--help]

It also says when the run met the cause of each case in `tests/cases/layers` and `scenarios`.
"""

import argparse
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from fuzzsvc.store.database import Database
from fuzzsvc.store.models import Job, Variant
from tests.fixtures.engine import CASES
from tests.fixtures.processes import Deployment

DATABASE = "fuzzsvc.db"
MINUTES = (1, 10, 60)


def run(folder, *arguments, command="run"):
    """The command's report, on the folder's database."""
    url, home = f"sqlite:///{folder}/{DATABASE}", Path(tempfile.mkdtemp(dir=folder))
    with closing(Deployment(url, home, builds_folder=home / "none")) as service:
        process = service.start(command, "--json", *arguments)
        process.wait()
        assert process.out.stat().st_size, process.log.read_text()
        return json.loads(process.out.read_text())


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def shares(report):
    seconds, counts = report["time"], report["counts"]
    total, runnable = sum(seconds.values()), counts["checked"] + counts["steered"]
    return (
        f"{seconds.get('triage', 0) / total:.0%} of the time on new causes, "
        f"{seconds.get('known', 0) / total:.0%} on known ones; "
        f"{counts['steered'] / runnable:.0%} steered"
    )


def diagnoses(folder):
    """For each: its finding, its reach, and the minute of the first job in which it came."""
    with Database(f"sqlite:///{folder}/{DATABASE}").read() as session:
        began = session.scalar(select(Job.created_at).order_by(Job.id))
        return [
            (
                each.finding_id,
                each.diagnosis["reach"],
                (each.first_seen - began).total_seconds() / 60,
            )
            for each in session.scalars(select(Variant).order_by(Variant.id))
        ]


def minutes_to_cases(folder, diagnosed):
    """Checks the cases on a copy, to see which findings of the first `diagnosed` they join."""
    paths = sorted(
        each for kind in ("layers", "scenarios") for each in CASES.glob(f"{kind}/*.json")
    )
    with tempfile.TemporaryDirectory() as copy:
        copy_database(Path(folder, DATABASE), Path(copy, DATABASE))
        report = run(copy, *paths, command="check")
        found = diagnoses(copy)[:diagnosed]
    for path, program in zip(paths, report["programs"], strict=True):
        met = (
            minute
            for key, reach, minute in found
            if key in program["findings"] and reach != "legacy-model"
        )
        yield path.stem, min(met, default=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--folder", help="where to keep the database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        folder = options.folder or folder
        arguments = "--duration", 60 * options.minutes, "--seed", options.seed
        report = run(folder, *arguments, "--workers", options.workers)
        found = diagnoses(folder)
        for name, minute in minutes_to_cases(folder, len(found)):
            print(f"{name}: {'not found' if minute is None else f'minute {minute:.1f}'}")
    print(f"First finding after {60 * min(each[2] for each in found):.0f} s")
    for minute in (each for each in MINUTES if each <= options.minutes):
        early = [each for each in found if each[2] <= minute]
        default = {key for key, reach, _ in early if reach == "default"}
        print(
            f"Minute {minute}: {len({each[0] for each in early})} findings, {len(default)} default"
        )
    print(f"{len(found)} diagnoses, of {report['time']['triage'] / len(found):.1f} s each")
    print(shares(report), report["counts"], sep="\n")


if __name__ == "__main__":
    main()
