"""Quantised models, run with int8 kernels."""

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.quantization import QUANTIZATION_OPS
from fuzzsvc.ops.catalog.recurrent import project, recur
from fuzzsvc.ops.catalog.sequence import sequences
from fuzzsvc.search.patterns.calibration import Bounded, Calibration
from fuzzsvc.search.targets import target

# None of these increases a magnitude or a difference.
ACTIVATIONS = ("relu", "relu", "relu6", "leaky_relu", "tanh", "abs")
MOVES = ("pool2d", "pool2d", "transpose2", "transpose2", "reshape2", "slice", "split")
BIAS = 0.25
# For states within ±1, over a few steps: several times the rounding that int8 gates show.
RECURRENT_ERROR = 0.03


def finish_layer(model: Calibration, tensor: Bounded, channel_axis: int) -> Bounded:
    """An optional bias, residual and activation."""
    builder, value, bound, error = model.builder, tensor.value, tensor.bound, tensor.error
    if builder.chance(0.7):
        bias = builder.weight((value.shape[channel_axis],), range=(-BIAS, BIAS))
        value = builder.add("elementwise_add", {"axis": channel_axis}, X=value, Y=bias)
        bound += BIAS
    if builder.chance(0.2):
        other = model.input(value.shape)
        value = builder.add("elementwise_add", X=value, Y=other.value)
        bound, error = bound + other.bound, error + other.error
    if builder.chance():
        value = builder.add(builder.pick(ACTIVATIONS), X=value)
    return Bounded(value, bound, error)


