"""Stands in for Paddle's `program_config`. Test files read and change these objects freely."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzsvc.autoscan.child.conversion import attributes_of, slots_of, tensor_of, type_name
from fuzzsvc.ir import program as ir


class TensorConfig:
    def __init__(
        self,
        lod: Sequence[Sequence[int]] | None = None,
        data_gen: Callable[[], Any] | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        self.lod = lod
        self.data_gen = data_gen
        if data_gen is not None:
            self.data = data_gen()
            self.shape = self.data.shape
        elif shape is not None:
            # Seeded from the global generator, and three times as fast as drawing from it.
            generator = np.random.default_rng(np.random.randint(2**32))
            self.data = generator.standard_normal(shape, np.float32)
            self.shape = shape
        else:
            raise TypeError("a TensorConfig needs data_gen or shape")
        self.dtype = self.data.dtype


class VarType(enum.Enum):
    DENSE_TENSOR = LOD_TENSOR = 1
    DENSE_TENSOR_ARRAY = LOD_TENSOR_ARRAY = 2
    STEP_SCOPES = 3


class OpConfig:
    def __init__(
        self,
        type: str,
        inputs: dict[str, list[str]],
        outputs: dict[str, list[str]],
        attrs: dict[str, Any] | None = None,
        outputs_var_type: dict[str, VarType] | None = None,
        outputs_dtype: dict[str, Any] | None = None,
        **more_attrs: Any,
    ) -> None:
        self.type = type
        self.inputs = inputs
        self.outputs = outputs
        self.attrs = {} if attrs is None else attrs
        self.attrs.update(more_attrs)
        self.outputs_var_type = outputs_var_type
        self.outputs_dtype = outputs_dtype

    def converted(self) -> ir.OpConfig:
        dtypes = {name: type_name(dtype) for name, dtype in (self.outputs_dtype or {}).items()}
        inputs, outputs = slots_of(self.inputs), slots_of(self.outputs)
        return ir.OpConfig(self.type, inputs, outputs, attributes_of(self.attrs), dtypes)


class BlockConfig:
    """A body of control flow. A program that holds one is pruned, so it keeps nothing."""

    def __init__(self, *_arguments: object, **_keywords: object) -> None:
        pass


@dataclass
class ProgramConfig:
    ops: list[OpConfig]
    weights: dict[str, TensorConfig]
    inputs: dict[str, TensorConfig]
    outputs: list[str]
    input_type: Any = None  # This and the next concern TensorRT alone.
    no_cast_list: list[str] | None = None

    def converted(self) -> ir.ProgramConfig:
        inputs, weights = (
            {name: tensor_of(tensor.data, tensor.lod) for name, tensor in (tensors or {}).items()}
            for tensors in (self.inputs, self.weights)
        )
        ops = tuple(op.converted() for op in self.ops)
        return ir.ProgramConfig(ops, inputs, weights, tuple(dict.fromkeys(self.outputs)))
