"""Padding, and ops that move the channels and pixels of an image."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    FLOATS,
    NUMBERS,
    Attribute,
    Node,
    Operands,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import opened
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import hull
from fuzzsvc.ops.known import sizes
from fuzzsvc.ops.shapes import (
    LAYOUT,
    channels_last,
    join_image,
    spatial_axes,
    split_image,
)
from fuzzsvc.ops.windows import draw_layout

PADDINGS = Attribute([], element=int, required=True)
FILLING = Attribute(0.0, (1.0, -2.0))
NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def margins(node: Node) -> list[tuple[int, int]]:
    """Before and after, for each axis."""
    given = sizes(node, "paddings", "Paddings")
    count = 2 * node["X"].rank if node.type == "pad" else 6
    fits = len(given) == count and min(given) >= 0
    require(fits, "padding", f"it needs {count} paddings, none negative")
    pairs = list(zip(given[::2], given[1::2], strict=True))
    if node.type == "pad":
        return pairs
    none = (0, 0)
    return [none, *pairs[::-1], none] if channels_last(node) else [none, none, *pairs[::-1]]


def infer_pad(node: Node) -> Shape:
    axes = list(zip(node["X"].shape, margins(node), strict=True))
    fits = node["X"].dtype in FLOATS or abs(filling(node)) < 2**31
    require(fits, "attribute", f"{node['X'].dtype} cannot hold the value to pad with")
    mode = node.attrs.get("mode", "constant")
    for size, margin in axes:
        if mode != "constant" and max(margin):
            most = size - 1 if mode == "reflect" else size and max(margin)
            require(max(margin) <= most, "padding", f"the image is too small to {mode}")
    return tuple(size + sum(margin) for size, margin in axes)


def grow_pad(builder: Builder, op_type: str, x: Value) -> Value:
    if op_type == "pad":
        paddings = [builder.pick((0, 1, 0, 2)) for _ in range(2 * x.rank)]
        return builder.add(op_type, builder.attributes(op_type) | {"paddings": paddings}, X=x)
    attrs = draw_layout(builder, 5)
    spatial = split_image(x.shape, last=bool(attrs))[2]
    attrs |= builder.attributes(op_type, "mode", "value")
    most = [max(min(size - 1, 2), 0) if "mode" in attrs else 2 for size in spatial[::-1]]
    paddings = [builder.integer(0, each) for each in most for _ in range(2)]
    if builder.unusual():
        return builder.add(op_type, attrs | {"paddings": []}, X=x, Paddings=builder.sizes(paddings))
    return builder.add(op_type, attrs | {"paddings": paddings}, X=x)


def filling(node: Node) -> Any:
    return node.attrs["pad_value" if node.type == "pad" else "value"]


def pad(operands: Operands, node: Node) -> Any:
    mode: Any = NUMPY_MODES[node.attrs.get("mode", "constant")]
    options = {"constant_values": filling(node)} if mode == "constant" else {}
    return np.pad(operands["X"][0], margins(node), mode, **options)


PAD: dict[str, Any] = {
    "outputs": "Out",
    "infer": infer_pad,
    "dtypes": NUMBERS,
    "grow": grow_pad,
    "reference": pad,
    "interval": lambda node, bounds: hull([bounds["X"], (filling(node),) * 2]),
    "exact": True,
}
declare(
    "pad", inputs="X", attributes={"paddings": PADDINGS, "pad_value": FILLING}, ranks=(1, 6), **PAD
)
# The public call takes six paddings for those of pad3d.
form("pad", "F.pad(X, paddings, value=pad_value)", "pad(X, pad_value:float32) paddings")
declare(
    "pad3d",
    inputs="X Paddings?",
    attributes={
        "paddings": PADDINGS,
        "mode": Attribute("constant", ("reflect", "replicate", "circular")),
        "value": FILLING,
        "data_format": Attribute("NCDHW", ("NCDHW", "NDHWC"), layout=True),
    },
    ranks=(5, 5),
    **PAD,
)


def padded_shape(node: Node, shape: Shape) -> Shape:
    return opened(shape, spatial_axes(node)) if "Paddings" in node else shape


form(
    "pad3d",
    "F.pad(X, Paddings or paddings, mode=mode, value=value, data_format=data_format)",
    "pad3d(X, Paddings|paddings:ints) mode pad_value=value:f64@4 data_format",
    restore=lambda node: {"paddings": node.attrs.get("paddings", [])},
    saved_shape=padded_shape,
)

FACTORS = {
    "pixel_shuffle": "upscale_factor",
    "pixel_unshuffle": "downscale_factor",
    "shuffle_channel": "group",
    "channel_shuffle": "groups",
}


def is_last(node: Node) -> bool:
    return "data_format" in node.attrs and channels_last(node)


def infer_shuffle(node: Node) -> Shape:
    batch, channels, (height, width) = split_image(node["X"].shape, is_last(node))
    name = FACTORS[node.type]
    factor = node.attrs[name]
    require(0 < factor < 2**10, "attribute", f"{name} must be 1 to 1023")
    if node.type == "pixel_unshuffle":
        require(height % factor == width % factor == 0, "shuffle", f"{name} must divide the image")
        channels, height, width = channels * factor**2, height // factor, width // factor
    elif node.type == "pixel_shuffle":
        require(channels % factor**2 == 0, "shuffle", f"{name} squared must divide the channels")
        channels, height, width = channels // factor**2, height * factor, width * factor
    else:
        require(channels % factor == 0, "shuffle", f"{name} must divide the channels")
    return join_image(batch, channels, (height, width), is_last(node))


def grow_shuffle(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = {} if op_type == "shuffle_channel" else draw_layout(builder, 4)
    _, channels, (height, width) = split_image(x.shape, last=bool(attrs))
    if op_type == "pixel_shuffle":
        factor = 2 if channels % 4 == 0 else 3 if channels % 9 == 0 else 1
    else:
        factor = builder.divisor(np.gcd(height, width) if "pixel" in op_type else channels)
    return builder.add(op_type, attrs | {FACTORS[op_type]: factor}, X=x)


def shuffle(operands: Operands, node: Node) -> Any:
    last, factor = is_last(node), node.attrs[FACTORS[node.type]]
    x = np.moveaxis(operands["X"][0], -1, 1) if last else operands["X"][0]
    batch, channels, height, width = x.shape
    if node.type == "pixel_shuffle":
        x = x.reshape(batch, channels // factor**2, factor, factor, height, width)
        x = x.transpose(0, 1, 4, 2, 5, 3)
    elif node.type == "pixel_unshuffle":
        x = x.reshape(batch, channels, height // factor, factor, width // factor, factor)
        x = x.transpose(0, 1, 3, 5, 2, 4)
    else:
        x = x.reshape(batch, factor, channels // factor, height, width).swapaxes(1, 2)
    x = x.reshape(join_image(*split_image(infer_shuffle(node), last), last=False))
    return np.moveaxis(x, 1, -1) if last else x


for op_type, name in FACTORS.items():
    layout = {} if op_type == "shuffle_channel" else {"data_format": LAYOUT}
    declare(
        op_type,
        inputs="X",
        outputs="Out",
        infer=infer_shuffle,
        attributes={name: Attribute(1, required=name == "groups"), **layout},
        ranks=(4, 4),
        grow=grow_shuffle,
        reference=shuffle,
        exact=True,
    )
for op_type in ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"):
    name = FACTORS[op_type]
    form(
        op_type,
        f"F.{op_type}(X, {name}, data_format=data_format)",
        f"{op_type}(X) {name} data_format",
    )
