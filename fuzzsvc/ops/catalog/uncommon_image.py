"""Plain ops on images that submitted programs may hold. None has a oneDNN kernel."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.pooling import output_size, pool
from fuzzsvc.ops.declaration import (
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.shapes import (
    FLAG,
    LAYOUT,
    channels_last,
    numbers,
    require_one_type,
    require_rank,
    require_shape,
    with_size,
)
from fuzzsvc.ops.windows import Sweep, sweeps, taps


def infer_maxout(node: Node) -> Shape:
    shape, groups = node["X"].shape, node.attrs["groups"]
    require(node.attrs["axis"] in (1, 3, -1), "axis", "axis must be 1, 3 or -1")
    axis = node.attrs["axis"] % 4
    require(groups > 1 and shape[axis] % groups == 0, "channels", "groups must divide channels")
    return with_size(shape, axis, shape[axis] // groups)


def grow_maxout(builder: Builder, op_type: str, x: Value) -> Value:
    axis = builder.pick((1, 1, 3, -1))
    groups = builder.divisor(x.shape[axis])
    return builder.add(
        op_type, {"axis": axis, "groups": groups if groups > 1 else x.shape[axis]}, X=x
    )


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
    grow=grow_maxout,
    reference=maxout,
    exact=True,
)
form(
    "maxout",
    "F.maxout(X, groups, axis=axis)",
    "maxout(X) groups axis",
    derive=lambda node: {"axis": node.attrs["axis"] % 4},
)


def positions(axes: list[Sweep]) -> list[int]:
    require(all(axis.slack >= 0 for axis in axes), "window", "the kernel exceeds the padded image")
    return [axis.slack // axis.stride + 1 for axis in axes]


def infer_indexed_pool(node: Node) -> Shape:
    x, kernel = node["X"], numbers(node, "ksize", 2)
    require(0 not in x.shape[2:], "window", "the image is empty")
    numbers(node, "paddings", 2, least=0)
    axes = sweeps(node, x.shape[2:], kernel)
    if node.attrs["adaptive"] or node.attrs["global_pooling"]:
        require(
            not node.attrs["adaptive"] or not node.attrs["global_pooling"],
            "window",
            "choose adaptive or global_pooling",
        )
        return (*x.shape[:2], *(kernel if node.attrs["adaptive"] else (1, 1)))
    return (*x.shape[:2], *(output_size(axis, node) for axis in axes))


def grow_indexed_pool(builder: Builder, op_type: str, x: Value) -> Value:
    kernel = [builder.integer(1, max(min(size, 3), 1)) for size in x.shape[2:]]
    attrs = builder.attributes(op_type, "strides", "adaptive") | {"ksize": kernel}
    if "adaptive" not in attrs:
        attrs["paddings"] = [builder.integer(0, length // 2) for length in kernel]
        attrs |= builder.attributes(op_type, "ceil_mode")
    return builder.add(op_type, attrs, X=x)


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
        "ceil_mode": FLAG,
    },
    ranks=(4, 4),
    grow=grow_indexed_pool,
    reference=lambda operands, node: pool(
        operands,
        Node("pool2d", node.operands, {**node.attrs, "pooling_type": "max", "data_format": "NCHW"}),
    ),
    exact=True,
)
INDEXED_POOL: dict[str, Any] = {
    "pir": "{}(X) kernel_size=ksize strides paddings global_pooling=False adaptive ceil_mode",
    "by_products": lambda node, shape: [Signature(shape, "int32")],
}
form(
    "max_pool2d_with_index",
    "F.max_pool2d(X, ksize, strides, padding=paddings, return_mask=True, ceil_mode=ceil_mode)[0]",
    given={"adaptive": False},
    **INDEXED_POOL,
)
form(
    "max_pool2d_with_index",
    "F.adaptive_max_pool2d(X, ksize)",
    given={"adaptive": True},
    derive=lambda node: {"strides": [1, 1], "paddings": [0, 0], "ceil_mode": False},
    **INDEXED_POOL,
)


def unfold_sweeps(node: Node) -> list[Sweep]:
    top, left, bottom, right = numbers(node, "paddings", 4, least=0)
    by_axis = Node(node.type, node.operands, {**node.attrs, "paddings": [top, bottom, left, right]})
    return sweeps(by_axis, node["X"].shape[2:], numbers(node, "kernel_sizes", 2))


def infer_unfold(node: Node) -> Shape:
    x, axes = node["X"], unfold_sweeps(node)
    return (
        x.shape[0],
        x.shape[1] * math.prod(node.attrs["kernel_sizes"]),
        math.prod(positions(axes)),
    )


def grow_unfold(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = {
        "kernel_sizes": [builder.integer(1, min(max(size, 1), 3)) for size in x.shape[2:]],
        "strides": [builder.integer(1, 2) for _ in range(2)],
        "paddings": [builder.integer(0, 2) for _ in range(4)],
        "dilations": [1 + builder.unusual() for _ in range(2)],
    }
    return builder.add(op_type, attrs, X=x)


def unfold(operands: Operands, node: Node) -> Any:
    axes = unfold_sweeps(node)
    image = np.pad(operands["X"][0], [(0, 0)] * 2 + [(axis.before, axis.after) for axis in axes])
    return np.stack([image[places] for _, places in taps(axes, positions(axes))], 2)


declare(
    "unfold",
    inputs="X",
    outputs="Y",
    infer=infer_unfold,
    reference=unfold,
    attributes=dict.fromkeys(("kernel_sizes", "strides", "paddings", "dilations"), PAIR),
    ranks=(4, 4),
    grow=grow_unfold,
)
form(
    "unfold",
    "F.unfold(X, kernel_sizes, strides=strides|[1, 1], paddings=paddings|[0, 0, 0, 0], "
    "dilations=dilations|[1, 1])",
    "unfold(X) kernel_sizes strides paddings dilations",
)


def infer_grid_sampler(node: Node) -> Shape:
    x, grid = node["X"], node["Grid"]
    require_one_type(node, "X", "Grid")
    require(0 not in x.shape[2:], "empty-tensor", "the image has no pixel to take values from")
    require_rank(grid, 4, "Grid")
    require_shape(grid.shape[::3], (x.shape[0], 2), "same-shape", "Grid")
    return (*x.shape[:2], *grid.shape[1:3])


def grid_places(coordinates: Array, size: int, node: Node) -> Array:
    """From -1 and 1 at the corners' centres, or at their outer edges, to pixels."""
    low, span = (0, size - 1) if node.attrs["align_corners"] else (-0.5, size)
    offsets = (coordinates + 1) / 2 * span
    if node.attrs["padding_mode"] == "reflection" and span:
        offsets = span - abs(offsets % (2 * span) - span)
    places: Array = low + offsets
    return places if node.attrs["padding_mode"] == "zeros" else places.clip(0, size - 1)


