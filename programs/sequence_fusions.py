"""Fusions over LoD tensors. Only the legacy pipeline has them."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.recurrent import project, recur
from fuzzsvc.ops.catalog.sequence import sequences
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.patterns.pieces import activation, bias


def recurrent_layer(builder: Builder, op_type: str, value: Value | None = None) -> Value:
    size = min(builder.dimension(), 17)
    gates = project(builder, op_type, sequences(builder, value), size)
    return recur(builder, op_type, bias(builder, gates) if builder.chance() else gates, size)


@pattern("mul_gru_fuse_pass fc_gru_fuse_pass", ops="gru fusion_gru")
def linear_gru(builder: Builder) -> Value:
    """One or two layers of mul, an optional bias, and gru."""
    value = recurrent_layer(builder, "gru")
    return recurrent_layer(builder, "gru", value) if builder.chance(0.2) else value


@pattern("mul_lstm_fuse_pass", ops="lstm fusion_lstm")
def linear_lstm(builder: Builder) -> Value:
    """One or two layers of mul, an optional bias, and lstm."""
    value = recurrent_layer(builder, "lstm")
    return recurrent_layer(builder, "lstm", value) if builder.chance(0.2) else value


@pattern("seqconv_eltadd_relu_fuse_pass", ops="sequence_conv")
def sequence_conv_relu(builder: Builder) -> Value:
    """sequence_conv, a bias and relu, then maybe an op that needs the LoD to have survived."""
    value = bias(builder, builder.grow("sequence_conv", sequences(builder)))
    value = activation(builder, value) if builder.unusual() else builder.add("relu", X=value)
    return builder.grow("sequence_pool", value) if builder.chance(0.3) else value


@pattern("seqpool_cvm_concat_fuse_pass", ops="sequence_pool cvm concat")
def sequence_pool_concat(builder: Builder) -> Value:
    """Sums over sequences of click features, each through cvm, joined by concat."""
    count, width = builder.integer(1, 4), 2 + builder.dimension()
    clicks = builder.input((count, 2))
    parts = []
    for _ in range(builder.integer(1, 3)):
        width += builder.unusual(0.08)
        features = sequences(builder, count=count, width=width, least=0.0)
        builder.make_dynamic(features, [0])  # Or Paddle takes the sums to have as many rows.
        pooling = builder.attributes("sequence_pool") if builder.unusual() else {"pooltype": "SUM"}
        pooled = builder.add("sequence_pool", pooling, X=features)
        parts.append(
            builder.add("cvm", {"use_cvm": not builder.unusual(0.06)}, X=pooled, CVM=clicks)
        )
    if builder.unusual(0.08):
        parts.append(builder.partner(parts[0].shape))
    return builder.add("concat", {"axis": 1}, X=parts)


@pattern("seq_concat_fc_fuse_pass", ops="sequence_expand concat mul")
def sequence_expand_linear(builder: Builder) -> Value:
    """Sequences joined with two rows of context each, and a linear layer."""
    value = sequences(builder)
    contexts = [builder.input((len(value.lod[0]) - 1, builder.dimension())) for _ in range(2)]
    parts = [builder.add("sequence_expand", {"ref_level": 0}, X=row, Y=value) for row in contexts]
    value = builder.add("concat", {"axis": 1}, X=[value, *parts])
    weight = builder.operand((value.shape[1], builder.dimension()))
    value = bias(builder, builder.add("mul", X=value, Y=weight))
    return builder.add(builder.pick(("relu", "tanh", "sigmoid")), X=value)
