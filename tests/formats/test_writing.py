import ast
import json

import numpy as np
import pytest

from fuzzsvc.formats.native import NoNativeForm, why_not_native
from fuzzsvc.formats.pir_json import format_version, to_model
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ops.validity import admit
from tests.formats.comparing import assert_faithful, plain_calls


def program_of(op_type, attrs, **shapes):
    op = {"type": op_type, "inputs": {slot: [slot] for slot in shapes}, "outputs": {"Out": ["out"]}}
    inputs = {slot: {"shape": shape} for slot, shape in shapes.items()}
    return admit({"ops": [op | {"attrs": attrs}], "inputs": inputs, "outputs": ["out"]})


def ops_of(saved):
    return json.loads(saved.model)["program"]["regions"][0]["blocks"][0]["ops"]


@pytest.mark.parametrize(
    "program",
    [
        program_of("elementwise_add", {"axis": 0}, X=[2, 3], Y=[2]),
        program_of("matmul", {"alpha": 2}, X=[2, 3], Y=[3, 2]),
        program_of("mul", {}, X=[2, 3], Y=[3, 2]),
        program_of("reduce_sum", {"dim": [0], "reduce_all": True}, X=[2, 3]),
        program_of("cumsum", {"exclusive": True}, X=[2, 3]),
    ],
    ids=lambda program: program.ops[0].type,
)
def test_a_node_that_no_public_call_makes_has_no_form(program):
    assert why_not_native(program) == f"no public call makes op 0 ({program.ops[0].type})"
    for write in (to_model, to_source):
        with pytest.raises(NoNativeForm):
            write(program)


def test_a_bias_that_the_export_would_drop_has_no_form():
    assert "drops the scale op" in why_not_native(program_of("scale", {"bias": 1}, X=[2]))


@pytest.mark.parametrize(("release", "kind"), [("3.2.2", "0.a_f32"), ("3.3.1", "0.a_f64")])
def test_an_attribute_has_the_type_of_the_release(release, kind):
    saved = to_model(program_of("leaky_relu", {"alpha": 0.5}, X=[2]), format_version(release))
    assert ops_of(saved)[1]["A"] == [{"AT": {"#": kind, "D": 0.5}, "N": "negative_slope"}]


def test_paddle_2_has_no_format():
    assert format_version("2.6.2") is None


def test_dynamic_dimensions_spread_only_to_those_that_depend_on_them():
    pool = {"pooling_type": "max", "ksize": [2, 2], "strides": [2, 2]}
    program = admit(
        {
            "ops": [
                {"type": "pool2d", "inputs": {"X": ["x"]}, "outputs": {"Out": ["y"]}, "attrs": pool}
            ],
            "inputs": {"x": {"shape": [-1, 3, 8, -1]}},
            "outputs": ["y"],
            "runs": [{"inputs": {"x": {"shape": [1, 3, 8, 6]}}}],
        }
    )
    assert ops_of(to_model(program))[-1]["O"][0]["TT"]["D"][1] == [-1, 3, 4, -1]


def test_names_stay_text_and_what_no_output_needs_is_left_out(paddle, sandbox):
    fed, held = '")\nraise SystemExit # é', "fetch_name_0"
    program = admit(
        {
            "ops": [
                {"type": "sin", "inputs": {"X": ["spare"]}, "outputs": {"Out": ["dead"]}},
                {
                    "type": "elementwise_mul",
                    "inputs": {"X": [fed], "Y": [held]},
                    "outputs": {"Out": ["F"]},
                },
                {"type": "leaky_relu", "inputs": {"X": ["F"]}, "outputs": {"Out": ["self"]}},
            ],
            "inputs": {"spare": {"shape": [1]}, fed: {"shape": [2], "data": [1.5, "inf"]}},
            "weights": {held: {"shape": [2], "data": [0.1, -2]}},
            "outputs": ["self"],
        }
    )
    source = to_source(program)
    assert source.inputs == {"x": fed}
    assert source.layer.splitlines()[3:] == [
        '        self.weight1 = paddle.to_tensor(np.array([0.1, -2.0], "float32"))',
        "",
        "    def forward(self, x):",
        "        y = paddle.multiply(x, self.weight1)",
        "        return F.leaky_relu(y, 0.02)",
    ]
    assert "SystemExit" not in ast.dump(ast.parse(source.text))
    calls = plain_calls(program, sandbox)
    assert np.allclose(calls[0][0], [0.15, -np.inf])
    assert_faithful(program, calls, paddle, sandbox)
