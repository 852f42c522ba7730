"""Ops that reduce or accumulate along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Shape, is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    BYTES,
    FLOATS,
    INDICES,
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Operands,
    Signature,
    Traits,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import is_dynamic
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import Bounds, magnitude, sum_of_products
from fuzzsvc.ops.shapes import (
    FLAG,
    axes_within,
    axis_within,
    type_named,
)

NAMING_ALL = ("reduce_amax", "reduce_amin")  # Their kernels read reduce_all; their shapes do not.
# These have a neutral element, which is the result over an empty axis.
SUMS = (
    "reduce_sum",
    "reduce_prod",
    "reduce_all",
    "reduce_any",
    "frobenius_norm",
    "p_norm",
)


def reduced_axes(node: Node) -> tuple[int, ...]:
    rank, attrs = node["X"].rank, node.attrs
    given = attrs.get("dim", attrs.get("axis", []))
    named = axes_within(given if isinstance(given, list | tuple) else [given], rank)
    everything = attrs.get("reduce_all") or attrs.get("asvector") or attrs.get("flatten")
    if everything and node.type in NAMING_ALL:
        require(len(named) in (0, rank), "axis", "with reduce_all, dim must name no axis or all")
    return tuple(range(rank) if everything or not named or not rank else named)


def reduced_length(node: Node) -> int:
    return math.prod(node["X"].shape[axis] for axis in reduced_axes(node))


def reduced_shape(node: Node) -> Shape:
    axes = reduced_axes(node)
    if node.type not in SUMS:
        require(reduced_length(node), "empty-tensor", "a reduced axis is empty")
    kept = any(node.attrs.get(name) for name in ("keep_dim", "keepdim", "keepdims"))
    return tuple(
        1 if axis in axes else size
        for axis, size in enumerate(node["X"].shape)
        if kept or axis not in axes
    )


def infer(node: Node) -> Signature:
    dtype = node["X"].dtype
    if node.attrs.get("out_dtype", -1) >= 0:
        named = type_named(node.attrs["out_dtype"])
        require(named == dtype or node.type == "reduce_sum", "data-type", "out_dtype must be X's")
        dtype = named
    elif node.type == "reduce_sum" and dtype in ("int32", "bool"):
        dtype = "int64"
    elif node.type in ("reduce_all", "reduce_any"):
        dtype = "bool"
    return Signature(reduced_shape(node), dtype)


def traits(node: Node) -> Traits:
    axes = reduced_axes(node)
    return {
        "the reduced length": reduced_length(node),
        "every axis is reduced": len(axes) == node["X"].rank,
        "several axes are reduced": len(axes) > 1,
        "the last axis is reduced": node["X"].rank - 1 in axes,
    }


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    count = 1 if builder.chance(0.6) else builder.integer(0, x.rank)
    axes = builder.some(range(x.rank), min(count, x.rank))
    axes = [axis - x.rank * builder.chance(0.3) for axis in axes]
    names = ("axis", "keepdim") if op_type == "logsumexp" else ("dim", "keep_dim")
    attrs: dict[str, Any] = dict(zip(names, (axes, builder.chance(0.4)), strict=True))
    if op_type not in NAMING_ALL and builder.unusual(0.1):
        attrs["reduce_all"] = True
    if op_type == "reduce_sum" and x.dtype in FLOATS and builder.unusual(0.06):
        attrs |= {"in_dtype": TYPE_CODES[x.dtype], "out_dtype": TYPE_CODES[builder.pick(FLOATS)]}
    return builder.add(op_type, attrs, X=x)


def total(node: Node, bounds: Bounds) -> Interval:
    size = sum_of_products(bounds["X"], (1, 1), reduced_length(node))[1]
    return (0 if bounds["X"][0] >= 0 else -size), size


def reduction(op_types: str, function: Callable[..., Any], **fields: Any) -> None:
    usual = {
        "family": "reduction",
        "inputs": "X",
        "outputs": "Out",
        "infer": infer,
        "attributes": {
            "dim": Attribute([0], ([-1], [1])),
            "keep_dim": FLAG,
            "reduce_all": FLAG,
            "in_dtype": Attribute(-1),
            "out_dtype": Attribute(-1),
        },
        "grow": grow,
        "traits": traits,
        "reference": lambda operands, node: function(operands["X"][0], axis=reduced_axes(node)),
    }
    declare(op_types, **usual | fields)


def unchanged(node: Node, bounds: Bounds) -> Interval:
    return bounds["X"]


def length_bounds(node: Node, bounds: Bounds) -> Interval:
    return 0, magnitude(bounds["X"]) * reduced_length(node)


def sum_in_type(operands: Operands, node: Node) -> Any:
    """The terms are converted before they are added."""
    x, dtype = operands["X"][0], infer(node).dtype
    return (x if is_float(dtype) else x.astype(dtype)).sum(reduced_axes(node))


reduction(
    "reduce_sum",
    np.sum,
    dtypes=NUMBERS,
    rare_dtypes=(*BYTES, "bool"),
    reference=sum_in_type,
    interval=total,
)


def names_all(node: Node) -> bool:
    """The public calls set `reduce_all` by this."""
    return len(node.attrs.get("dim", node.attrs.get("axis", ()))) in (0, node["X"].rank)


def reduction_form(op_type: str, call: str, pir: str, **fields: Any) -> None:
    usual = {
        "when": lambda node: names_all(node) or not node.attrs["reduce_all"],
        "derive": lambda node: {"reduce_all": names_all(node)},
        "covers": "reduce_all in_dtype",
    }
    form(op_type, call, pir, **usual | fields)


reduction_form(
    "reduce_sum",
    "paddle.sum(X, axis=dim|[], dtype=out_dtype, keepdim=keep_dim)",
    "sum(X, dim:ints) dtype=out_dtype:dtype keepdim=keep_dim",
)
reduction("reduce_mean", np.mean, rare_dtypes=(*INDICES, "bool"), interval=unchanged)
reduction("reduce_max reduce_amax", np.max, dtypes=NUMBERS, exact=True)
reduction("reduce_min reduce_amin", np.min, dtypes=NUMBERS, exact=True)
reduction("reduce_prod", np.prod, rare_dtypes=INDICES, domain={"X": (-1.0, 1.0)})
reduction(
    "reduce_all",
    np.all,
    dtypes=("bool",),
    rare_dtypes=NUMBERS,
    interval=lambda *_: (0, 1),
    exact=True,
)
reduction(
    "reduce_any",
    np.any,
    dtypes=("bool",),
    rare_dtypes=NUMBERS,
    interval=lambda *_: (0, 1),
    exact=True,
)
reduction("frobenius_norm", lambda x, axis: np.sqrt((x * x).sum(axis)), interval=length_bounds)
reduction("mean", np.mean, family="mean", attributes={}, grow=None, interval=unchanged)
for name, pir in {
    **dict.fromkeys(("mean", "max", "min"), "(X, dim:ints)"),
    **dict.fromkeys(("amax", "amin", "all", "any"), "(X) axis=dim:i64"),
    "prod": "(X, dim:ints) reduce_all",
}.items():
    reduction_form(
        f"reduce_{name}",
        f"paddle.{name}(X, axis=dim|[], keepdim=keep_dim)",
        f"{name}{pir} keepdim=keep_dim",
    )
reduction_form(
    "frobenius_norm",
    "paddle.linalg.norm(X, 'fro', dim, keepdim=keep_dim)",
    "frobenius_norm(X, dim:ints) keep_dim reduce_all",
    when=lambda node: len(node.attrs["dim"]) == 2 and not node.attrs["reduce_all"],
    derive=None,
)
form("mean", "paddle.mean(X)", "mean(X, dim:ints) keepdim=False", derive=lambda node: {"dim": []})
reduction(
    "logsumexp",
    np.logaddexp.reduce,
    family="logsumexp",
    attributes={"axis": Attribute([], element=int), "keepdim": FLAG, "reduce_all": FLAG},
    ranks=(0, 4),
    interval=lambda node, bounds: (bounds["X"][0], bounds["X"][1] + 12),
    approximation_error=1,
)
reduction_form(
    "logsumexp",
    "paddle.logsumexp(X, axis=axis, keepdim=keepdim)",
    "logsumexp(X) axis keepdim reduce_all",
)


def grow_on_axis(builder: Builder, op_type: str, x: Value) -> Value:
    return builder.add(op_type, builder.attributes(op_type) | {"axis": builder.axis(x.rank)}, X=x)


def p_norm(operands: Operands, node: Node) -> Any:
    order = node.attrs["porder"]
    powers = abs(operands["X"][0]) ** order if order else operands["X"][0] != 0
    return powers.sum(reduced_axes(node)) ** (1 / (order or 1))


reduction(
    "p_norm",
    np.sum,
    family="p_norm",
    attributes={
        "porder": Attribute(2.0, (1.0, 3.0, 1.5)),
        "axis": Attribute(-1),
        "epsilon": Attribute(1e-12),
        "keepdim": FLAG,
        "asvector": FLAG,
    },
    grow=grow_on_axis,
    reference=p_norm,
    interval=length_bounds,
)


def norm_values(node: Node) -> Values:
    return {"along": None, "axis": -1} if node.attrs["asvector"] else {"along": node.attrs["axis"]}


form(
    "p_norm",
    "paddle.linalg.vector_norm(X, p=porder, axis=along, keepdim=keepdim)",
    "p_norm(X) porder axis epsilon keepdim asvector",
    given={"epsilon": 1e-12},
    derive=norm_values,
)


def infer_cumsum(node: Node) -> Shape:
    shape = (math.prod(node["X"].shape),) if node.attrs["flatten"] else node["X"].shape
    axis_within(node.attrs["axis"], len(shape))
    return shape


def grow_cumsum(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = builder.attributes(op_type)
    attrs["axis"] = -1 if attrs.get("flatten") else builder.axis(x.rank)
    return builder.add(op_type, attrs, X=x)


def cumsum(operands: Operands, node: Node) -> Any:
    x, axis = operands["X"][0].reshape(infer_cumsum(node) or 1), node.attrs["axis"]
    sums = np.flip(np.flip(x, axis).cumsum(axis), axis) if node.attrs["reverse"] else x.cumsum(axis)
    return sums - x if node.attrs["exclusive"] else sums


declare(
    "cumsum",
    inputs="X",
    outputs="Out",
    infer=infer_cumsum,
    attributes={"axis": Attribute(-1), "flatten": FLAG, "exclusive": FLAG, "reverse": FLAG},
    dtypes=NUMBERS,
    rare_dtypes=BYTES,
    grow=grow_cumsum,
    reference=cumsum,
    interval=lambda node, bounds: sum_of_products(
        bounds["X"], (1, 1), (infer_cumsum(node) or (1,))[node.attrs["axis"]]
    ),
)
form(
    "cumsum",
    "paddle.cumsum(X, axis=along)",
    "cumsum(X, axis:int32) flatten exclusive=False reverse=False",
    # The call widens int32, and would state a negative length for a dynamic tensor made flat.
    when=lambda node: (
        node["X"].dtype != "int32" and not (node.attrs["flatten"] and is_dynamic(*node["X"].shape))
    ),
    derive=lambda node: (
        {"along": None, "axis": -1} if node.attrs["flatten"] else {"along": node.attrs["axis"]}
    ),
)
