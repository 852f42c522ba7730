"""Surroundings in which a fusion must hold back, or take care. Every pattern gets them."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature

from fuzzsvc.ir.program import OpConfig
from fuzzsvc.ir.tensor import is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.generate.target import Target, target

Pattern = Callable[[Builder, Value | None], Value] | Callable[[Builder], Value]

# They show whether the fused op left the right shape and memory layout behind.
FOLLOWERS = (
    "relu",
    "scale",
    "softmax",
    "elementwise_add",
    "elementwise_mul",
    "transpose2",
    "reshape2",
    "concat",
    "slice",
    "reduce_sum",
    "matmul_v2",
    "shape",
)
BYSTANDERS = ("relu", "scale", "tanh", "sin", "elementwise_add")  # sin has no oneDNN kernel.


def pattern(passes: str, ops: str = "") -> Callable[[Pattern], Target]:
    """Make a target of a function that adds the ops which these passes rewrite.

    One that also takes a value to start from, which may be None, is a step of `graph` too.
    """

    def decorate(function: Callable[..., Value]) -> Target:
        is_step = len(signature(function).parameters) > 1

        @wraps(function)
        def draw(builder: Builder, value: Value | None = None) -> Value:
            first = len(builder.ops)
            result = function(builder, value) if is_step else function(builder)
            ops = builder.ops[first:]
            for near_miss, probability in NEAR_MISSES:
                if builder.unusual(probability):
                    builder.attempt(near_miss, builder, ops)
            if value is None and builder.chance(0.15):
                follower = builder.pick(FOLLOWERS)
                return builder.attempt(builder.grow, follower, result) or result
            return result

        return target(passes=passes, ops=ops)(draw)

    return decorate


def _floats(builder: Builder, names: set[str]) -> list[Value]:
    return [each for each in builder.values if each.name in names and is_float(each.dtype)]


def _intermediates(builder: Builder, ops: Sequence[OpConfig]) -> list[Value]:
    written = {name for op in ops[:-1] for name in op.writes() if name not in op.reads()}
    return _floats(builder, written)


def fetch_intermediate(builder: Builder, ops: Sequence[OpConfig]) -> None:
    if values := _intermediates(builder, ops):
        builder.fetch(builder.pick(values))


def reuse_intermediate(builder: Builder, ops: Sequence[OpConfig]) -> None:
    if values := _intermediates(builder, ops):
        builder.grow(builder.pick(BYSTANDERS), builder.pick(values))


def reuse_operand(builder: Builder, ops: Sequence[OpConfig]) -> None:
    """Passes rewrite weights in place, and fused kernels accumulate into their operands."""
    if values := _floats(builder, set(builder.pick(ops).reads())):
        operand = builder.pick(values)
        builder.add("elementwise_add", X=builder.input(operand.shape, operand.dtype), Y=operand)


def repeat_with_shared_weights(builder: Builder, ops: Sequence[OpConfig]) -> None:
    """The ops again, or the first few, on the same input or on another."""
    values = {value.name: value for value in builder.values}
    source = values.get(next(ops[0].reads(), ""))
    if source and is_float(source.dtype) and builder.chance(0.7):
        values[source.name] = builder.input(
            source.shape, source.dtype, source.interval, lod=source.lod
        )
    for op in ops if builder.chance() else ops[: builder.integer(1, len(ops))]:
        slots = {slot: [values[name] for name in names] for slot, names in op.inputs.items()}
        results = builder.add_all(op.type, op.attrs, **slots)
        values.update(zip(op.writes(), results, strict=False))


NEAR_MISSES = (
    (fetch_intermediate, 0.1),
    (reuse_intermediate, 0.1),
    (reuse_operand, 0.1),
    (repeat_with_shared_weights, 0.12),
)
