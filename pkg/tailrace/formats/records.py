"""TFRecord files: each record has its length before it, and a checksum after each of the two."""

import struct
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

import google_crc32c

from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.formats.checkpoint.table import masked

LARGEST_RECORD = 256 << 20
_HEADER = struct.Struct("<QI")


def starts_with_record(data: bytes) -> bool:
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == masked(google_crc32c.value(data[:8]))


def read_records(file: BinaryIO, origin: str) -> Iterator[bytes]:
    for number in count(1):
        header = file.read(_HEADER.size)
        if not header:
            return
        if not starts_with_record(header):
            raise InvalidArgumentError(f"{origin}, record {number}: its header is damaged, or this is no TFRecord file")
        size = _HEADER.unpack(header)[0]
        if size > LARGEST_RECORD:
            raise LimitError(f"{origin}, record {number}: it has {size:,} bytes, and the most is {LARGEST_RECORD:,}")
        record, checksum = file.read(size), file.read(4)
        if len(checksum) < 4:
            raise InvalidArgumentError(f"{origin}, record {number}: the file is cut short")
        if int.from_bytes(checksum, "little") != masked(google_crc32c.value(record)):
            raise InvalidArgumentError(f"{origin}, record {number}: it is damaged, since its checksum differs")
        yield record
