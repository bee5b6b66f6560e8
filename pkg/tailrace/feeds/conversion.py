"""Turns what a caller passes into an array of the dtype and shape that the graph states."""

from typing import Any, NoReturn

import numpy as np

from tailrace.dtypes import STRING, Array, DType, TensorSpec, dtype_name
from tailrace.errors import InvalidArgumentError


class Converter:
    """`what` names the tensor in messages. Without a `spec`, any array will do."""

    def __init__(self, what: str, spec: TensorSpec | None) -> None:
        self.what, self.spec = what, spec

    def __call__(self, value: Any) -> Array:
        try:
            array = as_array(value, None if self.spec is None else self.spec.dtype)
        except (ValueError, TypeError, OverflowError, BufferError, RuntimeError) as error:
            self.refuse(value, str(error))
        shape = None if self.spec is None else self.spec.shape
        if shape is not None and not (
            len(shape) == array.ndim and all(want in (None, got) for want, got in zip(shape, array.shape))
        ):
            self.refuse(value if isinstance(value, np.ndarray) else array, "the shapes differ")
        return array

    def refuse(self, value: Any, cause: str) -> NoReturn:
        given = TensorSpec(value.dtype, value.shape) if isinstance(value, np.ndarray) else type(value).__name__
        raise InvalidArgumentError(f"{self.what} must be {self.spec or 'a tensor'}, but is {given}: {cause}") from None


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """Raises ValueError or TypeError for a value that the dtype cannot hold."""
    if dtype is not None and dtype == STRING:
        # NumPy's own string dtypes would drop trailing zero bytes.
        return np.asarray(value, dtype=object)
    is_dlpack = not hasattr(value, "__array__") and hasattr(value, "__dlpack__")
    array = np.from_dlpack(value) if is_dlpack else np.asarray(value)
    if array.dtype.kind in "SUT":
        if dtype is not None:
            raise TypeError("strings are not numbers")
        return np.asarray(value, dtype=object)
    is_handle = dtype is not None and dtype.names and array.dtype.kind == "O"  # of a list or a tensor array
    if dtype is None or array.dtype == dtype or is_handle:
        return array
    if array.dtype.kind == "O":
        array = np.asarray(array.tolist())
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise TypeError("its items are not numbers of a fixed size")
    return _cast(array, dtype, may_round=array.dtype.kind not in "iu" or not isinstance(value, np.ndarray))


def _cast(array: Array, dtype: DType, may_round: bool) -> Array:
    if np.can_cast(array.dtype, dtype) and array.dtype.itemsize < dtype.itemsize:
        return array.astype(dtype)
    with np.errstate(all="ignore"):
        source = array.real if dtype.kind != "c" else array
        cast = source.astype(dtype)
        if dtype.kind in "biu" or not may_round:
            kept = (cast == array) & (cast.real.astype(source.dtype) == source)
        else:
            kept = np.isfinite(cast) == np.isfinite(array)
            if array.dtype.kind == "c" and dtype.kind != "c":
                kept &= array.imag == 0
    if not kept.all():
        raise ValueError(f"{dtype_name(dtype)} cannot hold {array[~kept].flat[0]}")
    return cast
