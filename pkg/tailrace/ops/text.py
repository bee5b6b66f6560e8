"""What the NumPy functions of string ops share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError


def items_of(text: Array) -> list[bytes]:
    if not text.dtype.hasobject:
        raise InvalidArgumentError("an input that must hold strings has another dtype")
    items: list[bytes] = text.ravel().tolist()
    return items


def string_array(items: Iterable[bytes], shape: tuple[int, ...] = (-1,)) -> Array:
    return np.array(list(items), object).reshape(shape)


def each_string(function: Callable[[bytes], Any], text: Array, dtype: Any = object) -> Array:
    return np.array([function(item) for item in items_of(text)], dtype).reshape(text.shape)


def one_string(text: Array, what: str) -> bytes:
    if text.ndim:
        raise InvalidArgumentError(f"{what} must be a scalar")
    return items_of(text)[0]


def require_choice(value: str, what: str, *choices: str) -> str:
    if value not in choices:
        raise InvalidArgumentError(f"{what} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return value
