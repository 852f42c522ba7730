"""The layers that networks are made of, as `paddle.nn` exports them.

A function that makes weights returns a Layer, which can be applied more than once. Weights are
scaled as initialisers scale them, so that values stay near 1 at any depth and width.
"""

import math
from collections.abc import Callable, Sequence

from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.normalization import draw_batch_norm
from fuzzsvc.ops.intervals import around_zero

Layer = Callable[[Value], Value]
Size = int | Value  # A number, or a scalar that the program computes.

ACTIVATIONS = (
    *("relu", "relu", "relu", "relu", "relu6", "hard_swish", "swish", "silu"),
    *("gelu", "leaky_relu", "mish", "prelu", "elu"),
)


def width(builder: Builder) -> int:
    """A number of channels or features. All are multiples of 8, and not all of 16."""
    return builder.pick((80, 96) if builder.unusual(0.05) else (16, 24, 32, 32, 40, 48, 64))


def fed(builder: Builder, shape: Sequence[int], resizable: Sequence[int] = ()) -> Value:
    """An input of a Paddle 3 model. Exports often leave the batch open, and these axes too."""
    builder.legacy = False
    value = builder.input(shape, range=(-2, 2))
    if builder.chance(0.4):
        builder.make_dynamic(value, [0, *resizable] if builder.chance() else [0])
    return value


