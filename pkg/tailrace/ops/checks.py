"""Checks of an input that NumPy would accept and TensorFlow refuses. Each returns the input; `what` names it."""

from tailrace.dtypes import Array, dtype_name
from tailrace.errors import InvalidArgumentError


def _is_float(x: Array) -> bool:
    return x.dtype.kind == "f" or dtype_name(x.dtype) == "bfloat16"


def require_rank(x: Array, rank: int, what: str) -> Array:
    if x.ndim != rank:
        raise InvalidArgumentError(f"{what} must have rank {rank}, not {x.ndim}")
    return x


def require_float(x: Array, what: str) -> Array:
    if not _is_float(x):
        raise InvalidArgumentError(f"{what} must be floating-point, not {dtype_name(x.dtype)}")
    return x


def require_real(x: Array, what: str) -> Array:
    if x.dtype.kind not in "iu" and not _is_float(x):
        raise InvalidArgumentError(f"{what} must be real numbers, not {dtype_name(x.dtype)}")
    return x
