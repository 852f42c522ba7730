"""Triage and search against a known truth: faults that are planted in the stand-in."""

from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES, LEGACY
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from fuzzsvc.transform.edits import leaves_of
from fuzzsvc.triage import locate
from fuzzsvc.triage.analysis import analyse
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import confirm, fault_of
from fuzzsvc.triage.reduce import Reducer
from tests.fixtures.engine import Memory, chain
from tests.standin.examples import buried, examples
from tests.standin.faults import FAULTS
from tests.standin.planting import Planted, garbage
from tests.standin.sandbox import StandIn
from tests.standin.scoring import findings_of, flaws


def planted(*names, seed=0):
    return Memory(StandIn([FAULTS[name] for name in names], seed))


def shortfalls(memory):
    found = flaws(findings_of(memory), memory.sandbox.faults)
    return {flaw: names for flaw, names in found.items() if names}


def test_reduction_reaches_the_known_minimum():
    memory = planted("fused-gelu-is-exact")
    gelu, scale = ("gelu", {"approximate": True}), ("scale", {"scale": 2.0})
    memory.check(chain([3, 5, 17, 4], "tanh", scale, ("softplus", {"beta": 2.0}), gelu, "sin"))
    small = from_json(memory.diagnoses[1].program)
    assert [op.type for op in small.ops] == ["softplus", "gelu"]
    assert small.ops[0].attrs.get("beta", 1.0) == 1.0
    assert [sorted(each.shape) for each in leaves_of(small).values()] == [[2, 3]]


def test_an_accident_of_the_minimal_program_is_refuted():
    # Without its strides, the program's result has an even width. Any odd width fails.
    odd = Planted("odd-width", "pooling", "pool2d", lambda op: op.result.shape[3] % 2, garbage)
    memory = Memory(StandIn([odd]))
    memory.check(
        chain([2, 2, 7, 7], ("pool2d", {"pooling_type": "max", "ksize": [2, 2], "strides": [2, 2]}))
    )
    cause = memory.diagnoses[1].cause
    assert "strides" in [each.subject for each in cause.accidents]
    assert not cause.conditions
    assert 0 < cause.failed < cause.tried


def test_an_attribute_is_tested_while_its_op_has_something_else_to_do():
    memory = planted("fused-scale-drops-bias")
    memory.check(next(examples(FAULTS["fused-scale-drops-bias"])))
    assert not shortfalls(memory)


def test_a_fault_that_comes_and_goes_is_diagnosed():
    memory = planted("softmax-unit-axis")
    memory.check(*[chain([4, 3, 1], "tanh", "softmax")] * 4)
    assert not shortfalls(memory)
    assert any(each.reproductions < each.attempts for each in memory.diagnoses.values())


def test_another_oracle_plugs_in():
    def has_no_fused_kernel(reference, pipeline, run):
        outcome = run()
        fused = "fused_softplus" in outcome.kernels
        return Verdict("wrong", outcome, "error") if fused else Verdict("right", outcome)

    program, experiments = chain([4, 9], "sin", "softplus", "tanh", "exp"), Experiments(StandIn())
    verdict = experiments.run(program, LEGACY, has_no_fused_kernel)
    fault = replace(fault_of(experiments, LEGACY, verdict), oracle=has_no_fused_kernel)
    fault = replace(fault, passes=locate.guilty_passes(fault, program))
    small = Reducer(fault, program.with_data(), seconds=60).reduce_ops()
    cause = analyse(confirm(fault, small, 1), small).cause
    assert [op.type for op in small.ops] == ["softplus", "tanh"]
    assert cause.culprits["legacy"].site.name == "softplus_activation_onednn_fuse_pass"


def test_a_second_cause_is_found_behind_the_first():
    memory = planted("log-softmax-high-rank", "reduce-kept-negative-axis")
    reduction = "reduce_sum", {"dim": [-1], "keep_dim": True}
    memory.check(chain([2, 3, 2, 3, 4], "log_softmax", reduction))
    assert not shortfalls(memory)


@pytest.mark.parametrize("name", ["stack-negative-axis", "log-softmax-high-rank"])
def test_recognition_takes_few_runs(name):
    memory = planted(name)
    first, *later = islice(examples(FAULTS[name]), 6)
    memory.check(first, pipelines=("legacy",))
    diagnosing = memory.sandbox.runs
    for program in later:
        before, hidden = memory.sandbox.runs, buried(program, memory.sandbox.faults)
        result = memory.check(hidden, pipelines=("legacy",))
        assert result.of(events.Recognised)
        assert memory.sandbox.runs - before <= min(30, diagnosing / 2)
    assert len(memory.diagnoses) == 1


def test_a_short_search_finds_what_is_planted():
    memory = planted("stack-negative-axis", "scale-as-tensor", "conv-leaky-relu-load-crash")
    targets = tuple(each.target for each in memory.sandbox.faults)
    result = memory.fuzz(Plan(targets=targets, max_programs=600, seed=1))
    assert not shortfalls(memory)
    assert not result.of(events.Unconfirmed)


def test_faults_of_every_kind_buried_among_other_ops():
    """Every third. `tests.benchmarks.planted` has all fifty."""
    faults = list(FAULTS.values())[::3]
    memory = Memory(StandIn(faults))
    for fault in Random(1).sample(faults, len(faults)):
        program = buried(next(examples(fault, faults)), faults)
        copies = 1 if fault.chance == 1 else 5  # One that comes and goes may slip through once.
        memory.check(*[program] * copies, pipelines=DEFAULT_PIPELINES)
    findings = findings_of(memory)
    found = flaws(findings, faults)
    assert len(found["missed"]) <= 1
    assert len(findings) <= 1.1 * (len(faults) - len(found["missed"]))
    assert found["joined"] == found["false"] == []
