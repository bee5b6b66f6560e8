"""Takes the large tensors out of a binary message before it is parsed.

A parsed message is one block of memory, of which no part can be freed. So each large `tensor_content` is read from the
file into an array of its own, and the message gets a ticket for it instead. A field on the wire is a key, and then a
number or a length and that many bytes. Only the fields that are large enough to hold such a tensor are looked into.
"""

import os
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.formats.tensors import read_only

_LARGE = 16 << 10
_LARGE_FUNCTION = 1 << 20  # most smaller ones are only nodes, and many are never parsed further
_MOST_DEPTH = 32
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Contents:
    """The arrays that were taken out of one file."""

    def __init__(self) -> None:
        self._prefix = os.urandom(16)  # so that no tensor of the file looks like a ticket
        self._arrays: dict[bytes, Array] = {}
        self._claimed: dict[bytes, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._arrays or self._claimed)

    def claim(self, content: bytes, convert: Callable[[Array], Any]) -> Any:
        """What `convert` makes of a ticket's bytes, which it then owns. None if `content` is no ticket."""
        array = self._arrays.get(content)
        if array is not None:
            self._claimed.setdefault(content, convert(array))
            self._arrays.pop(content, None)
        return self._claimed.get(content)

    def strip(self, file: Any, size: int, descriptor: Any, depth: int = 0) -> bytes:
        """The message in the next `size` bytes, with tickets. A damaged one raises a ValueError."""
        parts: list[bytes] = []
        while size > 0:
            key, head = _read_varint(file)
            if key & 7 in (_VARINT, _DELIMITED):
                number, written = _read_varint(file)
                length = number if key & 7 == _DELIMITED else 0
            elif key & 7 in _FIXED_SIZES:
                written, length = b"", _FIXED_SIZES[key & 7]
            else:  # a group, which only the parser knows how to skip
                parts += (head, file.read(max(size - len(head), 0)))
                break
            size -= len(head) + len(written) + length
            if size < 0:
                raise ValueError("a field is longer than its message")
            if length < _LARGE:
                parts += (head, written, file.read(length))
            else:
                body = self._strip_field(file, length, descriptor.fields_by_number.get(key >> 3), depth)
                parts += (head, varint(len(body)), body)
        return b"".join(parts)

    def _strip_field(self, file: Any, size: int, field: Any, depth: int) -> bytes:
        if field is None:
            return file.read(size)
        if field.name == "tensor_content":
            return self._take(file, size)
        inner = field.message_type
        if inner is None or depth == _MOST_DEPTH or (inner.name == "FunctionDef" and size < _LARGE_FUNCTION):
            return file.read(size)
        return self.strip(file, size, inner, depth + 1)

    def _take(self, file: Any, size: int) -> bytes:
        array = np.empty(size, np.uint8)
        if file.readinto(array.data) != size:
            raise ValueError("it ends inside a tensor")
        ticket = self._prefix + varint(len(self._arrays))
        self._arrays[ticket] = read_only(array)
        return ticket


def _read_varint(file: IO[bytes]) -> tuple[int, bytes]:
    """The number, and its bytes."""
    number, written = 0, b""
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            break
        written += byte
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number, written
    raise ValueError("a number does not end")


def varint(number: int) -> bytes:
    written = bytearray()
    while number >= 0x80:
        written.append(number & 0x7F | 0x80)
        number >>= 7
    written.append(number)
    return bytes(written)