def sample_grid(operands: Operands, node: Node) -> Any:
    x, grid = np.moveaxis(operands["X"][0], 1, -1), operands["Grid"][0]
    batch, height, width, _ = x.shape
    rows, columns = grid_places(grid[..., 1], height, node), grid_places(grid[..., 0], width, node)
    if node.attrs["mode"] == "nearest":
        rows, columns = rows.round(), columns.round()
    framed = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    result: Any = 0
    for row in (np.floor(rows), np.floor(rows) + 1):
        for column in (np.floor(columns), np.floor(columns) + 1):
            weight = (1 - abs(rows - row)) * (1 - abs(columns - column))
            place = row.astype(int).clip(-1, height) + 1, column.astype(int).clip(-1, width) + 1
            result = result + weight[..., None] * framed[np.arange(batch)[:, None, None], *place]
    return np.moveaxis(result, -1, 1)


declare(
    "grid_sampler",
    inputs="X Grid",
    outputs="Output",
    infer=infer_grid_sampler,
    reference=sample_grid,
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
form(
    "grid_sampler",
    "F.grid_sample(X, Grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)",
    "grid_sample(X, Grid) mode padding_mode align_corners",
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


def temporal_shift(operands: Operands, node: Node) -> Any:
    """One share of the channels comes from the frame before, and one from the frame after."""
    axis, count = 4 if channels_last(node) else 2, node.attrs["seg_num"]
    x = operands["X"][0]
    clips = np.moveaxis(x.reshape(len(x) // count, count, *x.shape[1:]), axis, 2)
    first, second = (int(shares * clips.shape[2] * node.attrs["shift_ratio"]) for shares in (1, 2))
    padded = np.pad(clips, [(0, 0), (1, 1), *[(0, 0)] * 3])
    parts = padded[:, :-2, :first], padded[:, 2:, first:second], clips[:, :, second:]
    return np.moveaxis(np.concatenate(parts, 2), 2, axis)


declare(
    "temporal_shift",
    inputs="X",
    outputs="Out",
    infer=infer_temporal_shift,
    reference=temporal_shift,
    attributes={
        "seg_num": Attribute(1, required=True),
        "shift_ratio": Attribute(0.25, (0.125, 0.375)),
        "data_format": LAYOUT,
    },
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(
        op_type, builder.attributes(op_type) | {"seg_num": builder.divisor(x.shape[0])}, X=x
    ),
)
form(
    "temporal_shift",
    "F.temporal_shift(X, seg_num, shift_ratio=shift_ratio, data_format=data_format)",
    "temporal_shift(X) seg_num shift_ratio data_format",
)
