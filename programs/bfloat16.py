"""Programs that the predictor converts to bfloat16."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.targets import target

CONVERTED = (
    *("conv2d", "conv2d_transpose", "pool2d", "matmul_v2", "fc", "layer_norm", "softmax"),
    *("elementwise_add", "elementwise_mul", "sum", "scale", "clip", "prelu", "cast"),
    *("relu", "gelu", "sigmoid", "bilinear_interp_v2", "fusion_gru", "fusion_lstm"),
    *("concat", "split", "slice", "reshape2", "squeeze2", "transpose2"),
)
KEPT_IN_FLOAT32 = ("tanh", "sin", "reduce_mean")


@target(
    ops=["quantize", "dequantize"],
    passes=[
        "cpu_bfloat16_placement_pass",
        "cpu_bfloat16_pass",
        "cpu_quantize_squash_pass",
        "cpu_bfloat16_type_placement_pass",
        "cpu_special_ops_bf16_pass",
        "cpu_bf16_quantize_squash_pass",
    ],
)
def bfloat16(builder: Builder) -> Value:
    """A few ops and patterns that have bfloat16 kernels, branching, among some that have none."""
    builder.precision = "bf16"
    results = [builder.start(None, (2, 4))]
    for _ in range(builder.integer(2, 4)):
        value = builder.pick(results) if builder.chance(0.25) else results[-1]
        if builder.patterns and builder.chance(0.2):
            results.append(builder.pick(builder.patterns)(builder, value))
        else:
            op_types = KEPT_IN_FLOAT32 if builder.chance(0.12) else CONVERTED
            results.append(builder.grow(builder.pick(builder.choices(op_types)), value))
    return results[-1]
