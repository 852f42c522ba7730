"""Real faults of Paddle 3.3.1 that need only AVX2. Each folder of cases/causes is one cause."""

import pytest

from fuzzsvc.ir.pipelines import BY_NAME, DEFAULT_PIPELINES, PIR
from fuzzsvc.ops.validity import admit
from fuzzsvc.report import wording
from fuzzsvc.report.finding import shared_conditions
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import fault_of
from fuzzsvc.triage.locate import guilty_passes
from tests.benchmarks.grouping import check_all, score
from tests.fixtures.engine import CASES, Memory, case, case_json

FOLDERS = sorted(path.name for path in (CASES / "causes").iterdir())
# The kinds of site, the file of one of them, and the kinds of condition that may be stated.
EXPECTED = {
    "channel-shuffle-is-unchecked": ("pass", "shuffle_channel_detect_pass.cc", ""),
    "div-swaps-operands": ("kernel", "elementwise_kernel.cc", "trait"),
    "fused-squeeze-refuses-larger-axis": ("kernel", "fused_transpose_kernel.cc", "trait"),
    "fused-unsqueeze-misreads-axes": ("pass", "operator_unsqueeze_onednn_fuse_pass.cc", "unsorted"),
    "inplace-overwrites-needed-result": ("pass", "inplace_pass.cc", "shared-result"),
    "leaky-relu-slope-is-double": ("pass", "conv_activation_onednn_fuse_pass.cc", ""),
    "matmul-ignores-blocked-layout": ("kernel", "matmul_kernel.cc", ""),
    "prelu-misreads-reshaped-input": ("kernel", "prelu_kernel.cc", ""),
    "rank-one-transpose-skips-unsqueeze": (
        "pass",
        "operator_unsqueeze_onednn_fuse_pass.cc",
        "rank",
    ),
    "second-activation-replaces-first": ("pass", "fc_activation_fuse_pass.cc", ""),
    "thread-exit-breaks-cache": ("executor", ".cc", "predictors fresh-thread rerun"),
    "transpose-keeps-negative-axes": ("kernel", "transpose_kernel.cc", "negative"),
}


@pytest.fixture(scope="module")
def checked(released_sandbox):
    return check_all(released_sandbox, CASES / "causes", seed=0)


def diagnoses_of(checked, folder):
    memory, variants = checked
    return {key: memory.diagnoses[key] for key in variants[folder]}


@pytest.mark.thorough
def test_there_is_one_finding_for_each_cause(checked):
    assert sorted(EXPECTED) == FOLDERS
    assert score(*checked) == (len(FOLDERS), [], [])


@pytest.mark.thorough
@pytest.mark.parametrize("folder", FOLDERS)
def test_each_has_its_site_and_no_false_condition(checked, folder):
    kind, file, conditions = EXPECTED[folder]
    causes = [each.cause for each in diagnoses_of(checked, folder).values()]
    assert {each.site.kind for each in causes} == {kind}
    assert any(each.site.source.endswith(file) for each in causes)
    for each in causes:
        assert {one.kind for one in shared_conditions(each, causes)} == set(conditions.split())
        assert checked[0].sandbox.environment["paddle_commit"] in each.site.url
        assert len(wording.title(each, "error")) <= wording.TITLE_LENGTH


@pytest.mark.thorough
@pytest.mark.parametrize("folder", FOLDERS)
def test_one_workaround_cures_every_variant_on_a_pipeline(checked, folder):
    memory, diagnoses = checked[0], diagnoses_of(checked, folder)
    experiments = Experiments(memory.sandbox)
    for name in DEFAULT_PIPELINES:
        for each in (each for each in diagnoses.values() if name in each.pipelines):
            statement = memory.workaround(diagnoses, name).statement
            cured = BY_NAME[name].with_statement(statement)
            assert experiments.run(admit(each.program), cured).status == "right"


