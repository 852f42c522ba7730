"""A tensor of a program: its shape, and either its data or how to draw it."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Lod = tuple[tuple[int, ...], ...]
DataType = Literal["float32", "float64", "float16", "int64", "int32", "int8", "uint8", "bool"]
DATA_TYPES: tuple[str, ...] = get_args(DataType)
DEFAULT_RANGE = (-1.0, 1.0)

# Paddle's VarType numbers, as attributes such as cast's `out_dtype` carry them.
TYPE_CODES = {
    "bool": 0,
    "int16": 1,
    "int32": 2,
    "int64": 3,
    "float16": 4,
    "float32": 5,
    "float64": 6,
    "uint8": 20,
    "int8": 21,
}


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


@dataclass(frozen=True, slots=True, eq=False)
class TensorConfig:
    """In an input, -1 marks a dynamic dimension; every run then gives the real shape."""

    shape: Shape
    dtype: str = "float32"
    data: Array | None = None
    range: tuple[float, float] = DEFAULT_RANGE  # Both ends included.
    seed: int = 0
    lod: Lod = ()  # Sequence offsets, one tuple per level.

    @classmethod
    def of(cls, data: Array, lod: Lod = ()) -> "TensorConfig":
        return cls(data.shape, data.dtype.name, data, lod=lod)

    @property
    def dynamic(self) -> bool:
        return -1 in self.shape

    def values(self, name: str) -> Array:
        """The data, or a draw that depends on the name and the seed alone."""
        if self.data is not None:
            return self.data
        generator = np.random.default_rng(self.draw_seed(name))
        low, high = self.range
        if is_float(self.dtype):
            return np.asarray(generator.uniform(low, high, self.shape), self.dtype)
        low, high = self.whole_range()
        return np.asarray(generator.integers(low, high, self.shape, endpoint=True), self.dtype)

    def draw_seed(self, name: str) -> int:
        return self.seed << 32 | zlib.crc32(name.encode())

    def whole_range(self) -> tuple[int, int]:
        """The whole numbers within the range that an integer or boolean type can hold."""
        kind = None if self.dtype == "bool" else np.iinfo(self.dtype)
        least, most = (kind.min, kind.max) if kind else (0, 1)
        return max(int(np.ceil(self.range[0])), least), min(int(np.floor(self.range[1])), most)

    def with_data(self, name: str) -> "TensorConfig":
        if self.dynamic or self.data is not None:
            return self
        return replace(self, data=self.values(name))
