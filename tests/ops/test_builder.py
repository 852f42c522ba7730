from random import Random

import numpy as np
import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import validate


@pytest.fixture
def builder():
    return Builder(Random(0))


def test_what_nothing_reads_is_fetched_or_dropped(builder):
    x, _ = builder.input((2, 3)), builder.weight((4,))
    first = builder.add("relu", X=x)
    second = builder.add("tanh", X=first)
    third = builder.add("abs", X=second)
    builder.fetch(first)
    program = builder.finish()
    assert program.outputs == (first.name, third.name)
    assert (list(program.inputs), program.weights) == ([x.name], {})


def test_a_failed_attempt_leaves_nothing_behind(builder):
    value = builder.add("relu", X=builder.input((2, 3)))
    before = to_json(builder.finish())

    def clash():
        builder.fetch(inner := builder.add("tanh", X=value))
        return builder.add("elementwise_add", X=inner, Y=builder.input((4,)))

    assert builder.attempt(clash) is None
    assert to_json(builder.finish()) == before


def test_start_adapts_rank_and_type(builder):
    value = builder.start(builder.input((4, 6), "int32"), 4)
    assert (value.rank, value.size, value.dtype) == (4, 24, "float32")


def test_a_dynamic_input_gets_its_shape_from_the_run(builder):
    x = builder.input((2, 3))
    builder.make_dynamic(x, [0])
    result = builder.add("relu", X=x)
    program = builder.finish()
    assert program.inputs[x.name].shape == (-1, 3)
    assert validate(program)[0][result.name].shape == (2, 3)


def test_data_differ_between_programs():
    random = Random(0)
    draws = set()
    for _ in range(5):
        builder = Builder(random)
        builder.add("relu", X=builder.input((1,), range=(-1, 1)))
        draws.add(builder.finish().feeds()[0]["x1"].item())
    assert len(draws) == 5


def test_a_rounded_value_never_meets_a_discontinuity(builder):
    x = builder.input((3,))
    builder.grow("floor", builder.add("relu", X=x))
    with pytest.raises(InvalidProgram, match="well-defined"):
        builder.grow("floor", builder.add("softmax", X=x))


def test_whole_numbers_never_overflow(builder):
    x = builder.input((3,), "int8", (-100, 100))
    with pytest.raises(InvalidProgram, match="overflow"):
        builder.add("elementwise_add", X=x, Y=x)


@pytest.mark.parametrize(
    "op_type", [name for name, each in DECLARATIONS.items() if each.domain and each.reference]
)
def test_values_are_brought_into_the_domain(op_type):
    finite = []
    for seed in range(12):
        builder = Builder(Random(seed))
        wild = builder.add("scale", {"scale": 500}, X=builder.input((2, 3, 2, 2)))
        if builder.attempt(builder.grow, op_type, wild if seed % 2 else None):
            (outputs,) = evaluate(builder.finish())
            finite += [np.isfinite(output.astype("float32")).all() for output in outputs]
    assert finite
    assert all(finite)


def test_a_resumed_builder_reuses_no_name(builder):
    builder.grow("batch_norm")
    resumed = Builder.resume(builder.finish(), Random(1))
    resumed.grow("batch_norm", resumed.values[-1])
    assert len(validate(resumed.finish())[0]) == 11
