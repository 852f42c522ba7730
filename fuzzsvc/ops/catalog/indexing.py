"""Ops that read rows by index. Their first slot is the tensor that is indexed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Shape
from fuzzsvc.ops.builder import Builder, Value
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
from fuzzsvc.ops.dynamic import is_dynamic
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import between, hull
from fuzzsvc.ops.known import require_indices
from fuzzsvc.ops.shapes import (
    axis_within,
    require_rank,
    with_size,
)


def draw_indices(builder: Builder, shape: Sequence[int], count: int) -> Value:
    require(count, "index-range", "an empty axis cannot be indexed")
    return builder.input(shape, builder.pick(("int64", "int32")), (0, count - 1))


def require_index_list(indices: Signature, what: str) -> None:
    require(indices.shape[1:] in ((), (1,)), "rank", f"{what} must be a list or one column")


def infer_lookup(node: Node) -> Signature:
    table, ids = node["W"], node["Ids"]
    require_indices(ids, table.shape[0], "Ids")
    # The op reads -1 as "none". Paddle's Python layer counts other negative ones from the end.
    padding = node.attrs["padding_idx"]
    require(-1 <= padding < table.shape[0], "index-range", "padding_idx must be -1 or a row of W")
    shape = ids.shape
    if node.type == "lookup_table":
        require(ids.dtype == "int64", "data-type", "Ids must be int64")
        require(shape[-1:] == (1,), "rank", "the last dimension of Ids must be 1")
        shape = shape[:-1]
    return Signature((*shape, table.shape[1]), table.dtype, ids.lod)


def grow_lookup(builder: Builder, op_type: str, table: Value) -> Value:
    shape = builder.shape(builder.integer(1, 3))
    ids = draw_indices(builder, shape, table.shape[0])
    if op_type == "lookup_table":
        ids = builder.input((*shape, 1), "int64", ids.interval)
    padding = builder.integer(0, table.shape[0] - 1) if builder.chance(0.4) else -1
    return builder.add(op_type, {"padding_idx": padding}, W=table, Ids=ids)


def lookup(operands: Operands, node: Node) -> Any:
    ids = operands["Ids"][0]
    return np.where((ids == node.attrs["padding_idx"])[..., None], 0, operands["W"][0][ids])


declare(
    "lookup_table_v2 lookup_table",
    inputs="W Ids",
    outputs="Out",
    infer=infer_lookup,
    rare_dtypes=(*HALF, "int8"),
    attributes={"padding_idx": Attribute(-1, (0,))},
    ranks=(2, 2),
    grow=grow_lookup,
    reference=lookup,
    interval=lambda node, bounds: hull([bounds["W"], (0, 0)]),
    exact=True,
)
form(
    "lookup_table_v2",
    "F.embedding(Ids, W, padding_idx=padding_idx)",
    "embedding(Ids, W) padding_idx:i64 sparse=False",
    when=lambda node: not is_dynamic(node["W"].shape[0]),
)


def taken_axis(node: Node) -> int:
    return axis_within(node.attrs["axis" if node.type == "gather" else "dim"], node["X"].rank)


def infer_gather(node: Node) -> Shape:
    x, index, axis = node["X"], node["Index"], taken_axis(node)
    require_index_list(index, "Index")
    require(index.rank or node.type == "gather", "rank", "Index must be a list")
    require_indices(index, x.shape[axis], "the indices", from_end=True)
    return with_size(x.shape, axis, *index.shape[:1])


def grow_gather(builder: Builder, op_type: str, x: Value) -> Value:
    axis = builder.integer(0, x.rank - 1)
    index = draw_indices(builder, [builder.dimension()], x.shape[axis])
    return builder.add(op_type, {"axis" if op_type == "gather" else "dim": axis}, X=x, Index=index)


SELECT: dict[str, Any] = {
    "rare_dtypes": (*BYTES, "bool"),
    "inputs": "X Index",
    "outputs": "Out",
    "dtypes": NUMBERS,
    "exact": True,
}
for op_type, name in (("gather", "axis"), ("index_select", "dim")):
    declare(
        op_type,
        infer=infer_gather,
        attributes={name: Attribute(0)},
        ranks=(1, 9),
        grow=grow_gather,
        reference=lambda operands, node: operands["X"][0].take(
            operands["Index"][0].ravel(), taken_axis(node)
        ),
        **SELECT,
    )
form("gather", "paddle.gather(X, Index, axis=axis)", "gather(X, Index, axis:int32)")
form("index_select", "paddle.index_select(X, Index, axis=dim)", "index_select(X, Index) axis=dim")


def addressed(node: Node) -> Shape:
    """The shape of what Index picks from X. Its last axis holds one coordinate per axis of X."""
    x, index = node["X"], node["Index"]
    require(index.rank and index.shape[-1] <= x.rank, "rank", "Index does not fit X's rank")
    require(index.dtype in INDICES, "data-type", "Index must be int32 or int64")
    lengths = x.shape[: index.shape[-1]]
    if index.source and index.source.data is not None:
        inside = (index.source.data >= np.negative(lengths)) & (index.source.data < lengths)
        require(inside.all(), "index-range", f"an index is outside {list(lengths)}")
    else:
        require_indices(index, min(lengths, default=0), "the indices", from_end=True)
    return (*index.shape[:-1], *x.shape[len(lengths) :])


def draw_coordinates(builder: Builder, x: Value) -> Value:
    depth = builder.integer(1, x.rank)
    return draw_indices(builder, [builder.dimension(), depth], min(x.shape[:depth]))


def coordinates(operands: Operands) -> tuple[Any, ...]:
    return tuple(np.moveaxis(operands["Index"][0], -1, 0))


declare(
    "gather_nd",
    infer=addressed,
    ranks=(1, 9),
    grow=lambda builder, op_type, x: builder.add(op_type, X=x, Index=draw_coordinates(builder, x)),
    reference=lambda operands, node: np.broadcast_to(
        operands["X"][0][coordinates(operands)], addressed(node)
    ),
    **SELECT,
)
form(
    "gather_nd",
    "paddle.gather_nd(X, Index)",
    "gather_nd(X, Index)",
    when=lambda node: not is_dynamic(node["Index"].shape[-1]),
)


def infer_along_axis(node: Node) -> Shape:
    x, index = node["Input"], node["Index"]
    axis = axis_within(node.attrs["Axis"], x.rank, "Axis")
    require_rank(index, x.rank, "Index")
    for size, most in zip(with_size(index.shape, axis), with_size(x.shape, axis), strict=True):
        if size > most:
            require_same(size, most, "same-shape", "a dimension of Index and that of Input")
    require_indices(index, x.shape[axis], "the indices", from_end=True)
    return index.shape


def grow_along_axis(builder: Builder, op_type: str, x: Value) -> Value:
    axis = builder.integer(0, x.rank - 1)
    index = draw_indices(builder, with_size(x.shape, axis, builder.integer(1, 4)), x.shape[axis])
    return builder.add(op_type, {"Axis": axis}, Input=x, Index=index)


def take_along_axis(operands: Operands, node: Node) -> Any:
    places = list(np.indices(node["Index"].shape, sparse=True))
    places[node.attrs["Axis"]] = operands["Index"][0]
    return operands["Input"][0][*places]


declare(
    "take_along_axis",
    infer=infer_along_axis,
    attributes={"Axis": Attribute(0, required=True)},
    ranks=(1, 9),
    grow=grow_along_axis,
    reference=take_along_axis,
    **SELECT | {"inputs": "Input Index", "outputs": "Result"},
)
form(
    "take_along_axis",
    "paddle.take_along_axis(Input, Index, Axis, broadcast=False)",
    "take_along_axis(Input, Index) axis=Axis",
)


def infer_one_hot(node: Node) -> Signature:
    require(node.attrs["depth"] > 0, "attribute", "depth must be positive")
    require_indices(node["X"], node.attrs["depth"], "the values of X")
    return Signature((*node["X"].shape, node.attrs["depth"]))


def grow_one_hot(builder: Builder, op_type: str, x: Value) -> Value:
    depth = builder.dimension()
    return builder.add(op_type, {"depth": depth}, X=builder.within(x, (0, depth - 1)))


declare(
    "one_hot_v2",
    inputs="X",
    outputs="Out",
    infer=infer_one_hot,
    attributes={
        "depth": Attribute(-1, holds_sizes=True),
        "dtype": Attribute(TYPE_CODES["float32"], fixed=True),
        "allow_out_of_range": Attribute(False),
    },
    dtypes=INDICES,
    grow=grow_one_hot,
    reference=lambda operands, node: operands["X"][0][..., None] == np.arange(node.attrs["depth"]),
    interval=between(0, 1),
    exact=True,
)
form("one_hot_v2", "F.one_hot(X, depth)", "one_hot(X, depth:int32)")
