"""Fill an empty database with made-up records: python -m tests.benchmarks.filler URL

A few findings and one job go through the store's own code. The rest are copies of their rows.
"""

import random
import sys
from datetime import timedelta

from sqlalchemy import insert, select, text

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import SYMPTOMS
from fuzzsvc.search.events import Recognised
from fuzzsvc.store.database import now, open_database
from fuzzsvc.store.findings import recording
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.jobs import campaigns, jobs, reports
from fuzzsvc.store.models import (
    CampaignHit,
    Finding,
    HistoryEntry,
    Hit,
    Job,
    Sample,
    Tag,
    Variant,
    Verdict,
)
from fuzzsvc.store.requests import CampaignRequest
from tests.fixtures.records import make_diagnosis, new_job, occurrence_of

FINDINGS, OCCURRENCES, JOBS = 10_000, 1_000_000, 10_000
ORIGINALS = 100
HITS_PER_JOB = 50


def fill(database):
    with database.write() as session:
        write_originals(session)
    for first in range(ORIGINALS, FINDINGS, ORIGINALS):
        with database.write() as session:
            copy_findings(session, first)
    for first in range(2, JOBS + 1, 500):
        with database.write() as session:
            copy_job(session, range(first, min(first + 500, JOBS + 1)))
    if not database.is_sqlite:
        with database.write() as session:
            for table in ("findings", "variants", "jobs"):
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                session.execute(text(f"SELECT setval({sequence}, max(id)) FROM {table}"))
            session.execute(text("ANALYZE"))  # As autovacuum would, within a minute.


def write_originals(session):
    job = new_job(session)
    job.campaign_id = campaigns.create(
        session, CampaignRequest(name="nightly", cron="0 2 * * *", paused=True)
    )
    ops = sorted(DECLARATIONS)[:ORIGINALS]
    for n, op in enumerate(ops):
        diagnosis = make_diagnosis(
            op,
            SYMPTOMS[n % len(SYMPTOMS)],
            [("legacy",), ("pir",), ("legacy", "pir")][n % 3],
            [f"fuse_pass_{n % 40}"] * (n % 2),
            title=f"{op} fails when its input has rank {n % 6} and a dimension is {n}, then relu",
            script="print('one line of a script of a usual length, as triage writes it')\n" * 100,
        )
        variant_id = recording.place(session, job, diagnosis, Causes())
        met = [
            Recognised(variant_id, occurrence_of(diagnosis, op_types=(op, ops[k % ORIGINALS])))
            for k in range(OCCURRENCES // FINDINGS)
        ]
        recording.count(session, job, met)
    tally = {("coverage", "ops", op): 1000 for op in DECLARATIONS}
    tally |= {("coverage", "passes", "pir", f"fuse_pass_{n}"): 100 for n in range(80)}
    tally |= {("targets", f"target_{n}", "checked"): 100 for n in range(150)}
    reports.add_tally(job, tally | {("counts", "checked"): 100_000, ("counts", "failed"): 100})
    job.seconds, job.started_at = 600, now(session)
    jobs.finish(session, job, "done")
    job.digest_due_at = None


def originals(session, model, key, most=ORIGINALS):
    table = model.__table__
    return session.execute(select(table).where(table.c[key] <= most)).mappings().all()


def copy_findings(session, offset):
    earlier = now(session) - timedelta(days=(FINDINGS - offset) / ORIGINALS)
    for model, key in [
        (Finding, "id"),
        (Variant, "id"),
        (Tag, "finding_id"),
        (HistoryEntry, "finding_id"),
        (Sample, "variant_id"),
        (Verdict, "variant_id"),
        (CampaignHit, "variant_id"),
    ]:
        copies = []
        for row in originals(session, model, key):
            copy = {name: value for name, value in row.items() if name != "id"}
            copy |= {name: row[name] + offset for name in {key, "finding_id"} & row.keys()}
            copy |= dict.fromkeys({"first_seen", "changed_at", "at"} & row.keys(), earlier)
            if model is Finding:
                copy["summary"] = row["summary"] | {"variant_id": copy["id"]}
            copies.append(copy)
        session.execute(insert(model.__table__), copies)


def copy_job(session, ids):
    [original] = originals(session, Job, "id", 1)
    copies, hits = [], []
    for job_id in ids:
        moment = now(session) - timedelta(minutes=15 * (JOBS - job_id))
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), moment)
        source = (
            {"origin": "campaign", "campaign_id": 1} if job_id % 10 == 0 else {"campaign_id": None}
        )
        copies.append({**original, **times, **source, "id": job_id, "changes": {}})
        for variant_id in random.Random(job_id).sample(range(1, FINDINGS + 1), HITS_PER_JOB):
            hits.append({"job_id": job_id, "variant_id": variant_id, "targets": {"graph": 2}})
    session.execute(insert(Job.__table__), copies)
    session.execute(insert(Hit.__table__), hits)


if __name__ == "__main__":
    fill(open_database(sys.argv[1]))
