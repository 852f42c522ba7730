"""Ops that join tensors, or cut them into parts."""

from itertools import accumulate
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Operand, Value
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    HALF,
    NUMBERS,
    Attribute,
    Node,
    Signature,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import is_dynamic, opened, settled
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.known import sizes
from fuzzsvc.ops.shapes import (
    axis_within,
    require_one_type,
    require_shape,
    with_size,
)

MAX_PARTS = 1_000
AXIS = Attribute(0, (1, -1))


def axis_of(node: Node) -> int:
    given = sizes(node, "axis", "AxisTensor")
    require(len(given) == 1, "axis", "AxisTensor must hold one number")
    return axis_within(given[0], node["X"].rank)


def draw_axis(builder: Builder, axis: int) -> tuple[dict[str, Any], dict[str, Operand]]:
    """The axis as an attribute, or now and then as a tensor."""
    if builder.unusual(0.08):
        return {}, {"AxisTensor": builder.sizes([axis])}
    return {"axis": axis}, {}


def count_traits(node: Node) -> Traits:
    return {"the number of operands": len(node.operands["X"])}


def infer_concat(node: Node) -> Shape:
    require_one_type(node, "X")
    axis, first, parts = axis_of(node), node["X"].shape, node.operands["X"]
    for part in parts:
        require(part.rank == len(first), "rank", "its operands differ in rank")
        require_shape(with_size(part.shape, axis), with_size(first, axis), "concat", "an operand")
    return with_size(first, axis, sum(part.shape[axis] for part in parts))


def grow_concat(builder: Builder, op_type: str, x: Value) -> Value:
    axis = builder.axis(x.rank)
    parts = []
    for _ in range(builder.pick((1, 1, 2, 1, 3, 0))):
        shape = with_size(x.shape, axis % x.rank, *builder.shape(1))
        parts.append(builder.partner(x.shape if builder.chance() else shape, x.dtype))
    parts.insert(builder.integer(0, len(parts)), x)
    attrs, slots = draw_axis(builder, axis)
    return builder.add(op_type, attrs, X=parts, **slots)


declare(
    "concat",
    inputs="X* AxisTensor?",
    outputs="Out",
    infer=infer_concat,
    attributes={"axis": AXIS},
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    ranks=(1, 9),
    grow=grow_concat,
    traits=lambda node: {
        **count_traits(node),
        "every operand is empty": all(0 in part.shape for part in node.operands["X"]),
    },
    reference=lambda operands, node: np.concatenate(operands["X"], axis_of(node)),
    exact=True,
)


def joined_shape(node: Node, shape: Shape) -> Shape:
    """Off the axis, any operand can settle a dimension."""
    if "AxisTensor" in node:
        return opened(shape)
    parts = [part.shape for part in node.operands["X"]]
    return tuple(
        size if axis == axis_of(node) else settled([part[axis] for part in parts])
        for axis, size in enumerate(shape)
    )


form(
    "concat",
    "paddle.concat(X, axis=AxisTensor or axis)",
    "concat(X, AxisTensor|axis:int32)",
    when=lambda node: node["X"].dtype != "uint8",  # The call refuses it in an export.
    saved_shape=joined_shape,
)


def infer_stack(node: Node) -> Shape:
    require_one_type(node, "X")
    shape, parts = node["X"].shape, node.operands["X"]
    for part in parts:
        require_shape(part.shape, shape, "same-shape", "an operand")
    axis = axis_within(node.attrs["axis"], len(shape) + 1)
    return (*shape[:axis], len(parts), *shape[axis:])


def grow_stack(builder: Builder, op_type: str, x: Value) -> Value:
    others = [builder.partner(x.shape, x.dtype) for _ in range(builder.pick((1, 2, 1, 3, 0)))]
    return builder.add(op_type, {"axis": builder.axis(x.rank + 1)}, X=[x, *others])


declare(
    "stack",
    inputs="X*",
    outputs="Y",
    infer=infer_stack,
    attributes={"axis": AXIS},
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    ranks=(0, 8),
    grow=grow_stack,
    traits=count_traits,
    reference=lambda operands, node: np.stack(operands["X"], node.attrs["axis"]),
    exact=True,
)


def stacked_shape(node: Node, shape: Shape) -> Shape:
    sizes = list(map(settled, zip(*(part.shape for part in node.operands["X"]), strict=True)))
    sizes.insert(node.attrs["axis"] % len(shape), len(node.operands["X"]))
    return tuple(sizes)


form("stack", "paddle.stack(X, axis=axis)", "stack(X) axis", saved_shape=stacked_shape)