def convolve(model: Calibration, tensor: Bounded) -> Bounded:
    builder = model.builder
    image = builder.start(tensor.value, 4)
    side, groups = builder.pick((1, 1, 3)), builder.divisor(image.shape[1])
    depthwise = groups == image.shape[1] and builder.chance(0.3)
    shape = (groups * builder.integer(1, 4), image.shape[1] // groups, side, side)
    value = builder.add(
        "depthwise_conv2d" if depthwise else "conv2d",
        {"groups": groups, "paddings": [side // 2] * 2, "strides": [builder.pick((1, 1, 2))] * 2},
        Input=image,
        Filter=model.weight(shape, 0),
    )
    return finish_layer(model, tensor.through(value), 1)


def weigh(model: Calibration, tensor: Bounded) -> Bounded:
    rows = model.builder.start(tensor.value, (2, 4))
    weight = model.weight((rows.shape[-1], model.builder.dimension()), 1)
    value = model.builder.add("matmul_v2", X=rows, Y=weight)
    return finish_layer(model, tensor.through(value), -1)


def product_of(value: Value, left: Bounded, right: Bounded, terms: int) -> Bounded:
    error = left.bound * right.error + right.bound * left.error
    return Bounded(value, terms * left.bound * right.bound, terms * error)


def multiply(model: Calibration, tensor: Bounded) -> Bounded:
    builder = model.builder
    left = builder.start(tensor.value, (2, 4))
    flipped = builder.chance(0.3)
    matrix = (left.shape[-1], builder.dimension())[:: -1 if flipped else 1]
    right = model.input((*left.shape[:-2], *matrix), resizable=False)
    value = builder.add("matmul_v2", {"trans_y": flipped}, X=left, Y=right.value)
    return product_of(value, tensor, right, left.shape[-1])


def arithmetic(model: Calibration, tensor: Bounded) -> Bounded:
    builder = model.builder
    other = model.input([1 if builder.unusual(0.05) else size for size in tensor.value.shape])
    op_type = builder.pick(("elementwise_add", "elementwise_sub", "elementwise_mul"))
    value = builder.add(op_type, X=tensor.value, Y=other.value)
    if op_type == "elementwise_mul":
        return product_of(value, tensor, other, 1)
    return Bounded(value, tensor.bound + other.bound, tensor.error + other.error)


def join(model: Calibration, tensor: Bounded) -> Bounded:
    builder = model.builder
    first = builder.start(tensor.value, (1, 6))
    other = tensor.through(first) if builder.unusual() else model.input(first.shape)
    parts = builder.some([first, other.value], 2)
    value = builder.add("concat", {"axis": builder.axis(first.rank)}, X=parts)
    return Bounded(value, max(tensor.bound, other.bound), tensor.error + other.error)


def move(model: Calibration, tensor: Bounded) -> Bounded:
    return tensor.through(model.builder.grow(model.builder.pick(MOVES), tensor.value))


def head(model: Calibration, tensor: Bounded) -> Bounded:
    """As in a detector: pooled, reshaped and joined. None of the three can change a scale."""
    for op_type in ("pool2d", "reshape2"):
        tensor = model.observe(tensor.through(model.builder.grow(op_type, tensor.value)))
    return join(model, tensor)


def halve(model: Calibration, tensor: Bounded) -> Bounded:
    value = model.builder.add("scale", {"scale": 0.5}, X=tensor.value)
    return Bounded(value, tensor.bound / 2, tensor.error)


LAYERS = (convolve, convolve, weigh, weigh, multiply, arithmetic, join, head, move, move, halve)


@target(
    ops=["quantize", "dequantize", "requantize", *sorted(QUANTIZATION_OPS)],
    passes=[
        "quant_dequant_onednn_pass",
        "compute_propagate_scales_onednn_pass",
        "cpu_quantize_placement_pass",
        "cpu_quantize_pass",
        "cpu_quantize_squash_pass",
        "quant_transpose2_dequant_onednn_fuse_pass",
        "delete_quant_dequant_linear_op_pass",
        "delete_weight_dequant_linear_op_pass",
    ],
)
def int8_layers(builder: Builder) -> Value:
    """Up to three quantised layers: convolutions, products, arithmetic and changes of shape."""
    model = Calibration(builder)
    tensor = model.input(builder.shape(builder.pick((4, 4, 2, 3)), empty=0))
    for remaining in reversed(range(builder.integer(1, 3))):
        tensor = model.allow(builder.pick(LAYERS)(model, tensor))
        if builder.chance(0.9 if remaining else 0.5):
            tensor = model.observe(tensor)
        if builder.unusual(0.08):
            builder.fetch(tensor.value)
    return tensor.value


@target(
    ops=["fusion_gru", "fusion_lstm", "multi_gru"],
    passes=["fc_lstm_fuse_pass", "multi_gru_fuse_pass", "multi_gru_seq_fuse_pass"],
)
def int8_recurrent(builder: Builder) -> Value:
    """A recurrent layer, or stacked bidirectional GRUs, on an input with or without a scale."""
    model = Calibration(builder)
    value = sequences(builder, width=builder.integer(1, 6))
    if builder.chance(0.6):
        value = model.observe(Bounded(value, 1.0)).value
        model.allow(Bounded(value, 1.0, RECURRENT_ERROR))
        builder.appetite = 0  # Other activations would let the states outgrow the input's scale.
    fused = builder.chance()  # As in a model that was saved after its passes had run.

    def layer(op_type: str, steps: Value, size: int, reverse: bool) -> Value:
        options = {"use_peepholes": builder.chance(0.3)} if op_type == "lstm" else {}
        if fused:
            return recur(builder, f"fusion_{op_type}", steps, size, is_reverse=reverse, **options)
        gates = project(builder, op_type, steps, size)
        if builder.chance():
            bias = builder.weight(gates.shape[1:], range=(-BIAS, BIAS))
            gates = builder.add("elementwise_add", X=gates, Y=bias)
        return recur(builder, op_type, gates, size, is_reverse=reverse, **options)

    if builder.chance():
        return layer(builder.pick(("gru", "lstm")), value, builder.dimension(), builder.chance())
    for _ in range(builder.integer(1, 2)):
        size = builder.integer(1, 4)
        directions = [layer("gru", value, size, reverse) for reverse in (False, True)]
        value = builder.add(
            "concat", {"axis": 1}, X=directions[:: -1 if builder.chance(0.1) else 1]
        )
    return value
