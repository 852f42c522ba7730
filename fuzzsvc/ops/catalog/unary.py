"""Activations and other functions of one element."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape, is_float
from fuzzsvc.ops.declaration import (
    BYTES,
    HALF,
    INDICES,
    NUMBERS,
    Attribute,
    Interval,
    Node,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import MODERATE, POSITIVE, Bounds, between
from fuzzsvc.ops.shapes import (
    FLAG,
    same_shape,
)

Function = Callable[[Array, Mapping[str, Any]], Any]

# The ends of an interval and the turning points of the functions below.
PROBES = np.array([-np.inf, -1.25, -0.75, 0.0, 1.0, np.inf])
INSIDE_ONE = (-0.95, 0.95)
erf = np.vectorize(math.erf, otypes=[float])


def unary(op_type: str, function: Function | np.ufunc, **fields: Any) -> None:
    """Keywords that hold an Attribute are the op's attributes."""
    attributes = {name: fields.pop(name) for name in [*fields] if type(fields[name]) is Attribute}

    def apply(values: Array, node: Node) -> Any:
        return function(values) if isinstance(function, np.ufunc) else function(values, node.attrs)

    def interval(node: Node, bounds: Bounds) -> Interval:
        with np.errstate(all="ignore"):
            results = apply(np.minimum(np.maximum(PROBES, bounds["X"][0]), bounds["X"][1]), node)
        ends = results.tolist()
        return (min(ends), max(ends)) if math.isfinite(sum(ends)) else (-1e30, 1e30)

    usual = {
        "family": "unary",
        "inputs": "X",
        "outputs": "Out",
        "infer": same_shape,
        "attributes": attributes,
        "reference": lambda operands, node: apply(operands["X"][0], node),
        "interval": interval,
    }
    declare(op_type, **usual | fields)


def sigmoid(x: Array) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def softplus(x: Array, beta: float, threshold: float) -> Array:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def gelu(x: Array, attrs: Mapping[str, Any]) -> Any:
    if attrs["approximate"]:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def logit(x: Array, attrs: Mapping[str, Any]) -> Any:
    share = np.clip(x, attrs["eps"], 1 - attrs["eps"]) if attrs["eps"] else x
    return np.log(share / (1 - share))


def provided(holds: Callable[[Mapping[str, Any]], object], reason: str) -> Callable[[Node], Shape]:
    """The shape rule of an op whose attributes must meet a condition."""

    def infer(node: Node) -> Shape:
        require(holds(node.attrs), "attribute", reason)
        return node["X"].shape

    return infer


def in_floats(node: Node) -> Shape | Signature:
    """Whole numbers give float32."""
    x = node["X"]
    return x.shape if is_float(x.dtype) else Signature(x.shape, "float32", x.lod)


def fixed(value: float) -> Attribute:
    return Attribute(value, fixed=True)


