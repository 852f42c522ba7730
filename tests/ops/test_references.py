import json
from pathlib import Path

import numpy as np
import pytest

from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.reference import evaluate, evaluate_op, evaluate_tensors
from fuzzsvc.ops.validity import admit, validate
from tests.ops.plain_faults import PLAIN_FAULTS, alone, meets_plain_fault

CASES = Path(__file__).parents[1] / "cases"


def test_every_op_with_a_onednn_kernel_has_a_reference(sandbox):
    declared = DECLARATIONS.keys() & set(sandbox.inventory.kernels)
    assert {"conv2d", "fusion_gru"} <= declared
    assert [name for name in declared if not DECLARATIONS[name].reference] == []


@pytest.mark.parametrize("name", PLAIN_FAULTS)
def test_the_reference_is_right_where_the_plain_kernel_is_not(sandbox, name):
    *_, example, right = PLAIN_FAULTS[name]

    def is_right(result):
        return result.shape == np.shape(right) and np.allclose(result, right, atol=1e-6)

    assert is_right(evaluate(example)[0][0])
    assert meets_plain_fault(example)
    plain = sandbox.run(example, REFERENCE, fresh=True)
    assert not plain.completed or not is_right(plain.calls[0][0])


def test_padding_counts_in_an_average_that_is_not_exclusive():
    program = admit(json.loads((CASES / "disputed/average-pool-same-padding.json").read_text()))
    assert evaluate(program)[0][0][0, 0, 1, 1] == pytest.approx(0.255)


def test_one_op_is_evaluated_on_the_operands_that_it_is_given():
    program = alone("scale", {"scale": 2.0}, X=[1, 2])
    (op,), (signatures,) = program.ops, validate(program)
    results = evaluate_op(op, signatures, {"X": np.float32([5, 6])})
    assert (results["y0"].tolist(), results["y0"].dtype) == ([10, 12], "float64")
    (tensors,) = evaluate_tensors(program)
    assert {name: each.tolist() for name, each in tensors.items()} == {"X": [1, 2], "y0": [2, 4]}


def test_a_threshold_is_the_float32_that_a_model_stores():
    assert evaluate(alone("hard_shrink", {"threshold": 0.1}, X=[0.1]))[0][0] == 0
