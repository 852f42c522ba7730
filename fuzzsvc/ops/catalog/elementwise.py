"""Arithmetic that combines tensors element by element, with broadcasting."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape, is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    BYTES,
    DECLARATIONS,
    HALF,
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Operands,
    Traits,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import agreed, as_saved
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import Bounds, around_zero, hull, magnitude
from fuzzsvc.ops.shapes import (
    broadcast,
    require_one_type,
    require_shape,
)

Function = Callable[[Array, Array], Any]

DIVISOR = (0.25, 1e6)


def aligned(node: Node) -> tuple[Shape, Shape]:
    """Both shapes at one rank. `axis` says where the shorter one starts; -1 aligns the ends."""
    x, y = node["X"].shape, node["Y"].shape
    if x == y:
        return x, y
    spare = abs(len(x) - len(y))
    axis = node.attrs.get("axis", -1)
    most = min(spare, max(len(x), len(y)) - 1)
    require(-1 <= axis <= most, "broadcast-axis", f"axis must be -1 to {most}")
    axis = spare if axis == -1 else axis
    before, after = (1,) * axis, (1,) * (spare - axis)
    return (x, before + y + after) if len(x) >= len(y) else (before + x + after, y)


def infer(node: Node) -> Shape:
    require_one_type(node, "X", "Y")
    return broadcast(*aligned(node))


def traits(node: Node) -> Traits:
    x, y = aligned(node)
    result = broadcast(x, y)
    return {
        ("X", "is broadcast"): x != result,
        ("Y", "is broadcast"): y != result,
        ("X", "has the lower rank"): node["X"].rank < node["Y"].rank,
        ("Y", "has the lower rank"): node["Y"].rank < node["X"].rank,
    }


def draw_broadcast(builder: Builder, shape: Shape, takes_axis: bool = True) -> tuple[Shape, int]:
    """A shape that broadcasts with this one, and the `axis` for it."""
    if builder.chance(0.4):
        return shape, -1
    rank = len(shape)
    if builder.unusual(0.1):
        wider = [builder.integer(2, 4) if size == 1 else size for size in shape]
        return (*[builder.integer(1, 3)] * (rank < 6 and builder.chance()), *wider), -1
    start, stop, axis = 0, rank, -1
    if builder.chance(0.6):
        start = builder.integer(0, rank)
        if takes_axis and start < rank and builder.chance():
            stop, axis = builder.integer(start + 1, rank), start
    ones = 0.5 if stop - start == rank else 0.15
    return tuple(1 if builder.chance(ones) else size for size in shape[start:stop]), axis


def grow(builder: Builder, op_type: str, value: Value) -> Value:
    declaration = DECLARATIONS[op_type]
    attribute = declaration.attributes.get("axis")
    shape, axis = draw_broadcast(builder, value.shape, bool(attribute and not attribute.fixed))
    x, y = value, builder.partner(shape, value.dtype)
    if builder.unusual(0.2):
        x, y = y, x
    if declaration.discontinuous:
        require(x.exact and y.exact, "well-defined", "rounding could change its result by a step")
    if "X" in declaration.domain:
        x = builder.within(x, declaration.domain["X"])
    if "Y" in declaration.domain:
        low, high = declaration.domain["Y"]
        negative = op_type == "elementwise_div" and is_float(y.dtype) and builder.chance(0.2)
        y = builder.within(y, (-high, -low) if negative else (low, high))
    return builder.add(op_type, {"axis": axis} if attribute else {}, X=x, Y=y)


def binary(op_type: str, function: Function, **fields: Any) -> None:
    def reference(operands: Operands, node: Node) -> Any:
        x, y = aligned(node)
        return function(operands["X"][0].reshape(x), operands["Y"][0].reshape(y))

    def interval(node: Node, bounds: Bounds) -> Interval:
        """Each of these functions has its extremes at the corners of its domain."""
        with np.errstate(all="ignore"):
            x, y = np.array([bounds["X"], bounds["Y"]], float)
            corners = function(x[:, None], y).ravel().tolist()
        return (min(corners), max(corners)) if math.isfinite(sum(corners)) else (-1e30, 1e30)

    usual = {
        "family": "elementwise",
        "inputs": "X Y",
        "outputs": "Out",
        "infer": infer,
        "attributes": {"axis": Attribute(-1)},
        "dtypes": NUMBERS,
        "grow": grow,
        "traits": traits,
        "reference": reference,
        "interval": interval,
    }
    declare(op_type, **usual | fields)


def divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else np.trunc(x / y)


binary("elementwise_add", np.add, dtypes=(*NUMBERS, *BYTES), rare_dtypes=("bool",))
binary("elementwise_sub", np.subtract)
binary("elementwise_mul", np.multiply, rare_dtypes=("bool",))
binary("elementwise_div", divide, rare_dtypes=(*BYTES, "bool"), domain={"Y": DIVISOR})
binary("elementwise_max", np.maximum, exact=True)
binary("elementwise_min", np.minimum, exact=True)
binary("elementwise_fmax", np.fmax, attributes={"axis": Attribute(-1, fixed=True)}, exact=True)
binary("elementwise_fmin", np.fmin, attributes={"axis": Attribute(-1, fixed=True)}, exact=True)
binary("elementwise_pow", np.float_power, domain={"X": (0.25, 8.0), "Y": (0.0, 3.0)})
binary(
    "elementwise_mod",
    np.mod,
    domain={"Y": DIVISOR},
    interval=lambda node, bounds: around_zero(magnitude(bounds["Y"])),
    discontinuous=True,
)
binary(
    "elementwise_floordiv",
    np.floor_divide,
    rare_dtypes=(*HALF, *BYTES),
    domain={"Y": DIVISOR},
    discontinuous=True,
)


def binary_form(op_type: str, function: str, pir: str = "", **fields: Any) -> None:
    """No public call sets `axis`."""
    form(
        op_type,
        f"paddle.{function}(X, Y)",
        f"{pir or function}(X, Y)",
        saved_shape=lambda node, shape: agreed(shape, node["X"].shape, node["Y"].shape),
        **fields,
    )


binary_form("elementwise_add", "add")
binary_form("elementwise_sub", "subtract")
binary_form("elementwise_mul", "multiply")
# The public call casts whole numbers to floats first.
binary_form("elementwise_div", "divide", when=lambda node: is_float(node["X"].dtype))
binary_form("elementwise_max", "maximum")
binary_form("elementwise_min", "minimum")
binary_form("elementwise_fmax", "fmax")
binary_form("elementwise_fmin", "fmin")
binary_form("elementwise_pow", "pow", "elementwise_pow")
binary_form("elementwise_mod", "remainder")
binary_form("elementwise_floordiv", "floor_divide")


def infer_where(node: Node) -> Shape:
    require_one_type(node, "X", "Y")
    require(node["Condition"].dtype == "bool", "data-type", "Condition must be bool")
    for slot in ("Y", "Condition"):
        require_shape(node[slot].shape, node["X"].shape, "same-shape", slot)
    return node["X"].shape


declare(
    "where",
    inputs="X Y Condition",
    outputs="Out",
    infer=infer_where,
    dtypes=NUMBERS,
    rare_dtypes=("bool",),
    grow=lambda builder, op_type, x: builder.add(
        op_type,
        X=x,
        Y=builder.partner(x.shape, x.dtype),
        Condition=builder.partner(x.shape, "bool"),
    ),
    reference=lambda operands, node: np.where(
        operands["Condition"][0], operands["X"][0], operands["Y"][0]
    ),
    interval=lambda node, bounds: hull([bounds["X"], bounds["Y"]]),
    exact=True,
)
# With a dynamic dimension, the public call adds ops that broadcast its operands.
form(
    "where",
    "paddle.where(Condition, X, Y)",
    "where(Condition, X, Y)",
    when=lambda node: len({tuple(as_saved(node[slot].shape)) for slot in node.operands}) == 1,
)


def infer_sum(node: Node) -> Shape:
    require_one_type(node, "X")
    for term in node.operands["X"]:
        require_shape(term.shape, node["X"].shape, "same-shape", "a term")
    return node["X"].shape


declare(
    "sum",
    inputs="X*",
    outputs="Out",
    infer=infer_sum,
    dtypes=NUMBERS,
    rare_dtypes=HALF,
    grow=lambda builder, op_type, x: builder.add(
        op_type, X=[x, *(builder.partner(x.shape, x.dtype) for _ in range(builder.integer(0, 3)))]
    ),
    traits=lambda node: {"the number of terms": len(node.operands["X"])},
    reference=lambda operands, node: reduce(np.add, operands["X"]),
    interval=lambda node, bounds: around_zero(magnitude(bounds["X"]) * len(node.operands["X"])),
)
form("sum", "paddle.add_n(X)", "add_n(X)")