def image(builder: Builder, multiple: int = 1) -> Value:
    """A small feature map whose sides are multiples of this. Most have passed through a stem."""
    sides = [multiple * builder.integer(max(4 // multiple, 2), 12 // multiple) for _ in range(2)]
    stem = builder.chance(0.6)
    shape = (builder.integer(1, 2), 3 if stem else width(builder), *sides)
    value = fed(builder, shape, (2, 3))
    return conv_norm(builder, 3, width(builder), 3)(value) if stem else value


def chain(*layers: Layer) -> Layer:
    def apply(value: Value) -> Value:
        for layer in layers:
            value = layer(value)
        return value

    return apply


def initialised(builder: Builder, shape: Sequence[int], terms: int) -> Value:
    return builder.weight(shape, range=around_zero(round(math.sqrt(3 / terms), 3)))


def arithmetic(builder: Builder, name: str, first: Value, second: Value) -> Value:
    return builder.add(f"elementwise_{name}", X=first, Y=second)


def join(builder: Builder, name: str, first: Value, second: Value) -> Value:
    """A sum or product, written in either order."""
    return arithmetic(builder, name, *builder.some([first, second], 2))


def scaled(builder: Builder, value: Value, factor: float = 1, bias: float = 0) -> Value:
    return builder.add("scale", {"scale": factor, "bias": bias}, X=value)


def permuted(builder: Builder, value: Value, *order: int) -> Value:
    return builder.add("transpose2", {"axis": order}, X=value)


def element(builder: Builder, value: Value, axis: int, index: int) -> Value:
    cut = {"axes": [axis], "starts": [index], "ends": [index + 1], "decrease_axis": [axis]}
    return builder.add("slice", cut, Input=value)


def parts(builder: Builder, value: Value, axis: int, count: int) -> list[Value]:
    """Equal ones. The axis counts from the front."""
    sections = [value.shape[axis] // count] * count
    attrs = {"num": count} if builder.chance() else {"sections": sections}
    return builder.add_all("split", {"axis": axis, **attrs}, X=value)


def size(builder: Builder, value: Value, axis: int) -> Size:
    """`value.shape[axis]`, or `paddle.shape(value)[axis]`, which each use computes anew."""
    if builder.chance(0.6):
        return value.shape[axis]
    return element(builder, builder.add("shape64", input=value), 0, axis)


def size_tensor(builder: Builder, sizes: Sequence[Size]) -> Value:
    whole = {"shape": [], "dtype": TYPE_CODES["int64"]}
    scalars = [
        each if isinstance(each, Value) else builder.add("fill_constant", whole | {"value": each})
        for each in sizes
    ]
    return builder.add("stack", X=scalars)


def reshaped(builder: Builder, value: Value, *sizes: Size) -> Value:
    if any(isinstance(each, Value) for each in sizes):
        return builder.add("reshape2", X=value, Shape=size_tensor(builder, sizes))
    return builder.add("reshape2", {"shape": sizes}, X=value)


def activation(builder: Builder) -> Layer:
    op_type = builder.pick(ACTIVATIONS)

    def prelu(value: Value) -> Value:
        mode, count = ("channel", value.shape[1]) if value.rank == 4 else ("all", 1)
        return builder.add(op_type, {"mode": mode}, X=value, Alpha=builder.weight([count]))

    return prelu if op_type == "prelu" else lambda value: builder.grow(op_type, value)


def channel_bias(builder: Builder, channels: int) -> Layer:
    bias = builder.weight([channels])
    return lambda value: arithmetic(builder, "add", value, reshaped(builder, bias, 1, -1, 1, 1))


def conv(
    builder: Builder,
    channels: int,
    filters: int,
    kernel: int = 1,
    *,
    stride: int = 1,
    groups: int = 1,
    bias: bool = True,
) -> Layer:
    """Padded so that only the stride changes the image's size."""
    depth = channels // groups
    weight = initialised(builder, (filters, depth, kernel, kernel), depth * kernel**2)
    dilation = builder.pick((2, 3, 6)) if kernel > 1 and builder.unusual(0.1) else 1
    window = {"strides": stride, "dilations": dilation, "paddings": dilation * (kernel // 2)}
    attrs = {"groups": groups, **{name: [number] * 2 for name, number in window.items()}}
    op_type = "depthwise_conv2d" if depth == 1 else "conv2d"

    def convolve(value: Value) -> Value:
        return builder.add(op_type, attrs, Input=value, Filter=weight)

    return chain(convolve, channel_bias(builder, filters)) if bias else convolve


def affine(builder: Builder, *shape: int) -> dict[str, Value]:
    return {"Scale": builder.weight(shape, range=(0.5, 1.5)), "Bias": builder.weight(shape)}


def image_norm(builder: Builder, channels: int) -> Layer:
    slots = affine(builder, channels)
    if builder.unusual():
        op_type, attrs = builder.pick((("group_norm", {"groups": 4}), ("instance_norm", {})))
        return lambda value: builder.add(op_type, attrs, X=value, **slots)
    slots["Mean"] = builder.weight([channels])
    slots["Variance"] = builder.weight([channels], range=(0.5, 2))
    return lambda value: builder.add(
        "batch_norm", draw_batch_norm(builder, value, channels), X=value, **slots
    )


def conv_norm(
    builder: Builder,
    channels: int,
    filters: int,
    kernel: int = 1,
    *,
    stride: int = 1,
    groups: int = 1,
    activated: bool = True,
) -> Layer:
    """A convolution, a norm and an activation. Some networks have a bias in place of the norm."""
    normed = builder.chance(0.8)
    bias = not normed or builder.chance(0.2)
    layers = [conv(builder, channels, filters, kernel, stride=stride, groups=groups, bias=bias)]
    layers += [image_norm(builder, filters)] if normed else []
    return chain(*layers, activation(builder)) if activated else chain(*layers)


def linear(builder: Builder, features: int, outputs: int, bias: bool = True) -> Layer:
    weight, term = initialised(builder, (features, outputs), features), builder.weight([outputs])

    def apply(value: Value) -> Value:
        product = builder.add("matmul_v2", X=value, Y=weight)
        return arithmetic(builder, "add", product, term) if bias else product

    return apply


def layer_norm(builder: Builder, value: Value) -> Value:
    attrs = builder.attributes("layer_norm", "epsilon") | {"begin_norm_axis": value.rank - 1}
    return builder.add("layer_norm", attrs, X=value, **affine(builder, value.shape[-1]))


def pooled(builder: Builder, value: Value, kind: str, kernel: int, stride: int) -> Value:
    window = {"ksize": kernel, "strides": stride, "paddings": (kernel - 1) // 2}
    attrs = {name: [number] * 2 for name, number in window.items()}
    return builder.add("pool2d", {"pooling_type": kind, **attrs}, X=value)


def global_mean(builder: Builder, value: Value) -> Value:
    if builder.chance(0.3):
        return builder.add("reduce_mean", {"dim": [2, 3], "keep_dim": True}, X=value)
    attrs = {"pooling_type": "avg", "adaptive": True, "ksize": [1, 1]}
    return builder.add("pool2d", attrs, X=value)


def halved(builder: Builder, value: Value) -> Value:
    """An image of half the height and width."""
    if builder.chance():
        return conv_norm(builder, value.shape[1], width(builder), 3, stride=2)(value)
    return pooled(builder, value, builder.pick(("max", "max", "avg")), builder.integer(2, 3), 2)


def doubled(builder: Builder, value: Value, like: Value) -> Value:
    """The image, at the size of one that is twice as high and wide."""
    channels = value.shape[1]
    way = builder.pick(("resize", "resize", "transposed", "transposed", "shuffle"))
    if way == "shuffle":
        value = conv(builder, channels, 4 * channels)(value)
        return builder.add("pixel_shuffle", {"upscale_factor": 2}, X=value)
    if way == "transposed":
        kernel = builder.integer(2, 4)
        window = {"strides": [2, 2], "paddings": [(kernel - 1) // 2] * 2}
        window |= {"output_padding": [1, 1]} if kernel == 3 else {}
        weight = initialised(builder, (channels, channels, kernel, kernel), channels * kernel)
        value = builder.add("conv2d_transpose", window, Input=value, Filter=weight)
        return builder.pick((channel_bias, image_norm))(builder, channels)(value)
    op_type = builder.pick(("nearest_interp_v2", "bilinear_interp_v2"))
    attrs = {"align_corners": "bilinear" in op_type and builder.chance(0.3), "align_mode": 0}
    if builder.chance():
        return builder.add(op_type, attrs | {"scale": [2.0, 2.0]}, X=value)
    cut = {"axes": [0], "starts": [2], "ends": [4]}
    sides = builder.add("slice", cut, Input=builder.add("shape64", input=like))
    codes = {"in_dtype": TYPE_CODES["int64"], "out_dtype": TYPE_CODES["int32"]}
    narrowed = builder.add("cast", codes, X=sides)
    open_sizes = dict.fromkeys(("out_d", "out_h", "out_w"), -1)
    return builder.add(op_type, attrs | open_sizes, X=value, OutSize=narrowed)
