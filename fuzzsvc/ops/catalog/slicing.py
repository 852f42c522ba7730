"""Ops that cut a range out of some axes."""

from collections.abc import Sequence
from typing import Any

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Operand, Value
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    HALF,
    Attribute,
    Node,
    Operands,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import is_dynamic, opened
from fuzzsvc.ops.forms import Code, Values, form, lists_sizes
from fuzzsvc.ops.known import sizes
from fuzzsvc.ops.shapes import (
    axis_from_front,
    axis_within,
)

INTEGERS = Attribute([], element=int)
END = 2**31 - 1  # What Paddle writes for a slice without an end.


def slices(node: Node) -> tuple[slice, ...]:
    x = node["Input"]
    axes = [axis_within(axis, x.rank) for axis in node.attrs["axes"]]
    starts = sizes(node, "starts", "StartsTensor", "StartsTensorList")
    ends = sizes(node, "ends", "EndsTensor", "EndsTensorList")
    steps = [1] * len(axes)
    if node.type == "strided_slice":
        steps = sizes(node, "strides", "StridesTensor", "StridesTensorList")
    paired = 0 < len(set(axes)) == len(axes) == len(starts) == len(ends) == len(steps)
    require(paired and 0 not in steps, "slice", "each axis needs one start, end and step")
    chosen = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
    return tuple(chosen.get(axis, slice(None)) for axis in range(x.rank))


def infer_slice(node: Node) -> Shape:
    shape = [
        len(range(size)[part]) for size, part in zip(node["Input"].shape, slices(node), strict=True)
    ]
    dropped = [axis_from_front(axis, len(shape)) for axis in node.attrs["decrease_axis"]]
    for axis in dropped:
        require_same(shape[axis], 1, "slice", "a dropped dimension and the size that it must have")
    flags = node.attrs["infer_flags"]
    fits = len(flags) in (0, len(node.attrs["axes"])) and set(flags) <= {1, -1}
    require(fits, "slice", "infer_flags must be 1 or -1 for each axis")
    kept = tuple(size for axis, size in enumerate(shape) if axis not in dropped)
    return kept if kept or node.type == "slice" else (1,)


def grow_slice(builder: Builder, op_type: str, x: Value) -> Value:
    axes = builder.some(range(x.rank), builder.integer(1, min(x.rank, 3)))
    attrs: dict[str, list[int]] = {"axes": axes, "starts": [], "ends": [], "decrease_axis": []}
    for axis in axes:
        size = x.shape[axis]
        start = builder.integer(0, max(size - 1, 0))
        end = start if builder.unusual(0.02) else builder.integer(min(start + 1, size), size)
        if end == start + 1 and op_type == "slice" and builder.chance(0.4):
            attrs["decrease_axis"] = sorted([*attrs["decrease_axis"], axis])
        attrs["starts"].append(start - size * builder.chance(0.25))
        beyond = builder.pick((size + 3, 2**31 - 1)) if end == size else end - size
        attrs["ends"].append(beyond if builder.chance(0.3) else end)
    if op_type == "strided_slice":
        attrs["strides"] = [builder.integer(1, 3) for _ in axes]
        if x.shape[axes[0]] > 1 and builder.unusual():  # Backwards, as in `x[3:0:-1]`.
            start = builder.integer(1, x.shape[axes[0]] - 1)
            attrs["starts"][0], attrs["ends"][0] = start, builder.integer(0, start - 1)
            attrs["strides"][0] *= -1
    slots: dict[str, Operand] = {}
    if builder.unusual():
        name = builder.pick([name for name in ("starts", "ends", "strides") if name in attrs])
        if builder.chance():
            slots[f"{name.title()}Tensor"] = builder.sizes(attrs.pop(name))
        else:
            slots[f"{name.title()}TensorList"] = builder.size_list(attrs[name])
            attrs[name] = [-1] * len(axes)
    attrs["infer_flags"] = [-1 if slots else 1] * len(axes)
    return builder.add(op_type, attrs, Input=x, **slots)


def slice_traits(node: Node) -> Traits:
    cuts = list(zip(node["Input"].shape, slices(node), strict=True))
    return {
        "a start or end is negative": any(
            min(cut.start or 0, cut.stop or 0) < 0 for _, cut in cuts
        ),
        "an end lies beyond its axis": any((cut.stop or 0) > size for size, cut in cuts),
    }


def sliced(operands: Operands, node: Node) -> Any:
    return operands["Input"][0][slices(node)]


