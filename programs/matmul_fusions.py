"""What passes fold into a matrix product, and the products that they turn into fc."""

from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.patterns.pieces import (
    activation,
    begin,
    bias,
    broadcast_shape,
    combine,
    matmul,
    product,
    reshape,
    residual,
    scale,
    shaped,
    transpose,
    weigh,
)

HEADS_FIRST = (0, 2, 1, 3)


@pattern(
    "matmul_activation_onednn_fuse_pass matmul_activation_fuse_pass "
    "gpu_cpu_map_matmul_v2_to_matmul_pass",
    ops="matmul matmul_v2 fused_matmul",
)
def matmul_activation(builder: Builder, value: Value | None) -> Value:
    """A matrix product and an activation."""
    return activation(builder, product(builder, begin(builder, value, (1, 5))))


@pattern(
    "matmul_elementwise_add_onednn_fuse_pass matmul_elementwise_add_fuse_pass",
    ops="matmul matmul_v2 fused_matmul",
)
def matmul_residual(builder: Builder, value: Value | None) -> Value:
    """A matrix product and a sum, then maybe an activation, a scale or another sum."""
    value = product(builder, begin(builder, value, (1, 5)))
    value = builder.pick((residual, residual, bias))(builder, value)
    if builder.chance(0.4):
        return builder.pick((activation, scale, residual))(builder, value)
    return value


@pattern(
    "scale_matmul_fuse_pass matmul_scale_fuse_pass matmul_v2_scale_fuse_pass",
    ops="scale matmul matmul_v2 fused_matmul",
)
def matmul_scale(builder: Builder, value: Value | None) -> Value:
    """A matrix product with a scale before it, after it, or both."""
    value = begin(builder, value, (1, 5))
    before, after = builder.pick(((False, True), (True, False), (True, True)))
    value = builder.pick((product, weigh))(builder, scale(builder, value) if before else value)
    value = scale(builder, value) if after else value
    return builder.pick((activation, residual))(builder, value) if builder.chance(0.3) else value


@pattern(
    "reshape_transpose_matmul_onednn_fuse_pass reshape_transpose_matmul_fuse_pass",
    ops="reshape2 transpose2 fused_matmul",
)
def reshape_transpose_matmul(builder: Builder, value: Value | None) -> Value:
    """An operand that is split into heads, or both operands, and their product."""
    value = begin(builder, value, (1, 4))
    shape = [*value.shape[:2], *builder.factors(value.shape[-1], 2)] if value.rank == 3 else None
    heads = transpose(builder, reshape(builder, value, shape), HEADS_FIRST)
    if shape and builder.chance(0.4):
        other = reshape(builder, builder.partner(value.shape, value.dtype), shape)
        return matmul(builder, heads, transpose(builder, other, HEADS_FIRST), False, True)
    value = product(builder, heads)
    return builder.pick((scale, residual))(builder, value) if builder.chance(0.25) else value


@pattern(
    "matmul_transpose_reshape_onednn_fuse_pass matmul_transpose_reshape_fuse_pass",
    ops="transpose2 reshape2 fused_matmul",
)
def matmul_transpose_reshape(builder: Builder, value: Value | None) -> Value:
    """A matrix product whose heads are merged again."""
    value = product(builder, begin(builder, value, 4))
    if builder.unusual():
        value = builder.pick((residual, scale))(builder, value)
    value = transpose(builder, value, HEADS_FIRST)
    merged = (*value.shape[:2], value.shape[2] * value.shape[3]) if value.rank == 4 else None
    value = reshape(builder, value, merged)
    return builder.pick((activation, residual))(builder, value) if builder.chance(0.3) else value


