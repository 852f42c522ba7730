"""From the values that test files and Paddle use to those of our representation."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from paddle.base import core

from fuzzsvc.autoscan.child.turns import Unusable
from fuzzsvc.ir import limits
from fuzzsvc.ir.program import Slots
from fuzzsvc.ir.tensor import DATA_TYPES, TensorConfig


class Unrepresentable(Exception):
    """A program needs something that ProgramConfig cannot express."""

    def __init__(self, rule: str, need: str) -> None:
        super().__init__(rule, need)
        self.draw = Unusable(rule, f"its programs need {need}")


def tensor_of(data: Any, lod: Iterable[Iterable[int]] | None = None) -> TensorConfig:
    array = np.asarray(data, order="C")
    type_name(array.dtype)
    if array.nbytes > limits.MAX_TENSOR_BYTES:
        raise Unrepresentable("size-limit", f"tensors of over {limits.MAX_TENSOR_BYTES} bytes")
    levels = () if lod is None else tuple(tuple(map(int, level)) for level in lod)
    return TensorConfig.of(array, levels)


def type_name(dtype: Any) -> str:
    name: str = np.dtype(dtype).name
    if name not in DATA_TYPES:
        raise Unrepresentable("unsupported-data-type", f"{name} tensors")
    return name


def slots_of(slots: Mapping[str, Iterable[str]]) -> Slots:
    return {slot: tuple(names) for slot, names in slots.items() if names}


def attributes_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in attributes.items() if value is not None}


def _plain(value: Any) -> Any:
    """Only what JSON can hold, so that a finding can be stored and replayed."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, core.VarDesc.VarType):
        return int(value)
    if isinstance(value, core.Scalar):
        return _plain(value.value())
    if type(value) in (bool, int, float, str):
        return value
    raise Unrepresentable("unsupported-attribute", f"a {type(value).__name__} as an attribute")
