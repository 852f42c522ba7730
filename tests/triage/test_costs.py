"""Slowdowns and memory growth, from screen to retest. No test here depends on a clock."""

from dataclasses import replace
from itertools import islice

import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ops.validity import admit
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.report import exports
from fuzzsvc.report.retest import retest
from fuzzsvc.runner.workload import is_series
from fuzzsvc.search import events
from fuzzsvc.search.costs import CostScreen
from fuzzsvc.search.screen.screening import Member
from fuzzsvc.search.tally import Tally
from fuzzsvc.search.targets import load_targets
from fuzzsvc.transform.workloads import largest_tensor
from fuzzsvc.triage import group
from fuzzsvc.triage.known.matching import KnownCauses
from tests.fixtures.engine import Memory, chain
from tests.standin.costs import CostlyStandIn, PlantedCost

MANY = [{}] * 8
SHAPE = [4, 32, 40]
NEW_SHAPES = PlantedCost(lambda program, _: is_series(program), factor=9)
SLOW_SOFTMAX = PlantedCost(
    lambda program, _: any(
        op.type == "softmax" and op.attrs.get("axis") == 1 for op in program.ops
    ),
    factor=9,
)


def lengthening(*ops):
    runs = [{"inputs": {"t0": {"shape": [4, 32, 40 + more]}}} for more in range(8)]
    return chain([4, 32, -1], *ops, runs=runs)


def checked(sandbox, *programs):
    memory = Memory(sandbox)
    return memory.check(*programs, pipelines=("pir",)), list(memory.diagnoses.values())


@pytest.fixture(scope="module")
def slow_softmax():
    program = lengthening("relu", ("softmax", {"axis": 1}), "tanh")
    _, (diagnosis,) = checked(CostlyStandIn(SLOW_SOFTMAX), program)
    return diagnosis


def test_a_slow_op_is_cut_out_located_and_explained(slow_softmax):
    assert slow_softmax.title == "softmax is much slower with oneDNN when axis is not the default"
    assert (slow_softmax.symptoms, slow_softmax.reach) == (["slow"], "default")
    assert (slow_softmax.cause.site.kind, slow_softmax.cause.site.name) == ("kernel", "softmax")
    assert "9.0 times as long" in exports.issue_markdown(slow_softmax)
    assert slow_softmax.evidence[0].workaround == 'config.delete_pass("onednn_placement_pass")'


def test_check_sees_its_program_again_and_nothing_is_steered_round_it(slow_softmax):
    program, known = from_json(slow_softmax.program), KnownCauses()
    _, (again,) = checked(CostlyStandIn(SLOW_SOFTMAX), program)
    assert group.same_variant(slow_softmax.cause, again.cause)
    known.learn(1, slow_softmax.cause)
    assert not list(known.matches(program))


@pytest.mark.parametrize(("factor", "result"), [(9, "fails"), (2.5, "fails"), (1.5, "passes")])
def test_a_retest_passes_once_it_is_clearly_gone(slow_softmax, factor, result):
    (replay,) = retest(slow_softmax, CostlyStandIn(SLOW_SOFTMAX._replace(factor=factor)))
    assert (replay.pipeline, replay.result) == ("pir", result)


def test_another_cpu_cannot_call_it_fixed(slow_softmax):
    sandbox = CostlyStandIn()
    sandbox.environment = sandbox.environment | {"instruction_set": "AVX2"}
    assert [each.result for each in retest(slow_softmax, sandbox)] == ["unavailable"]


def test_new_shapes_are_one_cause_in_any_kernel_and_apart_from_a_slow_one():
    ops = "relu", "tanh", "relu", ("softmax", {"axis": 1})
    result, diagnoses = checked(CostlyStandIn(NEW_SHAPES, SLOW_SOFTMAX), *map(lengthening, ops))
    assert result.memory.groups() == [{1, 2}, {3}]
    assert diagnoses[0].trigger == ["every call has a new shape"]
    assert [each.variant_id for each in result.of(events.Recognised)] == [1]
    assert (result.tally["counts", "failed"], result.tally["counts", "untriaged"]) == (4, 0)


