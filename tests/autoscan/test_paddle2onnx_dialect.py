import math

import numpy as np
import pytest

from fuzzsvc.autoscan.files import AutoScanError
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ir.program import Tolerance

ONE_NET = """
class Test(OPConvertAutoScanTest):
    def sample_convert_config(self, draw):
        config = {"test_data_shapes": [SHAPE], "test_data_types": [["float32"]]}
        config["flag"] = draw(st.booleans())
        return config, Net(config)

    def test(self):
        self.run_and_statis()
"""

# Paddle runs each call in dygraph as the file loads, which gives the right answers.
CALLS_THAT_NEED_PIR = """
F = paddle.nn.functional
UNARY = "abs acos asin atanh ceil cos cosh exp expm1 floor sign sin sinh tanh round isfinite isinf"

def calls(x):
    y = paddle.flip(x, 1)
    y[1:] = x[:1] / 2
    return [
        *(getattr(paddle, name)(x) for name in (UNARY + " isnan").split()),
        *(getattr(paddle, name)(x + 2) for name in "acosh log log10 log1p log2 rsqrt sqrt".split()),
        *(getattr(paddle, name)(x, y) for name in "bmm maximum minimum multiply".split()),
        *(getattr(paddle, "logical_" + name)(x > 0, y > 0) for name in ("and", "or", "xor")),
        paddle.logical_not(x > 0), paddle.greater_than(x, y), paddle.dot(x[0], y[0]),
        paddle.all(x > -0.5, axis=1), paddle.any(x > 0), paddle.amax(x, [0, 2], keepdim=True),
        paddle.amin(x, -1), paddle.sum(x > 0, 1), x.sum(), paddle.logsumexp(x, 1),
        paddle.logsumexp(x), paddle.argmax(x), paddle.argmin(x, 1, True, "int32"),
        paddle.tril(x, 1), paddle.triu(x, -1), paddle.diagonal(x, 1, 1, 2),
        paddle.matmul(x, y, transpose_y=True), paddle.expand_as(x[0], y), paddle.roll(x, 2),
        paddle.roll(x, [1, -1], [1, 2]), F.sigmoid(x), F.gelu(x, approximate=True),
        F.softplus(x, 2, 1), F.grid_sample(x[None], y[None, :, :, :2], padding_mode="border"),
    ]

def SHAPE():
    return np.random.default_rng(0).uniform(-0.9, 0.9, [2, 3, 3])

np.savez("right.npz", *(each.numpy() for each in calls(paddle.to_tensor(SHAPE(), "float32"))))

class Net(BaseNet):
    def forward(self, x):
        return calls(x)
"""


def test_every_combination_of_types_is_drawn_with_the_declared_shapes(samples, cases):
    drawn = [case.program for case in cases(samples / "linear_net.py", 4)]

    assert [tuple(each.dtype for each in program.inputs.values()) for program in drawn] == [
        ("float32", "int32"),
        ("float32", "int64"),
        ("float64", "int32"),
        ("float64", "int64"),
    ]
    for program in drawn:
        assert [each.shape for each in program.inputs.values()] == [(-1, 4), (3,)]
        assert [op.type for op in program.ops][-3:] == ["matmul_v2", "gelu", "gather"]
        assert program.tolerance == Tolerance(absolute=1e-4, relative=1e-3)


def test_the_program_computes_what_the_net_says(samples, cases, sandbox):
    for case in cases(samples / "linear_net.py", 8):
        rows, picks = case.program.feeds()[0].values()
        (weight,) = (tensor.data for tensor in case.program.weights.values())
        product = rows @ weight
        gelu = product * (1 + np.vectorize(math.erf)(product / 2**0.5)) / 2

        (result,) = outputs(sandbox, case)

        assert weight.std() > 0
        np.testing.assert_allclose(result, gelu[picks], atol=1e-5)


def test_calls_that_paddle_has_only_for_pir_agree_with_dygraph(write, cases, sandbox, tmp_path):
    (case,) = cases(write(CALLS_THAT_NEED_PIR + ONE_NET), 1)
    right = np.load(tmp_path / "right.npz").values()

    for name, actual, wanted in zip(
        case.program.outputs, outputs(sandbox, case), right, strict=True
    ):
        np.testing.assert_allclose(actual, wanted, atol=1e-5, strict=True, err_msg=name)


def test_a_draw_that_paddle_refuses_is_pruned(write, draw):
    net = """
SHAPE = [2, 3]
class Net(BaseNet):
    def forward(self, x):
        return paddle.transpose(x, [1, 0] if self.config["flag"] else [1, 0, 2])
"""
    draws = draw(write(net + ONE_NET), 3)
    assert Pruned("net-raised-ValueError") in draws
    assert sum(isinstance(each, Case) for each in draws) == 3


def test_a_net_that_never_builds_is_an_error(write, draw):
    net = "SHAPE = [2]\nclass Net(BaseNet):\n    def forward(self, x): return paddle.fluid.relu(x)"
    with pytest.raises(AutoScanError, match=r"AttributeError at line 22: .*fluid"):
        draw(write(net + ONE_NET), 1)


def outputs(sandbox, case):
    return sandbox.run(case.program, REFERENCE).calls[0]
