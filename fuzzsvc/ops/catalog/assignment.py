"""Writing into a slice of a tensor: `x[1:3] = value`."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Shape, is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.slicing import INTEGERS, subscript
from fuzzsvc.ops.declaration import (
    BYTES,
    HALF,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    declare,
    require,
)
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import hull
from fuzzsvc.ops.shapes import (
    axis_from_front,
    broadcast,
    require_one_type,
    require_shape,
    with_size,
)


def assigned_slices(node: Node) -> tuple[slice, ...]:
    x, attrs = node["Input"], node.attrs
    axes = [axis_from_front(axis, x.rank) for axis in attrs["axes"]]
    paired = 0 < len(set(axes)) == len(axes) and all(
        len(attrs[name]) == len(axes) for name in ("starts", "ends", "steps")
    )
    require(
        paired and min(attrs["steps"]) > 0,
        "slice",
        "each axis needs one start, end and positive step",
    )
    chosen = dict(
        zip(axes, map(slice, attrs["starts"], attrs["ends"], attrs["steps"]), strict=True)
    )
    return tuple(chosen.get(axis, slice(None)) for axis in range(x.rank))


def assigned_shape(node: Node) -> Shape:
    """Of the part that is overwritten."""
    cuts, dropped = assigned_slices(node), node.attrs["decrease_axes"]
    shape = [len(range(size)[cut]) for size, cut in zip(node["Input"].shape, cuts, strict=True)]
    single = all(axis in node.attrs["axes"] and shape[axis] == 1 for axis in dropped)
    require(single, "slice", "a dropped axis must be cut to one element")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def infer_assignment(node: Node) -> Shape:
    part, attrs = assigned_shape(node), node.attrs
    if "ValueTensor" in node:
        require_one_type(node, "Input", "ValueTensor")
        require_shape(broadcast(part, node["ValueTensor"].shape), part, "broadcast", "ValueTensor")
    else:
        require(
            len(attrs["values"]) == 1 and set(attrs["shape"]) <= {1},
            "attribute",
            "it needs ValueTensor, or one value",
        )
        whole = attrs["values"][0] == int(attrs["values"][0]) and abs(attrs["values"][0]) < 2**31
        require(
            whole or is_float(node["Input"].dtype),
            "attribute",
            "Input's type cannot hold the value",
        )
    return node["Input"].shape


def grow_assignment(builder: Builder, op_type: str, x: Value) -> Value:
    require(x.size, "slice", "it assigns to nothing")
    axis = builder.integer(0, x.rank - 1)
    start, step = builder.integer(0, x.shape[axis] - 1), builder.pick((1, 1, 2))
    end = builder.integer(start + 1, x.shape[axis])
    dropped = end == start + 1 and builder.chance()
    attrs = {
        "axes": [axis],
        "starts": [start],
        "ends": [end],
        "steps": [step],
        "decrease_axes": [axis] * dropped,
        "dtype": TYPE_CODES[x.dtype],
    }
    if builder.chance():
        return builder.add(
            op_type, attrs | {"values": [builder.integer(-2, 2)], "shape": [1]}, Input=x
        )
    part = with_size(x.shape, axis, *[len(range(start, end, step))] * (not dropped))
    return builder.add(
        op_type, attrs, Input=x, ValueTensor=builder.partner(part[builder.unusual() :], x.dtype)
    )


def assigned(operands: Operands, node: Node) -> Any:
    result, cuts = operands["Input"][0].copy(), assigned_slices(node)
    value = operands["ValueTensor"][0] if "ValueTensor" in operands else node.attrs["values"][0]
    result[cuts] = np.broadcast_to(value, assigned_shape(node)).reshape(result[cuts].shape)
    return result


declare(
    "set_value",
    inputs="Input ValueTensor?",
    outputs="Out",
    infer=infer_assignment,
    attributes={
        "axes": Attribute([], element=int, required=True),
        **dict.fromkeys(("starts", "ends"), Attribute([], element=int, holds_sizes=True)),
        **dict.fromkeys(("steps", "decrease_axes", "shape"), INTEGERS),
        "none_axes": Attribute([], element=int, fixed=True),
        "values": Attribute([], element=float),
        "dtype": Attribute(TYPE_CODES["float32"]),
    },
    dtypes=NUMBERS,
    rare_dtypes=(*HALF, *BYTES, "bool"),
    ranks=(1, 6),
    grow=grow_assignment,
    reference=assigned,
    interval=lambda node, bounds: hull(
        [*bounds.values(), *((each, each) for each in node.attrs["values"])]
    ),
    exact=True,
)


def assignment_values(node: Node) -> Values:
    dropped = sorted(set(node.attrs["decrease_axes"]))
    index, values = subscript(node["Input"].shape, assigned_slices(node), dropped)
    value = next(iter(node.attrs["values"]), 0)
    return {
        "index": index,
        **values,
        "decrease_axes": dropped,
        "shape": [1],
        "value": value if is_float(node["Input"].dtype) else int(value),
    }


# The op works in place, so it gets a copy.
for name, value, rest in (
    ("set_value_", "", "shape:i64 values:f64"),
    ("set_value_with_tensor_", "ValueTensor,", ""),
):
    form(
        "set_value",
        "paddle.static.setitem(Input.clone(), np.s_[index], ValueTensor or value)",
        f"{name}(Input:copied, {value} starts:ints, ends:ints, steps:ints) "
        f"axes:i64 decrease_axes:i64 none_axes:i64 {rest}",
        # The call makes other ops to assign to all of a tensor, or to nothing.
        when=lambda node: assignment_values(node)["index"] != ":" and 0 not in assigned_shape(node),
        derive=assignment_values,
        covers="dtype",
        restore=lambda node: {"dtype": TYPE_CODES[node["Input"].dtype]},
    )
