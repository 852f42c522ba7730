"""Ops whose result does not depend on the values of an operand."""

import math
import re
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Array, Shape, is_float
from fuzzsvc.ops.attributes import FLOAT32_MAX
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
    require_same,
)
from fuzzsvc.ops.dynamic import is_constant, opened, sized_by
from fuzzsvc.ops.forms import Values, form, lists_sizes
from fuzzsvc.ops.intervals import Bounds, hull
from fuzzsvc.ops.known import known_values, sizes
from fuzzsvc.ops.shapes import (
    TYPE_NAMES,
    require_one_type,
    type_named,
)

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
        slots["ShapeTensor"] = (
            builder.add("shape", Input=x) if builder.legacy else builder.add("shape64", input=x)
        )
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


def constant_value(node: Node) -> Values:
    number = constant(node)
    whole = node.attrs["dtype"] >= 0 and not is_float(type_named(node.attrs["dtype"]))
    return {"value": int(number) if whole and number.is_integer() else number}


def constant_attributes(node: Node) -> Values:
    """An attribute holds only finite float32 numbers, and the text any."""
    number = node.attrs.get("value", 0)
    return {} if abs(number) <= FLOAT32_MAX else {"value": 0, "str_value": f"{number:.17g}"}


FULL: dict[str, Any] = {
    "derive": constant_value,
    "restore": constant_attributes,
    "covers": "str_value",
}
form(
    "fill_constant",
    "paddle.full(shape, value, dtype=dtype|'float32')",
    "full() shape:intarray value:f64 dtype:dtype place=0:place",
    **FULL,
)
form(
    "fill_constant",
    "paddle.full(ShapeTensor or shape, ValueTensor or value, dtype=dtype|'float32')",
    "full_with_tensor(ValueTensor|value:float32, ShapeTensor|shape:ints) dtype:dtype",
    when=lists_sizes,
    saved_shape=sized_by("ShapeTensor"),
    **FULL,
)
declare(
    "gaussian_random",
    inputs="ShapeTensor? ShapeTensorList*?",
    attributes={"shape": SHAPE, "dtype": DTYPE, "mean": VALUE, "std": Attribute(1.0)},
    **FILL,
)
form(
    "gaussian_random",
    "paddle.normal(mean, std, shape)",
    "gaussian(shape:ints) mean std seed=0 dtype:dtype place=0:place",
    given={"dtype": TYPE_CODES["float32"]},
)


def infer_filled_like(node: Node) -> Signature:
    x, code = node["X"], node.attrs["dtype"]
    return Signature(x.shape, x.dtype if code == -1 else type_named(code))


def grow_filled_like(builder: Builder, op_type: str, x: Value) -> Value:
    number, attrs = builder.start(x, dtypes=NUMBERS), builder.attributes(op_type)
    if builder.unusual():
        number = builder.partner(x.shape, builder.pick(NUMBERS))
    if number.dtype != x.dtype:
        attrs["dtype"] = TYPE_CODES[number.dtype]
    return builder.add("elementwise_add", X=number, Y=builder.add(op_type, attrs, X=x))


declare(
    "fill_any_like",
    inputs="X",
    outputs="Out",
    infer=infer_filled_like,
    attributes={"value": Attribute(0.0, (1.0,)), "dtype": Attribute(-1)},
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    grow=grow_filled_like,
    reference=lambda operands, node: np.full(node["X"].shape, constant(node)),
    interval=constant_interval,
    exact=True,
    reads_values=False,
)
form(
    "fill_any_like",
    "paddle.full_like(X, value, dtype=other_type)",
    "full_like(X, value:float32) dtype:dtype place=0:place",
    derive=lambda node: {
        "dtype": TYPE_CODES[infer_filled_like(node).dtype],
        "other_type": TYPE_NAMES.get(node.attrs["dtype"]),
    },
)
declare(
    "shape64",
    inputs="input",
    outputs="out",
    infer=lambda node: Signature((node["input"].rank,), "int64"),
    reference=lambda operands, node: np.array(node["input"].shape),
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    interval=lambda node, bounds: (0, max(node["input"].shape, default=0)),
    exact=True,
    reads_values=False,
)
form("shape64", "paddle.shape(input)", "shape64(input)")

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
form("size", "paddle.numel(Input)", "numel(Input)")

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
    held, filling = builder.chance(), {"shape": [1], "dtype": TYPE_CODES[x.dtype]}
    slots = {
        slot: builder.operand(dtype=x.dtype, data=[number])
        if held
        else builder.add("fill_constant", filling | {"value": number})
        for slot, number in numbers
    }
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


def range_attributes(node: Node) -> Values:
    same = all(TYPE_CODES[node[slot].dtype] == node.attrs["dtype"] for slot in LIMITS)
    require(same, "data-type", "no declared form has operands of another type than its result")
    return {}


def range_shape(node: Node, shape: Shape) -> Shape:
    return shape if all(is_constant(node[slot]) for slot in LIMITS) else opened(shape)


form(
    "range",
    "paddle.arange(Start, End, Step, dtype)",
    "arange(Start:typed, End:typed, Step:typed) dtype:dtype place=0:place",
    derive=lambda node: {"dtype": TYPE_CODES[node["Start"].dtype]},
    restore=range_attributes,
    saved_shape=range_shape,
)


def infer_values(node: Node) -> Signature:
    shape = tuple(node.attrs["shape"])
    require(min(shape, default=0) >= 0, "same-shape", "a size is negative")
    require_same(
        math.prod(shape), len(node.attrs["values"]), "same-shape", "its elements and its values"
    )
    dtype = type_named(node.attrs["dtype"])
    whole = all(each == int(each) and abs(each) < 2**31 for each in node.attrs["values"])
    require(whole or is_float(dtype), "attribute", f"{dtype} cannot hold its values")
    return Signature(shape, dtype)


def grow_values(builder: Builder, op_type: str, x: Value) -> Value:
    shape = x.shape[-1:] if 0 < math.prod(x.shape[-1:]) <= 16 else (1,)
    values = [builder.integer(-3, 3) for _ in range(math.prod(shape))]
    made = builder.add(op_type, {"shape": shape, "dtype": TYPE_CODES[x.dtype], "values": values})
    return builder.add("elementwise_mul", X=x, Y=made)


def listed_values(node: Node) -> Array:
    shape, dtype, *_ = infer_values(node)
    return np.reshape(node.attrs["values"], shape).astype(float if is_float(dtype) else dtype)


declare(
    "assign_value",
    inputs="",
    outputs="Out",
    infer=infer_values,
    attributes={
        "shape": Attribute([], element=int, required=True),
        "dtype": Attribute(TYPE_CODES["float32"], required=True),
        "values": Attribute([], element=float),
    },
    dtypes=NUMBERS,
    grow=grow_values,
    reference=lambda operands, node: listed_values(node),
    interval=lambda node, bounds: hull((each, each) for each in node.attrs["values"] or [0]),
    exact=True,
)
form(
    "assign_value",
    "paddle.assign(np.array(nested, dtype))",
    "assign_value_(-:blank) shape dtype:dtype values:f64 place=0:place",
    when=lambda node: node.attrs["values"] and infer_values(node).dtype in (*NUMBERS, "bool"),
    derive=lambda node: {
        "nested": listed_values(node).tolist(),
        "values": listed_values(node).astype(infer_values(node).dtype).ravel().tolist(),
    },
)
