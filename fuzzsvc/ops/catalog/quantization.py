"""The ops with which a quantised model records its scales.

Passes delete them and keep the scales, so they mean the same to both sides only in the places
where quantisation tools put them. `check_quantised` holds a program to those.
"""

from typing import Any

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.declaration import (
    DECLARATIONS,
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.known import leaf_interval
from fuzzsvc.ops.shapes import require_shape

LEVELS = 127  # On each side of zero.
WEIGHT_SLOTS = {
    "conv2d": "Filter",
    "depthwise_conv2d": "Filter",
    "mul": "Y",
    "matmul": "Y",
    "matmul_v2": "Y",
}
RULE = "quantization"
EIGHT_BITS = {"bit_length": Attribute(8, fixed=True), "round_type": Attribute(1, fixed=True)}


def _require_scales(scales: Signature, count: int) -> None:
    require_shape(scales.shape, (count,), RULE, "the scales")
    positive = scales.source and leaf_interval(scales.source)[0] > 0
    require(positive and scales.dtype == "float32", RULE, "scales must be positive float32 weights")


def _channels(node: Node) -> int:
    axis, tensor = node.attrs["quant_axis"], node["X"]
    require(-1 <= axis < min(tensor.rank, 2), "axis", "quant_axis must be -1, 0 or 1, within X")
    return 1 if axis == -1 else int(tensor.shape[axis])


def _infer_linear(node: Node) -> Signature:
    _require_scales(node["Scale"], _channels(node))
    zero = node["ZeroPoint"].source
    require(zero and leaf_interval(zero) == (0, 0), RULE, "the passes take ZeroPoint to be 0")
    return Signature(node["X"].shape, "float32", node["X"].lod)


def _infer_moving_average(node: Node) -> Shape:
    _require_scales(node["InScale"], 1)
    require(node.attrs["is_test"], RULE, "without is_test it would learn a new scale")
    return node["X"].shape


def _infer_channel_wise(node: Node) -> Shape:
    require(node.attrs["quant_axis"] >= 0, "axis", "quant_axis must be 0 or 1")
    _channels(node)
    return node["X"].shape


def _linear_step(operands: Operands, node: Node) -> Array:
    axis = node.attrs["quant_axis"]
    shape = () if axis == -1 else (-1, *[1] * (node["X"].rank - 1 - axis))
    return operands["Scale"][0].reshape(shape) / LEVELS


def _quantize(operands: Operands, node: Node) -> Any:
    return np.clip(np.round(operands["X"][0] / _linear_step(operands, node)), -LEVELS - 1, LEVELS)


def _quantize_and_back(operands: Operands, node: Node) -> Any:
    """Halves round away from zero. Without a recorded scale, it is the largest magnitude."""
    x = operands["X"][0]
    if "InScale" in operands:
        scale = operands["InScale"][0].item()
    else:
        others = tuple(axis for axis in range(x.ndim) if axis != node.attrs.get("quant_axis"))
        scale = abs(x).max(others, keepdims=True, initial=1e-30)
    levels = np.floor(np.minimum(abs(x) / scale, 1) * LEVELS + 0.5)
    return np.sign(x) * levels * scale / LEVELS


SHARED = {
    "family": "quantization",
    "quantizes": True,
    "reference": _quantize_and_back,
    "dtypes": ("float32",),
    "interval": lambda node, bounds: bounds["X"],
}
LINEAR = SHARED | {
    "inputs": "X Scale ZeroPoint",
    "outputs": "Y",
    "infer": _infer_linear,
    "attributes": EIGHT_BITS | {"quant_axis": Attribute(0), "round_type": Attribute(0, fixed=True)},
}
declare("quantize_linear", **LINEAR | {"reference": _quantize})
declare(
    "dequantize_linear",
    **LINEAR
    | {
        "dtypes": ("float32", "int8"),
        "reference": lambda operands, node: operands["X"][0] * _linear_step(operands, node),
    },
)
declare(
    "fake_quantize_dequantize_moving_average_abs_max",
    inputs="X InScale",
    outputs="Out OutScale?",
    attributes=EIGHT_BITS | {"is_test": Attribute(False)},
    infer=_infer_moving_average,
    **SHARED,
)
declare(
    "fake_quantize_dequantize_abs_max",
    inputs="X",
    outputs="Out OutScale?",
    attributes=EIGHT_BITS,
    infer=lambda node: node["X"].shape,
    **SHARED,
)
declare(
    "fake_channel_wise_quantize_dequantize_abs_max",
    inputs="X",
    outputs="Out OutScale?",
    attributes=EIGHT_BITS | {"quant_axis": Attribute(0)},
    infer=_infer_channel_wise,
    **SHARED,
)
QUANTIZATION_OPS = frozenset(name for name, each in DECLARATIONS.items() if each.quantizes)


def check_quantised(program: ProgramConfig) -> None:
    for index, op in enumerate(program.ops):
        if op.type in QUANTIZATION_OPS:
            try:
                _check_place(op, program)
            except InvalidProgram as error:
                raise error.about(f"op {index} ({op.type})", index) from None


def _check_place(op: OpConfig, program: ProgramConfig) -> None:
    for slot in op.inputs.keys() - {"X"}:
        require(op.inputs[slot][0] in program.weights, RULE, f"{slot} must be a weight")
    if "Y" not in op.outputs:
        return
    (operand,), (result,) = op.inputs["X"], op.outputs["Y"]
    readers = [other for other in program.ops if result in other.reads()]
    if op.type == "quantize_linear":
        undone = all(_undoes(reader, op) for reader in readers)
        reason = "only a dequantize_linear with the same Scale and quant_axis may read its result"
        require(undone and result not in program.outputs, RULE, reason)
    elif operand in program.weights:
        weighs = all(
            reader.inputs.get(WEIGHT_SLOTS.get(reader.type, "")) == (result,) for reader in readers
        )
        reason = "a quantised weight must be int8, and belong to a convolution or matrix product"
        whole = program.weights[operand].dtype == "int8"
        require(whole and weighs and result not in program.outputs, RULE, reason)
    else:
        follows = any(
            other.outputs.get("Y") == (operand,) and _undoes(op, other) for other in program.ops
        )
        require(follows, RULE, "it must read a weight or the result of quantize_linear")


def _undoes(second: OpConfig, first: OpConfig) -> bool:
    return (
        (first.type, second.type) == ("quantize_linear", "dequantize_linear")
        and first.inputs["Scale"] == second.inputs["Scale"]
        and first.attrs.get("quant_axis", 0) == second.attrs.get("quant_axis", 0)
    )
