"""The `.pdiparams` file: tensors one after another, in the order of their names."""

import math
import struct
from collections.abc import Mapping

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TYPE_CODES, Array, Shape

# A version, the number of LoD levels, another version, and the length of the description.
HEADER = struct.Struct("<IQIi")


def write_parameters(weights: Mapping[str, Array]) -> bytes:
    return b"".join(part for name in sorted(weights) for part in parameter_parts(weights[name]))


def parameter_parts(values: Array) -> tuple[bytes, memoryview]:
    """One tensor of the file. Its data are not copied."""
    content = np.ascontiguousarray(values).reshape(-1).view("uint8")
    return _preamble(values.shape, values.dtype.name), content.data


def read_parameters(content: bytes, types: Mapping[str, tuple[Shape, str]]) -> dict[str, Array]:
    """The file names nothing, so it takes the model's shapes and data types. No data are copied."""
    weights, position = {}, 0
    for name in sorted(types):
        shape, dtype = types[name]
        preamble = _preamble(shape, dtype)
        start, count = position + len(preamble), math.prod(shape)
        end = start + count * np.dtype(dtype).itemsize
        if not preamble.startswith(content[position:start]):
            reason = f"the weights are another model's: {name!r} is no {dtype} of {list(shape)}"
            raise InvalidProgram("model-file", reason)
        if end > len(content):
            raise InvalidProgram("model-file", f"the weights are cut short, at {name!r}")
        weights[name], position = np.frombuffer(content, dtype, count, start).reshape(shape), end
    if position < len(content):
        raise InvalidProgram("model-file", "the weights are another model's: there are too many")
    return weights


def _preamble(shape: Shape, dtype: str) -> bytes:
    """The description is a protobuf message, with the type in field 1 and each size in field 2."""
    description = bytearray((1 << 3, TYPE_CODES[dtype]))
    for size in shape:
        description.append(2 << 3)
        while size >= 0x80:
            description.append(size & 0x7F | 0x80)
            size >>= 7
        description.append(size)
    return HEADER.pack(0, 0, 0, len(description)) + description
