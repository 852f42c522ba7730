from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import admit
from fuzzsvc.search.generate.mutation import mutate
from fuzzsvc.search.generate.repetition import with_repetition
from fuzzsvc.search.targets import load_targets


def root_of_convolution():
    builder = Builder(Random(0))
    value = builder.add(
        "conv2d", Input=builder.input((2, 3, 5, 5)), Filter=builder.weight((4, 3, 1, 1))
    )
    builder.add("sqrt", X=builder.add("scale", {"bias": 0.5}, X=builder.add("sigmoid", X=value)))
    return builder.finish()


@pytest.fixture(scope="module")
def mutants():
    random = Random(0)
    return [mutant for _ in range(300) if (mutant := mutate(root_of_convolution(), random))]


@pytest.mark.parametrize(
    "reached",
    [
        lambda program: "strides" in program.ops[0].attrs and len(program.ops) == 4,
        lambda program: program.ops[0].type == "depthwise_conv2d" and len(program.ops) == 4,
        lambda program: "w2" in program.weights and program.weights["w2"].shape != (4, 3, 1, 1),
        lambda program: program.ops[3].type == "sqrt" and len(program.ops) > 4,
        lambda program: "x1" not in program.inputs,
        lambda program: len(program.outputs) == 2 and len(program.ops) == 4,
        lambda program: "w2" in program.inputs,
        lambda program: len(program.runs) > 1,
    ],
)
def test_each_kind_of_mutation_is_reached(mutants, reached):
    assert any(map(reached, mutants))


def test_mutants_differ_and_keep_values_in_their_domains(mutants):
    assert len(mutants) > 280
    for mutant in mutants:
        assert to_json(mutant) != to_json(root_of_convolution())
        assert all(np.isfinite(output).all() for run in evaluate(mutant) for output in run)


def test_drawn_tensors_stay_drawn(mutants):
    for mutant in mutants:
        runs = (mutant.run_inputs(run) for run in mutant.runs)
        assert all(each[name].data is None for each in runs for name in each.keys() & {"x1"})
        assert {**mutant.inputs, **mutant.weights}["w2"].data is None


def test_mutants_of_every_target_are_admitted():
    random = Random(0)
    admitted = 0
    for each in load_targets().targets.values():
        for case in islice(each.cases(0), 8):
            if isinstance(case, Case) and (mutant := mutate(case.program, random)):
                admitted += bool(admit(to_json(mutant)))
    assert admitted > 300


def test_a_program_with_an_undeclared_op_is_left_alone():
    program = root_of_convolution()
    foreign = replace(program, ops=(*program.ops[:3], replace(program.ops[3], type="unheard_of")))
    assert mutate(foreign, Random(0)) is None


def test_a_repetition_keeps_the_results_and_is_fetched_or_read():
    program, uses = root_of_convolution().with_data(), set()
    ((right,),) = evaluate(program)
    for seed in range(30):
        changed = with_repetition(program, Random(seed))
        (outputs,) = evaluate(changed)
        np.testing.assert_array_equal(outputs[0], right)
        assert len(changed.ops) > len(program.ops)
        uses.add((len(outputs), len({each.tobytes() for each in outputs})))
    assert uses >= {(2, 1), (2, 2), (3, 2)}  # The outputs, and how many of them differ.
