"""Results by the ops' NumPy references: a third opinion, free of Paddle.

Floats are held as float64 throughout, whatever their tensor's type.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import Array, is_float
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import Signature
from fuzzsvc.ops.validity import infer_op, node_of, validate


def evaluate(program: ProgramConfig) -> list[list[Array]] | None:
    """Each output of each run; None if some op has no reference."""
    runs = evaluate_tensors(program)
    return None if runs is None else [[run[name] for name in program.outputs] for run in runs]


def evaluate_tensors(program: ProgramConfig) -> list[dict[str, Array]] | None:
    """Every tensor of each run but the by-products; None if some op has no reference."""
    program = unrolled(program)
    if not all(op.type in DECLARATIONS and DECLARATIONS[op.type].reference for op in program.ops):
        return None
    weights = {name: tensor.values(name) for name, tensor in program.weights.items()}
    runs = []
    for signatures, feeds in zip(validate(program, True), program.feeds(), strict=True):
        values = {name: _widened(each, each.dtype.name) for name, each in (feeds | weights).items()}
        for op in program.ops:
            results = evaluate_op(op, signatures, values)
            if results is None:
                return None
            values |= results
        runs.append(values)
    return runs


def evaluate_op(
    op: OpConfig, signatures: Mapping[str, Signature], values: Mapping[str, Array]
) -> dict[str, Array] | None:
    """What the op writes, by name, without its by-products; None if it has no reference.

    `signatures` are those of one run, from `validate`. `values` must hold the op's operands.
    """
    declaration = DECLARATIONS.get(op.type)
    if not declaration or not declaration.reference:
        return None
    names = [
        name
        for slot, marks in declaration.output_slots.items()
        if "?" not in marks
        for name in op.outputs.get(slot, ())
    ]
    if not all(name in signatures for name in (*op.reads(), *names)):
        return None
    if any(np.shape(values[name]) != signatures[name].shape for name in op.reads()):
        # An earlier op selected fewer rows than it might have.
        actual = {name: signatures[name]._replace(shape=values[name].shape) for name in op.reads()}
        try:
            signatures = actual | infer_op(op, actual)
        except InvalidProgram:
            return None
    node = node_of(op, signatures)
    with np.errstate(all="ignore"):
        operands = {
            slot: [_widened(values[name], signatures[name].dtype) for name in given]
            for slot, given in op.inputs.items()
        }
        # A model stores them as float32, which decides on which side of a threshold a value lies.
        stored = {
            name: float(np.float32(value)) if isinstance(value, float) else value
            for name, value in node.attrs.items()
        }
        result = declaration.reference(operands, replace(node, attrs=stored))
        if declaration.selects_rows:
            return {names[0]: np.asarray(result)}
        return {
            name: _widened(each, signatures[name].dtype).reshape(signatures[name].shape)
            for name, each in zip(
                names, result if isinstance(result, list) else [result], strict=True
            )
        }


def _widened(values: Array, dtype: str) -> Array:
    return np.asarray(values).astype("float64" if is_float(dtype) else dtype, copy=False)
