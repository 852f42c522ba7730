"""What can be known of the values in a tensor that holds indices or sizes, without running."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import Array, TensorConfig, is_float
from fuzzsvc.ops.declaration import DECLARATIONS, INDICES, Interval, Node, Signature, require

# Indices and sizes come from short chains of small tensors. These keep validation quick.
MAX_STEPS = 64
MAX_ELEMENTS = 2**16
UNBOUNDED = (-math.inf, math.inf)


def leaf_interval(tensor: TensorConfig) -> Interval:
    if tensor.data is None:
        return tensor.range if is_float(tensor.dtype) else tensor.whole_range()
    return (float(tensor.data.min()), float(tensor.data.max())) if tensor.data.size else (0, 0)


def known_values(tensor: Signature, what: str, rule: str = "known-sizes") -> Array:
    values = _values(tensor, iter(range(MAX_STEPS)))
    if values is None:
        raise InvalidProgram(rule, f"the values of {what} cannot be known before running")
    return values


def sizes(node: Node, attribute: str, *slots: str) -> list[Any]:
    """The numbers in the first of these slots that is given, or else in the attribute."""
    for slot in slots:
        if slot in node:
            operands = node.operands[slot]
            for operand in operands:
                require(operand.dtype in INDICES, "data-type", f"{slot} must be int32 or int64")
                most = 1 if "*" in DECLARATIONS[node.type].input_slots[slot] else 32
                fits = operand.rank <= 1 and math.prod(operand.shape) <= most
                require(fits, "rank", f"{slot} cannot have the shape {list(operand.shape)}")
            return [int(size) for each in operands for size in known_values(each, slot).flat]
    value = node.attrs[attribute]
    return list(value) if isinstance(value, list | tuple) else [value]


def require_indices(indices: Signature, count: int, what: str, from_end: bool = False) -> None:
    """Out of range, Paddle may read foreign memory, and the two sides would differ by chance."""
    require(indices.dtype in INDICES, "data-type", f"{what} must be int32 or int64")
    if 0 in indices.shape:
        return
    least = -count if from_end else 0
    low, high = _interval(indices, iter(range(MAX_STEPS)))
    if (low < least or high >= count) and not indices.source:
        values = known_values(indices, what, "index-range")
        low, high = values.min(), values.max()
    if low < least or high >= count:
        raise InvalidProgram(
            "index-range",
            f"{what} run from {low:.0f} to {high:.0f}, outside {least} to {count - 1}",
        )


def _interval(tensor: Signature, steps: Iterator[int]) -> Interval:
    if tensor.source:
        return leaf_interval(tensor.source)
    node = tensor.producer
    if not node or next(steps, None) is None:
        return UNBOUNDED
    declaration = DECLARATIONS[node.type]
    if declaration.positions and tensor.dtype == "int64" and _is_position(tensor, node):
        return 0, declaration.positions(node) - 1
    if not declaration.exact or declaration.interval or declaration.positions:
        return UNBOUNDED
    moved = node.operands.get(next(iter(declaration.input_slots), ""), ())
    bounds = [_interval(operand, steps) for operand in moved] or [UNBOUNDED]
    return min(low for low, _ in bounds), max(high for _, high in bounds)


def _is_position(tensor: Signature, node: Node) -> bool:
    """Of an op that gives values too, an int64 result is a position unless the values are int64."""
    return len(DECLARATIONS[node.type].output_slots) == 1 or node["X"].dtype != tensor.dtype


def _values(tensor: Signature, steps: Iterator[int]) -> Array | None:
    if tensor.source and tensor.source.data is not None:
        return tensor.source.data
    if math.prod(tensor.shape) > MAX_ELEMENTS or next(steps, None) is None:
        return None
    if tensor.source:
        return tensor.source.values(tensor.name)
    node = tensor.producer
    if not node or node.result is not None:
        return node.result if node else None
    declaration = DECLARATIONS[node.type]
    if declaration.selects_rows:
        return None
    if not declaration.reference or (is_float(tensor.dtype) and not declaration.exact):
        return None
    operands: dict[str, list[Array]] = {}
    for slot, signatures in node.operands.items() if declaration.reads_values else ():
        for signature in signatures:
            values = _values(signature, steps)
            if values is None or values.size > MAX_ELEMENTS:
                return None
            operands.setdefault(slot, []).append(values)
    with np.errstate(all="ignore"):
        result = declaration.reference(operands, node)
        if isinstance(result, list):
            return None
        node.result = np.asarray(result).astype(tensor.dtype).reshape(tensor.shape)
    return node.result
