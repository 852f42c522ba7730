import subprocess
import sys
from pathlib import Path

import pytest

from fuzzsvc.formats.pir_json import to_model
from fuzzsvc.report import names, wording
from fuzzsvc.report.ordinariness import Table, ordinariness
from fuzzsvc.report.ranking import SEVERITIES, Impact
from fuzzsvc.store.findings import curation, findings, verdicts
from fuzzsvc.store.requests import FindingChange, FindingQuery
from fuzzsvc.triage.records.diagnosis import Replay
from tests.fixtures.engine import case, cause
from tests.fixtures.records import ENVIRONMENT, make_diagnosis, new_job, record

ALWAYS = {"tried": 8, "failed": 8}


def test_reach_comes_before_models_ordinariness_and_symptom():
    worst_first = [
        Impact("default", 2, 1e-9, "error"),
        Impact("default", 1, 0.5, "wrong-value"),
        Impact("default", 0, 0.5, "error"),
        Impact("default", 0, 0.1, "wrong-value"),
        Impact("default", 0, 0.11, "crash"),
        Impact("default", 0, 1e-40, "wrong-value"),
        Impact("opt-in", 1_000, 0.9, "wrong-value"),
        Impact("legacy-model", 0, 0.9, "wrong-value"),
    ]
    ranks = [each.rank(each.severity) for each in worst_first]
    assert ranks == sorted(set(ranks))
    assert ranks[-1] < 2**31
    assert tuple(dict.fromkeys(each.severity for each in worst_first)) == SEVERITIES


@pytest.mark.parametrize(
    ("commoner", "rarer"),
    [
        (cause("conv2d", **ALWAYS), cause("conv3d", **ALWAYS)),
        (cause("conv2d", "relu", **ALWAYS), cause("conv2d", "matmul_v2", **ALWAYS)),
        (cause("conv2d", "matmul_v2", **ALWAYS), cause("conv3d", "cumsum", **ALWAYS)),
        (cause("conv2d", "sin relu", **ALWAYS), cause("conv2d", "sin", **ALWAYS)),
        (cause(("conv2d", "not-default strides")), cause(("conv2d", "empty"))),
        (cause("conv2d", **ALWAYS), cause("conv2d", tried=8, failed=1)),
        (cause("conv2d"), cause("conv2d", needs=["fresh-thread"])),
        (cause("tanh", needs=["other-model"]), cause("tanh", needs=["other-channels-last"])),
    ],
)
def test_ordinariness_follows_real_architectures(commoner, rarer):
    assert 1 > ordinariness(commoner) > ordinariness(rarer) > 0


def test_counting_sees_through_a_folded_batch_norm(tmp_path):
    (tmp_path / "darknet.json").write_bytes(to_model(case("conv-norm-leaky-relu")).model)
    script = Path(__file__).parents[2] / "scripts/count_architectures.py"
    counted = Table.model_validate_json(subprocess.check_output([sys.executable, script, tmp_path]))
    assert counted.architectures == ["darknet"]
    usages = {each.name: each for each in counted.usages}
    feeding = {counted.usages[other].name for other, _, _ in usages["leaky_relu"].producers}
    assert feeding == {"conv2d", "batch_norm"}
    assert "weight Filter" in usages["conv2d"].conditions


def test_conditions_count_only_where_they_meet_the_other_ops():
    bias = "elementwise_add", "weight Y", "trait Y has the lower rank"
    after_product, after_convolution = (cause(op, bias, **ALWAYS) for op in ("matmul_v2", "conv2d"))
    assert ordinariness(after_product) > 0.5 > 0.02 > ordinariness(after_convolution)


def test_an_architecture_counts_once_for_all_variants():
    common, rare = cause("conv2d", **ALWAYS), cause("conv3d", **ALWAYS)
    assert ordinariness(common, common) == pytest.approx(ordinariness(common), abs=0.02)
    assert ordinariness(rare, rare) > ordinariness(rare)


def test_a_native_fault_is_worded_in_paddle_3s_names():
    ops = ("matmul_v2", "choice trans_y True"), ("elementwise_add", "fed Y")
    titles = [wording.title(cause(*ops, native=each), "error") for each in (False, True)]
    assert titles == [
        "matmul_v2 → elementwise_add raises an error when trans_y is set"
        " and Y is fed in elementwise_add",
        "matmul → add raises an error when transpose_y is set and y is fed in add",
    ]
    assert names.argument_name("leaky_relu", "alpha") == "negative_slope"
    assert names.argument_name("reduce_sum", "keep_dim") == "keepdim"


def listed(database, **filters):
    with database.read() as session:
        return [(each.id, each.reach) for each in findings.every(session, FindingQuery(**filters))]


def test_findings_are_ranked_and_filtered_by_reach(database):
    record(database, make_diagnosis("relu", reach="legacy-model"))
    record(database, make_diagnosis("tanh", "crash", reach="opt-in"))
    record(database, make_diagnosis("elementwise_add", "error"))
    assert listed(database) == [(3, "default"), (2, "opt-in"), (1, "legacy-model")]
    assert listed(database, reach="opt-in") == [(2, "opt-in")]
    assert listed(database, op="add") == listed(database, op="elementwise_add") == [(3, "default")]


def test_the_widest_variant_is_the_face_even_of_a_triaged_finding(database):
    record(database, make_diagnosis("relu", reach="legacy-model"))
    record(database, make_diagnosis("tanh", "error"))
    with database.write() as session:
        curation.change(session, 1, FindingChange(state="confirmed"), "someone")
        curation.change(session, 2, FindingChange(state="duplicate", duplicate_of=1), "someone")
        finding = findings.detail(session, 1)
    assert (finding.reach, finding.title[:4], finding.variant_id) == ("default", "tanh", 2)
    assert [each.reach for each in finding.variants] == ["legacy-model", "default"]


def test_a_retest_widens_a_reach_and_never_narrows_it(database):
    record(database, make_diagnosis(reach="legacy-model"))
    for reach in ("default", "opt-in"):
        widened = make_diagnosis(reach=reach, script=f"# {reach}\n")
        replay = Replay(pipeline="pir", result="fails", environment=ENVIRONMENT, widened=widened)
        with database.write() as session:
            verdicts.record_replays(session, new_job(session), 1, [replay])
            finding = findings.detail(session, 1)
        assert (finding.reach, finding.script) == ("default", "# default\n")


def test_the_most_ordinary_slowdown_comes_after_every_critical_fault():
    slow, error = Impact("default", 0, 1, "slow"), Impact("default", 0, 1 / 85, "error")
    assert (error.severity, slow.severity) == ("critical", "high")
    assert error.rank(error.severity) < slow.rank(slow.severity)