unary("relu", lambda x, _: np.maximum(x, 0), exact=True)
unary("relu6", lambda x, _: np.clip(x, 0, 6), threshold=fixed(6.0), exact=True)
unary(
    "brelu",
    lambda x, attrs: np.clip(x, attrs["t_min"], attrs["t_max"]),
    t_min=Attribute(0.0, (-0.5, 0.25)),
    t_max=Attribute(24.0, (0.5, 6.0)),
    infer=provided(lambda attrs: attrs["t_min"] <= attrs["t_max"], "t_min is above t_max"),
)
form("brelu", "F.hardtanh(X, t_min, t_max)", "hardtanh(X) t_min t_max")
unary(
    "leaky_relu",
    lambda x, attrs: np.where(x > 0, x, attrs["alpha"] * x),
    alpha=Attribute(0.02, (0.1, 0.5, 0.0, 1.0, 2.0, -0.5)),
)
form("leaky_relu", "F.leaky_relu(X, alpha)", "leaky_relu(X) negative_slope=alpha:f64@4")
unary(
    "elu",
    lambda x, attrs: np.where(x > 0, x, attrs["alpha"] * np.expm1(x)),
    alpha=Attribute(1.0, (0.5, 2.0, 0.0, -1.0)),
    approximation_error=1,
)
unary(
    "celu",
    lambda x, attrs: np.where(x > 0, x, attrs["alpha"] * np.expm1(x / attrs["alpha"])),
    alpha=Attribute(1.0, (0.5, 2.0)),
    infer=provided(lambda attrs: attrs["alpha"], "alpha cannot be 0"),
    approximation_error=1,
)
form("elu celu", "F.{}(X, alpha=alpha)", "{}(X) alpha")
unary(
    "selu",
    lambda x, attrs: attrs["scale"] * np.where(x > 0, x, attrs["alpha"] * np.expm1(x)),
    scale=Attribute(1.0507009873554805, (1.5,)),
    alpha=Attribute(1.6732632423543772, (1.0,)),
    approximation_error=1,
)
form(
    "selu",
    "F.selu(X, scale=scale, alpha=alpha)",
    "selu(X) scale alpha",
    when=lambda node: node.attrs["scale"] > 1 and node.attrs["alpha"] >= 0,
)
unary("gelu", gelu, approximate=FLAG, approximation_error=1)
form("gelu", "F.gelu(X, approximate=approximate)", "gelu(X) approximate")
unary("sigmoid", lambda x, _: sigmoid(x), approximation_error=1)
unary("logsigmoid", lambda x, _: -np.logaddexp(0, -x), approximation_error=1)
form("logsigmoid", "F.log_sigmoid(X)", "logsigmoid(X)")
unary("silu", lambda x, _: x * sigmoid(x), approximation_error=1)
unary("swish", lambda x, _: x * sigmoid(x), beta=fixed(1.0), approximation_error=1)
unary(
    "hard_sigmoid",
    lambda x, attrs: np.clip(attrs["slope"] * x + attrs["offset"], 0, 1),
    slope=Attribute(0.2, (0.1666667, 1.0, -0.5)),
    offset=Attribute(0.5, (0.0, 0.25, 1.0)),
    approximation_error=1,
)
form(
    "hard_sigmoid",
    "F.hardsigmoid(X, slope=slope|0.1666667, offset=offset)",
    "hardsigmoid(X) slope offset",
)
unary(
    "hard_swish",
    lambda x, _: x * np.clip(x + 3, 0, 6) / 6,
    threshold=fixed(6.0),
    scale=fixed(6.0),
    offset=fixed(3.0),
    approximation_error=1,
)
form("hard_swish", "F.hardswish(X)", "hardswish(X)")
unary(
    "mish",
    lambda x, attrs: x * np.tanh(softplus(x, 1, attrs["threshold"])),
    threshold=Attribute(20.0, (10.0, 1.0)),
    approximation_error=1,
)
form("mish", "F.mish(X)", "mish(X) lambda=20.0")
unary(
    "softplus",
    lambda x, attrs: softplus(x, attrs["beta"], attrs["threshold"]),
    beta=Attribute(1.0, (0.5, 2.0, 10.0)),
    threshold=Attribute(20.0, (15.0, 1.0)),
    infer=provided(lambda attrs: attrs["beta"], "beta cannot be 0"),
    approximation_error=1,
)
form(
    "softplus",
    "F.softplus(X, beta=beta, threshold=threshold)",
    "softplus(X) beta:f64@4 threshold:f64@4",
)
unary("softsign", lambda x, _: x / (1 + abs(x)))
form("relu relu6 sigmoid silu swish softsign", "F.{}(X)", "{}(X)")
unary("tanh", np.tanh, approximation_error=1)
unary(
    "stanh",
    lambda x, attrs: attrs["scale_b"] * np.tanh(attrs["scale_a"] * x),
    scale_a=Attribute(0.67, (1.0,)),
    scale_b=Attribute(1.7159, (1.0,)),
    approximation_error=1,
)
form("stanh", "paddle.stanh(X, scale_a=scale_a, scale_b=scale_b)", "stanh(X) scale_a scale_b")
unary("tanh_shrink", lambda x, _: x - np.tanh(x), approximation_error=1)
form("tanh_shrink", "F.tanhshrink(X)", "tanh_shrink(X)")
unary(
    "softshrink",
    lambda x, attrs: x - np.clip(x, -attrs["lambda"], attrs["lambda"]),
    infer=provided(lambda attrs: attrs["lambda"] >= 0, "lambda cannot be negative"),
    **{"lambda": Attribute(0.5, (0.1,))},
)
form(
    "softshrink",
    "F.softshrink(X, threshold)",
    "softshrink(X) threshold=lambda",
    derive=lambda node: {"threshold": node.attrs["lambda"]},
)
unary(
    "hard_shrink",
    lambda x, attrs: np.where(abs(x) > attrs["threshold"], x, 0),
    threshold=Attribute(0.5, (0.1,)),
    exact=True,
    discontinuous=True,
)
form("hard_shrink", "F.hardshrink(X, threshold=threshold)", "hardshrink(X) threshold")
unary(
    "thresholded_relu",
    lambda x, attrs: np.where(x > attrs["threshold"], x, attrs["value"]),
    threshold=Attribute(1.0, (0.25,)),
    value=Attribute(0.0, (-1.0,)),
    exact=True,
    discontinuous=True,
)
form("thresholded_relu", "F.{}(X, threshold=threshold, value=value)", "{}(X) threshold value")