def sections(node: Node) -> list[int]:
    length, count = node["X"].shape[axis_of(node)], node.attrs["num"]
    given = sizes(node, "sections", "SectionsTensorList")
    if count:
        require(not given, "split", "it has both num and sections; give one")
        fits = 0 < count <= MAX_PARTS and length % count == 0
        require(fits, "split", f"{length} elements do not make {count} equal parts")
        return [length // count] * count
    require(
        given and given.count(-1) <= 1, "split", "it needs num, or sections with one -1 at most"
    )
    lengths = [length - sum(given) - 1 if size == -1 else size for size in given]
    require(min(lengths) >= 0, "split", "a section is negative")
    require_same(length, sum(lengths), "split", "the axis and the sum of its sections")
    return lengths


def infer_split(node: Node) -> dict[str, list[Signature]]:
    x, axis = node["X"], axis_of(node)
    return {"Out": [Signature(with_size(x.shape, axis, size), x.dtype) for size in sections(node)]}


def grow_split(builder: Builder, op_type: str, x: Value) -> Value:
    # Paddle's layers count it from the front.
    axis = builder.integer(0, x.rank - 1) - x.rank * builder.unusual(0.05)
    length = x.shape[axis]
    attrs, slots = draw_axis(builder, axis)
    if builder.chance(0.4):
        attrs["num"] = builder.pick([count for count in (2, 3, 4) if length % count == 0] or [1])
    else:
        cuts = sorted(
            builder.some(range(1, length), min(builder.integer(1, 2), max(length - 1, 0)))
        )
        given = [stop - start for start, stop in zip([0, *cuts], [*cuts, length], strict=True)]
        if builder.chance(0.3):
            given[builder.integer(0, len(cuts))] = -1
        if builder.unusual(0.08):
            slots["SectionsTensorList"] = builder.size_list(given)
        attrs["sections"] = [-1] * len(given) if "SectionsTensorList" in slots else given
    return builder.pick(builder.add_all(op_type, attrs, X=x, **slots))


declare(
    "split",
    inputs="X AxisTensor? SectionsTensorList*?",
    outputs="Out*",
    infer=infer_split,
    attributes={
        "sections": Attribute([], element=int, holds_sizes=True),
        "num": Attribute(0),
        "axis": AXIS,
    },
    dtypes=ANY_TYPE,
    rare_dtypes=HALF,
    ranks=(1, 9),
    grow=grow_split,
    traits=lambda node: {
        "the number of parts": len(sections(node)),
        "a section is -1": -1 in node.attrs["sections"],
    },
    reference=lambda operands, node: np.split(
        operands["X"][0], list(accumulate(sections(node)))[:-1], axis_of(node)
    ),
    exact=True,
)


def part_shape(node: Node, shape: Shape) -> Shape:
    if "AxisTensor" in node:
        return opened(shape)
    return shape if has_fixed_length(node) else opened(shape, [axis_of(node)])


def has_fixed_length(node: Node) -> bool:
    return not is_dynamic(node["X"].shape[axis_of(node)])


# The public call counts the axis from the front.
SPLIT: dict[str, Any] = {"when": lambda node: node.attrs["axis"] >= 0, "saved_shape": part_shape}
form(
    "split",
    "paddle.split(X, num, axis=AxisTensor or axis)",
    "split_with_num(X, AxisTensor|axis:int32) num",
    **SPLIT,
)
form(
    "split",
    "paddle.split(X, sections, axis=AxisTensor or axis)",
    "split(X, sections:ints, AxisTensor|axis:int32)",
    **SPLIT,
)


def infer_unstack(node: Node) -> dict[str, list[Signature]]:
    x, axis = node["X"], axis_of(node)
    require(0 < x.shape[axis] <= MAX_PARTS, "split", f"it must make 1 to {MAX_PARTS} parts")
    if "num" in node.attrs:
        require_same(x.shape[axis], node.attrs["num"], "split", "the axis and num")
    slot = "Y" if node.type == "unstack" else "Out"
    return {slot: [Signature(with_size(x.shape, axis), x.dtype)] * x.shape[axis]}


def grow_unstack(builder: Builder, op_type: str, x: Value) -> Value:
    axis = x.shape.index(min(x.shape)) - x.rank * builder.chance(0.3)
    attrs = {"axis": axis, "num": x.shape[axis]} if op_type == "unstack" else {"axis": axis}
    return builder.add(op_type, attrs, X=x)


for op_type, outputs, attributes in (
    ("unstack", "Y*", {"axis": AXIS, "num": Attribute(0, holds_sizes=True)}),
    ("unbind", "Out*", {"axis": AXIS}),
):
    declare(
        op_type,
        inputs="X",
        outputs=outputs,
        infer=infer_unstack,
        attributes=attributes,
        dtypes=NUMBERS,
        rare_dtypes=(*HALF, "bool"),
        ranks=(1, 9),
        grow=grow_unstack,
        reference=lambda operands, node: list(np.moveaxis(operands["X"][0], axis_of(node), 0)),
        exact=True,
    )
form("unstack", "paddle.unstack(X, axis=axis)", "unstack(X) axis num", when=has_fixed_length)
form("unbind", "paddle.unbind(X, axis=axis)", "unbind(X) axis", when=has_fixed_length)
