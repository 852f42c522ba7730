"""Ops that give the same elements another shape or order."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    HALF,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import is_dynamic, sized_by
from fuzzsvc.ops.forms import Values, form, lists_sizes
from fuzzsvc.ops.known import sizes
from fuzzsvc.ops.shapes import (
    FLAG,
    axes_within,
    axis_within,
)

MOVE: dict[str, Any] = {
    "inputs": "X",
    "outputs": "Out",
    "dtypes": ANY_TYPE,
    "rare_dtypes": HALF,
    "exact": True,
}
VIEW: dict[str, Any] = MOVE | {
    "outputs": "Out XShape?",
    "reference": lambda operands, node: operands["X"][0],
}
AXES = Attribute([], element=int)


def infer_reshape(node: Node) -> Shape:
    """0 keeps the dimension in that place, and -1 takes what is left."""
    old = node["X"].shape
    wanted = sizes(node, "shape", "ShapeTensor", "Shape")
    require(min(wanted, default=0) >= -1, "reshape", "a size is below -1")
    require(wanted.count(-1) <= 1, "reshape", "only one size may be -1")
    count = math.prod(old)
    if not count:  # Here a 0 is a size.
        if -1 in wanted:
            require(0 not in wanted, "reshape", "beside a size of 0, a -1 could be any size")
        else:
            require_same(count, math.prod(wanted), "reshape", "the elements before and after")
        return tuple(max(size, 0) for size in wanted)
    require(0 not in wanted[len(old) :], "reshape", "a 0 has no dimension to keep")
    shape = [size or old[axis] for axis, size in enumerate(wanted)]
    if -1 in shape:
        shape[shape.index(-1)] = count // -math.prod(shape)
    require_same(count, math.prod(shape), "reshape", "the elements before and after")
    return tuple(shape)


def grow_reshape(builder: Builder, op_type: str, x: Value) -> Value:
    kept = builder.integer(0, max(x.rank - 1, 0))
    rest = math.prod(x.shape[kept:])
    count = builder.integer(rest != 1, max(min(3, 6 - kept), 1))
    shape = [*x.shape[:kept], *(builder.factors(rest, count) if rest else [0])]
    if x.size and builder.chance(0.4):
        shape[:kept] = [0] * kept
    if x.size and shape and builder.chance():
        shape[builder.integer(0, len(shape) - 1)] = -1
    if not shape or not builder.unusual():
        return builder.add(op_type, {"shape": shape}, X=x)
    if builder.chance():
        return builder.add(op_type, X=x, Shape=builder.sizes(shape))
    attrs = {"shape": [-1] * len(shape)}
    return builder.add(op_type, attrs, X=x, ShapeTensor=builder.size_list(shape))


for op_type, outputs in (("reshape2", "Out XShape?"), ("reshape", "Out")):
    declare(
        op_type,
        family="reshape",
        infer=infer_reshape,
        attributes={"shape": Attribute([], element=int, holds_sizes=True)},
        grow=grow_reshape,
        **VIEW | {"inputs": "X Shape? ShapeTensor*?", "outputs": outputs},
    )
form(
    "reshape2 reshape",
    "paddle.reshape(X, Shape or shape)",
    "reshape(X, Shape|shape:ints)",
    when=lists_sizes,
    saved_shape=sized_by("Shape"),
)


def infer_squeeze(node: Node) -> Shape:
    shape = node["X"].shape
    axes = [axis_within(axis, len(shape)) for axis in node.attrs["axes"]] or range(len(shape))
    return tuple(size for axis, size in enumerate(shape) if size != 1 or axis not in axes)


def grow_squeeze(builder: Builder, op_type: str, x: Value) -> Value:
    if 1 not in x.shape and x.rank < 6 and builder.chance(0.85):
        axis = builder.integer(0, x.rank)
        if builder.is_drawn(x):
            x = builder.input((*x.shape[:axis], 1, *x.shape[axis:]), x.dtype)
        else:
            x = builder.add("unsqueeze2", {"axes": [axis]}, X=x)
    axes = [
        axis - x.rank * builder.chance(0.3)
        for axis, size in enumerate(x.shape)
        if builder.chance(0.8 if size == 1 else 0.08)
    ]
    return builder.add(op_type, {"axes": axes}, X=x)


def squeeze_traits(node: Node) -> Traits:
    shape = node["X"].shape or (1,)
    return {"an axis to squeeze is not 1": any(shape[axis] != 1 for axis in node.attrs["axes"])}


declare(
    "squeeze2",
    infer=infer_squeeze,
    attributes={"axes": AXES},
    grow=grow_squeeze,
    traits=squeeze_traits,
    **VIEW,
)


def squeezes_as_saved(node: Node) -> bool:
    """Of the dynamic dimensions, an export drops those that are named and no others."""
    shape = node["X"].shape
    named = [axis_within(axis, len(shape)) for axis in node.attrs["axes"]]
    return all(
        (size == 1) == bool(named)
        for axis, size in enumerate(shape)
        if is_dynamic(size) and (axis in named or not named)
    )


form("squeeze2", "paddle.squeeze(X, axis=axes)", "squeeze(X, axes:ints)", when=squeezes_as_saved)


def infer_unsqueeze(node: Node) -> Shape:
    shape = list(node["X"].shape)
    axes = sizes(node, "axes", "AxesTensorList", "AxesTensor")
    for axis in axes:
        shape.insert(axis_within(axis, len(shape) + 1), 1)
    return tuple(shape)


def grow_unsqueeze(builder: Builder, op_type: str, x: Value) -> Value:
    axes = [builder.axis(x.rank + 1) for _ in range(1 + (x.rank < 5 and builder.chance(0.3)))]
    if builder.unusual(0.1):
        return builder.add(op_type, X=x, AxesTensor=builder.sizes(axes))
    return builder.add(op_type, {"axes": axes}, X=x)


declare(
    "unsqueeze2",
    infer=infer_unsqueeze,
    attributes={"axes": AXES},
    ranks=(0, 7),
    grow=grow_unsqueeze,
    **VIEW | {"inputs": "X AxesTensor? AxesTensorList*?"},
)
form("unsqueeze2", "paddle.unsqueeze(X, AxesTensor or axes)", "unsqueeze(X, AxesTensor|axes:ints)")


def infer_flatten_range(node: Node) -> Shape:
    shape = node["X"].shape
    start, stop = (axis_within(node.attrs[end], len(shape), end) for end in RANGE)
    require(start <= stop, "axis", "start_axis is after stop_axis")
    return (*shape[:start], math.prod(shape[start : stop + 1]), *shape[stop + 1 :])


def grow_flatten_range(builder: Builder, op_type: str, x: Value) -> Value:
    ends = sorted((builder.axis(x.rank), builder.axis(x.rank)), key=lambda end: end % (x.rank or 1))
    return builder.add(op_type, dict(zip(RANGE, ends, strict=True)), X=x)


RANGE = ("start_axis", "stop_axis")
declare(
    "flatten_contiguous_range",
    infer=infer_flatten_range,
    attributes=dict.fromkeys(RANGE, Attribute(1, required=True)),
    grow=grow_flatten_range,
    **VIEW,
)


def flatten_values(node: Node) -> Values:
    rank = node["X"].rank
    start, stop = (node.attrs[end] % rank for end in RANGE) if rank else (0, -1)
    return {"start_axis": start, "stop_axis": stop, "stop": -1 if stop == rank - 1 else stop}


form(
    "flatten_contiguous_range",
    "paddle.flatten(X, start_axis=start_axis|0, stop_axis=stop|-1)",
    "flatten(X) start_axis stop_axis",
    derive=flatten_values,
)


def infer_flatten(node: Node) -> Shape:
    shape, axis = node["X"].shape, node.attrs["axis"]
    require(0 <= axis <= len(shape), "axis", f"axis must be 0 to {len(shape)}")
    return math.prod(shape[:axis]), math.prod(shape[axis:])


declare(
    "flatten2",
    infer=infer_flatten,
    attributes={"axis": Attribute(1)},
    ranks=(1, 9),
    grow=lambda builder, op_type, x: builder.add(
        op_type, {"axis": builder.integer(0, x.rank)}, X=x
    ),
    **VIEW,
)


def infer_transpose(node: Node) -> Shape:
    shape = node["X"].shape
    order = axes_within(node.attrs["axis"], len(shape))
    require(len(order) == len(shape), "axis", f"axis must name all {len(shape)} axes")
    return tuple(shape[axis] for axis in order)


def grow_transpose(builder: Builder, op_type: str, x: Value) -> Value:
    order = builder.some(range(x.rank), x.rank)
    if builder.unusual(0.1):
        order = [axis - x.rank * builder.chance() for axis in order]
    return builder.add(op_type, {"axis": order}, X=x)


declare(
    "transpose2",
    infer=infer_transpose,
    attributes={"axis": Attribute([], element=int, required=True)},
    grow=grow_transpose,
    **VIEW | {"reference": lambda operands, node: operands["X"][0].transpose(node.attrs["axis"])},
)
form("transpose2", "paddle.transpose(X, axis)", "transpose(X) perm=axis")


def infer_reordered(node: Node) -> Shape:
    axes = axes_within(node.attrs["axis"], node["X"].rank)
    if node.type == "roll":
        paired = len(node.attrs["shifts"]) == max(len(axes), 1)
        require(paired, "attribute", "it needs one shift for each axis")
    return node["X"].shape


def grow_reordered(builder: Builder, op_type: str, x: Value) -> Value:
    shifts = {"shifts": [builder.integer(-3, 3)]} if op_type == "roll" else {}
    return builder.add(op_type, {"axis": [builder.axis(x.rank)], **shifts}, X=x)


REORDER = MOVE | {
    "infer": infer_reordered,
    "grow": grow_reordered,
    "ranks": (1, 9),
    "dtypes": (*NUMBERS, "bool"),
}
declare(
    "flip",
    attributes={"axis": Attribute([], element=int, required=True)},
    reference=lambda operands, node: np.flip(operands["X"][0], node.attrs["axis"]),
    **REORDER,
)
form("flip", "paddle.flip(X, axis)", "flip(X) axis")
declare(
    "roll",
    attributes={"shifts": AXES, "axis": AXES},
    reference=lambda operands, node: np.roll(
        operands["X"][0], node.attrs["shifts"], node.attrs["axis"] or None
    ),
    **REORDER,
)
form("roll", "paddle.roll(X, shifts, axis=axis)", "roll(X, shifts:ints) axis:i64")


def triangle(operands: Operands, node: Node) -> Any:
    return (np.tril if node.attrs["lower"] else np.triu)(operands["X"][0], node.attrs["diagonal"])


declare(
    "tril_triu",
    infer=lambda node: node["X"].shape,
    attributes={"diagonal": Attribute(0, (1, -1)), "lower": FLAG},
    ranks=(2, 9),
    reference=triangle,
    interval=lambda node, bounds: (min(bounds["X"][0], 0), max(bounds["X"][1], 0)),
    **MOVE | {"dtypes": (*NUMBERS, "bool")},
)
for name in ("tril", "triu"):
    form(
        "tril_triu",
        f"paddle.{name}(X, diagonal=diagonal)",
        f"{name}(X) diagonal",
        given={"lower": name == "tril"},
    )
