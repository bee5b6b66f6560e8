"""A V2 checkpoint: an index, and data files that hold the tensors' bytes."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from tailrace._core.parts.slice_set import TensorSlice
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import ModelFormatError
from tailrace.formats.checkpoint.parts import Storage, convert_slice, parse, slice_key, stored
from tailrace.formats.checkpoint.table import Table, extend_crc, masked
from tailrace.formats.files import ModelFiles
from tailrace.formats.nodes import Malformed
from tailrace.formats.tensors import read_varints

_CHUNK = 1 << 20


class Bundle(Storage):
    def __init__(self, files: ModelFiles, prefix: str, index: str) -> None:
        self._files, self._prefix = files, prefix
        self._raw = dict(Table(files, index).items())
        with Malformed(files.describe(index)):
            self._header = parse("BundleHeaderProto", self._raw.get(b""))
            if self._header.endianness:
                raise ModelFormatError(f"{files.describe(index)} is from a big-endian machine, which is not supported")
            self._entries = {
                key.decode(errors="surrogateescape"): parse("BundleEntryProto", value)
                for key, value in self._raw.items()
                if key[:1] not in (b"", b"\x00")
            }
            self.variables = {name: stored(entry.dtype, entry.shape) for name, entry in self._entries.items()}

    def _entry(self, name: str, part: TensorSlice) -> Any:
        whole = self._entries[name]
        return parse("BundleEntryProto", self._raw.get(slice_key(name, part))) if whole.slices else whole

    def parts(self, name: str) -> Iterator[tuple[TensorSlice, str]]:
        whole = TensorSlice([None] * len(self.variables[name].shape))
        for part in [convert_slice(message) for message in self._entries[name].slices] or [whole]:
            yield part, f"{self._prefix}.data-{self._entry(name, part).shard_id:05}-of-{self._header.num_shards:05}"

    def read(self, name: str, part: TensorSlice, shard: str, shape: tuple[int, ...], rows: range) -> Array:
        entry, dtype, width = self._entry(name, part), self.variables[name].dtype, prod(shape[1:])
        if stored(entry.dtype, entry.shape) != (dtype, shape):
            raise ValueError(f"its part {str(part)!r} has another dtype or shape")
        self._files.require_range(shard, entry.offset, entry.size)
        if dtype == "string":
            flat, crc = _strings(self._files.read_range(shard, entry.offset, entry.size), prod(shape))
            flat = flat[rows.start * width : rows.stop * width]
        elif entry.size != prod(shape) * numpy_dtype(dtype).itemsize:
            raise ValueError(f"{entry.size} bytes do not suit its shape")
        else:
            flat = np.empty(len(rows) * width, numpy_dtype(dtype))
            crc = self._stream(shard, entry, rows.start * width * flat.itemsize, flat.view(np.uint8))
        if masked(crc) != entry.crc32c:
            raise ModelFormatError(f"{self._files.describe(shard)} is damaged: the checksum is wrong")
        return flat.view(np.uint8) != 0 if dtype == "bool" else flat

    def _stream(self, shard: str, entry: Any, start: int, target: Array) -> int:
        """The checksum covers the whole part, so the bytes around the wanted ones pass through a small buffer."""
        crc, end = 0, start + len(target)
        for begin, stop in pairwise(sorted({*range(0, entry.size, _CHUNK), start, end, entry.size})):
            chunk = target[begin - start : stop - start] if start <= begin < end else np.empty(stop - begin, np.uint8)
            self._files.readinto(shard, entry.offset + begin, chunk.data)
            crc = extend_crc(crc, chunk)
        return crc


def _strings(data: bytes, count: int) -> tuple[Array, int]:
    """Each length as a varint, a checksum of the lengths, and the strings."""
    lengths, at = read_varints(data, 0, count)
    if at + 4 + sum(lengths) != len(data):
        raise ValueError(f"its {len(data)} bytes are not {count} strings")
    crc = extend_crc(0, b"".join(length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths))
    strings = [data[begin:end] for begin, end in pairwise(accumulate(lengths, initial=at + 4))]
    return np.array(strings, object), extend_crc(crc, data[at:])
