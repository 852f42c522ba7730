"""Parts of convolutional networks, at real channel counts on small images."""

from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.patterns.layers import (
    activation,
    arithmetic,
    chain,
    conv,
    conv_norm,
    doubled,
    global_mean,
    halved,
    image,
    join,
    linear,
    parts,
    permuted,
    pooled,
    reshaped,
    scaled,
    size,
    width,
)
from fuzzsvc.search.targets import target


def excited(builder: Builder, value: Value) -> Value:
    """Squeeze and excitation: each channel is scaled by a gate on the means of all."""
    channels, means = value.shape[1], global_mean(builder, value)
    dense = builder.chance()
    layer = linear if dense else conv
    if dense:
        means = builder.add("squeeze2", {"axes": [2, 3]}, X=means)
    hidden = builder.add("relu", X=layer(builder, channels, channels // 4)(means))
    gate = builder.pick(("sigmoid", "hard_sigmoid"))
    gates = builder.add(gate, X=layer(builder, channels // 4, channels)(hidden))
    if dense:
        gates = builder.add("unsqueeze2", {"axes": [2, 3]}, X=gates)
    return join(builder, "mul", value, gates)


def residual_unit(builder: Builder, value: Value) -> Value:
    """A basic, bottleneck or inverted unit."""
    channels, inner = value.shape[1], width(builder)
    projected = builder.chance(0.3)
    filters, stride = (width(builder), builder.integer(1, 2)) if projected else (channels, 1)
    if builder.chance(0.4):
        branch = conv_norm(builder, channels, inner, 3, stride=stride)(value)
        branch = conv_norm(builder, inner, filters, 3, activated=False)(branch)
    else:
        groups = builder.pick((inner, inner, 1, 4))
        kernel = builder.pick((3, 5, 7)) if groups == inner else 3
        branch = conv_norm(builder, channels, inner)(value)
        branch = conv_norm(builder, inner, inner, kernel, stride=stride, groups=groups)(branch)
        if builder.chance(0.4):
            branch = excited(builder, branch)
        branch = conv_norm(builder, inner, filters, activated=False)(branch)
    if builder.unusual():
        branch = scaled(builder, branch, 0.2)
    if projected:
        value = conv_norm(builder, channels, filters, stride=stride, activated=False)(value)
    value = join(builder, "add", branch, value)
    return activation(builder)(value) if builder.chance(0.6) else value


@target
def residual_network(builder: Builder) -> Value:
    """A residual unit, maybe on half of the channels or before a classifier."""
    value = image(builder)
    if builder.chance(0.25):
        kept, changed = parts(builder, value, 1, 2)
        changed = residual_unit(builder, changed)
        if changed.shape != kept.shape:
            return changed
        value = builder.add("concat", {"axis": 1}, X=[kept, changed])
        if builder.chance():
            _, channels, *sides = value.shape
            halves = reshaped(builder, value, size(builder, value, 0), 2, channels // 2, *sides)
            value = reshaped(
                builder, permuted(builder, halves, 0, 2, 1, 3, 4), -1, channels, *sides
            )
    else:
        value = residual_unit(builder, value)
    if builder.chance(0.3):
        flat = {"start_axis": 1, "stop_axis": 3}
        rows = builder.add("flatten_contiguous_range", flat, X=global_mean(builder, value))
        return builder.add("softmax", X=linear(builder, rows.shape[1], 10)(rows))
    return value


@target
def skip_decoder(builder: Builder) -> Value:
    """An image goes down a level or two and up again, and joins what it was on each."""
    levels = 1 + builder.chance(0.25)
    value, skips = image(builder, 2**levels), []
    for _ in range(levels):
        skips.append(value)
        value = halved(builder, value)
    if builder.chance(0.25):
        wider = [pooled(builder, value, "max", kernel, 1) for kernel in (5, 9)]
        value = builder.add("concat", {"axis": 1}, X=[value, *wider])
    for skip in reversed(skips):
        value = conv_norm(builder, value.shape[1], skip.shape[1], builder.pick((1, 3)))(value)
        value = doubled(builder, value, skip)
        if builder.chance(0.25):
            gate = conv(builder, skip.shape[1], 1)(join(builder, "add", skip, value))
            skip = join(builder, "mul", skip, builder.add("sigmoid", X=gate))
        if builder.chance(0.7):
            value = builder.add("concat", {"axis": 1}, X=builder.some([value, skip], 2))
        else:
            value = join(builder, "add", value, skip)
    value = conv(builder, value.shape[1], builder.pick((2, 3, 19)), builder.pick((1, 3)))(value)
    return builder.add("softmax", {"axis": 1}, X=value) if builder.chance(0.3) else value


@target
def feature_pyramid(builder: Builder) -> None:
    """Two or three levels, each added to the one below, and all of them outputs."""
    count, channels = 2 + builder.chance(0.25), width(builder)
    levels = [image(builder, 2 ** (count - 1))]
    while len(levels) < count:
        levels.append(halved(builder, levels[-1]))
    merged: list[Value] = []
    for level in reversed(levels):
        lateral = conv(builder, level.shape[1], channels, bias=builder.chance())(level)
        if merged:
            lateral = join(builder, "add", lateral, doubled(builder, merged[-1], lateral))
        merged.append(lateral)
    if builder.chance(0.3):  # And up again.
        lowest = conv(builder, channels, channels, 3, stride=2)(merged[-1])
        merged[-2] = join(builder, "add", merged[-2], lowest)
    smooth = conv(builder, channels, channels, 3)
    builder.fetch(*map(smooth, merged) if builder.chance() else merged)


def cell_centres(builder: Builder, level: Value) -> Value:
    """Two coordinates for each pixel."""

    def positions(length: int) -> Value:
        filling = {"shape": [1], "dtype": TYPE_CODES["float32"]}
        limits = {
            slot: builder.add("fill_constant", filling | {"value": number})
            for slot, number in (("Start", 0), ("End", length), ("Step", 1))
        }
        return scaled(builder, builder.add("range", None, **limits), bias=0.5)

    if builder.chance(0.7):  # Computed once, by the Layer's constructor.
        return builder.weight((level.shape[2] * level.shape[3], 2), range=(0, 8))
    rows, columns = builder.add_all("meshgrid", X=[positions(side) for side in level.shape[2:]])
    return reshaped(builder, builder.add("stack", {"axis": -1}, X=[columns, rows]), -1, 2)


def decoded_boxes(builder: Builder, offsets: Value) -> Value:
    """The corners of a box for each pixel, from four distances or four distributions of them."""
    bins, pixels = offsets.shape[1] // 4, offsets.shape[2] * offsets.shape[3]
    batch = size(builder, offsets, 0)
    if bins == 1:
        distances = reshaped(builder, permuted(builder, offsets, 0, 2, 3, 1), batch, -1, 4)
        distances = builder.add("square", X=builder.add("sigmoid", X=distances))
    else:
        shares = permuted(builder, reshaped(builder, offsets, batch, 4, bins, pixels), 0, 3, 1, 2)
        steps = builder.weight(data=range(bins))
        distances = builder.add("matmul_v2", X=builder.add("softmax", X=shares), Y=steps)
    centres = cell_centres(builder, offsets)
    before, after = parts(builder, distances, 2, 2)
    corners = arithmetic(builder, "sub", centres, before), join(builder, "add", centres, after)
    return scaled(builder, builder.add("concat", {"axis": -1}, X=corners), 8)


@target
def detection_head(builder: Builder) -> None:
    """Scores and boxes for each pixel of one level, or of two that share their weights."""
    levels = [image(builder, 2)]
    channels = levels[0].shape[1]
    if builder.chance(0.4):
        levels.append(pooled(builder, levels[0], "max", 2, 2))
    tower = chain(conv(builder, channels, channels, 3), activation(builder))
    classify = conv(builder, channels, builder.pick((1, 20, 80)), builder.pick((1, 3)))
    locate = conv(builder, channels, 4 * builder.pick((1, 8, 17)), builder.pick((1, 3)))
    scores, boxes = [], []
    for features in map(tower, levels):
        likely = builder.add("sigmoid", X=classify(features))
        flat = {"start_axis": 2, "stop_axis": 3}
        scores.append(builder.add("flatten_contiguous_range", flat, X=likely))
        boxes.append(decoded_boxes(builder, locate(features)))
    builder.add("concat", {"axis": -1}, X=scores)
    boxes = [builder.add("concat", {"axis": 1}, X=boxes)]
    if builder.chance(0.3):  # Back to the size of each original image.
        factors = builder.input((levels[0].shape[0], 1, 4), range=(0.5, 2))
        arithmetic(builder, "div", boxes[0], factors)
