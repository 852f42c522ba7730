"""Ops that write or add rows by index."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.indexing import (
    addressed,
    coordinates,
    draw_coordinates,
    draw_indices,
    require_index_list,
)
from fuzzsvc.ops.declaration import (
    HALF,
    INDICES,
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
from fuzzsvc.ops.dynamic import opened
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import Bounds, around_zero, magnitude
from fuzzsvc.ops.known import known_values, require_indices
from fuzzsvc.ops.shapes import (
    require_one_type,
    require_rank,
    require_shape,
    with_size,
)


def infer_scatter(node: Node) -> Shape:
    x = node["X"]
    require_one_type(node, "X", "Updates")
    if node.type == "scatter":
        require_index_list(node["Ids"], "Ids")
        require_indices(node["Ids"], x.shape[0], "Ids", from_end=True)
        wanted = with_size(x.shape, 0, *node["Ids"].shape[:1])
    else:
        wanted = addressed(node)
    require_shape(node["Updates"].shape, wanted, "same-shape", "Updates")
    return x.shape


def grow_scatter(builder: Builder, op_type: str, x: Value) -> Value:
    if op_type == "scatter_nd_add":
        index = draw_coordinates(builder, x)
        updates = builder.partner((index.shape[0], *x.shape[index.shape[1] :]), x.dtype)
        return builder.add(op_type, X=x, Index=index, Updates=updates)
    ids = draw_indices(builder, [builder.dimension()], x.shape[0])
    updates = builder.partner(with_size(x.shape, 0, *ids.shape), x.dtype)
    return builder.add(op_type, builder.attributes(op_type), X=x, Ids=ids, Updates=updates)


def scatter(operands: Operands, node: Node) -> Any:
    """On the CPU the last write to a row wins. Without `overwrite`, writes add up from zero."""
    result, ids = operands["X"][0].copy(), operands["Ids"][0].ravel()
    updates = operands["Updates"][0].reshape(len(ids), *result.shape[1:])
    result[ids] = 0
    for row, update in zip(ids, updates, strict=True):
        result[row] = update if node.attrs["overwrite"] else result[row] + update
    return result


def scatter_add(operands: Operands, node: Node) -> Any:
    result = operands["X"][0].copy()
    if not node["Index"].shape[-1]:  # Each update is for the whole tensor.
        return result + operands["Updates"][0].sum(tuple(range(node["Index"].rank - 1)))
    np.add.at(result, coordinates(operands), operands["Updates"][0])
    return result


def scatter_interval(node: Node, bounds: Bounds) -> Interval:
    writes = (node["Updates"].shape or (1,))[0]
    return around_zero(magnitude(bounds["X"]) + magnitude(bounds["Updates"]) * writes)


SCATTER: dict[str, Any] = {
    "outputs": "Out",
    "infer": infer_scatter,
    "dtypes": NUMBERS,
    "ranks": (1, 9),
    "grow": grow_scatter,
    "interval": scatter_interval,
}
declare(
    "scatter",
    inputs="X Ids Updates",
    attributes={"overwrite": Attribute(True, (False,))},
    reference=scatter,
    **SCATTER,
)
form(
    "scatter",
    "paddle.scatter(X, Ids, Updates, overwrite=overwrite)",
    "scatter(X, Ids, Updates) overwrite",
)
declare(
    "scatter_nd_add",
    inputs="X Index Updates",
    rare_dtypes=("uint8",),
    reference=scatter_add,
    **SCATTER,
)
form("scatter_nd_add", "paddle.{}(X, Index, Updates)", "{}(X, Index, Updates)")


def infer_segments(node: Node) -> Shape:
    x, segments = node["X"], node["SegmentIds"]
    require(x.shape[0], "empty-tensor", "without a row, the number of segments is undefined")
    require_rank(segments, 1, "SegmentIds")
    require(segments.dtype in INDICES, "data-type", "SegmentIds must be int32 or int64")
    require_same(x.shape[0], segments.shape[0], "same-shape", "the rows of X and of SegmentIds")
    ids = known_values(segments, "SegmentIds", "index-range")
    require(ids[0] >= 0 and (np.diff(ids) >= 0).all(), "index-range", "SegmentIds must not fall")
    return with_size(x.shape, 0, int(ids[-1]) + 1)


def grow_segments(builder: Builder, op_type: str, x: Value) -> Value:
    ids = sorted(builder.integer(0, 4) for _ in range(x.shape[0]))
    segments = builder.input(dtype=builder.pick(INDICES), data=ids)
    return builder.add(op_type, builder.attributes(op_type), X=x, SegmentIds=segments)


def pool_segments(operands: Operands, node: Node) -> Any:
    x, ids = operands["X"][0], operands["SegmentIds"][0]
    result = np.zeros((ids[-1] + 1, *x.shape[1:]), x.dtype)
    for segment in np.unique(ids):
        result[segment] = getattr(np, node.attrs["pooltype"].lower())(x[ids == segment], axis=0)
    return result


declare(
    "segment_pool",
    inputs="X SegmentIds",
    outputs="Out SummedIds?",
    infer=infer_segments,
    rare_dtypes=(*HALF, *INDICES),
    attributes={"pooltype": Attribute("SUM", ("MEAN", "MAX", "MIN"))},
    ranks=(1, 9),
    grow=grow_segments,
    reference=pool_segments,
    interval=lambda node, bounds: around_zero(magnitude(bounds["X"]) * node["X"].shape[0]),
)
for kind in ("SUM", "MEAN", "MAX", "MIN"):
    form(
        "segment_pool",
        f"paddle.geometric.segment_{kind.lower()}(X, SegmentIds)",
        "segment_pool(X, SegmentIds) pooltype",
        given={"pooltype": kind},
        by_products=lambda node, shape: [
            Signature((-1, 1), node["X"].dtype)
            if node.attrs["pooltype"] == "MEAN"
            else Signature(())
        ],
        saved_shape=lambda node, shape: opened(shape, [0]),
    )
