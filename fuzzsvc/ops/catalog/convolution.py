"""Convolutions and transposed convolutions."""

import math
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    Attribute,
    Interval,
    Node,
    Operands,
    Traits,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import is_dynamic
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import Bounds, sum_of_products
from fuzzsvc.ops.shapes import (
    LAYOUT,
    channels_last,
    join_image,
    numbers,
    public_layout,
    require_one_type,
    require_rank,
    split_image,
)
from fuzzsvc.ops.windows import (
    Sweep,
    draw_layout,
    draw_window,
    public_window,
    sweeps,
    taps,
    window_attributes,
    window_traits,
)

# Kernel size, stride, dilation and padding of stems, patch embeddings and atrous pyramids.
WIDE_WINDOWS = ((7, 1, 1, 3), (7, 2, 1, 3), (4, 4, 1, 0), (7, 4, 1, 3), (3, 1, 6, 6), (7, 1, 3, 9))


def geometry(node: Node) -> tuple[int, int, list[Sweep]]:
    """The batch size, the input channels and the sweep along each spatial axis."""
    require_one_type(node, "Input", "Filter")
    require_rank(node["Filter"], node["Input"].rank, "Filter")
    require(node.attrs["groups"] > 0, "conv-groups", "groups must be positive")
    batch, channels, sizes = split_image(node["Input"].shape, channels_last(node))
    require(0 not in sizes, "window", "the image is empty")
    return batch, channels, sweeps(node, sizes, node["Filter"].shape[2:])


