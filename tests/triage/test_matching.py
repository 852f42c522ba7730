from fuzzsvc.ops.validity import admit
from fuzzsvc.triage.known.matching import KnownCauses
from fuzzsvc.triage.records.conditions import Condition, conditions_of
from tests.fixtures.engine import case_json, cause, chain

POOL = ("pool2d", {"pooling_type": "max", "ksize": [1, 1], "data_format": "NHWC"})


def knowing(*causes):
    known = KnownCauses()
    for number, each in enumerate(causes, start=1):
        known.learn(number, each)
    return known


def places(known, program):
    return {match.indices for match in known.matches(program)}


def test_a_trigger_needs_its_types_conditions_and_wiring():
    known = knowing(cause(("tanh", "empty"), "relu"))
    assert places(known, chain([0], "abs", "tanh", "relu")) == {(1, 2)}
    assert not places(known, chain([2], "tanh", "relu"))
    assert not places(known, chain([0], "relu", "tanh"))
    assert not places(known, chain([0], "tanh", "abs", "relu"))


def test_once_a_sibling_has_failed_too_the_whole_family_is_suspected():
    program = chain([0], "sigmoid")
    assert not places(knowing(cause(("tanh", "empty"))), program)
    assert places(knowing(cause(("tanh abs", "empty"))), program) == {(0,)}
    assert not places(knowing(cause(("tanh abs", "empty"))), chain([0], "softmax"))


def test_only_what_spoils_unconnected_ops_is_contagious():
    program, trigger = chain([1, 2, 2, 3], POOL), [("pool2d", "channels-last"), "tanh"]
    assert knowing(cause(*trigger, spreads=True)).is_contagious(program)
    assert not knowing(cause(*trigger)).is_contagious(program)


def test_a_result_that_is_computed_twice_counts_as_shared():
    program = case_json("4-relu-relu-dropout")
    assert Condition(0, "shared-result") in conditions_of(admit(program))
    program["ops"][1]["type"] = "tanh"
    assert Condition(0, "shared-result") not in conditions_of(admit(program))


def test_the_trigger_of_a_pass_is_found_across_ops_that_passes_fold_away():
    program = chain([2], "tanh", "scale", "scale", "relu")
    [match] = knowing(cause("tanh", "relu", passes=["fusion"])).matches(program)
    assert (match.indices, match.between) == ((0, 3), (1, 2))
    assert not places(knowing(cause("tanh", "relu")), program)
    assert not places(
        knowing(cause("tanh", "relu", passes=["fusion"])), chain([2], "tanh", "abs", "relu")
    )
