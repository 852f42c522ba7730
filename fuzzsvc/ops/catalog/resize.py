"""Resizing an image by interpolation."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Operand, Value
from fuzzsvc.ops.declaration import (
    FLOATS,
    INDICES,
    Attribute,
    Node,
    Operands,
    Traits,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import is_dynamic, opened
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.known import known_values, sizes
from fuzzsvc.ops.shapes import (
    LAYOUT,
    channels_last,
    join_image,
    public_layout,
    spatial_axes,
    split_image,
)
from fuzzsvc.ops.windows import draw_layout

OUT = ("out_d", "out_h", "out_w")


def scales(node: Node, count: int) -> list[float]:
    """One factor for each spatial axis, or none if the size is not given by factors."""
    if "SizeTensor" in node:
        return []
    if "Scale" in node:
        fits = node["Scale"].dtype == "float32" and node["Scale"].shape in ((), (1,), (count,))
        require(fits, "resize", f"Scale must hold 1 or {count} float32 numbers")
        factors: list[float] = known_values(node["Scale"], "Scale").ravel().tolist()
        factors *= count // len(factors)
    elif node.type.endswith("_v2"):
        factors = list(node.attrs["scale"])
        require(len(factors) in (0, count), "resize", f"scale must hold {count} numbers or none")
    else:
        factors = [node.attrs["scale"]] * count if node.attrs["scale"] > 0 else []
    require(all(0 < factor < 2**16 for factor in factors), "resize", "a scale is out of range")
    return factors


def output_sizes(node: Node) -> list[int]:
    spatial = split_image(node["X"].shape, channels_last(node))[2]
    require(0 not in spatial, "empty-tensor", "the image has no pixel to take values from")
    factors = scales(node, len(spatial))
    if "SizeTensor" in node or "OutSize" in node:
        require(not factors, "resize", "it has both OutSize and a scale; give one")
        found = sizes(node, "", "SizeTensor", "OutSize")
    elif factors:
        found = np.multiply(spatial, factors, dtype=np.float32).astype(int).tolist()
    else:
        found = [node.attrs[name] for name in OUT[-len(spatial) :]]
    fits = len(found) == len(spatial) and min(found) > 0
    require(fits, "resize", f"it needs {len(spatial)} positive output sizes, not {found}")
    return found


def infer(node: Node) -> Shape:
    batch, channels, _ = split_image(node["X"].shape, channels_last(node))
    return join_image(batch, channels, output_sizes(node), channels_last(node))


def traits(node: Node) -> Traits:
    spatial = split_image(node["X"].shape, channels_last(node))[2]
    pairs = list(zip(spatial, output_sizes(node), strict=True))
    return {
        "the size changes": any(after != before for before, after in pairs),
        "the size is no multiple of the input's": any(after % before for before, after in pairs),
        "an output size": min(after for _, after in pairs),
    }


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = draw_layout(builder, 4, "data_layout")
    spatial = split_image(x.shape, last=bool(attrs))[2]
    # Unlike the op's own defaults, these are the defaults of paddle.nn.functional.interpolate.
    attrs |= {"align_corners": builder.unusual(), "align_mode": int(builder.unusual())}
    whole = builder.chance(0.6)
    wanted = [
        size * builder.integer(1, 3) if whole else builder.integer(1, 2 * size + 1)
        for size in spatial
    ]
    factor = builder.pick((2.0, 3.0, 1.0) if whole else (1.5, 2.5, 0.5)[: 2 + (min(spatial) > 1)])
    slots: dict[str, Operand] = {}
    if not builder.unusual(0.25):
        if builder.chance():
            attrs |= dict(zip(OUT[-len(spatial) :], wanted, strict=True))
        else:
            factors = [factor] * len(spatial)
            if builder.unusual():
                factors[builder.integer(0, len(spatial) - 1)] = builder.pick((1.0, 4.0))
            attrs["scale"] = factors if op_type.endswith("_v2") else factor
    elif builder.chance(0.3):
        slots["Scale"] = builder.operand(data=[factor] * builder.pick((len(spatial), 1)))
    elif builder.chance():
        slots["OutSize"] = builder.sizes(wanted)
    else:
        slots["SizeTensor"] = builder.size_list(wanted)
    if slots:  # Or Paddle would infer an empty image when it loads the model.
        attrs |= dict.fromkeys(OUT, -1)
    return builder.add(op_type, attrs, X=x, **slots)


def cubic_weight(distance: Array) -> Any:
    """Keys's kernel, with the usual slope of -0.75."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, far)


