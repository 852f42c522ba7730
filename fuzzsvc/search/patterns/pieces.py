"""The ops that patterns are made of. Each usually takes the form that passes look for, and now
and then one that only resembles it.
"""

from collections.abc import Sequence
from typing import Any

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.normalization import draw_batch_norm
from fuzzsvc.ops.declaration import FLOATS, require

FUSED_ACTIVATIONS = (
    *("relu", "relu6", "leaky_relu", "clip", "abs", "sqrt", "gelu"),
    *("sigmoid", "hard_sigmoid", "swish", "hard_swish", "mish", "tanh"),
)
OTHER_ACTIVATIONS = ("elu", "silu", "softplus", "brelu")
ARITHMETIC = ("elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div")


def begin(builder: Builder, value: Value | None, rank: int | tuple[int, int]) -> Value:
    """The pattern's input. Some come from a oneDNN op, in its memory layout, not from a feed."""
    first = builder.start(value, rank, FLOATS)
    if value is None and builder.chance(0.15):
        return builder.add(builder.pick(("relu", "tanh")), X=first)
    return first


def shaped(builder: Builder, value: Value | None, *shape: int) -> Value:
    """For a pattern that dictates its input's shape: the value if it fits, or a new input."""
    fits = value and value.shape == shape and value.dtype == "float32"
    return begin(builder, value if fits else builder.input(shape), len(shape))


def activation(builder: Builder, value: Value) -> Value:
    """Now and then two, of which a fused op can take only the first."""
    for _ in range(2 if builder.unusual(0.1) else 1):
        choices = OTHER_ACTIVATIONS if builder.unusual(0.04) else FUSED_ACTIVATIONS
        value = builder.grow(builder.pick(choices), value)
    return value


def combine(
    builder: Builder, value: Value, other: Value, axis: int = -1, op_type: str = "elementwise_add"
) -> Value:
    if axis == -1 and builder.unusual(0.15):  # Any other axis says where Y starts within X.
        value, other = other, value
    return builder.add(op_type, {"axis": axis}, X=value, Y=other)


def broadcast_shape(builder: Builder, shape: Shape) -> Shape:
    """A shape that broadcasts with this one, in either direction."""
    sizes = [(builder.integer(1, 3) if size == 1 else builder.pick((size, 1))) for size in shape]
    if len(sizes) < 5 and builder.chance(0.15):
        return (builder.integer(1, 2), *sizes)
    return tuple(sizes[builder.integer(0, len(sizes)) if builder.chance() else 0 :])


def bias(builder: Builder, value: Value, channel_axis: int = -1) -> Value:
    """One weight for each channel, in any of the ways in which exporters write that."""
    if not value.rank or builder.unusual(0.12):
        shape = (1,) if builder.chance(0.3) else broadcast_shape(builder, value.shape)
        return combine(builder, value, builder.operand(shape, value.dtype))
    axis = (builder.axis(value.rank) if builder.unusual(0.12) else channel_axis) % value.rank
    trailing = (value.shape[axis], *[1] * (value.rank - axis - 1))
    forms = [(trailing, -1), ((1,) * axis + trailing, -1)]
    if builder.legacy:
        forms += [(trailing[:1], axis)] * 4
    elif len(trailing) > 1 and builder.chance():  # As nn.Conv2D does.
        flat = builder.operand(trailing[:1], value.dtype)
        attrs = {"shape": [1] * axis + [-1, *trailing[1:]]}
        return combine(builder, value, builder.add("reshape2", attrs, X=flat))
    sizes, alignment = builder.pick(forms)
    return combine(builder, value, builder.operand(sizes, value.dtype), alignment)


def residual(builder: Builder, value: Value) -> Value:
    shape = broadcast_shape(builder, value.shape) if builder.unusual(0.25) else value.shape
    other = builder.partner(shape, value.dtype)
    if builder.chance(0.3):
        other = builder.add("tanh", X=other)
    first, second = builder.some([value, other], 2)
    return combine(builder, first, second)


def scale(builder: Builder, value: Value) -> Value:
    factors = (-1.0, -0.5, 0.0, 1.0) if builder.unusual() else (0.5, 2.0, 0.125, 3.0)
    attrs: dict[str, Any] = {"scale": builder.pick(factors)}
    if builder.unusual(0.1):
        attrs |= {"bias": builder.pick((0.5, -1.0)), "bias_after_scale": builder.chance()}
    factor = builder.operand((1,), range=(0.25, 2.0)) if builder.unusual(0.1) else None
    result = builder.add("scale", attrs, X=value, ScaleTensor=factor)
    return scale(builder, result) if builder.unusual(0.1) else result


