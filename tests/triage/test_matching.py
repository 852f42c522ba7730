from fuzzsvc.ops.validity import admit
from fuzzsvc.search.knowledge import KnownCause
from fuzzsvc.triage import forms
from fuzzsvc.triage.cause import Cause, Culprit, TriggerOp
from fuzzsvc.triage.conditions import CHANNELS_LAST, EMPTY, SHARED_OPERAND
from fuzzsvc.triage.matching import KnownCauses
from fuzzsvc.triage.reduction import Reducer
from tests.fixtures.engine import Memory, case_json, cause, chain

POOL = ("pool2d", {"pooling_type": "max", "ksize": [1, 1], "data_format": "NHWC"})


def knowing(*causes):
    """As variants of one finding."""
    known = KnownCauses()
    for number, each in enumerate(causes, start=1):
        known.learn(number, 1, each)
    return known


def places(known, program):
    return {indices for _, indices in known.matches(program)}


def side_by_side(*conditions):
    ops = [TriggerOp(types=["pool2d"], conditions=conditions), TriggerOp(types=["tanh"])]
    return Cause(ops=ops, culprits={"legacy": Culprit()})


def test_a_trigger_needs_its_types_conditions_and_wiring():
    known = knowing(cause(("tanh", EMPTY), "relu"))
    assert places(known, chain([0], "abs", "tanh", "relu")) == {(1, 2)}
    assert not places(known, chain([2], "tanh", "relu"))
    assert not places(known, chain([0], "relu", "tanh"))
    assert not places(known, chain([0], "tanh", "abs", "relu"))


def test_an_oddity_that_many_ops_have_shown_is_suspected_on_any():
    variants = [cause((each, EMPTY), "relu") for each in ("tanh", "abs", "exp", "sqrt")]
    program = chain([0], "sigmoid", "square")
    assert not places(knowing(*variants[:3]), program)
    assert places(knowing(*variants), program) == {(0, 1)}
    assert not places(knowing(*variants), chain([2], "sigmoid", "square"))


def test_a_stretched_trigger_takes_any_op_in_between():
    trigger, program = cause("tanh", "relu"), chain([2], "exp", "tanh", "abs", "relu", "exp")
    known = knowing(trigger)
    known.add_form(1, forms.stretched(trigger, program, [1, 3]))
    assert places(known, chain([2], "tanh", "softmax", "relu")) == {(0, 1, 2)}
    assert forms.stretched(trigger, chain([2], "tanh", "relu", "abs"), [0, 1]) is None


def test_only_an_op_that_spoils_strangers_is_contagious():
    program = chain([1, 2, 2, 3], POOL)
    assert knowing(side_by_side(CHANNELS_LAST)).is_contagious(program)
    assert not knowing(cause(("pool2d", CHANNELS_LAST), "tanh")).is_contagious(program)
    # These two ops are no strangers: they read one tensor.
    sharing = side_by_side(SHARED_OPERAND)
    sharing.ops[1].conditions = [CHANNELS_LAST]
    assert not knowing(sharing).is_contagious(program)


def test_a_form_for_any_op_does_not_swallow_the_fault_of_one_kernel(faulty_sandbox):
    memory, oddity = Memory(faulty_sandbox), "the inner dimension is 1"
    memory.diagnoses[1] = None
    for number, op_type in enumerate(("mul", "fc", "bmm", "addmm"), start=1):
        memory.variants.append(KnownCause(number, 1, cause((op_type, oddity), "tanh")))
    product = case_json("matmul-inner-one-trans-y")
    product["ops"].append({"type": "tanh", "inputs": {"X": ["out"]}, "outputs": {"Out": ["end"]}})
    assert memory.check(admit(product | {"outputs": ["end"]}), pipelines=("legacy",)).findings == {
        2
    }


def test_a_trigger_with_ops_in_between_is_reduced_only_once(faulty_sandbox, monkeypatch):
    def convolution_then_product(*between):
        program = case_json("nhwc-conv-then-matmul")
        program["ops"][0]["attrs"]["data_format"] = "NCHW"
        program["inputs"] = {"x": {"shape": [1, 4, 3, 5]}, "y": {"shape": [5, 2]}}
        for op_type in between:
            program["ops"][0]["outputs"]["Output"] = ["s"]
            op = {"type": op_type, "inputs": {"X": ["s"]}, "outputs": {"Out": ["t"]}}
            program["ops"].insert(1, op)
        return admit(program)

    memory, reductions, reduce_ops = Memory(faulty_sandbox), [], Reducer.reduce_ops
    memory.check(convolution_then_product(), pipelines=("legacy",))
    monkeypatch.setattr(Reducer, "reduce_ops", lambda self: reductions.append(reduce_ops(self)))
    longer = map(convolution_then_product, ("tanh", "abs", "sigmoid"))
    result = memory.check(*longer, pipelines=("legacy",))
    assert (result.findings, result.tally["counts", "failed"], len(reductions)) == ({1}, 3, 1)
