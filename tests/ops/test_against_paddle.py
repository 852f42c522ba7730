"""Our shape rules and NumPy references, held to what plain Paddle computes."""

from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import LEGACY, REFERENCE
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.catalog.quantization import QUANTIZATION_OPS
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.targets import load_targets
from tests.ops.plain_faults import meets_plain_fault

# They mean something only in a calibrated program, which the int8 targets make.
GROWN = [name for name, each in DECLARATIONS.items() if not each.quantizes]


def assert_agrees(program, outcome):
    if meets_plain_fault(program):
        return
    assert outcome.completed, (outcome.output, to_json(program))
    calls = outcome.calls
    selects = any(DECLARATIONS[op.type].selects_rows for op in program.ops)
    for signatures, outputs in zip(validate(program), calls, strict=True):
        for name, actual in zip(program.outputs, outputs, strict=True):
            shape, dtype, *_ = signatures[name]
            if selects and actual.shape[:1] < shape[:1]:
                shape = (len(actual), *shape[1:])
            assert (actual.shape, actual.dtype.name) == (shape, dtype), to_json(program)
    for expected, outputs in zip(evaluate(program), calls, strict=True):
        for right, actual in zip(expected, outputs, strict=True):
            assert actual.shape == right.shape, to_json(program)
            size = np.abs(right.astype(float)).max(initial=1)
            share = 4e-3 if actual.dtype == "float16" else 2e-4
            assert np.allclose(actual, right, rtol=0, atol=share * size), to_json(program)


@pytest.mark.parametrize("op_type", GROWN)
def test_shape_type_and_values_are_paddles(sandbox, op_type):
    random = Random(op_type)
    checked = 0
    for round_ in range(40):
        builder = Builder(random)
        builder.appetite, builder.legacy = 1 + round_ % 3, True
        if builder.attempt(builder.grow, op_type):
            program = builder.finish()
            assert_agrees(program, sandbox.run(program, REFERENCE))
            checked += not meets_plain_fault(program)
    assert checked >= 10


@pytest.mark.parametrize(
    "name", ["matmul", "conv2d_transpose", "embedding", "embedding_bag", "scatter"]
)
def test_plain_paddle_agrees_with_numpy_on_the_target(sandbox, name):
    cases = [
        each
        for each in islice(load_targets().targets[name].cases(0), 200)
        if isinstance(each, Case)
    ]
    outcomes = [sandbox.run(case.program, REFERENCE) for case in cases]
    assert sum(outcome.completed for outcome in outcomes) >= 0.97 * len(cases)
    for case, outcome in zip(cases, outcomes, strict=True):
        assert case.check_with_numpy
        assert evaluate(case.program)
        if outcome.completed:
            assert_agrees(case.program, outcome)


def test_plain_paddle_agrees_with_numpy_on_quantised_models(sandbox):
    (target,) = [each for each in load_targets().targets.values() if "quantize_linear" in each.ops]
    programs = [each.program for each in islice(target.cases(0), 80) if isinstance(each, Case)]
    assert {op.type for program in programs for op in program.ops} >= QUANTIZATION_OPS
    close = []
    for program in programs:
        plain = sandbox.run(replace(program, precision="fp32"), REFERENCE).calls[0]
        for actual, right in zip(plain, evaluate(program)[0], strict=True):
            assert np.allclose(actual, right, rtol=0, atol=program.tolerance.absolute)
            close += np.isclose(actual, right, atol=1e-5).ravel().tolist()
    assert np.mean(close) > 0.98  # A value half way between two steps may go to either.


@pytest.mark.parametrize("name", ["embedding", "embedding_bag", "scatter"])
def test_onednn_runs_beside_ops_that_have_no_kernel(sandbox, name):
    cases = islice(load_targets().targets[name].cases(0), 20)
    assert sum(bool(sandbox.run(case.program, LEGACY).primitives) for case in cases) >= 14


def test_plain_paddle_accepts_nearly_every_graph(sandbox):
    cases = islice(load_targets().targets["graph"].cases(0), 300)
    valid = [
        isinstance(each, Case) and sandbox.run(each.program, REFERENCE).completed for each in cases
    ]
    assert np.mean(valid) >= 0.95


def verdicts(sandbox, op_type, x, y, attrs):
    """The shape by our filter and by Paddle; None for a refusal."""
    op = OpConfig(op_type, {"X": ("x",), "Y": ("y",)}, {"Out": ("out",)}, attrs)
    program = ProgramConfig((op,), {"x": TensorConfig(x), "y": TensorConfig(y)}, {}, ("out",))
    try:
        ours = validate(program)[0]["out"].shape
    except InvalidProgram:
        ours = None
    outcome = sandbox.run(program, REFERENCE)
    return ours, outcome.calls[0][0].shape if outcome.completed else None


def shapes(least_rank):
    return st.lists(st.integers(1, 3), min_size=least_rank, max_size=4).map(tuple)


SEEDED = settings(max_examples=400, derandomize=True, database=None, deadline=None)


@SEEDED
@given(x=shapes(0), y=shapes(0), data=st.data())
def test_the_broadcast_filter_and_paddle_accept_the_same_shapes(sandbox, x, y, data):
    # With a larger axis the shorter shape overhangs, and Paddle writes past the end of an array.
    axis = data.draw(st.integers(-3, abs(len(x) - len(y))))
    op_type = data.draw(st.sampled_from(["elementwise_add", "elementwise_sub", "elementwise_mul"]))
    ours, paddles = verdicts(sandbox, op_type, x, y, {"axis": axis})
    assert ours == paddles


@SEEDED
@given(x=shapes(1), y=shapes(1), flip_x=st.booleans(), flip_y=st.booleans())
def test_the_matmul_filter_and_paddle_accept_the_same_shapes(sandbox, x, y, flip_x, flip_y):
    ours, paddles = verdicts(sandbox, "matmul_v2", x, y, {"trans_x": flip_x, "trans_y": flip_y})
    assert ours == paddles
