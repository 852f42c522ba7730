"""Normalisations over channels or trailing axes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    Attribute,
    Interval,
    Node,
    Operands,
    Signature,
    Traits,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import as_saved, is_dynamic
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import POSITIVE, Bounds, around_zero, magnitude
from fuzzsvc.ops.shapes import (
    FLAG,
    LAYOUT,
    channels_last,
    require_filled,
    require_one_type,
    require_shape,
)
from fuzzsvc.ops.windows import draw_layout

EPSILON = Attribute(1e-5, (1e-3, 1e-6, 1e-12))
STATISTICS = ("Mean", "Variance")


def uses_batch_statistics(attrs: Mapping[str, Any]) -> bool:
    """As `nn.BatchNorm2D(use_global_stats=False)` does, even in evaluation mode."""
    return bool(attrs.get("trainable_statistics") and not attrs.get("use_global_stats"))


def uses_running_statistics(node: Node) -> bool:
    return node.type == "batch_norm" and not uses_batch_statistics(node.attrs)


def channel_axis(node: Node) -> int:
    return node["X"].rank - 1 if "data_layout" in node.attrs and channels_last(node) else 1


def parameter_shape(node: Node) -> Shape:
    """The shape in which Scale and its like broadcast against X."""
    shape = node["X"].shape
    if node.type != "layer_norm":
        return (shape[channel_axis(node)], *(1,) * (len(shape) - 1 - channel_axis(node)))
    begin = node.attrs["begin_norm_axis"]
    require(0 < begin < len(shape), "axis", f"begin_norm_axis must be 1 to {len(shape) - 1}")
    return shape[begin:]


def infer(node: Node) -> Shape:
    require_one_type(node, *node.operands)
    epsilon = node.attrs.get("epsilon", 0)
    require(epsilon >= 0, "attribute", "epsilon is negative")
    if node.type in ("batch_norm", "layer_norm"):
        require(epsilon <= 1e-3 + 1e-9, "attribute", "epsilon is over 0.001")
    count = math.prod(parameter_shape(node))
    if node.type == "batch_norm":
        require_filled(node["X"], "X")
    if uses_batch_statistics(node.attrs):
        several = math.prod(node["X"].shape) > count
        require(several, "norm-channels", "statistics of the batch need two values of each channel")
    if node.type == "affine_channel":
        require(count and node["X"].shape[0], "empty-tensor", "it needs an image and a channel")
    for slot in node.operands.keys() - {"X"}:
        require_shape(node[slot].shape, (count,), "norm-channels", slot)
    if "groups" in node.attrs:
        groups = node.attrs["groups"]
        require(groups > 0 and count % groups == 0, "norm-channels", "groups must divide channels")
    return node["X"].shape


def draw_batch_norm(
    builder: Builder, x: Value, channels: int, affine: bool = True
) -> dict[str, Any]:
    """Its attributes, but for the layout. `affine` says that it has both Scale and Bias."""
    attrs = builder.attributes("batch_norm", "epsilon", "momentum", "use_global_stats")
    if not affine:  # As in an export. With neither switch, the legacy executor crashes.
        attrs["use_global_stats"] = True
    if x.size > channels and builder.unusual(0.2):
        attrs |= {"trainable_statistics": True, "use_global_stats": builder.chance(0.4)}
    return attrs


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = (
        {}
        if op_type in ("affine_channel", "batch_norm")
        else builder.attributes(op_type, "epsilon")
    )
    count = x.shape[1]
    if op_type == "layer_norm":
        begin = x.rank - 1 if builder.chance(0.6) else builder.integer(1, x.rank - 1)
        attrs["begin_norm_axis"], count = begin, math.prod(x.shape[begin:])
    elif op_type != "instance_norm" and builder.unusual():
        attrs["data_layout"], count = "NHWC", x.shape[-1]
    if op_type == "group_norm":
        attrs["groups"] = builder.divisor(count)
    slots = {
        slot: builder.operand([count], x.dtype)
        for slot in ("Scale", "Bias")
        if op_type == "affine_channel"
        or not builder.unusual(0.05 if op_type == "batch_norm" else 0.1)
    }
    if op_type == "batch_norm":
        attrs |= draw_batch_norm(builder, x, count, affine=len(slots) == 2)
        slots["Mean"] = builder.operand([count], x.dtype)
        slots["Variance"] = builder.operand([count], x.dtype, (0.25, 2))
    return builder.add(op_type, attrs, X=x, **slots)


def standardized(x: Array, node: Node) -> Any:
    if node.type == "layer_norm":
        rows = x.reshape(-1, math.prod(parameter_shape(node)))
        return _standardized_rows(rows, node).reshape(x.shape)
    first = np.moveaxis(x, channel_axis(node), 1)
    if node.type == "batch_norm":
        channels = first.swapaxes(0, 1)
        rows = _standardized_rows(channels.reshape(len(channels), -1), node)
        return np.moveaxis(rows.reshape(channels.shape), 0, channel_axis(node))
    groups = node.attrs.get("groups", first.shape[1])
    rows = first.reshape(len(x) * groups, math.prod(first.shape[1:]) // groups)
    return np.moveaxis(_standardized_rows(rows, node).reshape(first.shape), 1, channel_axis(node))


def _standardized_rows(rows: Array, node: Node) -> Any:
    spread = np.sqrt(rows.var(1, keepdims=True) + node.attrs["epsilon"])
    return (rows - rows.mean(1, keepdims=True)) / spread


def normalize(operands: Operands, node: Node) -> Any:
    x = operands["X"][0]
    given = {
        slot: operands[slot][0].reshape(parameter_shape(node)) for slot in operands if slot != "X"
    }
    if uses_running_statistics(node):
        x = (x - given["Mean"]) / np.sqrt(given["Variance"] + node.attrs["epsilon"])
    elif node.type != "affine_channel" and x.size:
        x = standardized(x, node)
    return x * given.get("Scale", 1) + given.get("Bias", 0)


def interval(node: Node, bounds: Bounds) -> Interval:
    size = {slot: magnitude(each) for slot, each in bounds.items()}
    spread = size["X"] if node.type == "affine_channel" else 6.0
    if uses_running_statistics(node):
        spread = (size["X"] + size["Mean"]) / math.sqrt(max(bounds["Variance"][0], 1e-5))
    return around_zero(spread * size.get("Scale", 1) + size.get("Bias", 0))


def traits(node: Node) -> Traits:
    name = "the normalised size" if node.type == "layer_norm" else "the number of channels"
    return {
        name: math.prod(parameter_shape(node)),
        "several axes are normalised": node.type == "layer_norm" and len(parameter_shape(node)) > 1,
        ("Scale", "is absent"): "Scale" not in node,
        ("Bias", "is absent"): "Bias" not in node,
    }


NORM: dict[str, Any] = {
    "inputs": "X Scale? Bias?",
    "infer": infer,
    "ranks": (2, 5),
    "grow": grow,
    "traits": traits,
    "reference": normalize,
    "interval": interval,
}
declare(
    "batch_norm",
    outputs="Y MeanOut? VarianceOut? SavedMean? SavedVariance? ReserveSpace?",
    aliases={f"{slot}Out": slot for slot in STATISTICS},
    updates=uses_batch_statistics,
    attributes={
        "epsilon": EPSILON,
        "data_layout": LAYOUT,
        "momentum": Attribute(0.9, (0.99,)),
        "use_global_stats": FLAG,
        "is_test": Attribute(True, fixed=True),
        "trainable_statistics": FLAG,
    },
    domain={"Variance": POSITIVE},
    **NORM | {"inputs": "X Scale? Bias? Mean Variance"},
)


def statistics(shape: Callable[[Node], Shape]) -> Callable[[Node, Shape], list[Signature]]:
    """The mean and the variance that PIR's op also gives."""
    return lambda node, _: [Signature(shape(node), node["X"].dtype)] * 2


