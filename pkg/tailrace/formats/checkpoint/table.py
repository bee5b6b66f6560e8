"""The sorted table, in LevelDB's format, that is a V2 checkpoint's index and the whole of a V1 checkpoint."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import google_crc32c

from tailrace.errors import ModelFormatError
from tailrace.extras import require
from tailrace.formats.files import ModelFiles
from tailrace.formats.foreign import refuse_unparsed
from tailrace.formats.nodes import Malformed
from tailrace.formats.tensors import read_varints

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER, _TRAILER = 48, 5
_MOST_SNAPPY_GROWTH = 32
_LONGEST_KEY = 1 << 14  # bounds what prefix compression can make of a small file


def extend_crc(crc: int, data: Any) -> int:
    extended: int = google_crc32c.extend(crc, data)
    return extended


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _entries(block: bytes) -> Iterator[tuple[bytes, memoryview]]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    at, key = 0, b""
    while at < end:
        (shared, fresh, size), at = read_varints(block, at, 3)
        if shared > len(key) or shared + fresh > _LONGEST_KEY or at + fresh + size > end:
            raise ValueError("an entry does not fit its block")
        key, at = key[:shared] + block[at : at + fresh], at + fresh + size
        yield key, memoryview(block)[at - size : at]


class Table:
    """Only the index of the blocks stays in memory."""

    def __init__(self, files: ModelFiles, name: str) -> None:
        self._files, self._name, self.place = files, name, files.describe(name)
        size = files.size(name)
        footer = files.read_range(name, max(size - _FOOTER, 0), min(size, _FOOTER))
        if len(footer) < _FOOTER or not footer.endswith(_MAGIC):
            refuse_unparsed(files, name, "is not part of a checkpoint, or is cut short")
        with Malformed(self.place):
            index = list(_entries(self._block(*read_varints(footer, 0, 4)[0][2:])))
            self._last_keys = [key for key, _ in index]
            self._blocks = [read_varints(bytes(handle), 0, 2)[0] for _, handle in index]
        if any(sum(block) > following[0] for block, following in zip(self._blocks, self._blocks[1:])):
            raise ModelFormatError(f"{self.place} is malformed: its blocks overlap")

    def _block(self, offset: int, size: int) -> bytes:
        data = self._files.read_range(self._name, offset, size)
        trailer = self._files.read_range(self._name, offset + size, _TRAILER)
        if masked(extend_crc(extend_crc(0, data), trailer[:1])) != int.from_bytes(trailer[1:], "little"):
            raise ModelFormatError(f"{self.place} is damaged: the checksum of the block at byte {offset} is wrong")
        if trailer[0] == 0:
            return data
        if trailer[0] != 1 or read_varints(data, 0, 1)[0][0] > _MOST_SNAPPY_GROWTH * size:
            raise ValueError(f"the block at byte {offset} is compressed in an unknown way")
        cramjam = require("cramjam", "snappy", f"{self.place} is compressed, and")
        try:
            return bytes(cramjam.snappy.decompress_raw(data))
        except cramjam.DecompressionError as error:
            raise ValueError(error) from error

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        with Malformed(self.place):
            for block in self._blocks:
                yield from _entries(self._block(*block))

    def get(self, key: bytes) -> memoryview | None:
        with Malformed(self.place):
            for block in self._blocks[bisect_left(self._last_keys, key) :][:1]:
                return next((value for found, value in _entries(self._block(*block)) if found == key), None)
        return None
