"""Plain ops that submitted programs may hold. None has a oneDNN kernel or is part of a pattern."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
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
from fuzzsvc.ops.intervals import between
from fuzzsvc.ops.known import require_indices
from fuzzsvc.ops.shapes import (
    FLAG,
    axes_within,
    axis_within,
    broadcast,
    require_one_type,
    require_rank,
    require_shape,
    same_shape,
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


def infer_trace(node: Node) -> Shape:
    x = node["Input"]
    axes = axes_within([node.attrs["axis1"], node.attrs["axis2"]], x.rank)
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


declare(
    "trace",
    inputs="Input",
    outputs="Out",
    infer=infer_trace,
    rare_dtypes=(*HALF, *INDICES),
    attributes={"offset": Attribute(0, (1, -1)), "axis1": Attribute(0), "axis2": Attribute(1)},
    ranks=(2, 9),
    reference=lambda operands, node: np.trace(operands["Input"][0], **node.attrs),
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