@pytest.mark.parametrize("on_one_shape", [2.5, 3.1, 4])
def test_new_shapes_are_blamed_unless_an_op_is_slow_without_them(on_one_shape):
    """Only its first shape is too small to show that."""
    large = PlantedCost(lambda program, _: largest_tensor(program) > 5_120, on_one_shape)
    sandbox = CostlyStandIn(large, NEW_SHAPES._replace(factor=4))
    _, (diagnosis,) = checked(sandbox, lengthening("relu"))
    assert ("every call has a new shape" in diagnosis.trigger) == (on_one_shape < 3)


def test_a_reduction_does_not_slide_into_a_lesser_slowdown():
    lesser = PlantedCost(lambda *_: True, factor=3.2)
    program = chain(SHAPE, ("softmax", {"axis": 1}), "relu", runs=MANY)
    _, (diagnosis,) = checked(CostlyStandIn(SLOW_SOFTMAX, lesser), program)
    assert "9.0 times" in diagnosis.evidence[0].summary


def test_a_pass_is_blamed_if_deleting_it_cures():
    fused = PlantedCost(lambda _, ran: any("fuse" in name for name in ran.passes), factor=9)
    program = chain(SHAPE, "softplus", "relu", runs=MANY)
    _, (diagnosis,) = checked(CostlyStandIn(fused), program)
    assert diagnosis.cause.site.kind == "pass"
    assert diagnosis.evidence[0].workaround == f'config.delete_pass("{diagnosis.cause.site.name}")'


def test_what_fails_to_show_once_is_no_finding():
    sandbox = CostlyStandIn(PlantedCost(lambda *_: sandbox.measurements < 5, factor=9))
    result, diagnoses = checked(sandbox, chain(SHAPE, "relu", runs=MANY))
    assert sandbox.measurements > 5 and not diagnoses and result.of(events.Unconfirmed)
    assert (result.tally["counts", "failed"], result.tally["counts", "untriaged"]) == (0, 0)


def test_few_runs_or_small_tensors_are_not_timed():
    everything = PlantedCost(lambda *_: True, factor=9)
    programs = chain(SHAPE, "relu"), chain([4, 4], "relu", runs=MANY)
    assert not checked(CostlyStandIn(everything), *programs)[1]


def test_the_screen_finds_each_kind_in_generated_programs_and_keeps_to_its_share():
    leak = PlantedCost(lambda program, _: is_series(program), leak=2_000)
    known = KnownCauses()
    screen = CostScreen(CostlyStandIn(NEW_SHAPES, leak), lambda: known, Tally(), 0, lambda: False)
    (target,) = load_targets((), ()).select(("softmax",), (), ())
    programs = (each.program for each in target.cases(0) if isinstance(each, Case))
    for _ in range(24):
        right = {PIR: Verdict("right")}
        screen.offer(
            [Member(each, "softmax", [PIR], verdicts=right) for each in islice(programs, 4)]
        )
        for event in screen.measure_next():
            if isinstance(event, events.Diagnosed):
                known.learn(len(known.causes) + 1, event.diagnosis.cause)
    found = sorted(known.causes[min(each)].cost for each in group.groups(known.profiles))
    assert found == ["memory-growth", "slow"]
    assert screen.is_due(3_600, 60) and not screen.is_due(30, 60) and not screen.is_due(3_600, 5)


def test_paddle_keeps_memory_for_each_shape_only_without_a_cache_capacity(released_sandbox):
    bounded = admit(
        {
            "ops": [
                {"type": "conv2d", "inputs": {"Input": ["x"], "Filter": ["w"]}}
                | {"outputs": {"Output": ["y"]}}
            ],
            "inputs": {"x": {"shape": [1, 8, 2, -1]}},
            "weights": {"w": {"shape": [8, 8, 1, 1]}},
            "outputs": ["y"],
            "runs": [{"inputs": {"x": {"shape": [1, 8, 2, 40 + n]}}} for n in range(8)],
        }
    )
    unbounded = replace(bounded, settings=replace(bounded.settings, cache_capacity=0))
    result, (diagnosis,) = checked(released_sandbox, bounded, unbounded)
    assert result.of(events.Diagnosed)[0].occurrence.target == "program 1"
    assert (diagnosis.symptoms, diagnosis.reach) == (["memory-growth"], "opt-in")
    workaround = diagnosis.evidence[0].workaround
    assert workaround == "config.set_onednn_cache_capacity(10)"
    cured = diagnosis.script.replace("config.set_mkldnn_cache_capacity(0)", workaround)
    assert released_sandbox.run_script(cured, 60)[0] == 0
