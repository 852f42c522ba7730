"""Protocol buffers' wire format. Paddle's generated classes would take importing Paddle."""

import struct
from collections.abc import Iterable

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
WIDTHS = {FIXED64: 8, FIXED32: 4}


class Message:
    """Its fields by number. Of one that is not repeated the last counts, as it does for Paddle."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        # The number, the wire type, the value, and the bytes of all three.
        self._fields: list[tuple[int, int, bytes, bytes]] = []
        self._messages: dict[int, list[Message]] = {}
        end = 0
        while end < len(content):
            key, start = _varint(content, first := end)
            if key >> 3 < 1:  # As in a file of zeros, which would take long to read to its end.
                raise ValueError("a field has no number")
            if key & 7 == VARINT:
                end = _varint(content, start)[1]
            elif key & 7 == SIZED:
                size, start = _varint(content, start)
                end = start + size
            else:
                end = start + WIDTHS[key & 7]
            if not start <= end <= len(content):
                raise ValueError("it ends in the middle of a field")
            self._fields.append((key >> 3, key & 7, content[start:end], content[first:end]))

    def messages(self, number: int) -> list["Message"]:
        if number not in self._messages:
            self._messages[number] = list(map(Message, self._values(number, SIZED)))
        return self._messages[number]

    def message(self, number: int) -> "Message":
        return Message(b"".join(self._values(number, SIZED)))

    def texts(self, number: int) -> list[str]:
        return [each.decode() for each in self._values(number, SIZED)]

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def integers(self, number: int) -> list[int]:
        return [_varint(each, 0)[0] for each in self._values(number, VARINT)]

    def integer(self, number: int) -> int:
        return [0, *self.integers(number)][-1]

    def floats(self, number: int) -> list[float]:
        return [struct.unpack("<f", each)[0] for each in self._values(number, FIXED32)]

    def doubles(self, number: int) -> list[float]:
        return [struct.unpack("<d", each)[0] for each in self._values(number, FIXED64)]

    def without(self, *numbers: int) -> bytes:
        return b"".join(whole for number, _, _, whole in self._fields if number not in numbers)

    def _values(self, number: int, kind: int) -> list[bytes]:
        return [each[2] for each in self._fields if each[0] == number and each[1] == kind]


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _write_varint(number << 3 | VARINT) + _write_varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _write_varint(number << 3 | SIZED) + _write_varint(len(content)) + content


def fields(number: int, values: Iterable[bytes]) -> bytes:
    return b"".join(field(number, each) for each in values)


def _varint(content: bytes, position: int) -> tuple[int, int]:
    """The signed value, and where it ends."""
    if content[position] < 0x80:
        return content[position], position + 1
    value = 0
    for index, byte in enumerate(content[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value - (value >> 63 << 64), position + index + 1
    raise ValueError("it ends in the middle of a number")


def _write_varint(value: int) -> bytes:
    written = bytearray()
    while value >= 0x80:
        written.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*written, value])