@pytest.mark.thorough
def test_sibling_passes_are_deleted_together_and_die_in_one_function(checked):
    diagnoses = diagnoses_of(checked, "leaky-relu-slope-is-double")
    assert checked[0].workaround(diagnoses, "pir").calls == (
        'config.delete_pass("conv_activation_onednn_fuse_pass")',
        'config.delete_pass("conv_concat_activation_onednn_fuse_pass")',
        'config.delete_pass("matmul_activation_fuse_pass")',
    )
    for each in diagnoses.values():
        assert each.cause.site.function == "pir::FloatAttribute::data"
        assert each.evidence[0].output.startswith("#0  pir::FloatAttribute::data")


@pytest.mark.thorough
def test_passes_that_prepare_the_ground_are_named_too(checked):
    diagnosis, *_ = diagnoses_of(checked, "second-activation-replaces-first").values()
    assert "matmul_add_act_fuse_pass" in diagnosis.evidence[-1].alternative_passes


def test_a_pass_that_only_exposes_a_kernel_is_not_blamed(released_sandbox):
    memory = Memory(released_sandbox)
    memory.check(case("5-conv2d-affinechannel-matmulv2"), pipelines=["legacy"])
    (diagnosis,) = memory.diagnoses.values()
    assert (diagnosis.cause.site.name, diagnosis.blame.passes) == ("matmul", [])


def test_a_pass_is_not_blamed_because_the_program_fails_sooner_without_it(released_sandbox):
    """Constant folding needs the elimination of dead code after it."""
    folded = {"type": "reshape2", "inputs": {"X": ["w"]}, "outputs": {"Out": ["folded"]}}
    document = case_json("interpolate")
    document["ops"].append(folded | {"attrs": {"shape": [1, 2]}})
    document |= {"weights": {"w": {"shape": [2]}}, "outputs": [*document["outputs"], "folded"]}
    program, experiments = admit(document), Experiments(released_sandbox)
    assert guilty_passes(fault_of(experiments, PIR, experiments.run(program, PIR)), program) == ()


def test_a_pass_that_has_spoilt_enough_ops_is_recognised_with_another(
    released_sandbox, monkeypatch
):
    monkeypatch.setattr("fuzzsvc.triage.known.recognise.AMPLE_VARIANTS", 1)
    memory = Memory(released_sandbox)
    memory.check(case("1-add-silu"), pipelines=["pir"])
    result = memory.check(case("4-relu-relu-dropout"), pipelines=["pir"])
    assert (result.variants, len(memory.diagnoses)) == ({1}, 1)


def test_a_lowered_graph_names_each_kernel_by_its_op(released_sandbox):
    graph = released_sandbox.graph(case("1-add-silu"), PIR, "inplace_pass", before=True)
    assert "onednn_op.add" in [op["type"] for op in graph["ops"]]


def test_the_plain_kernel_is_blamed_if_numpy_sides_with_onednn(released_sandbox):
    memory = Memory(released_sandbox)
    memory.check(case("average-pool-same-padding"))
    (diagnosis,) = memory.diagnoses.values()
    assert (diagnosis.pipelines, diagnosis.blame.onednn_innocent) == (["reference"], True)
    assert diagnosis.cause.site.source == "paddle/phi/kernels/cpu/pool_kernel.cc"


def test_with_no_third_opinion_the_two_sides_only_differ(released_sandbox, monkeypatch):
    monkeypatch.setattr("fuzzsvc.oracles.reference_run.evaluate", lambda program: None)
    memory = Memory(released_sandbox)
    memory.check(case("average-pool-same-padding"))
    (diagnosis,) = memory.diagnoses.values()
    assert diagnosis.title.startswith("pool2d differs with oneDNN on and off")
    assert diagnosis.evidence[0].summary.startswith("They differ")


def test_the_translator_is_a_site(released_sandbox):
    memory = Memory(released_sandbox)
    memory.check(case("translator-drops-reduce-all"))
    assert [each.cause.site.kind for each in memory.diagnoses.values()] == ["translator"]
