import json
from pathlib import Path

import pytest

from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.formats.pir_json import to_model
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner.errors import SandboxError
from fuzzsvc.runner.processes import ChildDied
from tests.formats.comparing import Paddle, assert_same, assert_same_ops, plain_calls

LAYERS = Path(__file__).parents[1] / "cases" / "layers"
STRAIGHT = sorted(path.stem for path in LAYERS.glob("*.json"))
NETWORK = """
import paddle
import paddle.nn.functional as F
from paddle import nn

SPECS = [paddle.static.InputSpec([None, 3, None, None], "float32", "x")]


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.m = {}

    def forward(self, x):
        {}
"""


def case(name):
    return admit(json.loads((LAYERS / f"{name}.json").read_text()))


def exported(paddle, name):
    return paddle("export", (LAYERS / f"{name}.py").read_text(), False)[:2]


@pytest.mark.parametrize("name", STRAIGHT)
def test_a_layer_imports_as_its_program(paddle, name):
    saved, program = exported(paddle, name), case(name)
    imported = from_model(*saved, [run.inputs for run in program.runs])
    assert [(op.type, op.attrs) for op in imported.ops] == [
        (op.type, op.attrs) for op in program.ops
    ]
    assert_same_ops("the round trip differs", to_model(imported), saved)


@pytest.mark.parametrize("name", STRAIGHT)
def test_our_model_of_a_layer_shows_its_fault_to_an_untouched_config(sandbox, name):
    program, paddle = case(name), Paddle()
    request, right = ("predict", *to_model(program), program.feeds()), plain_calls(program, sandbox)
    assert_same("the plain run differs", paddle(*request, True), right)
    with pytest.raises((AssertionError, ChildDied, SandboxError)):
        assert_same("wrong", paddle(*request, False), right)
    paddle.close()


@pytest.mark.parametrize(
    ("layer", "forward"),
    [
        ("paddle.vision.models.mobilenet_v3_small(scale=0.25, num_classes=4)", "return self.m(x)"),
        ("nn.Conv2D(3, 4, 3)", "return F.interpolate(self.m(x), x.shape[2:], mode='bilinear')"),
        (
            "nn.LSTM(3, 4, direction='bidirect')",
            "return self.m(x.flatten(2).transpose([0, 2, 1]))[0]",
        ),
        ("nn.TransformerEncoderLayer(3, 1, 8)", "return self.m(x.flatten(2).transpose([0, 2, 1]))"),
        ("None", "y = paddle.zeros_like(x); y[:, 1:2] = x[:, :1]; return y + paddle.arange(32.0)"),
    ],
    ids=["classifier", "decoder", "recurrent", "attention", "assignment"],
)
def test_a_real_model_computes_the_same_as_a_program(paddle, sandbox, layer, forward):
    saved = paddle("export", NETWORK.format(layer, forward), False)[:2]
    program = from_model(*saved, [{"x": TensorConfig((2, 3, 8, 32))}])
    right = paddle("predict", *saved, program.feeds(), True)
    assert_same("the program differs", plain_calls(program, sandbox), right)
    assert_same(
        "our model differs", paddle("predict", *to_model(program), program.feeds(), True), right
    )


def test_an_op_without_a_declaration_is_named(paddle):
    saved = paddle("export", NETWORK.format("None", "return paddle.linalg.det(x)"), False)
    with pytest.raises(InvalidProgram, match=r"\(pd_op\.det\): it has no declaration"):
        from_model(*saved[:2])


def test_an_attribute_that_no_form_has_is_named(paddle):
    saved = paddle("export", NETWORK.format("None", "return F.dropout(x, training=True)"), False)
    training = saved[0].replace(b'true},"N":"is_test"', b'false},"N":"is_test"')
    with pytest.raises(InvalidProgram, match=r"\(pd_op\.dropout\).*is_test = False"):
        from_model(training)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda model, weights: (model[:200], weights), "no complete Paddle 3 model"),
        (lambda model, weights: (b"[]", weights), "no complete Paddle 3 model"),
        (lambda model, weights: (model.replace(b'"version":4', b'"version":9'), weights), "newer"),
        (lambda model, weights: (model, weights[:-1]), "cut short"),
        (lambda model, weights: (model, b""), "cut short"),
        (lambda model, weights: (model, weights * 2), "another model's"),
        (
            lambda model, weights: (model, to_model(case("flatten-then-prelu"))[1]),
            "another model's",
        ),
    ],
)
def test_damaged_files_get_a_message_that_names_the_cause(damage, reason):
    with pytest.raises(InvalidProgram, match=reason):
        from_model(*damage(*to_model(case("conv-then-linear"))))
