"""Ops that repeat the elements of a tensor."""

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Operand, Value
from fuzzsvc.ops.catalog.reshaping import AXES, MOVE
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    BYTES,
    HALF,
    NUMBERS,
    Attribute,
    Node,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import as_saved, sized_by
from fuzzsvc.ops.forms import form, lists_sizes
from fuzzsvc.ops.known import sizes


def infer_expand(node: Node) -> Shape:
    old = node["X"].shape
    if node.type == "expand_v2":
        wanted = sizes(node, "shape", "Shape", "expand_shapes_tensor")
    else:
        wanted = list(node["Y"].shape if "Y" in node else node.attrs["target_shape"])
        stated = node.attrs["target_shape"]
        same = len(stated) == len(wanted) and all(
            each in (-1, size) for each, size in zip(stated, wanted, strict=True)
        )
        require(same, "same-shape", "target_shape is not the shape of Y")
    spare = len(wanted) - len(old)
    require(spare >= 0 and len(wanted) <= 8, "rank", f"the new rank must be {len(old)} to 8")
    for axis, size in enumerate(old, start=spare):
        if wanted[axis] == -1 and node.type == "expand_v2":
            wanted[axis] = size
        elif size != 1:
            require_same(size, wanted[axis], "broadcast", "a dimension and its expanded size")
    return tuple(wanted)


def expand_traits(node: Node) -> Traits:
    return {
        "the rank grows": len(infer_expand(node)) > node["X"].rank,
        "a size is -1": -1 in node.attrs.get("shape", ()),
    }


def grow_expand(builder: Builder, op_type: str, x: Value) -> Value:
    leading = [builder.integer(1, 3)] if x.rank < 6 and builder.chance(0.6) else []
    shape = leading + [builder.integer(1, 4) if size == 1 else size for size in x.shape]
    if op_type == "expand_as_v2":
        other = builder.input(shape, x.dtype) if builder.chance(0.7) else None
        return builder.add(op_type, {"target_shape": shape}, X=x, Y=other)
    for axis, size in enumerate(x.shape, start=len(leading)):
        if shape[axis] == size and builder.chance(0.3):
            shape[axis] = -1
    slots: dict[str, Operand] = {}
    if shape and builder.unusual(0.2):
        as_list = builder.chance()
        slots["expand_shapes_tensor"] = builder.size_list(shape) if as_list else None
        slots["Shape"] = None if as_list else builder.sizes(shape)
    return builder.add(op_type, {"shape": [-1] * len(shape) if slots else shape}, X=x, **slots)


for op_type, inputs, attribute, dtypes in (
    ("expand_v2", "X Shape? expand_shapes_tensor*?", "shape", ANY_TYPE),
    ("expand_as_v2", "X Y?", "target_shape", (*NUMBERS, "bool")),
):
    declare(
        op_type,
        infer=infer_expand,
        attributes={attribute: Attribute([], element=int, holds_sizes=True)},
        grow=grow_expand,
        traits=expand_traits,
        reference=lambda operands, node: np.broadcast_to(operands["X"][0], infer_expand(node)),
        **MOVE | {"inputs": inputs, "dtypes": dtypes},
    )
form(
    "expand_v2",
    "paddle.expand(X, Shape or shape)",
    "expand(X, Shape|shape:ints)",
    # With no dimension, the call returns its operand.
    when=lambda node: infer_expand(node) and lists_sizes(node),
    saved_shape=sized_by("Shape"),
)
form(
    "expand_as_v2",
    "paddle.expand_as(X, Y)",
    "expand_as(X, Y) target_shape:i64@2",
    when=lambda node: "Y" in node,
    derive=lambda node: {"target_shape": as_saved(node["Y"].shape)},
)


def repeats(node: Node) -> list[int]:
    if node.type == "tile":
        return sizes(node, "repeat_times", "RepeatTimes", "repeat_times_tensor")
    times = sizes(node, "expand_times", "ExpandTimes", "expand_times_tensor")
    require(len(times) == node["X"].rank, "rank", "expand_times needs a number for each axis")
    return times


def infer_tile(node: Node) -> Shape:
    shape, times = node["X"].shape, repeats(node)
    fits = len(times) <= 7 and min(times, default=0) >= 0
    require(fits, "attribute", "it takes up to 7 repeats, none negative")
    spare = len(times) - len(shape)
    pairs = zip((1,) * spare + shape, [1] * -spare + times, strict=True)
    return tuple(size * count for size, count in pairs)


def grow_tile(builder: Builder, op_type: str, x: Value) -> Value:
    count = builder.integer(1, min(x.rank + 1, 6)) if op_type == "tile" else x.rank
    times = [builder.pick((1, 2, 1, 3)) for _ in range(count)]
    if op_type == "tile" and count == x.rank and builder.unusual():
        return builder.add(op_type, X=x, RepeatTimes=builder.sizes(times))
    return builder.add(
        op_type, {"repeat_times" if op_type == "tile" else "expand_times": times}, X=x
    )


for op_type, inputs, attribute in (
    ("tile", "X RepeatTimes? repeat_times_tensor*?", "repeat_times"),
    ("expand", "X ExpandTimes? expand_times_tensor*?", "expand_times"),
):
    declare(
        op_type,
        infer=infer_tile,
        attributes={attribute: AXES},
        ranks=(1, 6) if op_type == "expand" else (0, 7),
        grow=grow_tile,
        reference=lambda operands, node: np.tile(operands["X"][0], repeats(node)),
        **MOVE | {"inputs": inputs, "dtypes": (*NUMBERS, "bool"), "rare_dtypes": (*HALF, *BYTES)},
    )
form(
    "tile", "paddle.tile(X, RepeatTimes or repeat_times)", "tile(X, RepeatTimes|repeat_times:ints)"
)
