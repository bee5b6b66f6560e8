"""XLA's "dimension numbers", which an attr holds as a protobuf of axes, and inputs that XLA needs to be constant."""

from collections import defaultdict
from typing import Any

from tailrace.errors import InvalidArgumentError, ModelFormatError
from tailrace.ops.builder import Value


def read_axes(text: str, count: int) -> list[list[int]]:
    """The fields from 1 to `count`, each as a list."""
    from google.protobuf import empty_pb2, message, unknown_fields

    try:
        parsed = empty_pb2.Empty.FromString(text.encode("utf-8", "surrogateescape"))
    except message.DecodeError:
        raise ModelFormatError("its dimension_numbers are damaged") from None
    fields: dict[int, list[int]] = defaultdict(list)
    unknown: Any = unknown_fields.UnknownFieldSet(parsed)
    for field in unknown:
        fields[field.field_number] += list(field.data) if isinstance(field.data, bytes) else [field.data]
    if not all(isinstance(axis, int) and axis < 64 for axes in fields.values() for axis in axes):
        raise ModelFormatError("its dimension_numbers hold something that is no axis")
    return [fields[number] for number in range(1, count + 1)]


def only(axes: list[int]) -> int:
    """A field that is not repeated is left out if it is zero."""
    return axes[-1] if axes else 0


def other_axes(rank: int, *named: list[int]) -> list[int]:
    axes = [axis for some in named for axis in some]
    if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
        raise InvalidArgumentError(f"{axes} are not different axes of a tensor of rank {rank}")
    return [axis for axis in range(rank) if axis not in axes]


def constant_list(value: Value, name: str) -> Any:
    if not value.is_constant:
        raise InvalidArgumentError(f"{name} must be a constant")
    return value.array.tolist()