def reshape(builder: Builder, value: Value, shape: Sequence[int] | None = None) -> Value:
    """Dimensions are written out, copied with 0, or left to be inferred with -1."""
    require(value.size, "empty-tensor", "0 in a new shape copies a dimension")
    if shape is None or builder.unusual(0.08):
        shape = builder.factors(value.size, len(shape) if shape else builder.rank(1, 5))
    sizes = list(shape)
    if builder.chance(0.25):
        for axis, size in enumerate(value.shape[: len(sizes)]):
            sizes[axis] *= sizes[axis] != size
    if builder.chance(0.3):
        sizes[builder.integer(0, len(sizes) - 1)] = -1
    return builder.add("reshape2", {"shape": sizes}, X=value)


def transpose(builder: Builder, value: Value, order: Sequence[int] = ()) -> Value:
    if len(order) != value.rank or builder.unusual(0.12):
        order = builder.some(range(value.rank), value.rank)
    if builder.unusual(0.05):
        order = [axis - value.rank for axis in order]
    return builder.add("transpose2", {"axis": list(order)}, X=value)


def matmul(builder: Builder, left: Value, right: Value, *transposed: bool) -> Value:
    """Either generation of the op. Only the older has a factor, alpha."""
    if not builder.legacy or builder.chance(0.3):
        flags = dict(zip(("trans_x", "trans_y"), transposed, strict=False))
        return builder.add("matmul_v2", flags, X=left, Y=right)
    attrs: dict[str, Any] = dict(zip(("transpose_X", "transpose_Y"), transposed, strict=False))
    if builder.unusual(0.3):
        attrs["alpha"] = builder.pick((0.5, 2.0, -1.0))
    return builder.add("matmul", attrs, X=left, Y=right)


def product(builder: Builder, value: Value) -> Value:
    """A matrix product with the value on either side, and an operand that is made to fit."""
    require(value.rank, "rank", "a matrix product takes no scalar")
    on_right = builder.chance(0.3)
    flipped = value.rank > 1 and builder.chance(0.25)
    inner = value.shape[-2 if value.rank > 1 and on_right != flipped else -1]
    other_flipped = builder.chance(0.25)
    batch = broadcast_shape(builder, value.shape[:-2]) if builder.unusual() else value.shape[:-2]
    matrix = (inner, builder.dimension())[:: -1 if on_right != other_flipped else 1]
    shape = (*batch, *matrix)
    if builder.unusual(0.08):
        shape, other_flipped = (inner,), False
    other = builder.partner(shape, value.dtype)
    if on_right:
        return matmul(builder, other, value, other_flipped, flipped)
    return matmul(builder, value, other, flipped, other_flipped)


def weigh(builder: Builder, value: Value, columns: int = 0) -> Value:
    """The product with a matrix of weights: a linear layer, but for its bias."""
    require(value.rank, "rank", "a matrix product takes no scalar")
    shape = (value.shape[-1], columns or builder.dimension())
    if builder.unusual(0.06):
        return matmul(builder, value, builder.operand(shape[::-1], value.dtype), False, True)
    weight = builder.operand(shape, value.dtype)
    if value.rank > 1 and builder.legacy and builder.chance():
        return builder.add("mul", {"x_num_col_dims": value.rank - 1}, X=value, Y=weight)
    return matmul(builder, value, weight)


def convolution(builder: Builder, value: Value | None, op_type: str = "") -> tuple[Value, int]:
    """The result, and the axis that holds its channels."""
    op_type = op_type or builder.pick(("conv2d", "conv2d", "conv2d", "depthwise_conv2d"))
    result = builder.grow(op_type, begin(builder, value, 5 if op_type == "conv3d" else 4))
    return result, -1 if builder.ops[-1].attrs.get("data_format", "").endswith("C") else 1


def pointwise_convolution(builder: Builder, value: Value, channels: int = 0) -> Value:
    """It keeps the image's size, so that its result can join the value, or a sibling."""
    side = builder.pick((1, 1, 3))
    shape = (channels or builder.dimension(), value.shape[1], side, side)
    weight = builder.operand(shape, value.dtype)
    return builder.add("conv2d", {"paddings": [side // 2] * 2}, Input=value, Filter=weight)


def per_channel(
    builder: Builder, op_type: str, value: Value, channel_axis: int, **attrs: Any
) -> Value:
    """batch_norm or affine_channel; now and then across the axis that holds no channels."""
    last = (channel_axis == -1) != builder.unusual(0.06)
    shape = (value.shape[-1 if last else 1],)
    slots = {slot: builder.weight(shape, value.dtype) for slot in ("Scale", "Bias")}
    if op_type == "batch_norm":
        slots["Mean"] = builder.weight(shape, value.dtype)
        slots["Variance"] = builder.weight(shape, value.dtype, (0.05, 2.0))
        affine = not builder.unusual(0.04)
        attrs |= draw_batch_norm(builder, value, shape[0], affine) | {"is_test": True}
        if not affine:
            del slots[builder.pick(("Scale", "Bias"))]
    if builder.unusual(0.08):
        fed = builder.pick(list(slots))
        slots[fed] = builder.input(shape, value.dtype, slots[fed].interval)
    attrs["data_layout"] = "NHWC" if last else "NCHW"
    return builder.add(op_type, attrs, X=value, **slots)
