"""Functions of one element that take more than attributes, or change the data type."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import TYPE_CODES, Shape, is_float
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.unary import unary
from fuzzsvc.ops.declaration import (
    ANY_TYPE,
    HALF,
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Operands,
    Signature,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.dynamic import is_dynamic
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import Bounds, around_zero, hull, magnitude
from fuzzsvc.ops.shapes import (
    LAYOUT,
    channels_last,
    require_one_type,
    require_shape,
    type_named,
)

UNBOUNDED = float(np.finfo(np.float32).max)


def infer_with_scalars(node: Node) -> Shape:
    """Every operand but X stands in for one number among the attributes."""
    for slot in node.operands.keys() - {"X"}:
        require(node[slot].shape in ((), (1,)), "rank", f"{slot} must hold one number")
    return node["X"].shape


def scalar(operands: Operands, node: Node, slot: str, attribute: str) -> Any:
    return operands[slot][0].item() if slot in operands else node.attrs[attribute]


def scalar_bounds(node: Node, bounds: Bounds, slot: str, attribute: str) -> Interval:
    return bounds.get(slot) or (node.attrs[attribute],) * 2


def scaled(x: Any, scale: float, bias: float, node: Node) -> Any:
    return x * scale + bias if node.attrs["bias_after_scale"] else (x + bias) * scale


def grow_scale(builder: Builder, op_type: str, x: Value) -> Value:
    attrs = builder.attributes(op_type)
    if not is_float(x.dtype):
        # Kernels may round a fraction before or after they multiply.
        return builder.add(op_type, attrs | {"scale": 2, "bias": builder.integer(0, 3)}, X=x)
    scale = builder.operand([1], x.dtype, (-2, 2)) if builder.unusual() else None
    return builder.add(op_type, attrs, X=x, ScaleTensor=scale)


declare(
    "scale",
    inputs="X ScaleTensor? BiasTensor?",
    outputs="Out",
    infer=infer_with_scalars,
    attributes={
        "scale": Attribute(1.0, (2.0, 0.5, -1.0, 0.125, -3.0, 0.0)),
        "bias": Attribute(0.0, (1.0, 0.5, -2.0)),
        "bias_after_scale": Attribute(True, (False,)),
    },
    dtypes=(*NUMBERS, "int8", "uint8"),
    rare_dtypes=HALF,
    grow=grow_scale,
    reference=lambda operands, node: scaled(
        operands["X"][0],
        scalar(operands, node, "ScaleTensor", "scale"),
        scalar(operands, node, "BiasTensor", "bias"),
        node,
    ),
    interval=lambda node, bounds: hull(
        (scaled(x, scale, bias, node),) * 2
        for x in bounds["X"]
        for scale in scalar_bounds(node, bounds, "ScaleTensor", "scale")
        for bias in scalar_bounds(node, bounds, "BiasTensor", "bias")
    ),
)
form(
    "scale",
    "paddle.scale(X, ScaleTensor or scale, bias=bias, bias_after_scale=bias_after_scale)",
    "scale(X, ScaleTensor|scale:float32) bias bias_after_scale",
)


def infer_clip(node: Node) -> Shape:
    if len(node.operands) == 1:
        require(node.attrs["min"] <= node.attrs["max"], "attribute", "min is above max")
    return infer_with_scalars(node)


def grow_clip(builder: Builder, op_type: str, x: Value) -> Value:
    if not is_float(x.dtype):
        return builder.add(op_type, {"min": -2, "max": 5}, X=x)
    low = builder.operand([1], x.dtype, (-0.9, -0.6)) if builder.unusual(0.1) else None
    high = builder.operand([1], x.dtype, (0.6, 0.9)) if builder.unusual(0.1) else None
    attrs = builder.attributes(op_type)
    if builder.unusual():  # What the public call writes for a bound that is left out.
        attrs |= builder.pick(({"max": UNBOUNDED}, {"min": -UNBOUNDED}))
    return builder.add(op_type, attrs, X=x, Min=low, Max=high)


def clip_interval(node: Node, bounds: Bounds) -> Interval:
    low, high = scalar_bounds(node, bounds, "Min", "min"), scalar_bounds(node, bounds, "Max", "max")
    least, most = (min(max(bounds["X"][end], low[end]), high[end]) for end in (0, 1))
    return least, most


declare(
    "clip",
    inputs="X Min? Max?",
    outputs="Out",
    infer=infer_clip,
    attributes={
        "min": Attribute(0.0, (-0.5, 0.0, 0.1, -3.0), required=True),
        "max": Attribute(0.0, (0.5, 0.25, 6.0), required=True),
    },
    dtypes=NUMBERS,
    grow=grow_clip,
    reference=lambda operands, node: np.clip(
        operands["X"][0], scalar(operands, node, "Min", "min"), scalar(operands, node, "Max", "max")
    ),
    interval=clip_interval,
    exact=True,
)


def clip_values(node: Node) -> Values:
    """With a float among its bounds, the call would cast whole numbers to floats."""
    kind = float if is_float(node["X"].dtype) else int
    return {name: kind(node.attrs[name]) for name in ("min", "max")}


form(
    "clip",
    "paddle.clip(X, Min or min, Max or max)",
    "clip(X, Min|min:float32, Max|max:float32)",
    derive=clip_values,
    restore=lambda node: {"min": 0, "max": 0, **node.attrs},
)


def infer_pow(node: Node) -> Shape:
    whole = is_float(node["X"].dtype) or node.attrs["factor"] in range(64)
    require(whole, "attribute", "on whole numbers, factor must be a whole number from 0 to 63")
    return node["X"].shape


def grow_pow(builder: Builder, op_type: str, x: Value) -> Value:
    factor = builder.pick((2.0, 3.0, 1.0, 0.5, -1.0, -0.5) if is_float(x.dtype) else (2.0, 3.0))
    domain = (-100.0, 100.0) if factor >= 1 else (0.05, 100.0)
    return builder.add(op_type, {"factor": factor}, X=builder.within(x, domain))


unary(
    "pow",
    lambda x, attrs: np.float_power(x, attrs["factor"]),
    factor=Attribute(1.0, (2.0,)),
    dtypes=NUMBERS,
    infer=infer_pow,
    grow=grow_pow,
)
form("pow", "paddle.pow(X, factor)", "pow(X) y=factor")
unary("assign", lambda x, _: x, dtypes=ANY_TYPE, rare_dtypes=HALF, interval=None, exact=True)
form("assign", "paddle.assign(X)", "assign(X)")


def infer_dropout(node: Node) -> Shape:
    require(0 <= node.attrs["dropout_prob"] <= 1, "attribute", "dropout_prob must be 0 to 1")
    scales = node.attrs["dropout_implementation"] == "downgrade_in_infer"
    require(node["X"].rank > 1 or not scales, "rank", "downgrade_in_infer needs a rank of 2")
    return node["X"].shape


def grow_dropout(builder: Builder, op_type: str, x: Value) -> Value:
    forced = {"dropout_implementation": "upscale_in_train"} if x.rank < 2 else {}
    return builder.add(op_type, builder.attributes(op_type) | forced, X=x)


unary(
    "dropout",
    lambda x, attrs: (
        x
        if attrs["dropout_implementation"] == "upscale_in_train"
        else x * (1 - attrs["dropout_prob"])
    ),
    family="dropout",
    rare_dtypes=HALF,
    outputs="Out Mask?",
    infer=infer_dropout,
    grow=grow_dropout,
    dropout_prob=Attribute(0.5, (0.0, 0.1, 1.0)),
    dropout_implementation=Attribute("downgrade_in_infer", ("upscale_in_train",)),
    is_test=Attribute(True, fixed=True),
)
form(
    "dropout",
    "F.dropout(X, dropout_prob, training=False, mode=mode|'upscale_in_train')",
    "dropout(X, -, dropout_prob:float32) is_test mode=dropout_implementation seed=0 fix_seed=False",
    when=lambda node: node.attrs["dropout_prob"],  # At 0 the call returns its operand.
    derive=lambda node: {"mode": node.attrs["dropout_implementation"].replace("grade", "scale")},
    by_products=lambda node, shape: [Signature(shape, "uint8")],
)


def infer_cast(node: Node) -> Signature:
    x = node["X"]
    named = type_named(node.attrs["in_dtype"])
    require(named == x.dtype, "data-type", f"in_dtype says {named}, but X is {x.dtype}")
    return Signature(x.shape, type_named(node.attrs["out_dtype"]), x.lod)


def grow_cast(builder: Builder, op_type: str, x: Value) -> Value:
    whole = ("int32", "int64", "int8", "uint8", "bool") if x.exact else ()
    dtype = builder.pick(("float32", "float32", "float64", *whole))
    if "int" in dtype and builder.is_drawn(x):  # The usual data would all be cut to 0.
        x = builder.input(x.shape, x.dtype, (0 if dtype == "uint8" else -100, 100))
    return builder.cast(x, dtype)


def cast_interval(node: Node, bounds: Bounds) -> Interval:
    dtype = type_named(node.attrs["out_dtype"])
    if dtype == "bool":
        return 0, 1
    low, high = bounds["X"]
    return (low, high) if is_float(dtype) else (float(np.trunc(low)), float(np.trunc(high)))


declare(
    "cast",
    inputs="X",
    outputs="Out",
    infer=infer_cast,
    attributes=dict.fromkeys(
        ("in_dtype", "out_dtype"), Attribute(TYPE_CODES["float32"], required=True)
    ),
    dtypes=(*ANY_TYPE, "float16"),
    grow=grow_cast,
    reference=lambda operands, node: operands["X"][0].astype(infer_cast(node).dtype),
    interval=cast_interval,
    exact=True,
)
form(
    "cast",
    "paddle.cast(X, out_dtype)",
    "cast(X) dtype=out_dtype:dtype",
    covers="in_dtype",
    restore=lambda node: {"in_dtype": TYPE_CODES[node["X"].dtype]},
)


def slope_shape(node: Node) -> Shape:
    """The shape in which Alpha broadcasts against X."""
    x, mode = node["X"].shape, node.attrs["mode"]
    if mode == "all":
        return ()
    if mode == "element":
        require(x, "rank", "the mode 'element' needs a rank of at least 1")
        return x[1:]
    require(len(x) >= 2, "rank", "the mode 'channel' needs a rank of at least 2")
    return x[-1:] if channels_last(node) else (x[1], *(1,) * (len(x) - 2))


def infer_prelu(node: Node) -> Shape:
    require_one_type(node, "X", "Alpha")
    alpha, wanted = node["Alpha"].shape, slope_shape(node)
    if node.attrs["mode"] == "element":
        require_shape(alpha, (1, *wanted), "slopes", "Alpha")
    else:
        require_same(
            int(np.prod(alpha)), wanted[0] if wanted else 1, "slopes", "slopes and channels"
        )
    return node["X"].shape


def grow_prelu(builder: Builder, op_type: str, x: Value) -> Value:
    mode = builder.pick(("all", "element", "channel", "channel")[: 4 if x.rank > 1 else x.rank + 1])
    last = builder.unusual(0.25)
    shape: Shape = (1, *x.shape[1:]) if mode == "element" else (1,)
    if mode == "channel":
        shape = (x.shape[-1 if last else 1],)
        if builder.chance(0.3):
            ones = (1,) * (x.rank - 2)
            shape = (1, *ones, *shape) if last else (1, *shape, *ones)
    attrs = {"mode": mode, "data_format": "NHWC" if last else "NCHW"}
    return builder.add(op_type, attrs, X=x, Alpha=builder.operand(shape, x.dtype))


def prelu(operands: Operands, node: Node) -> Any:
    x = operands["X"][0]
    return np.where(x > 0, x, x * operands["Alpha"][0].reshape(slope_shape(node)))


declare(
    "prelu",
    inputs="X Alpha",
    outputs="Out",
    infer=infer_prelu,
    attributes={"mode": Attribute("all", ("channel", "element")), "data_format": LAYOUT},
    grow=grow_prelu,
    reference=prelu,
    interval=lambda node, bounds: around_zero(
        magnitude(bounds["X"]) * max(1, magnitude(bounds["Alpha"]))
    ),
)


def has_listed_slopes(node: Node) -> bool:
    """The public call takes a list of slopes, and tells the mode by its length."""
    alpha = node["Alpha"].shape
    mode = "channel" if alpha not in ((), (1,)) else "all"
    return (
        len(alpha) <= 1
        and node.attrs["mode"] == mode
        and not is_dynamic(*alpha, *slope_shape(node))
    )


form(
    "prelu",
    "F.prelu(X, Alpha, data_format=data_format)",
    "prelu(X, Alpha) data_format mode",
    when=has_listed_slopes,
)
