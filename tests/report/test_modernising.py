import numpy as np
import pytest

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import admit
from fuzzsvc.transform.modernising import equivalents

X = [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs"),
    [
        ("mul", {"X": X, "Y": [5, 2]}, {"x_num_col_dims": 3}),
        ("matmul", {"X": X, "Y": [2, 5]}, {"alpha": 0.5, "transpose_Y": True}),
        ("fc", {"Input": [2, 3], "W": [3, 4], "Bias": [4]}, {"activation_type": "relu"}),
        ("affine_channel", {"X": X, "Scale": [3], "Bias": [3]}, {}),
        ("flatten2", {"X": X}, {"axis": 2}),
        ("shape", {"Input": X}, {}),
        ("pool2d", {"X": X}, {"pooling_type": "avg", "ksize": [1, 1], "global_pooling": True}),
        ("reduce_max", {"X": X}, {"reduce_all": True, "keep_dim": True}),
        ("elementwise_sub", {"X": X, "Y": [3]}, {"axis": 1}),
        ("elementwise_sub", {"X": [3, 4], "Y": X}, {"axis": 1}),
    ],
)
def test_a_legacy_op_is_rewritten_as_public_calls_that_compute_the_same(op_type, shapes, attrs):
    inputs = {slot: [slot] for slot in shapes}
    op = {"type": op_type, "inputs": inputs, "outputs": {"Out": ["out"]}, "attrs": attrs}
    tensors = {name: {"shape": shape} for name, shape in shapes.items()}
    program = admit({"ops": [op], "inputs": tensors, "outputs": ["out"]}).with_data()
    (modern,) = equivalents(program, 0)
    assert has_native_form(modern) and not has_native_form(program)
    np.testing.assert_allclose(evaluate(modern)[0][0], evaluate(program)[0][0], strict=False)
