"""A program's results by its ops' NumPy references: a third opinion, free of Paddle."""

import numpy as np

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array, is_float
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.validity import node_of, validate


def evaluate(program: ProgramConfig) -> list[list[Array]] | None:
    """Each output of each run, with floats in float64; None if some op has no reference."""
    for op in program.ops:
        declaration = DECLARATIONS.get(op.type)
        if not declaration or not declaration.reference:
            return None
    weights = {name: tensor.values(name) for name, tensor in program.weights.items()}
    runs = []
    for signatures, feeds in zip(validate(program, True), program.feeds(), strict=True):
        values = {name: _widened(each, each.dtype.name) for name, each in (feeds | weights).items()}
        for op in program.ops:
            declaration = DECLARATIONS[op.type]
            names = [
                name
                for slot, marks in declaration.output_slots.items()
                if "?" not in marks
                for name in op.outputs.get(slot, ())
            ]
            if not declaration.reference or not all(name in signatures for name in names):
                return None
            operands = {slot: [values[name] for name in op.inputs[slot]] for slot in op.inputs}
            with np.errstate(all="ignore"):
                result = declaration.reference(operands, node_of(op, signatures))
                results = result if isinstance(result, list) else [result]
                for name, each in zip(names, results, strict=True):
                    values[name] = _widened(each, signatures[name].dtype).reshape(
                        signatures[name].shape
                    )
        runs.append([values[name] for name in program.outputs])
    return runs


def _widened(values: Array, dtype: str) -> Array:
    return np.asarray(values).astype("float64" if is_float(dtype) else dtype)
