"""Matrix products."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Operands,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import agreed, is_dynamic
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import Bounds, around_zero, magnitude, sum_of_products
from fuzzsvc.ops.shapes import (
    FLAG,
    broadcast,
    require_one_type,
    require_rank,
    require_shape,
)

TRANSPOSES = {"matmul_v2": ("trans_x", "trans_y"), "matmul": ("transpose_X", "transpose_Y")}
INNER = ("matmul-inner", "the inner dimensions")


def matrices(node: Node) -> tuple[Shape, Shape]:
    """Both operands as stacks of matrices, after their transposes. A vector is never transposed."""
    x, y = node["X"].shape, node["Y"].shape
    require(y, "rank", "Y must have a rank of at least 1")
    flip_x, flip_y = (node.attrs.get(name) for name in TRANSPOSES.get(node.type, ("", "")))
    x = (1, *x) if len(x) == 1 else (*x[:-2], x[-1], x[-2]) if flip_x else x
    y = (*y, 1) if len(y) == 1 else (*y[:-2], y[-1], y[-2]) if flip_y else y
    return x, y


def infer(node: Node) -> Shape:
    require_one_type(node, "X", "Y")
    x, y = matrices(node)
    require_same(x[-1], y[-2], *INNER)
    batch = broadcast(x[:-2], y[:-2], "matmul-batch")
    rows, columns = x[-2:-1] * (node["X"].rank > 1), y[-1:] * (node["Y"].rank > 1)
    return (*batch, *rows, *columns)


def infer_with_equal_batches(node: Node) -> Shape:
    """The older products broadcast a whole matrix or nothing."""
    x, y = node["X"].shape[:-2], node["Y"].shape[:-2]
    if node.type == "matmul":
        require(matrices(node)[0][-1], "empty-tensor", "the inner dimension is empty")
    if node.type == "bmm" or (x and y):
        require_shape(y, x, "matmul-batch", "the batch of Y")
    return infer(node)


def traits(node: Node) -> Traits:
    x, y = matrices(node)
    batch = math.prod(broadcast(x[:-2], y[:-2]))
    return {
        "the inner dimension": x[-1],
        "the number of rows": x[-2],
        "the number of columns": y[-1],
        "the batch size": batch,
        ("X", "is a vector"): node["X"].rank == 1,
        ("Y", "is a vector"): node["Y"].rank == 1,
        ("X", "is broadcast"): math.prod(x[:-2]) != batch,
        ("Y", "is broadcast"): math.prod(y[:-2]) != batch,
        ("X", "has the lower rank"): len(x) < len(y),
        ("Y", "has the lower rank"): len(y) < len(x),
    }


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    flip_x, flip_y = builder.unusual(0.25), builder.chance(0.3)
    if op_type == "bmm":
        flip_x = flip_y = False
    inner = x.shape[-2 if flip_x and x.rank > 1 else -1]
    batch = x.shape[:-2] if op_type == "bmm" or builder.chance() else ()
    if op_type == "matmul_v2" and builder.unusual(0.2):
        batch = tuple(
            builder.integer(1, 3) if size == 1 else builder.pick((size, 1))
            for size in (1, *x.shape[:-2])[builder.integer(0, max(x.rank - 2, 0)) :][-4:]
        )
    columns = builder.dimension()
    shape = (*batch, columns, inner) if flip_y else (*batch, inner, columns)
    if op_type != "bmm" and builder.unusual(0.1):
        shape = (inner,)
    y = (builder.partner if batch else builder.operand)(shape, x.dtype)
    attrs = builder.attributes(op_type) | dict(
        zip(TRANSPOSES.get(op_type, ()), (flip_x, flip_y), strict=False)
    )
    return builder.add(op_type, attrs, X=x, Y=y)


def product(operands: Operands, node: Node) -> Any:
    x, y = (
        np.swapaxes(values, -1, -2) if values.ndim > 1 and node.attrs.get(flag) else values
        for (values,), flag in zip(
            (operands["X"], operands["Y"]), TRANSPOSES.get(node.type, ("", "")), strict=True
        )
    )
    return x @ y * node.attrs.get("alpha", 1)


def interval(node: Node, bounds: Bounds) -> Interval:
    size = sum_of_products(bounds["X"], bounds["Y"], matrices(node)[0][-1])[1]
    return around_zero(size * abs(node.attrs.get("alpha", 1)))


PRODUCT: dict[str, Any] = {
    "family": "matmul",
    "inputs": "X Y",
    "outputs": "Out",
    "ranks": (1, 9),
    "grow": grow,
    "traits": traits,
    "reference": product,
    "interval": interval,
}
declare(
    "matmul_v2",
    infer=infer,
    attributes={"trans_x": FLAG, "trans_y": FLAG},
    dtypes=NUMBERS,
    **PRODUCT,
)
declare(
    "matmul",
    infer=infer_with_equal_batches,
    attributes={
        "transpose_X": replace(FLAG, alias="trans_x"),
        "transpose_Y": replace(FLAG, alias="trans_y"),
        "alpha": Attribute(1.0, (0.5, 2.0, -1.0)),
    },
    **PRODUCT,
)


def product_shape(node: Node, shape: Shape) -> Shape:
    """Paddle states the batch of the operand of higher rank, even where the other widens it."""
    x, y = node["X"].shape[:-2], node["Y"].shape[:-2]
    batch = agreed(shape[: len(x)], x, y) if len(x) == len(y) else max(x, y, key=len)
    return (*batch, *shape[len(batch) :])


for op_type, (flip_x, flip_y) in TRANSPOSES.items():
    form(
        op_type,
        f"paddle.matmul(X, Y, transpose_x={flip_x}, transpose_y={flip_y})",
        f"matmul(X, Y) transpose_x={flip_x} transpose_y={flip_y}",
        saved_shape=product_shape,
    )
declare("bmm", infer=infer_with_equal_batches, **PRODUCT | {"ranks": (3, 3)})
form("bmm", "paddle.bmm(X, Y)", "bmm(X, Y)", saved_shape=product_shape)


def flattened(node: Node) -> tuple[Shape, Shape]:
    """mul cuts each shape in two, and takes the parts for rows and columns."""
    parts = []
    for slot, name in (("X", "x_num_col_dims"), ("Y", "y_num_col_dims")):
        shape, cut = node[slot].shape, node.attrs[name]
        require(0 < cut < len(shape), "axis", f"{name} must leave dimensions on both sides")
        parts.append((math.prod(shape[:cut]), math.prod(shape[cut:])))
    return parts[0], parts[1]


def infer_mul(node: Node) -> Shape:
    require_one_type(node, "X", "Y")
    x, y = flattened(node)
    require_same(x[1], y[0], *INNER)
    rows = node["X"].shape[: node.attrs["x_num_col_dims"]]
    return (*rows, *node["Y"].shape[node.attrs["y_num_col_dims"] :])


def grow_mul(builder: Builder, op_type: str, x: Value) -> Value:
    cut = builder.integer(1, x.rank - 1)
    inner = x.shape[cut:] if builder.unusual() else (math.prod(x.shape[cut:]),)
    y = builder.operand((*inner, *builder.shape(1 + builder.unusual(0.1), empty=0)), x.dtype)
    return builder.add(op_type, {"x_num_col_dims": cut, "y_num_col_dims": len(inner)}, X=x, Y=y)


def mul_traits(node: Node) -> Traits:
    (rows, inner), (_, columns) = flattened(node)
    return {
        "the inner dimension": inner,
        "the number of rows": rows,
        "the number of columns": columns,
    }


def mul(operands: Operands, node: Node) -> Any:
    x, y = flattened(node)
    return operands["X"][0].reshape(x) @ operands["Y"][0].reshape(y)


declare(
    "mul",
    inputs="X Y",
    outputs="Out",
    infer=infer_mul,
    attributes=dict.fromkeys(("x_num_col_dims", "y_num_col_dims"), Attribute(1)),
    ranks=(2, 9),
    grow=grow_mul,
    traits=mul_traits,
    reference=mul,
    interval=lambda node, bounds: sum_of_products(bounds["X"], bounds["Y"], flattened(node)[0][1]),
)


def infer_dot(node: Node) -> Shape:
    require_one_type(node, "X", "Y")
    require_shape(node["Y"].shape, node["X"].shape, "same-shape", "Y")
    return node["X"].shape[:-1]


declare(
    "dot",
    inputs="X Y",
    outputs="Out",
    infer=infer_dot,
    ranks=(1, 2),
    dtypes=NUMBERS,
    grow=lambda builder, op_type, x: builder.add(op_type, X=x, Y=builder.partner(x.shape, x.dtype)),
    reference=lambda operands, node: (operands["X"][0] * operands["Y"][0]).sum(-1),
    interval=lambda node, bounds: sum_of_products(bounds["X"], bounds["Y"], node["X"].shape[-1]),
)
form("dot", "paddle.dot(X, Y)", "dot(X, Y)")


def infer_addmm(node: Node) -> Shape:
    require_one_type(node, "X", "Input")
    require_rank(node["Y"], 2, "Y")
    require(node["Input"].rank in (1, 2), "rank", "Input must have rank 1 or 2")
    shape = infer(node)
    require_shape(broadcast(shape, node["Input"].shape), shape, "broadcast", "Input")
    return shape


def grow_addmm(builder: Builder, op_type: str, x: Value) -> Value:
    y = builder.operand((x.shape[1], builder.dimension()), x.dtype)
    term = builder.partner((builder.pick((1, x.shape[0])), y.shape[1]), x.dtype)
    return builder.add(op_type, builder.attributes(op_type), X=x, Y=y, Input=term)


declare(
    "addmm",
    inputs="X Y Input",
    outputs="Out",
    infer=infer_addmm,
    attributes=dict.fromkeys(("Alpha", "Beta"), Attribute(1.0, (0.5, -1.0))),
    ranks=(2, 2),
    grow=grow_addmm,
    reference=lambda operands, node: (
        node.attrs["Alpha"] * product(operands, node) + node.attrs["Beta"] * operands["Input"][0]
    ),
    interval=lambda node, bounds: around_zero(
        interval(node, bounds)[1] + magnitude(bounds["Input"])
    ),
)
form(
    "addmm",
    "paddle.addmm(Input, X, Y, beta=Beta, alpha=Alpha)",
    "addmm(Input, X, Y) beta=Beta alpha=Alpha",
    when=lambda node: not is_dynamic(*node["Y"].shape, *node["Input"].shape, node["X"].shape[0]),
)
