"""Signed data in place of a file's own, which mostly lie in [0, 1)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig, is_float

# Operands for which a negative value is illegal, and not merely unusual.
POSITIVE_SLOTS = {"Variance", "InScale", "Scales", "ROIs", "ImInfo", "ImShape", "CVM"}


def with_signed_data(case: Case, generator: np.random.Generator) -> Case:
    """Give each float a random sign. Magnitudes stay, since the file chose them for a reason."""
    positive = {
        name
        for op in case.program.ops
        for slot, names in op.inputs.items()
        if slot in POSITIVE_SLOTS or (slot == "Scale" and _scale_is_a_ratio(op.type))
        for name in names
    }

    def signed(tensors: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {
            name: tensor if name in positive else _signed(tensor, generator)
            for name, tensor in tensors.items()
        }

    inputs, weights = signed(case.program.inputs), signed(case.program.weights)
    runs = tuple(replace(run, inputs=signed(run.inputs)) for run in case.program.runs)
    program = replace(case.program, inputs=inputs, weights=weights, runs=runs)

    def changed(own: ProgramConfig) -> ProgramConfig:
        if own is case.program:
            return program
        return replace(own, inputs=inputs, weights=weights, runs=runs)

    configurations = (replace(own, program=changed(own.program)) for own in case.own_configurations)
    return replace(case, program=program, own_configurations=tuple(configurations))


def _scale_is_a_ratio(op_type: str) -> bool:
    return "interp" in op_type or "quantize" in op_type


def _signed(tensor: TensorConfig, generator: np.random.Generator) -> TensorConfig:
    data = tensor.data
    # A constant is part of the pattern: an exponent, an epsilon, a mask of ones.
    if data is None or not is_float(tensor.dtype) or not data.size or data.min() == data.max():
        return tensor
    signs = generator.integers(0, 2, data.shape, np.int8) * 2 - 1
    return replace(tensor, data=data * signs)
