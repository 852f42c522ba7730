from dataclasses import replace
from random import Random

import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.validity import validate


@pytest.fixture
def builder():
    return Builder(Random(0))


def linear(builder, op_type, value, scale, zero=0):
    zeros = builder.weight(dtype="int32", data=[zero])
    return builder.add(op_type, {"quant_axis": -1}, X=value, Scale=scale, ZeroPoint=zeros)


def refusal(program):
    with pytest.raises(InvalidProgram) as caught:
        validate(program)
    assert caught.value.rule == "quantization"
    return str(caught.value)


def test_a_quantised_tensor_is_only_for_its_dequantisation(builder):
    scale = builder.weight(data=[1.0])
    whole = linear(builder, "quantize_linear", builder.input((2, 3)), scale)
    linear(builder, "dequantize_linear", whole, scale)
    program = builder.finish()
    validate(program)
    assert "op 0 (quantize_linear)" in refusal(replace(program, outputs=(whole.name,)))
    linear(builder, "dequantize_linear", whole, builder.weight(data=[2.0]))
    assert "same Scale" in refusal(builder.finish())


def test_a_quantised_weight_belongs_to_a_product(builder):
    whole = builder.weight((3, 2), "int8")
    weight = linear(builder, "dequantize_linear", whole, builder.weight(data=[1.0]))
    builder.add("matmul_v2", X=builder.input((2, 3)), Y=weight)
    validate(builder.finish())
    builder.add("relu", X=weight)
    assert "convolution or matrix product" in refusal(builder.finish())


def test_a_fed_tensor_or_scale_cannot_be_dequantised(builder):
    linear(builder, "dequantize_linear", builder.input((2,)), builder.weight(data=[1.0]))
    assert "result of quantize_linear" in refusal(builder.finish())
    builder = Builder(Random(0))
    linear(builder, "dequantize_linear", builder.weight((2,), "int8"), builder.input(data=[1.0]))
    assert "Scale must be a weight" in refusal(builder.finish())


@pytest.mark.parametrize(("scale", "zero", "why"), [(0.0, 0, "positive"), (1.0, 3, "ZeroPoint")])
def test_scales_are_positive_and_zero_points_zero(builder, scale, zero, why):
    with pytest.raises(InvalidProgram, match=why):
        linear(builder, "quantize_linear", builder.input((2,)), builder.weight(data=[scale]), zero)


@pytest.mark.parametrize(
    ("lod", "bias", "rule"),
    [((), 14, "lod"), (((0, 1, 3),), 8, "gates")],
    ids=["no offsets", "no peephole weights"],
)
def test_lstm_refuses(builder, lod, bias, rule):
    steps = builder.input((3, 8), lod=lod)
    with pytest.raises(InvalidProgram) as caught:
        builder.add(
            "lstm", Input=steps, Weight=builder.weight((2, 8)), Bias=builder.weight((1, bias))
        )
    assert caught.value.rule == rule
