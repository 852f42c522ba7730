"""What programs do with their predictors: in JSON, in the sandbox, in scripts and in triage."""

from dataclasses import replace
from itertools import cycle
from unittest.mock import Mock

import numpy as np
import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import whole_life
from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE
from fuzzsvc.ir.program import Call, Load, Release
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.validity import admit
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.report.reproduction.scripts import Claim, layer_script, legacy_script
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.transform.life_cycle import other_views
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import confirm, fault_of
from fuzzsvc.triage.records.conditions import PROGRAM, Condition, conditions_of
from fuzzsvc.triage.removal import without
from tests.fixtures.engine import Memory, case, chain


def load(name, **fields):
    return {"type": "load", "predictor": name, **fields}


def call(*names, **fields):
    return {"type": "call", "predictors": list(names), **fields}


def convolution(shape, filters, **attrs):
    slots = {"inputs": {"Input": ["x"], "Filter": ["w"]}, "outputs": {"Output": ["y"]}}
    return {
        "ops": [{"type": "conv2d", **slots, "attrs": attrs}],
        "inputs": {"x": {"shape": shape}},
        "weights": {"w": {"shape": filters}},
        "outputs": ["y"],
    }


FIRST = convolution([1, 8, 6, 7], [16, 8, 1, 1])
LAST = convolution([1, 6, 7, 8], [8, 8, 1, 1], data_format="NHWC", strides=[2, 2])
ODD_NAME = "a'); import os #"
CLONE, SHRINK = {"type": "clone", "predictor": "b", "of": "a"}, {"type": "shrink", "predictor": "a"}
BUSY_STEPS = [
    load("a"),
    call("a", run=1),
    CLONE,
    load(ODD_NAME, program=1),
    call("a", "b", thread="concurrent"),
    call(ODD_NAME),
    SHRINK,
    {"type": "release", "predictor": "a"},
    call("b", run=1, thread="fresh"),
]


@pytest.fixture(scope="module")
def busy():
    return chain(
        [2, 3],
        "sin",
        runs=[{}, {"inputs": {"t0": {"seed": 1}}}],
        settings={"shared_inputs": True, "optimization_level": 3},
        steps=BUSY_STEPS,
        others=[to_json(chain([4], "tanh"))],
    )


def test_steps_keep_their_json(busy):
    assert to_json(busy)["steps"] == BUSY_STEPS
    assert to_json(admit(to_json(busy))) == to_json(busy)


def test_runs_predictors_and_earlier_are_shorthand_for_steps():
    program = admit(FIRST | {"predictors": 2, "runs": [{}, {"thread": "fresh"}], "earlier": [LAST]})
    first, *own = ("predictor1", "predictor2", "predictor3")
    assert whole_life(program) == [
        *(Load(first, 1), Call((first,)), Release(first)),
        *(*map(Load, own), Call(tuple(own)), Call(tuple(own), 1, "fresh")),
    ]


@pytest.mark.parametrize("pipeline", [LEGACY, PIR], ids=lambda each: each.name)
def test_each_call_answers_its_run_and_other_models_stay_out(sandbox, busy, pipeline):
    right, outcome = sandbox.run(busy, REFERENCE).calls, sandbox.run(busy, pipeline)
    assert outcome.runs == [1, 0, 0, 1]
    np.testing.assert_allclose(outcome.calls, [right[run] for run in outcome.runs], rtol=1e-6)
    assert {each.name for each in outcome.executed if not each.moves_data} == {"sin"}


def test_both_kinds_of_script_take_the_same_steps(sandbox, busy):
    claim = Claim("a title", "3", [[1e-5]] * 2, None, 1)
    for script in (layer_script(busy, PIR, claim), legacy_script(busy, [LEGACY], claim)):
        for step in (".clone()", "at_once(lambda", "share_external", "try_shrink", "del predictor"):
            assert step in script
        assert ODD_NAME not in script
        assert sandbox.run_script(script, 60)[0] == 0


@pytest.mark.parametrize(
    "kind", ["other-model", "concurrent", "clone", "release", "shrink", "shared-inputs"]
)
def test_each_step_can_be_taken_away_alone(busy, kind):
    lost = conditions_of(busy).keys() - conditions_of(next(without(busy, Condition(PROGRAM, kind))))
    assert [each.kind for each in lost] == [kind]


