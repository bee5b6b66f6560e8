"""Turn the fields of a TensorProto into a tensor."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tailrace.dtypes import CODES, STRING, Array, DType, PartialShape, TensorSpec, numpy_dtype
from tailrace.errors import LimitError
from tailrace.formats.definitions import StoredTensor
from tailrace.formats.nodes import Malformed

# Up to this many elements, an array costs no more than the means to make it later.
SMALL = 256
_MAX_RANK = 32
_VALUE_FIELDS = {
    "float32": "float_val", "float64": "double_val", "float16": "half_val", "bfloat16": "half_val",
    "int64": "int64_val", "uint32": "uint32_val", "uint64": "uint64_val", "bool": "bool_val", "string": "string_val",
    "complex64": "scomplex_val", "complex128": "dcomplex_val",
}  # fmt: skip


def value_field(dtype: str) -> str:
    return _VALUE_FIELDS.get(dtype, "int_val")


@lru_cache(maxsize=256)
def constant_spec(dtype: str, shape: PartialShape) -> tuple[DType, tuple[int, ...]]:
    """Check that a constant can have this type and shape."""
    if dtype not in CODES or dtype in ("resource", "variant"):
        raise ValueError(f"a constant of {dtype} cannot be read")
    sizes = tuple(size for size in shape or () if size is not None)
    if sizes != shape:
        raise ValueError("a constant's shape must be fully known")
    element = numpy_dtype(dtype)
    if len(sizes) > _MAX_RANK or math.prod(filter(None, sizes)) * element.itemsize > sys.maxsize:
        raise ValueError(f"the shape {list(sizes)} is too large")
    return element, sizes


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def deferred(spec: TensorSpec, count: int, make: Callable[[], Array]) -> Array | StoredTensor:
    """A tensor of `count` elements, made now if it is small."""
    return make() if count <= SMALL else StoredTensor(spec, make)


def stored(array: Array) -> Array | StoredTensor:
    """A read-only array in a form that can let go of it, unless it is small."""
    return array if array.size <= SMALL else StoredTensor.of(array)


def decode_tensor(
    place: str, dtype: str, shape: PartialShape, content: Callable[[], bytes | Array], values: Sequence[Any]
) -> Array | StoredTensor:
    """`content` gives `tensor_content`, and `values` is the field that `value_field` names."""
    element, sizes = constant_spec(dtype, shape)
    spec, count = TensorSpec(element, sizes), math.prod(sizes)

    def make() -> Array:
        try:
            with Malformed(place):
                data = content() if count else b""
                flat = _from_content(data, element, count) if len(data) else _from_values(values, element, count)
                return read_only(flat).reshape(sizes)
        except MemoryError:
            raise LimitError(f"{place} is {spec}, which does not fit in memory") from None

    return deferred(spec, count, make)


def _from_content(data: bytes | Array, dtype: DType, count: int) -> Array:
    if dtype == STRING:
        return _strings_from_content(bytes(data), count)
    if len(data) != count * dtype.itemsize:
        raise ValueError(f"its shape needs {count * dtype.itemsize} bytes, but it has {len(data)}")
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8) != 0
    return np.require(np.frombuffer(data, dtype), requirements="A")


def read_varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    """The numbers from `at` on, and where they end."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if at >= len(data) or shift > 63:
            raise ValueError(f"its {len(data)} bytes end before its {count} lengths do")
        number, shift = number | (data[at] & 0x7F) << shift, shift + 7
        if data[at] < 0x80:
            numbers.append(number)
            number = shift = 0
        at += 1
    return numbers, at


def _strings_from_content(data: bytes, count: int) -> Array:
    """Every length as a varint, then every string."""
    lengths, at = read_varints(data, 0, count)
    if at + sum(lengths) != len(data):
        raise ValueError(f"its {len(data)} bytes are not {count} strings")
    strings = np.empty(count, STRING)
    for index, length in enumerate(lengths):
        strings[index], at = data[at : at + length], at + length
    return strings


def _from_values(values: Sequence[Any], dtype: DType, count: int) -> Array:
    """The last value stands for all that are left out, and with none the tensor is zeros."""
    given = typed_values(values, dtype)[:count]
    if len(given) == count:
        return given
    if not len(given):
        return np.full(count, b"", STRING) if dtype == STRING else np.zeros(count, dtype)
    flat = np.empty(count, dtype)
    flat[: len(given)], flat[len(given) :] = given, given[-1:]
    return flat


def typed_values(values: Sequence[Any], dtype: DType) -> Array:
    if dtype.kind == "c":
        if len(values) % 2:
            raise ValueError("a complex value lacks its imaginary part")
        return np.fromiter(values, np.finfo(dtype).dtype, len(values)).view(dtype)
    if dtype.name in ("float16", "bfloat16"):
        return np.fromiter(values, np.int32, len(values)).astype(np.uint16).view(dtype)
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return np.fromiter(values, np.int32, len(values)).astype(dtype)
    return np.fromiter(values, dtype, len(values))
