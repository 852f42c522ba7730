"""Messages between a child and its parent. Large arrays travel beside the pickle, uncopied."""

from __future__ import annotations

import pickle
import socket
import struct
from typing import Any

import numpy as np

LARGE_BYTES = 2**14
LENGTH = struct.Struct("q")

Packed = tuple[str, tuple[int, ...], Any]


def pack(values: Any) -> Packed:
    """Not pickled by NumPy, whose version may differ on the other side."""
    content = np.ascontiguousarray(values).reshape(-1).view("uint8")
    # Of the array itself: CPython crashes when it collects one of a memoryview in a cycle.
    return values.dtype.str, values.shape, pickle.PickleBuffer(content)  # type: ignore[arg-type]


def unpack(packed: Packed) -> Any:
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape)


def sample(values: Any, most: int) -> Any:
    """The same elements of any two tensors of one size."""
    if values.size <= most:
        return values
    return values.reshape(-1)[np.random.RandomState(0).randint(values.size, size=most)]


def send(channel: socket.socket, message: Any) -> None:
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= LARGE_BYTES:
            large.append(buffer.raw())
        return buffer.raw().nbytes < LARGE_BYTES

    body = pickle.dumps(message, protocol=5, buffer_callback=is_small)
    head = pickle.dumps((body, [each.nbytes for each in large]), protocol=5)
    channel.sendall(LENGTH.pack(len(head)) + head)
    for part in large:
        channel.sendall(part)


def receive(channel: socket.socket) -> Any:
    body, sizes = pickle.loads(_read(channel, *LENGTH.unpack(_read(channel, LENGTH.size))))
    return pickle.loads(body, buffers=[_read(channel, size) for size in sizes])


def _read(channel: socket.socket, size: int) -> memoryview:
    content = rest = np.empty(size, "uint8").data
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return content
