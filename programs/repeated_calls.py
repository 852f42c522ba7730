"""oneDNN's kernels keep primitives and buffers between calls, and must see when those are stale."""

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import require
from fuzzsvc.search.generate.history import with_new_shapes
from fuzzsvc.search.generate.neighbours import ONEDNN, neighbour
from fuzzsvc.search.generate.wrapping import looped
from fuzzsvc.search.patterns import layers
from fuzzsvc.search.targets import target

# These work out windows and paddings from the size of their input.
WINDOWED = ("conv2d", "depthwise_conv2d", "conv2d_transpose", "pool2d")


@target
def changing_shapes(builder: Builder) -> ProgramConfig:
    """Several oneDNN ops on one input, whose shape changes from run to run."""
    builder.legacy = False
    value = builder.input(builder.shape(4 if builder.chance(0.7) else builder.rank(2), empty=0))
    for _ in range(builder.integer(2, 5)):
        op_types = WINDOWED if builder.chance() else ONEDNN
        builder.attempt(builder.natively, neighbour, builder, value, op_types)
    require(builder.ops, "weak", "no op could be drawn")
    program = builder.finish()
    return with_new_shapes(program, builder.random) or program


@target
def feedback_loop(builder: Builder) -> ProgramConfig:
    """A loop whose oneDNN ops get their own result back, in whatever layout they left it."""
    builder.legacy = False
    channels = builder.pick((3, 4, 8, 16))
    value = start = builder.input((builder.integer(1, 2), channels, *builder.shape(2, empty=0)))
    wanted = builder.integer(1, 3)
    for _ in range(4 * wanted):
        if len(builder.ops) < wanted:
            value = builder.attempt(builder.natively, _of_same_shape, builder, value) or value
    require(value is not start, "weak", "no op could be drawn")
    builder.fetch(value)
    return looped(builder.finish(), start.name, value.name, builder)


def _of_same_shape(builder: Builder, value: Value) -> Value:
    if builder.chance(0.2):  # A convolution that is drawn freely hardly ever keeps it.
        channels = value.shape[1]
        groups, kernel = builder.pick((1, 1, channels)), builder.pick((1, 3))
        layer = layers.conv(
            builder, channels, channels, kernel, groups=groups, bias=builder.chance()
        )
        return layer(value)
    result = neighbour(builder, value, ONEDNN)
    require((result.shape, result.dtype) == (value.shape, value.dtype), "shape", "it changes")
    return result
