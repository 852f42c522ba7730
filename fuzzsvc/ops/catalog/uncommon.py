"""Plain ops that submitted programs may hold. None has a oneDNN kernel or is part of a pattern."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Shape, is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.indexing import draw_indices
from fuzzsvc.ops.declaration import (
    BYTES,
    HALF,
    INDICES,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import agreed, sized_by
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import between, hull
from fuzzsvc.ops.known import require_indices, sizes
from fuzzsvc.ops.shapes import (
    FLAG,
    axes_within,
    axis_within,
    broadcast,
    require_one_type,
    require_rank,
    require_shape,
    same_shape,
    type_named,
    with_size,
)

declare(
    "bitwise_not",
    inputs="X",
    outputs="Out",
    infer=same_shape,
    dtypes=(*INDICES, "bool"),
    rare_dtypes=BYTES,
    reference=lambda operands, node: ~operands["X"][0],
)
form("bitwise_not", "paddle.bitwise_not(X)", "bitwise_not(X)")


def infer_atan2(node: Node) -> Shape | Signature:
    require_one_type(node, "X1", "X2")
    require_shape(node["X2"].shape, node["X1"].shape, "same-shape", "X2")
    shape, dtype = node["X1"][:2]
    return Signature(shape, "float64") if dtype in INDICES else shape


declare(
    "atan2",
    inputs="X1 X2",
    outputs="Out",
    infer=infer_atan2,
    rare_dtypes=(*HALF, *INDICES),
    grow=lambda builder, op_type, x: builder.add(op_type, X1=x, X2=builder.input(x.shape, x.dtype)),
    reference=lambda operands, node: np.arctan2(operands["X1"][0], operands["X2"][0]),
    interval=between(-math.pi, math.pi),
    discontinuous=True,
)
form("atan2", "paddle.atan2(X1, X2)", "atan2(X1, X2)")


def infer_lerp(node: Node) -> Shape:
    require_one_type(node, "X", "Y", "Weight")
    return broadcast(broadcast(node["X"].shape, node["Y"].shape), node["Weight"].shape)


declare(
    "lerp",
    inputs="X Y Weight",
    outputs="Out",
    infer=infer_lerp,
    ranks=(0, 6),
    grow=lambda builder, op_type, x: builder.add(
        op_type, X=x, Y=builder.input(x.shape, x.dtype), Weight=builder.operand(x.shape, x.dtype)
    ),
    reference=lambda operands, node: (
        operands["X"][0] + operands["Weight"][0] * (operands["Y"][0] - operands["X"][0])
    ),
)
form(
    "lerp",
    "paddle.lerp(X, Y, Weight)",
    "lerp(X, Y, Weight)",
    saved_shape=lambda node, shape: agreed(shape, *(node[slot].shape for slot in node.operands)),
)


def infer_mv(node: Node) -> Shape:
    require_one_type(node, "X", "Vec")
    require_rank(node["Vec"], 1, "Vec")
    require_same(node["X"].shape[1], node["Vec"].shape[0], "matmul-inner", "the inner dimensions")
    return node["X"].shape[:1]


declare(
    "mv",
    inputs="X Vec",
    outputs="Out",
    infer=infer_mv,
    ranks=(2, 2),
    grow=lambda builder, op_type, x: builder.add(
        op_type, X=x, Vec=builder.operand(x.shape[1:], x.dtype)
    ),
    reference=lambda operands, node: operands["X"][0] @ operands["Vec"][0],
)
form("mv", "paddle.mv(X, Vec)", "mv(X, Vec)")


def infer_cumprod(node: Node) -> Shape:
    axis_within(node.attrs["dim"], node["X"].rank, "dim")
    require(node["X"].rank or not node.attrs["dim"], "axis", "of a scalar, dim must be 0")
    return node["X"].shape


def cumprod(operands: Operands, node: Node) -> Any:
    order = slice(None, None, -1 if node.attrs["reverse"] else 1)
    x = np.moveaxis(np.atleast_1d(operands["X"][0]), node.attrs["dim"], 0)[order]
    if node.attrs["exclusive"]:
        x = np.concatenate([np.ones_like(x[:1]), x[:-1]])
    return np.moveaxis(x.cumprod(0)[order], 0, node.attrs["dim"])


declare(
    "cumprod",
    inputs="X",
    outputs="Out",
    infer=infer_cumprod,
    rare_dtypes=INDICES,
    attributes={"dim": Attribute(0, (0, -1), required=True), "exclusive": FLAG, "reverse": FLAG},
    domain={"X": (-1.0, 1.0)},
    reference=cumprod,
)
form("cumprod", "paddle.cumprod(X, dim)", "cumprod(X) dim exclusive=False reverse=False")


def infer_trace(node: Node) -> Shape:
    x = node["Input"]
    axes = axes_within([node.attrs["axis1"], node.attrs["axis2"]], x.rank)
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


def grow_trace(builder: Builder, op_type: str, x: Value) -> Value:
    axes = [axis - x.rank * builder.chance(0.3) for axis in builder.some(range(x.rank), 2)]
    attrs = builder.attributes(op_type) | dict(zip(("axis1", "axis2"), axes, strict=True))
    return builder.add(op_type, attrs, Input=x)


declare(
    "trace",
    inputs="Input",
    outputs="Out",
    infer=infer_trace,
    rare_dtypes=(*HALF, *INDICES),
    attributes={"offset": Attribute(0, (1, -1)), "axis1": Attribute(0), "axis2": Attribute(1)},
    ranks=(2, 9),
    grow=grow_trace,
    reference=lambda operands, node: np.trace(operands["Input"][0], **node.attrs),
)
form(
    "trace",
    "paddle.trace(Input, offset=offset, axis1=axis1, axis2=axis2)",
    "trace(Input) offset axis1 axis2",
)


def infer_index_sample(node: Node) -> Shape:
    x, index = node["X"], node["Index"]
    require_rank(index, 2, "Index")
    require_same(x.shape[0], index.shape[0], "same-shape", "the rows of X and of Index")
    require_indices(index, x.shape[1], "the indices")
    return index.shape


declare(
    "index_sample",
    inputs="X Index",
    outputs="Out",
    infer=infer_index_sample,
    dtypes=NUMBERS,
    ranks=(2, 2),
    grow=lambda builder, op_type, x: builder.add(
        op_type, X=x, Index=draw_indices(builder, (x.shape[0], 3), x.shape[1])
    ),
    reference=lambda operands, node: np.take_along_axis(operands["X"][0], operands["Index"][0], 1),
    exact=True,
)
form("index_sample", "paddle.index_sample(X, Index)", "index_sample(X, Index)")


def infer_linspace(node: Node) -> Signature:
    for slot in node.operands:
        require(node[slot].shape in ((), (1,)), "rank", f"{slot} must hold one number")
    dtype = type_named(node.attrs["dtype"])
    require(is_float(dtype), "data-type", "dtype must be a floating type")
    (count,) = sizes(node, "", "Num")
    require(count > 0, "attribute", "Num must be positive")
    return Signature((count,), dtype)


def has_usual_types(node: Node) -> bool:
    types = {node["Start"].dtype, node["Stop"].dtype, type_named(node.attrs["dtype"])}
    return len(types) == 1 and node["Num"].dtype == "int32"


def grow_linspace(builder: Builder, op_type: str, x: Value) -> Value:
    ends = {slot: builder.operand([1], x.dtype) for slot in ("Start", "Stop")}
    count = builder.sizes([math.prod(x.shape[-1:])])
    made = builder.add(op_type, {"dtype": TYPE_CODES[x.dtype]}, Num=count, **ends)
    return builder.add("elementwise_add", X=x, Y=made)


declare(
    "linspace",
    inputs="Start Stop Num",
    outputs="Out",
    infer=infer_linspace,
    attributes={"dtype": Attribute(TYPE_CODES["float32"], required=True)},
    rare_dtypes=(*HALF, *INDICES, *BYTES, "bool"),
    grow=grow_linspace,
    reference=lambda operands, node: np.linspace(
        *(operands[slot][0].item() for slot in ("Start", "Stop", "Num"))
    ),
    interval=lambda node, bounds: hull([bounds["Start"], bounds["Stop"]]),
)
form(
    "linspace",
    "paddle.linspace(Start, Stop, Num, dtype=dtype|'float32')",
    "linspace(Start, Stop, Num) dtype:dtype place=0:place",
    when=has_usual_types,
    saved_shape=sized_by("Num"),
)


def infer_meshgrid(node: Node) -> dict[str, list[Signature]]:
    require_one_type(node, "X")
    axes = node.operands["X"]
    require(2 <= len(axes) <= 6, "slots", "X must hold 2 to 6 tensors")
    require(all(axis.rank <= 1 for axis in axes), "rank", "an operand has a rank over 1")
    return {
        "Out": [Signature(tuple(math.prod(axis.shape) for axis in axes), node["X"].dtype)]
        * len(axes)
    }


declare(
    "meshgrid",
    inputs="X*",
    outputs="Out*",
    infer=infer_meshgrid,
    dtypes=NUMBERS,
    ranks=(0, 1),
    grow=lambda builder, op_type, x: builder.add(
        op_type, X=[x, builder.partner([builder.dimension()], x.dtype)]
    ),
    reference=lambda operands, node: list(np.meshgrid(*operands["X"], indexing="ij")),
    exact=True,
)
form("meshgrid", "paddle.meshgrid(*X)", "meshgrid(X)")


def infer_interleaved(node: Node) -> Shape:
    shape, axis = node["X"].shape, axis_within(node.attrs["dim"], node["X"].rank, "dim")
    require(node.attrs["Repeats"] > 0, "attribute", "Repeats must be positive")
    length, stated = shape[axis] * node.attrs["Repeats"], node.attrs["output_size"]
    if stated != -1:
        require_same(stated, length, "shape", "output_size and the length of the result")
    return with_size(shape, axis, length)


def grow_interleaved(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = builder.attributes(op_type) | {"dim": builder.integer(0, x.rank - 1)}
    if x.size and builder.unusual():
        attrs["output_size"] = x.shape[attrs["dim"]] * attrs["Repeats"]
    return builder.add(op_type, attrs, X=x)


declare(
    "repeat_interleave",
    inputs="X",
    outputs="Out",
    infer=infer_interleaved,
    grow=grow_interleaved,
    attributes={
        "Repeats": Attribute(0, (2, 3, 1), required=True),
        "dim": Attribute(0),
        "output_size": Attribute(-1, holds_sizes=True),
    },
    dtypes=NUMBERS,
    ranks=(1, 9),
    reference=lambda operands, node: operands["X"][0].repeat(
        node.attrs["Repeats"], node.attrs["dim"]
    ),
    exact=True,
)
form(
    "repeat_interleave",
    "paddle.repeat_interleave(X, Repeats, dim, output_size=output_size)",
    "repeat_interleave(X) repeats=Repeats axis=dim output_size:i64",
    when=lambda node: node.attrs["dim"] >= 0,
)


declare(
    "share_data",
    inputs="X",
    outputs="Out",
    infer=same_shape,
    dtypes=NUMBERS,
    rare_dtypes=(*HALF, *BYTES, "bool"),
    reference=lambda operands, node: operands["X"][0],
    exact=True,
)
form("share_data", "X.detach()", "share_data_(X)")
