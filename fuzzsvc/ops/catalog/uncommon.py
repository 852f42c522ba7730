"""Plain ops that submitted programs may hold. None has a oneDNN kernel or is part of a pattern."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.indexing import draw_indices
from fuzzsvc.ops.declaration import (
    INDICES,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.intervals import between
from fuzzsvc.ops.known import require_indices
from fuzzsvc.ops.shapes import (
    FLAG,
    LAYOUT,
    axes_within,
    axis_within,
    broadcast,
    numbers,
    require_filled,
    require_one_type,
    require_rank,
    require_shape,
    same_shape,
    with_size,
)
from fuzzsvc.ops.windows import Sweep, sweeps

declare(
    "bitwise_not",
    inputs="X",
    outputs="Out",
    infer=same_shape,
    dtypes=(*INDICES, "bool"),
    reference=lambda operands, node: ~operands["X"][0],
)


def infer_atan2(node: Node) -> Shape:
    require_one_type(node, "X1", "X2")
    require_shape(node["X2"].shape, node["X1"].shape, "same-shape", "X2")
    return node["X1"].shape


declare(
    "atan2",
    inputs="X1 X2",
    outputs="Out",
    infer=infer_atan2,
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
    require_filled(node["X"], "X")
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
    return node["X"].shape


def cumprod(operands: Operands, node: Node) -> Any:
    order = slice(None, None, -1 if node.attrs["reverse"] else 1)
    x = np.moveaxis(operands["X"][0], node.attrs["dim"], 0)[order]
    if node.attrs["exclusive"]:
        x = np.concatenate([np.ones_like(x[:1]), x[:-1]])
    return np.moveaxis(x.cumprod(0)[order], 0, node.attrs["dim"])


declare(
    "cumprod",
    inputs="X",
    outputs="Out",
    infer=infer_cumprod,
    attributes={"dim": Attribute(0, (0, -1), required=True), "exclusive": FLAG, "reverse": FLAG},
    ranks=(1, 9),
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
    attributes={"offset": Attribute(0, (1, -1)), "axis1": Attribute(0), "axis2": Attribute(1)},
    ranks=(2, 6),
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


def infer_maxout(node: Node) -> Shape:
    shape, groups = node["X"].shape, node.attrs["groups"]
    require(node.attrs["axis"] in (1, 3, -1), "axis", "axis must be 1, 3 or -1")
    axis = node.attrs["axis"] % 4
    require(groups > 1 and shape[axis] % groups == 0, "channels", "groups must divide channels")
    return with_size(shape, axis, shape[axis] // groups)


def maxout(operands: Operands, node: Node) -> Any:
    axis, shape = node.attrs["axis"] % 4, infer_maxout(node)
    grouped = with_size(shape, axis, shape[axis], node.attrs["groups"])
    return operands["X"][0].reshape(grouped).max(axis + 1)


declare(
    "maxout",
    inputs="X",
    outputs="Out",
    infer=infer_maxout,
    attributes={"groups": Attribute(2, required=True), "axis": Attribute(1, (3,))},
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(op_type, {"groups": x.shape[1]}, X=x),
    reference=maxout,
    exact=True,
)


def positions(axes: list[Sweep]) -> list[int]:
    require(all(axis.slack >= 0 for axis in axes), "window", "the kernel exceeds the padded image")
    return [axis.slack // axis.stride + 1 for axis in axes]


def infer_indexed_pool(node: Node) -> Shape:
    x, kernel = node["X"], numbers(node, "ksize", 2)
    require_filled(x, "X")
    if node.attrs["adaptive"] or node.attrs["global_pooling"]:
        require(
            not node.attrs["adaptive"] or not node.attrs["global_pooling"],
            "window",
            "choose adaptive or global_pooling",
        )
        return (*x.shape[:2], *(kernel if node.attrs["adaptive"] else (1, 1)))
    numbers(node, "paddings", 2, least=0)
    axes = sweeps(node, x.shape[2:], kernel)
    filled = all(axis.before < axis.kernel for axis in axes)
    require(filled, "window", "a window lies wholly in the padding")
    return (*x.shape[:2], *positions(axes))


def grow_indexed_pool(builder: Builder, op_type: str, x: Value) -> Value:
    kernel = [builder.integer(1, max(min(size, 3), 1)) for size in x.shape[2:]]
    return builder.add(
        op_type, builder.attributes(op_type, "strides", "adaptive") | {"ksize": kernel}, X=x
    )


PAIR = Attribute([1, 1], required=True)
declare(
    "max_pool2d_with_index",
    inputs="X",
    outputs="Out Mask?",
    infer=infer_indexed_pool,
    attributes={
        "ksize": Attribute([1, 1], required=True, holds_sizes=True),
        "strides": Attribute([1, 1], ([2, 2],)),
        "paddings": Attribute([0, 0]),
        "global_pooling": FLAG,
        "adaptive": FLAG,
        "ceil_mode": Attribute(False, fixed=True),
    },
    ranks=(4, 4),
    grow=grow_indexed_pool,
    exact=True,
)


def infer_unfold(node: Node) -> Shape:
    x, kernel = node["X"], numbers(node, "kernel_sizes", 2)
    require_filled(x, "X")
    top, left, bottom, right = numbers(node, "paddings", 4, least=0)
    by_axis = Node(node.type, node.operands, {**node.attrs, "paddings": [top, bottom, left, right]})
    count = math.prod(positions(sweeps(by_axis, x.shape[2:], kernel)))
    return x.shape[0], x.shape[1] * math.prod(kernel), count


declare(
    "unfold",
    inputs="X",
    outputs="Y",
    infer=infer_unfold,
    attributes=dict.fromkeys(("kernel_sizes", "strides", "paddings", "dilations"), PAIR),
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(
        op_type,
        {"kernel_sizes": [2, 3], "strides": [2, 1], "paddings": [0, 1, 1, 2], "dilations": [1, 1]},
        X=x,
    ),
)


def infer_grid_sampler(node: Node) -> Shape:
    x, grid = node["X"], node["Grid"]
    require_one_type(node, "X", "Grid")
    require_filled(x, "X")
    require_rank(grid, 4, "Grid")
    require_shape(grid.shape[::3], (x.shape[0], 2), "same-shape", "Grid")
    return (*x.shape[:2], *grid.shape[1:3])


declare(
    "grid_sampler",
    inputs="X Grid",
    outputs="Output",
    infer=infer_grid_sampler,
    attributes={
        "mode": Attribute("bilinear", ("nearest",)),
        "padding_mode": Attribute("zeros", ("border", "reflection")),
        "align_corners": Attribute(True, (False,)),
    },
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(
        op_type,
        builder.attributes(op_type),
        X=x,
        Grid=builder.input((x.shape[0], 3, 4, 2), x.dtype),
    ),
)


def infer_temporal_shift(node: Node) -> Shape:
    count = node.attrs["seg_num"]
    require(
        count > 0 and node["X"].shape[0] % count == 0, "attribute", "seg_num must divide the batch"
    )
    require(
        0 < node.attrs["shift_ratio"] < 0.5, "attribute", "shift_ratio must be within 0 and 0.5"
    )
    return node["X"].shape


declare(
    "temporal_shift",
    inputs="X",
    outputs="Out",
    infer=infer_temporal_shift,
    attributes={
        "seg_num": Attribute(1, required=True),
        "shift_ratio": Attribute(0.25),
        "data_format": LAYOUT,
    },
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(
        op_type, {"seg_num": builder.divisor(x.shape[0])}, X=x
    ),
)