@pytest.mark.parametrize(
    ("statuses", "confirmed"), [(["wrong"], True), (["wrong"] * 5 + ["right"], False)]
)
def test_a_race_is_confirmed_only_if_it_always_shows(busy, statuses, confirmed):
    experiments = Mock()
    experiments.run.side_effect = (Verdict(each, Outcome()) for each in cycle(statuses))
    fault = fault_of(experiments, PIR, Verdict("wrong", Outcome()))
    assert bool(confirm(fault, busy, 1)) == confirmed
    assert confirm(fault, replace(busy, steps=(), others=()), 3)


def test_another_model_and_a_reloaded_one_meet_paddles_faults(released_sandbox):
    spoilt = released_sandbox.run(case("nhwc-model-then-nchw-model"), PIR)
    assert spoilt.calls[0][0].shape == (1, 6, 7, 16)  # Not (1, 16, 6, 7).
    reloaded = released_sandbox.run(case("reload-optimised-model"), PIR)
    assert reloaded.failed_loading
    assert "Unknown id onednn_op" in reloaded.error


def test_a_crash_in_another_model_is_not_this_ones_fault(released_sandbox):
    steps = [load("a"), load("c", program=1), call("c"), call("a")]
    crashing = case("concat-of-empty-tensors")
    program = admit(FIRST | {"steps": steps, "others": [to_json(crashing)]})
    experiments = Experiments(released_sandbox)
    assert not experiments.run(program, PIR).judged
    (view,) = other_views(program)
    assert view.ops is program.others[0].ops
    assert view.others[0].ops is program.ops
    assert experiments.run(view, PIR).symptom == "crash"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("steps", "others", "kind", "reach"),
    [
        (
            [load("a"), load("c", program=1), call("c"), SHRINK, call("a")],
            [LAST],
            "other-channels-last",
            "default",
        ),
        ([load("a", optimized=True), SHRINK, call("a")], [], "optimized-model", "opt-in"),
    ],
)
def test_a_real_fault_states_only_the_step_that_it_needs(
    released_sandbox, steps, others, kind, reach
):
    memory = Memory(released_sandbox)
    memory.check(admit(FIRST | {"steps": steps, "others": others}), pipelines=("pir",))
    (diagnosis,) = memory.diagnoses.values()
    assert [each.kind for each in diagnosis.cause.conditions] == [kind]
    assert (diagnosis.reach, diagnosis.cause.site.kind) == (reach, "executor")
    assert "try_shrink_memory" not in diagnosis.script


@pytest.mark.parametrize(
    ("steps", "fields", "words"),
    [
        ([call("a")], {}, "step 0: no predictor named 'a' is alive"),
        ([load("a"), {"type": "release", "predictor": "a"}, CLONE], {}, "step 2: no predictor"),
        ([load("a"), load("a")], {}, "the name 'a' is taken"),
        ([load("a", program=1)], {}, "there is no program 1"),
        ([load("a"), call("a", run=-1)], {}, "has no run -1"),
        ([load("a"), call("a", "a")], {}, "names a predictor twice"),
        ([load("a"), call("a", thread="concurrent")], {}, "there is only one"),
        ([load("a"), load("b", program=1), call("a", "b")], {"others": [LAST]}, "of one program"),
        ([load("a")], {}, "no step calls run 0"),
        ([load("a"), call("a")], {"predictors": 2}, "take the place of `predictors`"),
        ([load(str(n)) for n in range(9)], {}, "may make 8 predictors"),
        ([SHRINK] * 129, {}, "at most 128"),
        ([{"type": "sleep"}], {}, "steps.0: .*'sleep'"),
        ([load("a", run=0)], {}, r"steps\.0\.run: Extra"),
        ([], {"others": [LAST]}, "none loads program 1"),
        ([], {"others": [LAST | {"outputs": ["z"]}]}, "program 1, outputs"),
        ([load("a", program=1)], {"others": [LAST | {"precision": "bf16"}]}, "settings of the"),
        (
            [],
            {
                "settings": {"shared_inputs": True},
                "inputs": {"x": {"shape": [1, 8, 6, 7], "lod": [[0, 1]]}},
            },
            "cannot be shared",
        ),
    ],
)
def test_a_refusal_names_the_cause(steps, fields, words):
    with pytest.raises(InvalidProgram, match=words):
        admit(FIRST | {"steps": steps} | fields)
