"""Ops whose result does not depend on the values of an operand."""

import math
import re
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, is_float
from fuzzsvc.ops.builder import Builder, Operand, Value
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    HALF,
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Operands,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.intervals import Bounds
from fuzzsvc.ops.known import known_values, sizes
from fuzzsvc.ops.shapes import require_one_type, type_named

SHAPE = Attribute([], element=int, holds_sizes=True)
DTYPE = Attribute(TYPE_CODES["float32"])
VALUE = Attribute(0.0, (1.0, 2.0, -3.0))
NUMBER = re.compile(r"-?(\d{1,30}(\.\d{0,30})?(e[-+]?\d{1,2})?|inf)")


def constant(node: Node) -> float:
    return float(node.attrs.get("str_value") or node.attrs.get("value", node.attrs.get("mean")))


def constant_interval(node: Node, bounds: Bounds) -> Interval:
    return bounds.get("ValueTensor") or (constant(node), constant(node))


def infer_filled(node: Node) -> Signature:
    dtype = type_named(node.attrs["dtype"])
    if "ValueTensor" in node:
        require(node["ValueTensor"].shape in ((), (1,)), "rank", "ValueTensor must hold one number")
    if node.type == "gaussian_random":
        require(is_float(dtype), "data-type", "dtype must be a type of floats")
        require(node.attrs["std"] == 0, "random", "only with std 0 is its result determined")
        both = "ShapeTensor" in node and node.attrs["shape"]
        require(not both, "attribute", "it has both ShapeTensor and shape; give one")
    return Signature(tuple(sizes(node, "shape", "ShapeTensor", "ShapeTensorList")), dtype)


def grow_filled(builder: Builder, op_type: str, x: Value) -> Value:
    """A constant of the value's shape, added to it, as models use one."""
    number = builder.pick(VALUE.choices)
    attrs = {"value": number} if op_type == "fill_constant" else {"mean": number, "std": 0}
    slots: dict[str, Operand] = {}
    if not x.rank or not builder.unusual(0.3):
        attrs["shape"] = list(x.shape)
    elif builder.chance():
        slots["ShapeTensor"] = builder.add("shape", Input=x)
    else:
        slots["ShapeTensorList"] = builder.size_list(x.shape)
    if op_type == "fill_constant" and builder.unusual(0.1):
        slots["ValueTensor"] = builder.operand([1], x.dtype)
    filled = builder.add(op_type, attrs | {"dtype": TYPE_CODES[x.dtype]}, **slots)
    return builder.add("elementwise_add", X=x, Y=filled)


def filled(operands: Operands, node: Node) -> Any:
    value = operands["ValueTensor"][0].item() if "ValueTensor" in operands else constant(node)
    return np.full(infer_filled(node).shape, value)


FILL: dict[str, Any] = {
    "outputs": "Out",
    "infer": infer_filled,
    "grow": grow_filled,
    "reference": filled,
    "interval": constant_interval,
    "exact": True,
}
declare(
    "fill_constant",
    inputs="ValueTensor? ShapeTensor? ShapeTensorList*?",
    attributes={
        "shape": SHAPE,
        "dtype": DTYPE,
        "value": VALUE,
        "str_value": Attribute("", pattern=NUMBER),
    },
    dtypes=NUMBERS,
    **FILL,
)
declare(
    "gaussian_random",
    inputs="ShapeTensor? ShapeTensorList*?",
    attributes={"shape": SHAPE, "dtype": DTYPE, "mean": VALUE, "std": Attribute(1.0)},
    **FILL,
)


def infer_filled_like(node: Node) -> Signature:
    x, code = node["X"], node.attrs["dtype"]
    return Signature(x.shape, x.dtype if code == -1 else type_named(code))


declare(
    "fill_any_like",
    inputs="X",
    outputs="Out",
    infer=infer_filled_like,
    attributes={"value": Attribute(0.0, (1.0,)), "dtype": Attribute(-1)},
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    grow=lambda builder, op_type, x: builder.add(
        "elementwise_add",
        X=(number := builder.start(x, dtypes=NUMBERS)),
        Y=builder.add(op_type, builder.attributes(op_type), X=number),
    ),
    reference=lambda operands, node: np.full(node["X"].shape, constant(node)),
    interval=constant_interval,
    exact=True,
    reads_values=False,
)

MEASURE: dict[str, Any] = {
    "inputs": "Input",
    "outputs": "Out",
    "dtypes": (*NUMBERS, "int8", "uint8", "bool"),
    "rare_dtypes": HALF,
    "interval": lambda node, bounds: (0, math.prod(filter(None, node["Input"].shape))),
    "exact": True,
    "reads_values": False,
}
declare(
    "shape",
    infer=lambda node: Signature((node["Input"].rank,), "int32"),
    reference=lambda operands, node: np.array(node["Input"].shape),
    **MEASURE,
)
declare(
    "size",
    infer=lambda node: Signature((), "int64"),
    reference=lambda operands, node: np.array(math.prod(node["Input"].shape)),
    **MEASURE,
)

LIMITS = ("Start", "End", "Step")


def infer_range(node: Node) -> Signature:
    require_one_type(node, *LIMITS)
    for slot in LIMITS:
        require(node[slot].shape in ((), (1,)), "rank", f"{slot} must hold one number")
    start, end, step = (known_values(node[slot], slot).item() for slot in LIMITS)
    count = (end - start) / step if step else math.inf
    require(abs(count) < 2**31, "attribute", "Step must lead from Start to an end")
    return Signature((max(math.ceil(count), 0),), node["Start"].dtype)


def grow_range(builder: Builder, op_type: str, x: Value) -> Value:
    """Positions along the last axis, added to the value."""
    x = builder.start(x, (1, 6), NUMBERS)
    step = 0.5 if is_float(x.dtype) else 2
    numbers = zip(LIMITS, (0, step * x.shape[-1], step), strict=True)
    slots = {slot: builder.operand(dtype=x.dtype, data=[number]) for slot, number in numbers}
    return builder.add("elementwise_add", X=x, Y=builder.add(op_type, None, **slots))


declare(
    "range",
    inputs=" ".join(LIMITS),
    outputs="Out",
    infer=infer_range,
    dtypes=NUMBERS,
    grow=grow_range,
    reference=lambda operands, node: (
        operands["Start"][0] + operands["Step"][0] * np.arange(*infer_range(node).shape)
    ),
)
