"""What the NumPy functions of numeric ops share. A kind is NumPy's letter for a dtype; bfloat16 counts as "f"."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.dtypes import Array, dtype_name
from tailrace.errors import InvalidArgumentError

FLOAT, INTEGER, INEXACT, REAL, SIGNED, NUMBER = "f", "iu", "fc", "fiu", "fic", "fiuc"


def kind_of(x: Array) -> str:
    return "f" if x.dtype.kind == "V" and x.dtype.name == "bfloat16" else x.dtype.kind


def widened(x: Array, kinds: str) -> Array:
    """Refuse a dtype of another kind, and give 16-bit floats as float32, in which TensorFlow computes with them."""
    if kind_of(x) not in kinds:
        raise InvalidArgumentError(f"the op is not defined for {dtype_name(x.dtype)}")
    return x.astype(np.float32) if kind_of(x) == "f" and x.itemsize == 2 else x


def compute(function: Callable[..., Any], kinds: str, *operands: Array, dtype: Any = None) -> Array:
    """Apply a function to operands of one dtype. The result has that dtype too, unless another is given."""
    first = operands[0].dtype
    for other in operands[1:]:
        if other.dtype != first:
            raise InvalidArgumentError(f"the dtypes {dtype_name(first)} and {dtype_name(other.dtype)} differ")
    result = function(*(widened(operand, kinds) for operand in operands))
    return np.asarray(result, dtype=object if first.kind == "O" else None).astype(dtype or first, copy=False)


def require_rank(x: Array, rank: int, what: str) -> Array:
    if x.ndim != rank:
        raise InvalidArgumentError(f"{what} must have rank {rank}, not {x.ndim}")
    return x


def require_float(x: Array, what: str) -> Array:
    if kind_of(x) != FLOAT:
        raise InvalidArgumentError(f"{what} must be floating-point, not {dtype_name(x.dtype)}")
    return x


def require_real(x: Array, what: str) -> Array:
    if kind_of(x) not in REAL:
        raise InvalidArgumentError(f"{what} must be real numbers, not {dtype_name(x.dtype)}")
    return x


def scalar_integer(value: Array, what: str) -> int:
    if value.ndim or value.dtype.kind not in INTEGER:
        raise InvalidArgumentError(f"{what} must be an integer scalar")
    return int(value)


def axis_index(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"the axis {axis} is out of range for {rank} dimensions")
    return axis % rank
