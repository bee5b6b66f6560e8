"""What both versions of the format have: variables that are stored in parts, and the keys of those."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tailrace._core.parts.slice_set import TensorSlice
from tailrace.dtypes import Array
from tailrace.formats.definitions import attr_bytes
from tailrace.formats.nodes import type_name
from tailrace.formats.proto.messages import message_class


class Stored(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class Storage(ABC):
    variables: dict[str, Stored]

    @abstractmethod
    def parts(self, name: str) -> Iterator[tuple[TensorSlice, str]]:
        """Each stored slice of a variable, with the file that holds it."""

    @abstractmethod
    def read(self, name: str, part: TensorSlice, shard: str, shape: tuple[int, ...], rows: range) -> Array:
        """The elements of these rows of a part, which has this shape, in a new flat array. A scalar has one row."""


def parse(kind: str, data: memoryview | None) -> Any:
    if data is None:
        raise ValueError("an entry is missing")
    try:
        return message_class(kind).FromString(data)
    except DecodeError as error:
        raise ValueError(f"an entry is not a {kind}") from error


def stored(dtype: int, shape: Any) -> Stored:
    sizes = tuple(dim.size for dim in shape.dim)
    if min(sizes, default=0) < 0:
        raise ValueError(f"a variable has the shape {list(sizes)}")
    return Stored(type_name(dtype), sizes)


def convert_slice(message: Any) -> TensorSlice:
    return TensorSlice(
        (extent.start, extent.length) if extent.HasField("length") and extent.length != -1 else None
        for extent in message.extent
    )


def _signed(number: int) -> bytes:
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size, "big")


def slice_key(name: str, part: TensorSlice) -> bytes:
    """In TensorFlow's OrderedCode."""
    escaped = b"\x00\xff".join(piece.replace(b"\xff", b"\xff\x00") for piece in attr_bytes(name).split(b"\x00"))
    rank = bytes([1, len(part.extents)]) if part.extents else b"\x00"
    numbers = (_signed(number) for extent in part.extents for number in extent or (0, -1))
    return b"".join([b"\x00", escaped, b"\x00\x01", rank, *numbers])