def batch_norm_by_products(node: Node, shape: Shape) -> list[Signature]:
    return [*[Signature(node["Mean"].shape, node["X"].dtype)] * 4, Signature((-1,), "uint8")]


def batch_norm_parameters(node: Node) -> dict[str, Signature]:
    names = {"Scale": "weight", "Bias": "bias", "Mean": "_mean", "Variance": "_variance"}
    return {name: node[slot] for slot, name in names.items() if slot in node}


BATCH_NORM: dict[str, Any] = {
    "pir": "batch_norm_(X, Mean, Variance, Scale, Bias) is_test momentum epsilon "
    "data_format=data_layout use_global_stats trainable_statistics",
    "by_products": batch_norm_by_products,
}
BATCH_NORM_CALL = (
    "F.batch_norm(X, Mean, Variance, Scale, Bias, epsilon=epsilon, momentum=momentum, "
    "data_format=data_layout"
)
form(
    "batch_norm",
    f"{BATCH_NORM_CALL})",
    given={"trainable_statistics": False},
    derive=lambda node: {"use_global_stats": True},
    **BATCH_NORM,
)
form(
    "batch_norm",
    f"{BATCH_NORM_CALL}, use_global_stats=False)",
    given={"trainable_statistics": True, "use_global_stats": False},
    **BATCH_NORM,
)
# Only the older Layer sets both.
form(
    "batch_norm",
    "layer(X)",
    layer="nn.BatchNorm(channels, momentum=momentum, epsilon=epsilon, param_attr=scaled, "
    "bias_attr=biased, dtype=dtype|'float32', data_layout=data_layout, use_global_stats=True, "
    "trainable_statistics=True)",
    parameters=batch_norm_parameters,
    given={"trainable_statistics": True, "use_global_stats": True},
    derive=lambda node: {
        "channels": node["Mean"].shape[0],
        "dtype": node["X"].dtype,
        "scaled": None if "Scale" in node else False,
        "biased": None if "Bias" in node else False,
    },
    **BATCH_NORM,
)
declare(
    "layer_norm",
    outputs="Y Mean? Variance?",
    attributes={
        "epsilon": EPSILON,
        "begin_norm_axis": Attribute(1),
        "is_test": Attribute(True, fixed=True),
    },
    **NORM | {"ranks": (2, 9)},
)
form(
    "layer_norm",
    "F.layer_norm(X, normalized, weight=Scale, bias=Bias, epsilon=epsilon)",
    "layer_norm(X, Scale, Bias) epsilon begin_norm_axis",
    when=lambda node: not is_dynamic(*parameter_shape(node)),
    derive=lambda node: {"normalized": list(parameter_shape(node))},
    by_products=statistics(lambda node: node["X"].shape[: node.attrs["begin_norm_axis"]]),
)
declare(
    "group_norm",
    outputs="Y Mean? Variance?",
    attributes={"epsilon": EPSILON, "groups": Attribute(1, required=True), "data_layout": LAYOUT},
    **NORM,
)
form(
    "group_norm",
    "F.group_norm(X, groups, epsilon=epsilon, weight=Scale, bias=Bias, data_format=data_layout)",
    "group_norm(X, Scale, Bias) epsilon:f64@4 groups data_format=data_layout",
    by_products=statistics(lambda node: (node["X"].shape[0], node.attrs["groups"])),
)
declare(
    "instance_norm", outputs="Y SavedMean? SavedVariance?", attributes={"epsilon": EPSILON}, **NORM
)
form(
    "instance_norm",
    "F.instance_norm(X, weight=Scale, bias=Bias, eps=epsilon)",
    "instance_norm(X, Scale, Bias) epsilon",
    by_products=statistics(lambda node: (math.prod(as_saved(node["X"].shape[:2])),)),
)
declare(
    "affine_channel",
    outputs="Out",
    attributes={"data_layout": LAYOUT},
    **NORM | {"inputs": "X Scale Bias"},
)


