"""What passes fold into elementwise ops, and what they simplify away."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.patterns.pieces import (
    ARITHMETIC,
    activation,
    begin,
    combine,
    residual,
    scale,
)

FUSED_ARITHMETIC = " ".join(f"fused_{op_type}" for op_type in ARITHMETIC)


@pattern("elementwise_act_onednn_fuse_pass", ops=FUSED_ARITHMETIC)
def elementwise_activation(builder: Builder, value: Value | None) -> Value:
    """Arithmetic on two tensors, and an activation."""
    value = builder.grow(builder.pick(ARITHMETIC), begin(builder, value, (0, 6)))
    return activation(builder, value)


@pattern("operator_scale_onednn_fuse_pass", ops=FUSED_ARITHMETIC)
def elementwise_scale(builder: Builder, value: Value | None) -> Value:
    """Arithmetic on two tensors and a scale, maybe with an activation on either side of it."""
    value = builder.grow(builder.pick(ARITHMETIC), begin(builder, value, (0, 6)))
    for step in builder.pick(([scale], [scale], [activation, scale], [scale, activation])):
        value = step(builder, value)
    return value


@pattern(
    "softplus_activation_onednn_fuse_pass softplus_activation_fuse_pass",
    ops="softplus fused_softplus",
)
def softplus_activation(builder: Builder, value: Value | None) -> Value:
    """softplus and an activation."""
    return activation(builder, builder.grow("softplus", begin(builder, value, (0, 6))))


@pattern("layer_norm_fuse_pass", ops="reduce_mean elementwise_pow layer_norm")
def spelled_out_layer_norm(builder: Builder, value: Value | None) -> Value:
    """Layer normalisation, written as nine ops."""
    value = begin(builder, value, (2, 5))
    first = builder.integer(1, value.rank - 1)
    axes = [builder.axis(value.rank)] if builder.unusual(0.1) else list(range(first, value.rank))
    mean, dtype = {"dim": axes, "keep_dim": True}, value.dtype

    def constant(usual: float, other: float) -> Value:
        return builder.weight((1,), dtype, data=[other if builder.unusual(0.1) else usual])

    centred = builder.add("elementwise_sub", X=value, Y=builder.add("reduce_mean", mean, X=value))
    squares = builder.add("elementwise_pow", X=centred, Y=constant(2, 4))
    variance = combine(builder, builder.add("reduce_mean", mean, X=squares), constant(1e-3, 0.1))
    value = builder.add("elementwise_div", X=centred, Y=builder.add("sqrt", X=variance))
    for op_type in ("elementwise_mul", "elementwise_add"):
        weight = builder.operand(value.shape[first:], value.dtype)
        value = combine(builder, value, weight, op_type=op_type)
    return value


@pattern("simplify_with_basic_ops_pass is_test_pass onednn_placement_pass", ops="dropout")
def inference_dropout(builder: Builder, value: Value | None) -> Value:
    """dropout, which vanishes or becomes a scale, between ops that can then be fused."""
    value = begin(builder, value, (1, 5))
    if builder.chance(0.7):
        value = residual(builder, value)
    value = builder.grow("dropout", value)
    return activation(builder, value) if builder.chance(0.7) else value


@pattern("constant_folding_pass dead_code_elimination_pass replace_fetch_with_shadow_output_pass")
def constant_branch(builder: Builder, value: Value | None) -> Value:
    """Ops on weights alone, which are computed once, when the model loads."""
    foldable = ("scale", "transpose2", "reshape2", "elementwise_add", "concat", "softmax", "tanh")
    constant = builder.weight(builder.shape(builder.rank(1, 5)))
    for _ in range(builder.integer(1, 3)):
        constant = builder.grow(builder.pick(foldable), constant)
    fits = value and (value.shape, value.dtype) == (constant.shape, constant.dtype)
    return combine(builder, value if value and fits else builder.input(constant.shape), constant)


@pattern("common_subexpression_elimination_pass inplace_pass")
def repeated_branch(builder: Builder, value: Value | None) -> Value:
    """One op twice on one tensor, with the same attributes or others, and more ops on each."""
    value = begin(builder, value, (1, 5))
    op_type = builder.pick(("scale", "softmax", "leaky_relu", "clip", "transpose2", "tanh", "exp"))
    first = builder.grow(op_type, value)
    twin = builder.ops[-1]
    if builder.chance() and list(twin.reads()) == [value.name]:
        second = builder.add(op_type, twin.attrs, X=value)
    else:
        second = builder.grow(op_type, value)
    builder.fetch(activation(builder, first))
    return builder.pick((scale, residual))(builder, second)
