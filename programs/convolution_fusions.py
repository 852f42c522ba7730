"""What passes fold into a convolution."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.patterns.pieces import (
    activation,
    begin,
    bias,
    combine,
    convolution,
    per_channel,
    pointwise_convolution,
    residual,
)


@pattern("conv_activation_onednn_fuse_pass", ops="conv2d fused_conv2d")
def conv_activation(builder: Builder, value: Value | None) -> Value:
    """conv2d, an optional bias, and an activation."""
    value, channels = convolution(builder, value, "conv2d")
    if builder.chance():
        value = bias(builder, value, channels)
    return activation(builder, value)


@pattern("depthwise_conv_onednn_pass", ops="depthwise_conv2d")
def depthwise_conv(builder: Builder, value: Value | None) -> Value:
    """depthwise_conv2d, which becomes conv2d and is then open to its fusions."""
    value, channels = convolution(builder, value, "depthwise_conv2d")
    if builder.chance():
        value = bias(builder, value, channels)
    return builder.pick((activation, residual))(builder, value)


@pattern(
    "conv_bias_onednn_fuse_pass conv2d_bias_fuse_pass conv3d_bias_fuse_pass",
    ops="conv2d conv3d fused_conv2d fused_conv3d",
)
def conv_bias(builder: Builder, value: Value | None) -> Value:
    """A convolution in two or three dimensions, and one bias or two."""
    value, channels = convolution(builder, value, builder.pick(("conv2d", "conv2d", "conv3d")))
    value = bias(builder, value, channels)
    return bias(builder, value, channels) if builder.chance(0.2) else value


@pattern(
    "conv_transpose_bias_onednn_fuse_pass conv2d_transpose_bias_fuse_pass",
    ops="conv2d_transpose conv2d_transpose_bias",
)
def conv_transpose_bias(builder: Builder, value: Value | None) -> Value:
    """conv2d_transpose, and one bias or two."""
    value, channels = convolution(builder, value, "conv2d_transpose")
    value = bias(builder, value, channels)
    return bias(builder, value, channels) if builder.chance(0.2) else value


@pattern(
    "conv_bn_fuse_pass conv_eltwiseadd_bn_fuse_pass "
    "conv2d_bn_onednn_fuse_pass conv2d_bias_bn_onednn_fuse_pass",
    ops="conv2d batch_norm",
)
def conv_batch_norm(builder: Builder, value: Value | None) -> Value:
    """A convolution, an optional bias, batch_norm, and an optional activation."""
    value, channels = convolution(builder, value)
    if builder.chance():
        value = bias(builder, value, channels)
    value = per_channel(builder, "batch_norm", value, channels)
    return activation(builder, value) if builder.chance(0.25) else value


@pattern(
    "conv_transpose_bn_fuse_pass conv_transpose_eltwiseadd_bn_fuse_pass "
    "conv2d_transpose_bn_fuse_pass conv2d_transpose_bias_bn_fuse_pass",
    ops="conv2d_transpose batch_norm",
)
def conv_transpose_batch_norm(builder: Builder, value: Value | None) -> Value:
    """conv2d_transpose, an optional bias for each channel or for all, and batch_norm."""
    value, channels = convolution(builder, value, "conv2d_transpose")
    if builder.chance(0.2):
        value = combine(builder, value, builder.operand((1,), value.dtype))
    elif builder.chance():
        value = bias(builder, value, channels)
    return per_channel(builder, "batch_norm", value, channels)


@pattern("conv_affine_channel_onednn_fuse_pass", ops="conv2d affine_channel")
def conv_affine_channel(builder: Builder, value: Value | None) -> Value:
    """A convolution and affine_channel."""
    value, channels = convolution(builder, value)
    return per_channel(builder, "affine_channel", value, channels)


@pattern("conv_elementwise_add_onednn_fuse_pass", ops="conv2d fused_conv2d")
def conv_residual(builder: Builder, value: Value | None) -> Value:
    """A convolution added to another tensor, or to its block's input, bare or convolved."""
    value = begin(builder, value, 4)
    if builder.chance():
        result = residual(builder, convolution(builder, value)[0])
    else:
        inner = builder.add("relu", X=value) if builder.chance(0.8) else value
        result = pointwise_convolution(builder, inner, value.shape[1])
        if builder.chance():
            result = bias(builder, result, 1)
        if builder.chance():
            value = pointwise_convolution(builder, value, value.shape[1])
        result = combine(builder, result, value)
    return activation(builder, result) if builder.chance(0.4) else result


@pattern(
    "conv_activation_onednn_fuse_pass conv_concat_activation_onednn_fuse_pass",
    ops="conv2d concat",
)
def conv_concat_activation(builder: Builder, value: Value | None) -> Value:
    """Convolutions joined by concat, and an activation that moves in front of it."""
    value = begin(builder, value, 4)
    axis = builder.axis(4) if builder.chance(0.3) else 1
    channels = 0 if axis == 1 else value.shape[1]
    parts = [pointwise_convolution(builder, value, channels) for _ in range(builder.integer(1, 3))]
    if builder.chance(0.3):
        parts = [bias(builder, part, 1) for part in parts]
    if builder.unusual():
        parts[0] = activation(builder, parts[0])
    if builder.unusual():
        parts.append(builder.pick((value, parts[0])))
    return activation(builder, builder.add("concat", {"axis": axis}, X=parts))


@pattern("batch_norm_act_fuse_pass", ops="batch_norm")
def batch_norm_activation(builder: Builder, value: Value | None) -> Value:
    """batch_norm and relu."""
    channels = -1 if builder.unusual() else 1
    value = per_channel(builder, "batch_norm", begin(builder, value, (2, 5)), channels)
    return activation(builder, value) if builder.unusual() else builder.add("relu", X=value)
