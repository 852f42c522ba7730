"""Ops that find the largest or smallest elements, and their positions."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.reduction import grow_on_axis, reduced_length, reduced_shape
from fuzzsvc.ops.declaration import (
    HALF,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import around_zero, magnitude
from fuzzsvc.ops.shapes import (
    FLAG,
    axis_within,
    type_named,
)


def infer_position(node: Node) -> Signature:
    dtype = type_named(TYPE_CODES["int64"] if node.attrs["dtype"] < 0 else node.attrs["dtype"])
    require(dtype in ("int32", "int64"), "data-type", "dtype must be int32 or int64")
    return Signature(reduced_shape(node), dtype)


def position(operands: Operands, node: Node) -> Any:
    find = np.argmax if node.type == "arg_max" else np.argmin
    return find(
        np.atleast_1d(operands["X"][0]), None if node.attrs["flatten"] else node.attrs["axis"]
    )


declare(
    "arg_max arg_min",
    inputs="X",
    outputs="Out",
    infer=infer_position,
    attributes={
        "axis": Attribute(-1, required=True),
        "keepdims": FLAG,
        "flatten": FLAG,
        "dtype": Attribute(TYPE_CODES["int64"], (TYPE_CODES["int32"],)),
    },
    dtypes=NUMBERS,
    rare_dtypes=("uint8",),
    grow=grow_on_axis,
    reference=position,
    interval=lambda node, bounds: (0, reduced_length(node) - 1),
    positions=reduced_length,
    exact=True,
    discontinuous=True,
)


def position_values(node: Node) -> Values:
    flatten = node.attrs["flatten"]
    return {
        "axis": 0 if flatten else node.attrs["axis"],
        "along": None if flatten else node.attrs["axis"],
        "dtype": TYPE_CODES[infer_position(node).dtype],
    }


for op_type, name in (("arg_max", "argmax"), ("arg_min", "argmin")):
    form(
        op_type,
        f"paddle.{name}(X, axis=along, keepdim=keepdims, dtype=dtype|'int64')",
        f"{name}(X, axis:int64) keepdims flatten dtype:dtype",
        derive=position_values,
    )


def axis_length(node: Node) -> int:
    return (node["X"].shape or (1,))[axis_within(node.attrs.get("axis", -1), node["X"].rank)]


def infer_ranking(node: Node) -> dict[str, Signature]:
    x, length = node["X"], axis_length(node)
    count = node.attrs.get("k", length)
    require("k" not in node.attrs or 0 < count <= length, "index-range", f"k must be 1 to {length}")
    shape = list(x.shape)
    if shape:
        shape[node.attrs.get("axis", -1)] = count
    return {"Out": Signature(tuple(shape), x.dtype), "Indices": Signature(tuple(shape), "int64")}


def grow_ranking(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = builder.attributes(op_type)
    if op_type != "top_k":
        attrs["axis"] = builder.axis(x.rank)
    if op_type != "argsort":
        attrs["k"] = builder.integer(1, max((x.shape or (1,))[attrs.get("axis", -1)], 1))
    # Equal elements may come in any order, and only a fresh draw is sure to have none.
    require(builder.is_drawn(x), "well-defined", "the elements to rank may have ties")
    return builder.add(op_type, attrs, X=x)


def ranking(operands: Operands, node: Node) -> Any:
    x, axis = np.atleast_1d(operands["X"][0]), node.attrs.get("axis", -1)
    falling = node.attrs.get("descending", node.attrs.get("largest", True))
    order = np.argsort((-x if x.dtype.kind == "f" else ~x) if falling else x, axis, kind="stable")
    order = order.take(np.arange(node.attrs.get("k", x.shape[axis])), axis)
    return [np.take_along_axis(x, order, axis), order]


AXIS, COUNT = Attribute(-1), Attribute(1, holds_sizes=True)
for op_type, attributes in {
    "top_k": {"k": COUNT},
    "top_k_v2": {
        "k": COUNT,
        "axis": AXIS,
        "largest": Attribute(True, (False,)),
        "sorted": Attribute(True),
    },
    "argsort": {"axis": AXIS, "descending": FLAG, "stable": FLAG},
}.items():
    declare(
        op_type,
        family="ranking",
        inputs="X",
        outputs="Out Indices",
        infer=infer_ranking,
        attributes=attributes,
        dtypes=NUMBERS,
        rare_dtypes=(*HALF, "uint8"),
        grow=grow_ranking,
        reference=ranking,
        interval=lambda node, bounds: around_zero(max(magnitude(bounds["X"]), axis_length(node))),
        positions=axis_length,
        exact=True,
        discontinuous=True,
    )


def is_filled(node: Node) -> bool:
    """In eager mode the call gives an empty tensor a negative size."""
    return 0 not in node["X"].shape


form(
    "top_k_v2",
    "paddle.topk(X, k, axis=axis, largest=largest, sorted=sorted)",
    "topk(X, k:int32) axis largest sorted",
    when=is_filled,
)
form(
    "top_k",
    "paddle.topk(X, k)",
    "topk(X, k:int32) axis=-1 largest=True sorted=True",
    when=is_filled,
)
form(
    "argsort",
    "paddle.compat.sort(X, axis, descending, stable)",
    "argsort(X) axis descending stable",
)