for op_type, lists in (
    ("slice", ("starts", "ends")),
    ("strided_slice", ("starts", "ends", "strides")),
):
    declare(
        op_type,
        inputs=" ".join(
            ["Input", *(f"{name.title()}Tensor? {name.title()}TensorList*?" for name in lists)]
        ),
        outputs="Out",
        infer=infer_slice,
        attributes={
            "axes": Attribute([], element=int, required=True),
            **dict.fromkeys(lists, Attribute([], element=int, holds_sizes=True)),
            **dict.fromkeys(("infer_flags", "decrease_axis"), INTEGERS),
        },
        dtypes=ANY_TYPE,
        rare_dtypes=HALF,
        ranks=(1, 6),
        grow=grow_slice,
        traits=slice_traits,
        reference=sliced,
        exact=True,
    )


def sliced_shape(node: Node, shape: Shape) -> Shape:
    x, attrs = node["Input"], node.attrs
    kept = [axis for axis in range(x.rank) if axis not in attrs["decrease_axis"]]
    unknown = [
        axis for axis in attrs["axes"] if len(node.operands) > 1 or is_dynamic(x.shape[axis])
    ]
    return opened(
        shape,
        [place for place, axis in enumerate(kept) if axis in unknown or is_dynamic(x.shape[axis])],
    )


def subscript(shape: Shape, cuts: Sequence[slice], dropped: Sequence[int]) -> tuple[Code, Values]:
    """The index in Python's notation, and what Paddle makes of it."""
    parts, named = [], []
    for axis, (size, cut) in enumerate(zip(shape, cuts, strict=True)):
        start, step = cut.start or 0, cut.step or 1
        end = END if cut.stop is None or (cut.stop >= size and not is_dynamic(size)) else cut.stop
        if axis in dropped:
            parts.append(str(start))
            named.append((axis, start, END if start == -1 else start + 1, 1))
            continue
        parts.append(f"{start or ''}:{'' if end == END else end}{f':{step}' * (step != 1)}")
        if parts[-1] != ":":
            named.append((axis, start, end, step))
    columns = zip(
        ("axes", "starts", "ends", "steps"), map(list, zip(*named, strict=True)), strict=False
    )
    return Code(", ".join(parts[: named[-1][0] + 1] if named else ":")), dict(columns)


def indexed_values(node: Node) -> Values:
    dropped = sorted(set(node.attrs["decrease_axis"]))
    index, values = subscript(node["Input"].shape, slices(node), dropped)
    return {
        "index": index,
        **values,
        "decrease_axis": dropped,
        "infer_flags": [1] * len(values["axes"]),
    }


def is_index(node: Node) -> bool:
    """Only a subscript drops an axis, and one within the tensor."""
    shape, cuts = node["Input"].shape, slices(node)
    dropped = node.attrs["decrease_axis"]
    return bool(dropped) and all(
        axis in node.attrs["axes"] and cuts[axis].start >= -shape[axis] for axis in dropped
    )


def infer_flags(node: Node) -> Values:
    return {"infer_flags": [1 if len(node.operands) == 1 else -1] * len(node.attrs["axes"])}


def counts_from_front(node: Node) -> bool:
    return bool(min(node.attrs["axes"]) >= 0)


SLICE = (
    "slice(Input, StartsTensor|starts:ints, EndsTensor|ends:ints) "
    "axes:i64 infer_flags:i64 decrease_axis:i64"
)
form(
    "slice",
    "paddle.slice(Input, axes, StartsTensor or starts, EndsTensor or ends)",
    SLICE,
    given={"decrease_axis": []},
    when=counts_from_front,
    derive=infer_flags,
    saved_shape=sliced_shape,
)
form(
    "slice",
    "Input[index]",
    SLICE,
    when=lambda node: len(node.operands) == 1 and counts_from_front(node) and is_index(node),
    derive=indexed_values,
    saved_shape=sliced_shape,
)
form(
    "strided_slice",
    "paddle.strided_slice(Input, axes, StartsTensor or starts, EndsTensor or ends, "
    "StridesTensor or strides)",
    "strided_slice(Input, StartsTensor|starts:ints, EndsTensor|ends:ints, "
    "StridesTensor|strides:ints) axes",
    when=lambda node: counts_from_front(node) and lists_sizes(node),
    covers="infer_flags",
    restore=infer_flags,
    saved_shape=lambda node, shape: (
        opened(shape) if len(node.operands) > 1 else sliced_shape(node, shape)
    ),
)
