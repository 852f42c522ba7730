"""Fused ops that a saved model may hold, and that have a plain CPU kernel to compare with."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.declaration import (
    Attribute,
    Interval,
    Node,
    Operands,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.intervals import Bounds, around_zero, magnitude, sum_of_products
from fuzzsvc.ops.shapes import require_one_type, require_rank, require_shape

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value


def _infer(node: Node) -> Shape:
    shape, kept = node["Input"].shape, node.attrs["in_num_col_dims"]
    require(0 < kept < len(shape), "attribute", "in_num_col_dims must split the input in two")
    require_one_type(node, "Input", "W", "Bias")
    require_rank(node["W"], 2, "W")
    rows, columns = node["W"].shape
    require_same(math.prod(shape[kept:]), rows, "matmul-inner", "the inner dimensions")
    if "Bias" in node:
        bias = node["Bias"].shape
        require_shape(bias, (1, columns) if len(bias) == 2 else (columns,), "channels", "Bias")
    else:
        require(not node.attrs["activation_type"], "attribute", "an activation needs a Bias")
    return (*shape[:kept], columns)


def _grow(builder: "Builder", op_type: str, value: "Value") -> "Value":
    kept = builder.integer(1, value.rank - 1) if builder.chance(0.3) else value.rank - 1
    columns = builder.dimension()
    weight = builder.operand((math.prod(value.shape[kept:]), columns))
    shape = builder.pick([(columns,), (columns,), (1, columns), None])
    attrs = {"in_num_col_dims": kept} | (builder.attributes(op_type) if shape else {})
    bias = builder.operand(shape) if shape else None
    return builder.add(op_type, attrs, Input=value, W=weight, Bias=bias)


def _reference(operands: Operands, node: Node) -> Array:
    weight = operands["W"][0]
    result: Array = operands["Input"][0].reshape(math.prod(_infer(node)[:-1]), len(weight)) @ weight
    result = result + operands.get("Bias", [0])[0]
    return np.maximum(result, 0) if node.attrs["activation_type"] else result


def _interval(node: Node, bounds: Bounds) -> Interval:
    product = sum_of_products(bounds["Input"], bounds["W"], node["W"].shape[0])
    return around_zero(magnitude(product) + magnitude(bounds.get("Bias", (0, 0))))


declare(
    "fc",
    inputs="Input W Bias?",
    outputs="Out",
    attributes={
        "in_num_col_dims": Attribute(1),
        "activation_type": Attribute("", ("", "relu")),
        "padding_weights": Attribute(False, fixed=True),
    },
    dtypes=("float32",),
    rare_dtypes=("float64",),
    ranks=(2, 6),
    infer=_infer,
    grow=_grow,
    reference=_reference,
    interval=_interval,
    traits=lambda node: {"the inner dimension": node["W"].shape[0]},
)
