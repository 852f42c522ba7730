"""Normalisations along one axis."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    Attribute,
    Node,
    Operands,
    Traits,
    declare,
)
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import between
from fuzzsvc.ops.shapes import (
    axis_within,
)


def infer_along_axis(node: Node) -> Shape:
    axis_within(node.attrs["axis"], node["X"].rank)
    return node["X"].shape


def grow_along_axis(builder: Builder, op_type: str, x: Value) -> Value:
    return builder.add(op_type, {"axis": builder.axis(x.rank) if builder.chance() else -1}, X=x)


def log_softmax(operands: Operands, node: Node) -> Any:
    x = np.atleast_1d(operands["X"][0])
    x = x - x.max(node.attrs["axis"], keepdims=True, initial=-np.inf)
    return x - np.log(np.exp(x).sum(node.attrs["axis"], keepdims=True))


def axis_traits(node: Node) -> Traits:
    shape, axis = node["X"].shape or (1,), node.attrs["axis"]
    return {
        "the length of the axis": shape[axis],
        "the axis is not the last": axis % len(shape) < len(shape) - 1,
    }


ALONG_AXIS: dict[str, Any] = {
    "family": "softmax",
    "inputs": "X",
    "outputs": "Out",
    "infer": infer_along_axis,
    "attributes": {"axis": Attribute(-1, (0, 1))},
    "grow": grow_along_axis,
    "traits": axis_traits,
    # The plain kernels treat all that lies more than 64 below the maximum alike.
    "domain": {"X": (-30.0, 30.0)},
}
declare(
    "softmax",
    reference=lambda operands, node: np.exp(log_softmax(operands, node)),
    approximation_error=1,
    interval=between(0, 1),
    **ALONG_AXIS,
)
declare(
    "log_softmax",
    reference=log_softmax,
    approximation_error=8,  # oneDNN's logarithm is off by up to 3e-6.
    interval=lambda node, bounds: (bounds["X"][0] - bounds["X"][1] - 12, 0),
    **ALONG_AXIS,
)
form("softmax log_softmax", "F.{}(X, axis=axis)", "{}(X) axis")


def unit_length(operands: Operands, node: Node) -> Any:
    x = operands["X"][0]
    return x / np.sqrt((x * x).sum(node.attrs["axis"], keepdims=True) + node.attrs["epsilon"])


declare(
    "norm",
    inputs="X",
    outputs="Out Norm?",
    infer=infer_along_axis,
    attributes={"axis": Attribute(-1, required=True), "epsilon": Attribute(1e-10, (1e-5,))},
    ranks=(1, 9),
    grow=grow_along_axis,
    reference=unit_length,
    interval=between(-1, 1),
)
