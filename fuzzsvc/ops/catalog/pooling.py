"""Maximum and average pooling."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    DECLARATIONS,
    HALF,
    Attribute,
    Node,
    Operands,
    Traits,
    declare,
    require,
)
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import hull
from fuzzsvc.ops.shapes import (
    FLAG,
    channels_last,
    join_image,
    numbers,
    public_layout,
    split_image,
)
from fuzzsvc.ops.windows import (
    Sweep,
    draw_layout,
    draw_window,
    public_window,
    sweeps,
    window_attributes,
    window_traits,
)


def geometry(node: Node) -> list[Sweep]:
    sizes = split_image(node["X"].shape, channels_last(node))[2]
    require(0 not in sizes, "window", "the image is empty")
    if node.attrs["global_pooling"]:
        return [Sweep(size, size, 1, 1, 0, 0) for size in sizes]
    return sweeps(node, sizes, numbers(node, "ksize", len(sizes)))


def output_size(axis: Sweep, node: Node) -> int:
    if node.attrs["adaptive"]:
        require(not node.attrs["global_pooling"], "window", "it is both adaptive and global")
        return axis.kernel
    require(axis.slack >= 0, "window", "the kernel exceeds the padded image")
    steps: int = (axis.slack + (axis.stride - 1) * node.attrs["ceil_mode"]) // axis.stride
    # The maximum or mean of no element is whatever a kernel happens to start from.
    filled = axis.before < axis.kernel and steps * axis.stride - axis.before < axis.size
    require(filled, "window", "a window lies wholly in the padding")
    return steps + 1


def infer(node: Node) -> Shape:
    batch, channels, _ = split_image(node["X"].shape, channels_last(node))
    sizes = [output_size(axis, node) for axis in geometry(node)]
    return join_image(batch, channels, sizes, channels_last(node))


def traits(node: Node) -> Traits:
    batch, channels, _ = split_image(node["X"].shape, channels_last(node))
    axes = geometry(node)
    sizes: Traits = {"the batch size": batch, "the number of channels": channels}
    if node.attrs["adaptive"]:
        uneven = any(axis.size % axis.kernel for axis in axes)
        return {**sizes, "the adaptive windows are uneven": uneven}
    ends = [(output_size(axis, node) - 1) * axis.stride + axis.extent for axis in axes]
    overhang = any(end > axis.before + axis.size for end, axis in zip(ends, axes, strict=True))
    return {**sizes, "the last window overhangs the image": overhang, **window_traits(axes)}


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = draw_layout(builder, x.rank)
    sizes = split_image(x.shape, last=bool(attrs))[2]
    kernel = [min(builder.integer(1, 3) + builder.chance(0.3), max(size, 1)) for size in sizes]
    attrs |= builder.attributes(op_type, "pooling_type", "exclusive") | {"ksize": kernel}
    if builder.chance(0.12):
        attrs["global_pooling"] = True
    elif builder.chance(0.22):
        attrs["adaptive"] = True
        if not builder.unusual():  # Paddle's layers use max_pool2d_with_index for the maximum.
            attrs["pooling_type"] = "avg"
        if builder.chance(0.7):
            attrs["ksize"] = [builder.divisor(size) for size in sizes]
    else:
        attrs |= draw_window(builder, len(sizes), min(kernel) - 1)
        if builder.unusual(0.1):  # As in a spatial pyramid, where it may be wider than the image.
            length = builder.pick((5, 9, 13))
            attrs |= {"ksize": [length] * len(sizes), "paddings": [length // 2] * len(sizes)}
        if builder.unusual(0.25):
            ceiled = builder.attempt(lambda: builder.add(op_type, attrs | {"ceil_mode": True}, X=x))
            if ceiled:
                return ceiled
    return builder.add(op_type, attrs, X=x)


def pool(operands: Operands, node: Node) -> Any:
    """Both kinds of pooling can be done one axis after another."""
    values = operands["X"][0]
    for place, axis in enumerate(geometry(node), start=1 if channels_last(node) else 2):
        count = output_size(axis, node)
        rows, pooled = np.moveaxis(values, place, 0), []
        for step in range(count):
            start = step * axis.stride - axis.before
            stop = start + axis.kernel
            if node.attrs["adaptive"]:
                start, stop = step * axis.size // count, math.ceil((step + 1) * axis.size / count)
            window = rows[max(start, 0) : stop]
            if node.attrs["pooling_type"] == "max":
                pooled.append(window.max(0))
            else:
                pooled.append(
                    window.sum(0) / (len(window) if node.attrs["exclusive"] else stop - start)
                )
        values = np.stack(pooled, place)
    return values


for dimensions in (2, 3):
    declare(
        f"pool{dimensions}d",
        inputs="X",
        outputs="Out",
        infer=infer,
        attributes={
            "pooling_type": Attribute("max", ("max", "avg"), required=True),
            "ksize": Attribute([1] * dimensions, required=True, holds_sizes=True),
            **window_attributes(dimensions),
            **dict.fromkeys(("ceil_mode", "global_pooling", "adaptive"), FLAG),
            "exclusive": Attribute(True, (False,)),
        },
        rare_dtypes=HALF,
        ranks=(dimensions + 2, dimensions + 2),
        grow=grow,
        traits=traits,
        reference=pool,
        interval=lambda node, bounds: hull([bounds["X"], (0, 0)]),
    )


def pool_values(node: Node) -> Values:
    values = {"layout": public_layout(node, node["X"].rank), **public_window(node)}
    if node.attrs["strides"] == node.attrs["ksize"]:
        values["stride"] = None
    return values | ({"exclusive": True} if node.attrs["pooling_type"] == "max" else {})


def pool_forms(op_type: str, kernel: str) -> None:
    """No public call sets `global_pooling`."""
    pir = (
        f"{op_type}{kernel} strides:i64@2 paddings:i64@2 padding_algorithm ceil_mode exclusive "
        "data_format pooling_type global_pooling adaptive"
    )
    for kind, counting in (("max", ""), ("avg", "exclusive=exclusive, ")):
        form(
            op_type,
            f"F.{kind}_{op_type}(X, ksize, stride=stride, padding=padding|0, ceil_mode=ceil_mode, "
            f"{counting}data_format=layout)",
            pir,
            given={"pooling_type": kind, "adaptive": False, "global_pooling": False},
            when=lambda node: (
                not node.attrs["ceil_mode"] or node.attrs["padding_algorithm"] != "VALID"
            ),
            derive=pool_values,
        )
    # An adaptive pool has no use for these.
    unused = ("strides", "paddings", "padding_algorithm", "ceil_mode", "exclusive")
    defaults = {name: DECLARATIONS[op_type].defaults[name] for name in unused}
    form(
        op_type,
        f"F.adaptive_avg_{op_type}(X, ksize, data_format=layout)",
        pir,
        given={"pooling_type": "avg", "adaptive": True, "global_pooling": False},
        derive=lambda node: {"layout": public_layout(node, node["X"].rank), **defaults},
    )


pool_forms("pool2d", "(X, ksize:ints)")
pool_forms("pool3d", "(X) kernel_size=ksize:i64@2")
