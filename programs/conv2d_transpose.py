from typing import Any

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.targets import target


@target(ops="conv2d_transpose depthwise_conv2d_transpose", check_with_numpy=True)
def conv2d_transpose(builder: Builder) -> Value:
    """Groups, depthwise, strides, dilations, every padding form, output_size, dynamic shapes."""

    def pair(low: int, high: int) -> list[int]:
        first = builder.integer(low, high)
        return [first, builder.integer(low, high) if builder.chance() else first]

    large = builder.chance(0.1)
    groups = builder.integer(2, 4) if builder.chance() else 1
    depthwise = groups > 1 and builder.chance(0.4)
    channels = groups if depthwise else groups * builder.integer(1, 4)
    image = pair(20, 30) if large else pair(1, 8)
    kernel = pair(1, 7 if large else 4)
    attrs: dict[str, Any] = {"groups": groups, "strides": pair(1, 5 if large else 3)}
    if builder.chance(0.3):
        attrs["dilations"] = pair(1, 3)
    if builder.chance(0.25):
        attrs["padding_algorithm"] = builder.pick(("SAME", "VALID"))
    elif builder.chance(0.7):
        most = 5 if large else min(*kernel, *image) // 2 + builder.chance(0.2)
        attrs["paddings"] = pair(0, most) + (pair(0, most) if builder.chance(0.4) else [])

    last = builder.unusual(0.1)
    attrs["data_format"] = "NHWC" if last else "NCHW"
    batch = builder.integer(1, 3)
    x = builder.input((batch, *image, channels) if last else (batch, channels, *image))
    if builder.chance(0.08):
        builder.make_dynamic(x, (0, 1, 2) if last else (0, 2, 3))
    weights = builder.operand((channels, 1 if depthwise else builder.integer(1, 4), *kernel))
    # The public call always takes the depthwise op where it can.
    single = groups == channels > 1 and weights.shape[1] == 1 and not builder.legacy
    op_type = "depthwise_conv2d_transpose" if single else "conv2d_transpose"
    if builder.chance(0.3):
        extra = [builder.integer(0, stride - 1) for stride in attrs["strides"]]
        attrs["output_padding"] = extra
        if builder.chance(0.7):
            shape = builder.shape_of(op_type, attrs, Input=x, Filter=weights)
            attrs |= {"output_size": shape[1:3] if last else shape[2:], "output_padding": []}
    return builder.add(op_type, attrs, Input=x, Filter=weights)
