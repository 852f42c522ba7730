"""Drawn blocks, and the edits that take them apart again."""

from collections import Counter
from itertools import islice
from random import Random

import numpy as np
import pytest

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.blocks import has_blocks, regions
from fuzzsvc.ir.case import Case
from fuzzsvc.ir.program import If
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.reference import evaluate, evaluate_tensors
from fuzzsvc.ops.validity import admit
from fuzzsvc.search.targets import load_targets
from fuzzsvc.transform import control_flow, cutting, fresh
from fuzzsvc.triage.records.conditions import conditions_of
from fuzzsvc.triage.removal import without
from tests.fixtures.blocks import EXAMPLES
from tests.fixtures.engine import case


@pytest.fixture(scope="module")
def drawn():
    cases = islice(load_targets().targets["graph"].cases(0), 500)
    return [each.program for each in cases if isinstance(each, Case) and has_blocks(each.program)]


def test_a_target_draws_every_kind_of_block_as_a_native_model(drawn):
    kinds = Counter()
    for program in drawn:
        assert has_native_form(program)
        np.testing.assert_equal(evaluate(admit(to_json(program))), evaluate(program))
        kinds.update({each.kind for each in conditions_of(program)})
        for region in regions(program.ops):
            kinds["nested"] += region.depth
            kinds["two branches"] += bool(region.branch(False) and region.branch(True))
            kinds["before"] += region.ops[0] is not program.ops[0]
            kinds["after"] += region.ops[-1] is not program.ops[-1]
    assert 30 <= len(drawn) <= 80
    wanted = "carried", "repeated", "in-branch", "nested", "two branches", "before", "after"
    assert [each for each in wanted if not kinds[each]] == []


def test_reduction_can_take_any_drawn_program_down_to_one_op_in_a_block(drawn):
    for program in drawn[:12]:
        while len(program.ops) > 1:
            values = evaluate_tensors(program)
            values = [
                {
                    name: each.astype("float32") if each.dtype == float else each
                    for name, each in run.items()
                }
                for run in values
            ]
            program = next(filter(has_blocks, cutting.fewer_ops(program, values, None)))
        assert not all(map(has_blocks, control_flow.fewer_blocks(program)))


@pytest.mark.parametrize("name", ["two branches", "loop in a branch"])
def test_taking_a_branch_gives_what_that_branch_gave(name):
    program = admit(EXAMPLES[name][0])
    right, fewer = evaluate(program), list(control_flow.fewer_blocks(program))
    taken = [each for each in fewer if "c" not in each.inputs]
    for run in range(2):
        assert any(np.array_equal(evaluate(each)[run], right[run]) for each in taken)
    np.testing.assert_equal(evaluate(fewer[-1]), right)
    assert not has_blocks(fewer[-1])


def test_later_ops_can_be_made_to_read_the_branch_that_ran():
    program = admit(EXAMPLES["two branches"][0])
    assert not list(control_flow.named_as_taken(program, program.feeds()[0]))
    (changed,) = control_flow.named_as_taken(program, program.feeds()[1])
    np.testing.assert_equal(evaluate(changed), evaluate(program))
    assert list(changed.ops[-1].reads()) == ["u"]


@pytest.mark.parametrize("name", ["carried", "one branch", "branch in a loop"])
def test_each_condition_of_a_block_can_be_taken_away(name):
    program = admit(EXAMPLES[name][0])
    for condition in conditions_of(program):
        if condition.kind in ("carried", "repeated") or condition.kind.startswith("in-"):
            edited = next(without(program, condition))
            assert [op.type for op in edited.ops] == [op.type for op in program.ops]


def test_fresh_programs_keep_their_blocks_and_a_loop_keeps_its_image():
    program = case("loop-conv-twice")
    others = list(islice(fresh.like(program, Random(0)), 10))
    assert len(others) == 10
    assert all(len(op.within) == 1 for each in others for op in each.ops)
    assert not any(isinstance(each.ops[0].within[0].block, If) for each in others)
    assert sum(each.inputs["x"].shape[2:] != (1, 1) for each in others if "x" in each.inputs) >= 5
