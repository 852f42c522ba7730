"""Faults of Paddle 3.3.1 that need a block, and those that only happen to stand in one."""

import pytest

from fuzzsvc.ops.validity import admit
from tests.fixtures.blocks import choice, loop, op
from tests.fixtures.engine import Memory, case, case_json

CONVOLUTION = {
    "type": "conv2d",
    "inputs": {"Input": ["x"], "Filter": ["w"]},
    "outputs": {"Output": ["t"]},
}
TRUE = {"shape": [], "dtype": "bool", "data": True}


def check(memory, program):
    return memory.check(program, pipelines=("pir",))


def test_a_convolution_that_is_fed_back_is_blamed_for_that_alone(released_sandbox):
    memory = Memory(released_sandbox)
    memory.check(case("loop-conv-twice"))
    (diagnosis,) = memory.diagnoses.values()
    assert diagnosis.title == (
        "conv2d gives wrong values when it is in a loop that feeds its result back"
    )
    assert [each.kind for each in diagnosis.cause.conditions] == ["carried"]
    assert diagnosis.cause.site.source.endswith("onednn/conv_kernel.cc")
    assert (diagnosis.reach, diagnosis.pipelines) == ("default", ["pir"])
    assert "while i1 < 2:" in diagnosis.layer
    assert released_sandbox.run_script(diagnosis.script, 40)[0] == 1


def test_an_op_that_only_passes_on_what_is_fed_back_is_not_blamed(released_sandbox):
    adding = {
        "type": "elementwise_add",
        "inputs": {"X": ["x"], "Y": ["b"]},
        "outputs": {"Out": ["s"]},
    }
    padded = CONVOLUTION | {
        "inputs": {"Input": ["s"], "Filter": ["w"]},
        "attrs": {"paddings": [1, 1]},
    }
    content = {
        "ops": [loop(2, {"x": "t"}, adding, padded)],
        "inputs": {"x": {"shape": [2, 3, 3, 3]}},
        "weights": {"b": {"shape": [2, 3, 3, 3]}, "w": {"shape": [3, 3, 3, 3]}},
        "outputs": ["t"],
    }
    memory = Memory(released_sandbox)
    check(memory, admit(content))
    assert [each.cause.site.name for each in memory.diagnoses.values()] == ["conv2d"]
    assert check(memory, case("loop-conv-twice")).findings == {1}


def test_a_layout_that_leaves_a_branch_is_one_fault_whichever_op_misreads_it(released_sandbox):
    memory = Memory(released_sandbox)
    for reader in (op("flip", "y", "t", axis=[2]), op("cumsum", "y", "t", axis=1)):
        content = {
            "ops": [choice({"t": "x"}, [CONVOLUTION]), reader],
            "inputs": {"x": {"shape": [2, 3, 4, 5]}, "c": TRUE},
            "weights": {"w": {"shape": [3, 3, 1, 1]}},
            "outputs": ["y"],
        }
        assert check(memory, admit(content)).findings == {1}
    (diagnosis,) = memory.diagnoses.values()
    assert diagnosis.title == "conv2d → flip gives wrong values when conv2d is in an if block"
    assert diagnosis.cause.site.source.endswith("pd_op_to_kernel_pass.cc")


@pytest.mark.thorough
def test_blocks_around_a_fault_make_no_other_finding(released_sandbox):
    bare = case_json("conv-then-linear")
    wrapped = bare | {
        "ops": [loop(2, {}, choice({"t7": "x"}, [], bare["ops"]))],
        "inputs": bare["inputs"] | {"c": TRUE | {"data": False}},
    }
    memory = Memory(released_sandbox)
    for content in (wrapped, bare, wrapped):
        assert check(memory, admit(content)).findings == {1}
    (diagnosis,) = memory.diagnoses.values()
    assert [each["type"] for each in diagnosis.program["ops"]] == ["conv2d", "matmul_v2"]