def infer(node: Node) -> Shape:
    batch, channels, axes = geometry(node)
    filters, depth, groups = *node["Filter"].shape[:2], node.attrs["groups"]
    require_same(channels, depth * groups, "conv-channels", "the channels of Input and Filter")
    require(filters % groups == 0, "conv-groups", "groups must divide the output channels")
    require(all(axis.slack >= 0 for axis in axes), "window", "the kernel exceeds the padded image")
    sizes = [axis.slack // axis.stride + 1 for axis in axes]
    return join_image(batch, filters, sizes, channels_last(node))


def smallest_output(axis: Sweep) -> int:
    return (axis.size - 1) * axis.stride + axis.extent - axis.before - axis.after


def infer_transposed(node: Node) -> Shape:
    batch, channels, axes = geometry(node)
    depth, filters, groups = *node["Filter"].shape[:2], node.attrs["groups"]
    require_same(channels, depth, "conv-channels", "the channels of Input and Filter")
    require(channels % groups == 0, "conv-groups", "groups must divide the input channels")
    if node.type.startswith("depthwise"):
        require_same(channels, groups, "conv-groups", "the channels and the groups")
    smallest = [smallest_output(axis) for axis in axes]
    extra = numbers(node, "output_padding", 0, len(axes), least=0) or [0] * len(axes)
    sizes = numbers(node, "output_size", 0, len(axes)) or list(
        map(sum, zip(smallest, extra, strict=True))
    )
    for size, least, axis in zip(sizes, smallest, axes, strict=True):
        require(least > 0, "window", "the padding leaves no output")
        fits = least <= size < least + axis.stride
        require(fits, "conv-output-size", f"an output size must be from {least}, within one stride")
    return join_image(batch, filters * groups, sizes, channels_last(node))


def traits(node: Node) -> Traits:
    batch, channels, axes = geometry(node)
    shape, groups = node["Filter"].shape, node.attrs["groups"]
    return {
        "the batch size": batch,
        "the number of input channels": channels,
        "the number of output channels": shape[1] * groups
        if "transpose" in node.type
        else shape[0],
        "each group has one input channel": groups == channels > 1,
        **window_traits(axes),
    }


def draw_convolution(builder: Builder, op_type: str, x: Value) -> tuple[dict[str, Any], Shape]:
    """Attributes and a filter shape that fit the value."""
    count = x.rank - 2
    transposed = "transpose" in op_type
    attrs = draw_layout(builder, 4 if transposed else x.rank)
    _, channels, sizes = split_image(x.shape, last=bool(attrs))
    attrs |= draw_window(builder, count)
    if op_type.startswith("depthwise") and (transposed or not builder.unusual()):
        groups, filters = max(channels, 1), builder.pick((1, 1, 2))
    else:
        groups = builder.divisor(channels) if builder.chance(0.25) else 1
        filters = builder.dimension() if groups == 1 else builder.integer(1, 3)
    dilations = [1] * count
    if builder.unusual():
        attrs["dilations"] = dilations = [builder.integer(1, 3) for _ in sizes]
    length = builder.pick((3, 1, 3, 2, 5))
    if count == 2 and builder.unusual(0.1):
        length, stride, dilation, padding = builder.pick(WIDE_WINDOWS)
        dilations = [dilation] * 2
        attrs |= {"strides": [stride] * 2, "dilations": dilations, "paddings": [padding] * 2}
    kernel = [builder.integer(1, 4) for _ in sizes] if builder.unusual() else [length] * count
    attrs["groups"] = groups
    if transposed:
        if "paddings" in attrs:
            attrs["paddings"] = [min(each, min(kernel) // 2) for each in attrs["paddings"]]
        return attrs, (channels, filters, *kernel)
    padded = attrs.get("padding_algorithm") != "VALID"
    room = 2 * min(attrs.get("paddings", [0])) * padded
    kernel = [
        min(length, max(size + room - 1, 0) // dilation + 1)
        for length, size, dilation in zip(kernel, sizes, dilations, strict=True)
    ]
    return attrs, (filters * groups, channels // groups, *kernel)


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    attrs, shape = draw_convolution(builder, op_type, x)
    weights = builder.operand(shape, x.dtype)
    if "transpose" in op_type and "strides" in attrs and builder.unusual(0.4):
        extra = [builder.integer(0, stride - 1) for stride in attrs["strides"]]
        attrs["output_padding"] = extra
        if builder.chance():
            shape = builder.shape_of(op_type, attrs, Input=x, Filter=weights)
            attrs["output_size"] = list(split_image(shape, "data_format" in attrs)[2])
            del attrs["output_padding"]
    return builder.add(op_type, attrs, Input=x, Filter=weights)


def grouped(values: Array, axis: int, node: Node) -> Array:
    groups, shape = node.attrs["groups"], values.shape
    return values.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def image_and_filter(operands: Operands, node: Node) -> tuple[Array, Array]:
    image = operands["Input"][0]
    image = np.moveaxis(image, -1, 1) if channels_last(node) else image
    return grouped(image, 1, node), grouped(operands["Filter"][0], 0, node)


def mixed(weights: Array, image: Array) -> Any:
    """Each group's matrix, of filters by channels, applied to each pixel."""
    pixels = image.reshape(*image.shape[:3], math.prod(image.shape[3:]))
    product = np.ascontiguousarray(weights) @ pixels
    return product.reshape(*product.shape[:3], *image.shape[3:])


def convolve(operands: Operands, node: Node) -> Any:
    image, weights = image_and_filter(operands, node)
    axes = geometry(node)[2]
    image = np.pad(image, [(0, 0)] * 3 + [(axis.before, axis.after) for axis in axes])
    sizes = split_image(infer(node), channels_last(node))[2]
    result: Any = sum(mixed(weights[tap], image[places]) for tap, places in taps(axes, sizes))
    return np.moveaxis(result, (1, 2), (-2, -1)) if channels_last(node) else result


def convolve_transposed(operands: Operands, node: Node) -> Any:
    image, weights = image_and_filter(operands, node)
    axes = geometry(node)[2]
    sizes = split_image(infer_transposed(node), channels_last(node))[2]
    uncropped = [axis.size * axis.stride + axis.extent for axis in axes]
    canvas = np.zeros((*image.shape[:2], weights.shape[2], *uncropped))
    for tap, places in taps(axes, image.shape[3:]):
        canvas[places] += mixed(weights[tap].swapaxes(1, 2), image)
    kept = [slice(axis.before, axis.before + size) for axis, size in zip(axes, sizes, strict=True)]
    result = canvas[:, :, :, *kept]
    return np.moveaxis(result, (1, 2), (-2, -1)) if channels_last(node) else result


def interval(node: Node, bounds: Bounds) -> Interval:
    shape = node["Filter"].shape
    depth = shape[0] // node.attrs["groups"] if "transpose" in node.type else shape[1]
    return sum_of_products(bounds["Input"], bounds["Filter"], depth * math.prod(shape[2:]))


def convolution(types: str, dimensions: int) -> None:
    attributes = window_attributes(dimensions) | {
        "dilations": Attribute([1] * dimensions, ([2] * dimensions,)),
        "groups": Attribute(1),
    }
    transposed = "transpose" in types
    if transposed:
        attributes["data_format"] = LAYOUT  # Named as for two dimensions, even with three.
        attributes["output_padding"] = Attribute([], element=int)
        attributes["output_size"] = Attribute([], element=int, holds_sizes=True)
    declare(
        types,
        inputs="Input Filter",
        outputs="Output",
        infer=infer_transposed if transposed else infer,
        attributes=attributes,
        ranks=(dimensions + 2, dimensions + 2),
        grow=grow,
        traits=traits,
        reference=convolve_transposed if transposed else convolve,
        interval=interval,
    )


convolution("conv2d depthwise_conv2d", 2)


def is_depthwise(node: Node) -> bool:
    """Whether the public call would choose the depthwise op."""
    _, channels, _ = split_image(node["Input"].shape, channels_last(node))
    chosen = node["Input"].rank == 4 and node.attrs["groups"] == channels > 1
    single = "transpose" not in node.type or node["Filter"].shape[1] == 1
    return chosen and single and not is_dynamic(channels)


def convolution_values(node: Node) -> Values:
    values = {"layout": public_layout(node, node["Input"].rank), **public_window(node)}
    return values | ({"output_padding": []} if node.attrs.get("output_size") else {})


def convolution_form(types: str, function: str, pir: str) -> None:
    transposed = "output_padding=output_padding, output_size=output_size, " * ("transpose" in types)
    form(
        types,
        f"F.{function}(Input, Filter, stride=stride|1, padding=padding|0, {transposed}"
        "dilation=dilations, groups=groups, data_format=layout)",
        f"{pir} strides paddings padding_algorithm dilations groups data_format",
        # An export computes with the sizes of the filter, even where they are -1.
        when=lambda node: (
            is_depthwise(node) == node.type.startswith("depthwise")
            and not is_dynamic(*node["Filter"].shape)
        ),
        derive=convolution_values,
    )


convolution_form("conv2d depthwise_conv2d", "conv2d", "{}(Input, Filter)")
convolution("conv3d", 3)
convolution_form("conv3d", "conv3d", "conv3d(Input, Filter)")
convolution("conv2d_transpose depthwise_conv2d_transpose", 2)
convolution_form(
    "conv2d_transpose depthwise_conv2d_transpose",
    "conv2d_transpose",
    "{}(Input, Filter, output_size:ints) output_padding",
)
convolution("conv3d_transpose", 3)
convolution_form(
    "conv3d_transpose", "conv3d_transpose", "{}(Input, Filter) output_padding output_size"
)