WIDENING: dict[str, Any] = {"rare_dtypes": (*HALF, *INDICES), "infer": in_floats}
unary("abs", np.abs, dtypes=NUMBERS, exact=True)
unary("square", np.square, dtypes=NUMBERS, domain={"X": (-1e3, 1e3)})
unary("sqrt", np.sqrt, domain={"X": POSITIVE})
unary("rsqrt", lambda x, _: 1 / np.sqrt(x), domain={"X": POSITIVE})
unary("reciprocal", np.reciprocal, domain={"X": POSITIVE})
unary("exp", np.exp, domain={"X": MODERATE}, **WIDENING)
unary("expm1", np.expm1, domain={"X": MODERATE}, approximation_error=1, **WIDENING)
unary("erf", lambda x, _: erf(x), rare_dtypes=HALF, approximation_error=1)
unary("log", np.log, domain={"X": POSITIVE}, approximation_error=1, **WIDENING)
unary("log2", np.log2, domain={"X": POSITIVE}, approximation_error=1, **WIDENING)
unary("log10", np.log10, domain={"X": POSITIVE}, approximation_error=1, **WIDENING)
unary("log1p", np.log1p, domain={"X": (-0.95, 1e6)}, approximation_error=1, **WIDENING)
form(
    "tanh abs square sqrt rsqrt reciprocal exp expm1 erf log log2 log10 log1p",
    "paddle.{}(X)",
    "{}(X)",
)
unary(
    "logit",
    logit,
    eps=Attribute(1e-6, (0.1,)),
    domain={"X": (0.05, 0.95)},
    approximation_error=1,
)
form("logit", "paddle.logit(X, eps)", "logit(X) eps:f64@4")
unary("sin", np.sin, domain={"X": MODERATE}, interval=between(-1, 1), approximation_error=1)
unary("cos", np.cos, domain={"X": MODERATE}, interval=between(-1, 1), approximation_error=1)
unary("tan", np.tan, domain={"X": (-1.0, 1.0)})
unary("sinh", np.sinh, domain={"X": MODERATE}, approximation_error=1)
unary("cosh", np.cosh, domain={"X": MODERATE})
unary("asin", np.arcsin, domain={"X": INSIDE_ONE})
unary("acos", np.arccos, domain={"X": INSIDE_ONE})
unary("atan", np.arctan)
unary("asinh", np.arcsinh)
unary("acosh", np.arccosh, domain={"X": (1.05, 1e6)})
unary("atanh", np.arctanh, domain={"X": INSIDE_ONE})
form("sin cos tan sinh cosh asin acos atan asinh acosh atanh", "paddle.{}(X)", "{}(X)")

unary("floor", np.floor, rare_dtypes=(*HALF, *INDICES, *BYTES), exact=True, discontinuous=True)
unary("ceil", np.ceil, rare_dtypes=(*HALF, *INDICES, *BYTES), exact=True, discontinuous=True)
unary("trunc", np.trunc, dtypes=NUMBERS, exact=True, discontinuous=True)
unary("sign", np.sign, dtypes=NUMBERS, rare_dtypes=BYTES, exact=True, discontinuous=True)
form("floor ceil trunc sign", "paddle.{}(X)", "{}(X)")
unary(
    "round",
    lambda x, attrs: np.round(x, attrs["decimals"]),
    rare_dtypes=INDICES,
    decimals=Attribute(0, (1, 2, -1)),
    infer=provided(lambda attrs: abs(attrs["decimals"]) < 10, "decimals must be -9 to 9"),
    discontinuous=True,
)
form("round", "paddle.round(X, decimals=decimals)", "round(X) decimals")