@pattern(
    "fc_fuse_pass fc_onednn_pass fc_act_onednn_fuse_pass gpu_cpu_map_matmul_to_mul_pass "
    "gpu_cpu_map_matmul_v2_to_mul_pass matmul_add_act_fuse_pass matmul_reshape_add_fuse_pass "
    "fc_onednn_enable_pass fc_activation_fuse_pass",
    ops="mul fc",
)
def linear(builder: Builder, value: Value | None) -> Value:
    """A linear layer, and up to two of an activation, a scale, a reshape and a sum."""
    # fc pads a weight whose sides are both multiples of 128.
    padded = value is None and builder.unusual(0.04)
    value = shaped(builder, None, 2, 128) if padded else begin(builder, value, (1, 5))
    value = bias(builder, weigh(builder, value, 128 * padded))
    for _ in range(builder.integer(0, 2)):
        value = builder.pick((activation, activation, scale, reshape, residual))(builder, value)
    return value


@pattern("repeated_fc_relu_fuse_pass", ops="mul relu")
def repeated_linear(builder: Builder, value: Value | None) -> Value:
    """Linear layers in a row, each with relu."""
    value = begin(builder, value, (2, 3) if builder.unusual() else 2)
    for _ in range(builder.integer(2, 3)):
        value = builder.add("relu", X=bias(builder, weigh(builder, value)))
    return value


@pattern(
    "gpu_cpu_squeeze2_matmul_fuse_pass gpu_cpu_reshape2_matmul_fuse_pass "
    "gpu_cpu_flatten2_matmul_fuse_pass",
    ops="squeeze2 reshape2 flatten2 matmul",
)
def classifier_head(builder: Builder, value: Value | None) -> Value:
    """Images made into rows in any of three ways, and a linear layer."""
    way = builder.pick(builder.choices(("squeeze2", "reshape2", "flatten2")))
    if way == "flatten2":
        axis = builder.integer(0, 3) if builder.unusual() else 1
        rows = builder.add(way, {"axis": axis}, X=begin(builder, value, 4))
    else:
        shape = builder.shape(2)
        pooled = shaped(builder, value, *shape, 1, 1)
        if way == "squeeze2":
            rows = builder.add(way, {"axes": [2, 3]}, X=pooled)
        else:
            rows = reshape(builder, pooled, shape[::-1] if builder.unusual() else shape)
    weight = builder.operand((rows.shape[-1], builder.dimension()), rows.dtype)
    return bias(builder, builder.add("matmul", X=rows, Y=weight))


@pattern("squared_mat_sub_fuse_pass", ops="square matmul_v2 fill_constant")
def squared_matmul_difference(builder: Builder, value: Value | None) -> Value:
    """A factorisation machine's pairwise term: ((x y)^2 - x^2 y^2) times a constant."""
    left = begin(builder, value, (2, 3) if builder.unusual() else 2)
    right = builder.partner((left.shape[-1], builder.dimension()), left.dtype)
    whole = builder.add("square", X=matmul(builder, left, right))
    parts = matmul(builder, builder.add("square", X=left), builder.add("square", X=right))
    difference = combine(builder, whole, parts, op_type="elementwise_sub")
    shape = broadcast_shape(builder, difference.shape) if builder.unusual() else (1,)
    filling = {"shape": list(shape), "value": 0.5, "dtype": TYPE_CODES[left.dtype]}
    constant = builder.add("fill_constant", filling)
    return combine(builder, difference, constant, op_type="elementwise_mul")


@pattern("self_attention_fuse_pass", ops="transpose2 slice softmax matmul_v2")
def self_attention(builder: Builder, value: Value | None) -> Value:
    """Attention over queries, keys and values that are packed in one tensor."""
    batch, length, heads, width = builder.shape(4, empty=0)
    packed = shaped(builder, value, batch, length, 3, heads, width)
    packed = builder.add("transpose2", {"axis": [2, 0, 3, 1, 4]}, X=packed)
    queries, keys, values = (
        builder.add(
            "slice",
            {"axes": [0], "starts": [part], "ends": [part + 1], "decrease_axis": [0]},
            Input=packed,
        )
        for part in (builder.some(range(3), 3) if builder.unusual() else range(3))
    )
    scores = matmul(builder, queries, builder.add("transpose2", {"axis": [0, 1, 3, 2]}, X=keys))
    shares = builder.add(
        "softmax", {"axis": builder.axis(4) if builder.unusual() else -1}, X=scores
    )
    return transpose(builder, matmul(builder, shares, values, builder.unusual(0.08)), HEADS_FIRST)