def resample(values: Array, axis: int, count: int, ratio: float, node: Node) -> Any:
    """`ratio` is the distance in the input between two pixels of the output."""
    method, corners = node.attrs["interp_method"], node.attrs["align_corners"]
    last = values.shape[axis] - 1
    if corners:
        ratio = last / max(count - 1, 1)
    if method == "nearest":
        # In float32, as a model stores its scale: rounding the other way picks another pixel.
        nearest = np.float32(ratio) * np.arange(count, dtype=np.float32) + 0.5 * corners
        return values.take(nearest.astype(int), axis, mode="clip")
    places = ratio * np.arange(count).reshape(-1, *[1] * (values.ndim - 1 - axis))
    if not corners and (method == "bicubic" or node.attrs["align_mode"] == 0):
        places = places + ratio / 2 - 0.5
    result = 0
    for offset in (-1, 0, 1, 2) if method == "bicubic" else (0, 1):
        pixels = np.floor(places).astype(int) + offset
        distance = abs(places - pixels)
        weight = cubic_weight(distance) if method == "bicubic" else 1 - distance
        result = result + weight * values.take(pixels.ravel(), axis, mode="clip")
    return result


def interpolate(operands: Operands, node: Node) -> Any:
    values, wanted = operands["X"][0], output_sizes(node)
    factors = scales(node, len(wanted))
    if tuple(wanted) == split_image(values.shape, channels_last(node))[2]:
        return values
    for index, count in enumerate(wanted):
        axis = index + (1 if channels_last(node) else 2)
        ratio = 1 / factors[index] if factors else values.shape[axis] / count
        values = resample(values, axis, count, ratio, node)
    return values


for op_type, ranks in {
    "nearest_interp_v2": (4, 5),
    "bilinear_interp_v2": (4, 4),
    "nearest_interp": (4, 5),
    "bilinear_interp": (4, 4),
    "bicubic_interp_v2": (4, 4),
    "linear_interp_v2": (3, 3),
    "trilinear_interp_v2": (5, 5),
}.items():
    method = op_type.split("_")[0]
    declare(
        op_type,
        family="resize",
        inputs="X OutSize? SizeTensor*? Scale?",
        outputs="Out",
        infer=infer,
        attributes={
            "interp_method": Attribute(method, fixed=True),
            "data_layout": LAYOUT,  # Named as for two dimensions, whatever the rank.
            **dict.fromkeys(OUT, Attribute(0, holds_sizes=True)),
            "scale": Attribute([], element=float) if op_type.endswith("_v2") else Attribute(0.0),
            "align_corners": Attribute(True, (False,)),
            "align_mode": Attribute(1, (0,)),
        },
        dtypes=(*FLOATS, "float16", *["uint8"] * (method == "nearest")),
        rare_dtypes=INDICES if method == "nearest" else (),
        ranks=ranks,
        grow=grow,
        traits=traits,
        reference=interpolate,
        interval=None if method == "bicubic" else lambda node, bounds: bounds["X"],
        exact=method == "nearest",
    )


def resize_values(node: Node) -> Values:
    """The public call takes a size or factors, and sets the attributes of the other to -1."""
    count = node["X"].rank - 2
    by_size = len(node.operands) == 1 and not node.attrs["scale"]
    size = output_sizes(node) if by_size else []
    factors = list(node.attrs["scale"]) if len(node.operands) == 1 else []
    return {
        **dict(zip(OUT, [-1] * (3 - len(size)) + size, strict=True)),
        "size": size or None,
        "scale": factors,
        "factor": factors[0] if factors == factors[:1] * count and factors else factors or None,
        "layout": public_layout(node, count + 2),
    }


def is_public_resize(node: Node) -> bool:
    cornered = node.attrs["align_corners"] and node.attrs["interp_method"] == "nearest"
    shared = "Scale" in node and node["Scale"].shape not in ((), (node["X"].rank - 2,))
    return (
        len(node.operands) <= 2 and node.attrs["align_mode"] in (0, 1) and not (cornered or shared)
    )


def resized_shape(node: Node, shape: Shape) -> Shape:
    axes = spatial_axes(node)
    if len(node.operands) > 1:
        return opened(shape, axes)
    scaled = [axis for axis in axes if node.attrs["scale"] and is_dynamic(node["X"].shape[axis])]
    return opened(shape, scaled)


for method in ("nearest", "bilinear", "bicubic", "linear", "trilinear"):
    form(
        f"{method}_interp_v2",
        "F.interpolate(X, size=SizeTensor or OutSize or size, scale_factor=Scale or factor, "
        "mode=interp_method|'nearest', align_corners=align_corners|False, "
        "align_mode=align_mode|0, data_format=layout)",
        f"{method}_interp(X, OutSize:cast, SizeTensor, Scale) data_format=data_layout "
        "out_d out_h out_w scale:f64@4 interp_method align_corners align_mode",
        when=is_public_resize,
        derive=resize_values,
        saved_shape=resized_shape,
    )
