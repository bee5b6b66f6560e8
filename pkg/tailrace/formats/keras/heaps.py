"""Checks the heaps in which an HDF5 file keeps its strings. The library loops for ever on some damaged ones."""

import struct
from typing import Any

_SIGNATURE = b"GCOL\x01\0\0\0"
_HEADER = struct.Struct("<H6xQ")  # of an item: its index and size. The heap's own has its size in the same place.


def _check(heap: bytes) -> None:
    at = _HEADER.size
    while at + _HEADER.size <= len(heap):
        index, size = _HEADER.unpack_from(heap, at)
        step = _HEADER.size + size + -size % 8 if index else size  # the index 0 is free space, header included
        if not 0 < step <= len(heap) - at:
            raise ValueError("a string in its heap has a wrong size")
        at += step


class CheckedFile:
    """For h5py, which reads each heap from its start."""

    def __init__(self, file: Any, size: int) -> None:
        self._file, self._size = file, size
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        head = bytes(memoryview(buffer)[: min(count, _HEADER.size)])
        if len(head) == _HEADER.size and head.startswith(_SIGNATURE):
            end = self.tell()
            self.seek(end - count)
            _check(self.read(min(_HEADER.unpack(head)[1], self._size)))
            self.seek(end)
        return count
