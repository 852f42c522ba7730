"""The stand-in itself: what is measured on it is worth no more than these."""

import inspect
from dataclasses import replace
from itertools import islice

import pytest

from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.runner.sandbox import Sandbox
from tests.fixtures.engine import Memory, chain
from tests.standin import passes
from tests.standin.examples import default_targets, drawn, examples
from tests.standin.faults import FAULTS
from tests.standin.sandbox import StandIn
from tests.standin.scoring import findings_of, flaws

SOFTPLUS_GELU = chain([2, 3], "softplus", ("gelu", {"approximate": True}))


def status(sandbox, program, pipeline):
    return ReferenceRun(program, sandbox).judge(sandbox.run(program, pipeline)).status


def test_it_has_all_that_the_sandbox_offers():
    offered = {name for name, _ in inspect.getmembers(Sandbox) if not name.startswith("_")}
    assert offered - set(dir(StandIn())) == {"run_saved"}  # It loads no user's model.


def test_without_faults_every_target_is_right():
    sandbox, fired = StandIn(), set()
    for target in default_targets():
        for program in islice(drawn(target), 8):
            assert [status(sandbox, program, each) for each in (LEGACY, PIR)] == ["right"] * 2
            fired.update(sandbox.run(program, LEGACY).passes)
    assert len(fired) > len(passes.PASSES) / 2


@pytest.mark.parametrize("pipeline", [LEGACY, PIR], ids=["legacy", "pir"])
def test_a_pass_shows_in_the_log_and_can_be_deleted(pipeline):
    sandbox = StandIn([FAULTS["fused-gelu-is-exact"]])
    outcome = sandbox.run(SOFTPLUS_GELU, pipeline)
    (name,) = outcome.passes
    assert outcome.kernels == ["fused_softplus"]
    assert status(sandbox, SOFTPLUS_GELU, pipeline) == "wrong"
    assert sandbox.faults_in(SOFTPLUS_GELU, pipeline) == {"fused-gelu-is-exact"}
    graphs = [sandbox.graph(SOFTPLUS_GELU, pipeline, name, before) for before in (True, False)]
    assert [len(each["ops"]) for each in graphs] == [2, 1]
    stated = pipeline.with_statement(f'config.delete_pass("{name}")')
    for cured in (pipeline.without([name]), stated, pipeline.without_onednn(), REFERENCE):
        assert status(sandbox, SOFTPLUS_GELU, cured) == "right"
        assert not sandbox.faults_in(SOFTPLUS_GELU, cured)


def test_a_script_fails_only_while_its_fault_is_planted():
    memory = Memory(StandIn([FAULTS["fused-gelu-is-exact"]]))
    memory.check(SOFTPLUS_GELU)
    script = memory.diagnoses[1].script
    assert memory.sandbox.run_script(script, 1)[0] == 1
    assert StandIn().run_script(script, 1) == (0, "")


def test_the_score_notices_each_flaw():
    faults = [FAULTS[name] for name in ("sub-axis", "conv3d-dilations", "concat-empty")]
    memory = Memory(StandIn(faults))
    memory.check(*(next(examples(each)) for each in faults[:2]))
    found = {flaw: names for flaw, names in flaws(findings_of(memory), faults).items() if names}
    assert found == {"missed": ["concat-empty"]}

    memory.sandbox = StandIn([replace(faults[0], needs=("empty",), kernels="relu")])
    found = flaws(findings_of(memory), faults)
    assert found["wrong trigger"] == found["wrong site"] == ["sub-axis"]
    assert len(found["false"]) == 1

    memory.sandbox = StandIn(faults)
    memory.groups = lambda: [{1, 2}, {1}, {2}]
    found = flaws(findings_of(memory), faults)
    assert found["joined"] == ["conv3d-dilations + sub-axis"]
    assert found["split"] == ["conv3d-dilations", "sub-axis"]