def infer_lrn(node: Node) -> Shape:
    attrs = node.attrs
    require(attrs["n"] % 2 and 0 < attrs["n"] < 2**10, "attribute", "n must be odd, below 1024")
    least = min(attrs["k"], attrs["alpha"], attrs["beta"])
    require(least >= 0, "attribute", "k, alpha and beta cannot be negative")
    return node["X"].shape


def lrn(operands: Operands, node: Node) -> Any:
    x, attrs = operands["X"][0], node.attrs
    axis = 3 if channels_last(node) else 1
    squares = np.pad(np.moveaxis(x * x, axis, -1), [(0, 0)] * 3 + [(attrs["n"] // 2,) * 2])
    near = sum(squares[..., start : start + x.shape[axis]] for start in range(attrs["n"]))
    energy = np.moveaxis(np.asarray(near), -1, axis)
    return x / (attrs["k"] + attrs["alpha"] * energy) ** attrs["beta"]


declare(
    "lrn",
    inputs="X",
    outputs="Out MidOut?",
    infer=infer_lrn,
    attributes={
        "n": Attribute(5, (3, 1, 7)),
        "k": Attribute(2.0, (1.0,)),
        "alpha": Attribute(1e-4, (0.5, 1.0)),
        "beta": Attribute(0.75, (0.5, 1.0)),
        "data_format": Attribute("NCHW", ("NCHW", "NHWC", "AnyLayout"), layout=True),
        "is_test": Attribute(True, fixed=True),
    },
    dtypes=("float32",),
    ranks=(4, 4),
    grow=lambda builder, op_type, x: builder.add(
        op_type,
        builder.attributes(op_type, "n", "k", "alpha", "beta") | draw_layout(builder, 4),
        X=x,
    ),
    reference=lrn,
    interval=lambda node, bounds: around_zero(magnitude(bounds["X"])),
)
