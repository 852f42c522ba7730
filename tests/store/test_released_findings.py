"""A database that release 0.1.0 filled by checking some of the cases."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fuzzsvc.search import events
from fuzzsvc.search.loop import fuzz
from fuzzsvc.search.plan import Plan
from fuzzsvc.store.database import open_database
from fuzzsvc.store.findings import findings
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge
from fuzzsvc.triage.known.replay import replay
from tests.fixtures.engine import case

# In the order in which they were checked, each with the site that its finding gets.
SITES = {
    "add-axis-then-leaky-relu": "elementwise_act_onednn_fuse_pass",
    "adaptive-pool-then-larger-input": "pool2d",
    "concat-of-empty-tensors": "concat",
    "div-broadcast-numerator": "divide",
    "fetched-product-then-div": "inplace_pass",
    "nhwc-conv-then-log-softmax": "conv2d",
    "two-predictors-in-short-lived-threads": "executor",
    "1-squeeze2-transpose2": "squeeze_transpose_onednn_fuse_pass",
}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The database, and each variant's diagnosis as it was stored."""
    path = tmp_path_factory.mktemp("released") / "fuzzsvc.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((Path(__file__).parent / "revisions/0001.sql").read_text())
        stored = connection.execute("SELECT diagnosis FROM variants ORDER BY id").fetchall()
    with closing(open_database(f"sqlite:///{path}")) as database:
        yield database, [json.loads(text) for (text,) in stored]


def test_they_open_whole(upgraded):
    database, stored = upgraded
    with database.read() as session:
        details = [findings.detail(session, number + 1) for number in range(len(SITES))]
    assert [each.site.name for each in details] == list(SITES.values())
    for finding, old in zip(details, stored, strict=True):
        new = finding.diagnosis.model_dump(mode="json", exclude_unset=True)
        assert {key: new[key] for key in old if key != "cause"} | {"cause": old["cause"]} == old
        assert finding.workarounds == {
            each["pipeline"]: each["workaround"] for each in old["evidence"]
        }
        assert finding.site.source.endswith(".cc")


def test_their_causes_are_still_recognised(upgraded, released_sandbox):
    for number, name in enumerate(SITES, start=1):
        plan, knowledge = (
            Plan(programs=((name, case(name)),)),
            StoredKnowledge(upgraded[0], Causes()),
        )
        seen = list(fuzz(plan, knowledge, released_sandbox))
        assert not [each for each in seen if isinstance(each, events.Diagnosed)], name
        assert {each.variant_id for each in seen if isinstance(each, events.Recognised)} == {number}


def test_they_replay(upgraded, released_sandbox):
    with upgraded[0].read() as session:
        diagnosis = findings.diagnosis(session, 1)
    results = {each.pipeline: each.result for each in replay(diagnosis, released_sandbox)}
    assert results == {"legacy": "fails", "pir": "passes"}
