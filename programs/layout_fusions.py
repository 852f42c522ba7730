"""Changes of shape that passes fold into their neighbours."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import require
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.patterns.pieces import (
    activation,
    begin,
    bias,
    reshape,
    shaped,
    transpose,
    weigh,
)


def unsqueeze(builder: Builder, value: Value) -> Value:
    return builder.grow("unsqueeze2", value)


@pattern(
    "squeeze2_transpose2_onednn_fuse_pass squeeze_transpose_onednn_fuse_pass",
    ops="squeeze2 transpose2 fused_transpose",
)
def squeeze_transpose(builder: Builder, value: Value | None) -> Value:
    """squeeze2 and transpose2, then maybe another change of shape."""
    shape = list(builder.shape(builder.rank(1, 4)))
    for _ in range(builder.integer(1, 2)):
        shape.insert(builder.integer(0, len(shape)), 1)
    value = transpose(builder, builder.grow("squeeze2", shaped(builder, value, *shape)))
    return builder.pick((reshape, unsqueeze))(builder, value) if builder.chance(0.3) else value


@pattern(
    "operator_unsqueeze2_onednn_fuse_pass operator_unsqueeze_onednn_fuse_pass",
    ops="unsqueeze2 fused_transpose fused_elementwise_mul",
)
def operator_unsqueeze(builder: Builder, value: Value | None) -> Value:
    """transpose2 or elementwise_mul, and unsqueeze2."""
    value = begin(builder, value, (1, 4))
    if builder.chance():
        value = transpose(builder, value)
    else:
        value = builder.grow("elementwise_mul", value)
        value = activation(builder, value) if builder.chance(0.3) else value
    value = unsqueeze(builder, value)
    return builder.pick((reshape, unsqueeze))(builder, value) if builder.unusual() else value


@pattern(
    "operator_reshape2_onednn_fuse_pass operator_reshape_onednn_fuse_pass",
    ops="reshape2 fused_transpose fc",
)
def operator_reshape(builder: Builder, value: Value | None) -> Value:
    """transpose2 or fc, and reshape2."""
    value = begin(builder, value, (2, 5))
    if builder.chance():
        value = transpose(builder, value)
    else:  # A pass makes fc of Paddle 3's linear layer.
        value = (
            builder.grow("fc", value) if builder.legacy else bias(builder, weigh(builder, value))
        )
    value = reshape(builder, value)
    return builder.pick((reshape, unsqueeze))(builder, value) if builder.unusual() else value


@pattern(
    "shuffle_channel_onednn_detect_pass shuffle_channel_detect_pass",
    ops="reshape2 transpose2 shuffle_channel",
)
def channel_shuffle(builder: Builder, value: Value | None) -> Value:
    """A shuffle of channels, written as reshape2, transpose2 and reshape2."""
    if value is None:
        batch, channels, height, width = builder.shape(4)
        value = builder.input((batch, channels * builder.integer(1, 3), height, width))
    value = begin(builder, value, 4)
    batch, channels, height, width = value.shape
    groups = builder.divisor(channels)
    grouped = reshape(builder, value, (batch, groups, channels // groups, height, width))
    return reshape(builder, transpose(builder, grouped, (0, 2, 1, 3, 4)), value.shape)


@pattern("add_shadow_output_after_dead_parameter_pass", ops="reshape2")
def overridden_weight(builder: Builder, value: Value | None) -> Value:
    """reshape2 with its shape given twice over, which leaves one weight unread."""
    value = transpose(builder, begin(builder, value, (1, 5)))
    require(value.size, "empty-tensor", "0 in a new shape copies a dimension")
    shape = builder.factors(value.size, builder.rank(1, 4))
    whole = builder.weight(dtype="int32", data=shape)
    sizes = [builder.weight(dtype="int32", data=[size]) for size in shape]
    return builder.add("reshape2", {"shape": shape}, X=value, Shape=whole, ShapeTensor=sizes)
