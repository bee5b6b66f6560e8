"""What the NumPy functions of string ops share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError


def items_of(text: Array) -> list[bytes]:
    if not text.dtype.hasobject:
        raise InvalidArgumentError("an input that must hold strings has another dtype")
    items: list[bytes] = text.ravel().tolist()
    return items


def check_room(size: int) -> None:
    """`max_bytes` bounds NumPy's allocations, and not Python's. Untouched memory costs nothing to ask for."""
    if size > 1 << 16:
        np.empty(size, np.uint8)


def join_bytes(items: Sequence[bytes], separator: bytes = b"") -> bytes:
    check_room(sum(map(len, items)) + len(items) * len(separator))
    return separator.join(items)


def string_array(items: Iterable[bytes], shape: tuple[int, ...] = (-1,)) -> Array:
    kept, size, checked = [], 0, 0
    for item in items:
        kept.append(item)
        size += len(item)
        if size > 1.25 * checked:
            check_room(checked := size)
    return np.array(kept, object).reshape(shape)


def each_string(function: Callable[[bytes], Any], text: Array, dtype: Any = object) -> Array:
    if dtype is object:
        return string_array(map(function, items_of(text)), text.shape)
    return np.array([function(item) for item in items_of(text)], dtype).reshape(text.shape)


def one_string(text: Array, what: str) -> bytes:
    if text.ndim:
        raise InvalidArgumentError(f"{what} must be a scalar")
    return items_of(text)[0]


def require_choice(value: str, what: str, *choices: str) -> str:
    if value not in choices:
        raise InvalidArgumentError(f"{what} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return value
