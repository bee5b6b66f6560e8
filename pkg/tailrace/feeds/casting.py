"""Gives items a dtype. A float may round, and a missing one becomes NaN. Any other change is refused."""

from numbers import Number
from typing import Any, NoReturn

import numpy as np

from tailrace.dtypes import STRING, Array, DType, dtype_name
from tailrace.feeds.reading import Items


class BadItemError(ValueError):
    """Its message names the row between `before` and `after`."""

    def __init__(self, before: str, row: int | None, after: str = "") -> None:
        super().__init__(before + ("" if row is None else f" in row {row}") + after)
        self.before, self.row, self.after = before, row, after

    def in_lists(self, splits: Array) -> "BadItemError":
        """With the row of the list that holds the item."""
        row = None if self.row is None else int(np.searchsorted(splits, self.row, "right")) - 1
        return BadItemError(self.before, row, self.after)


def cast(items: Items, dtype: DType | None, integers_round: bool) -> Array:
    """Without a `dtype`, the items keep their own. Raises ValueError or TypeError."""
    array, missing = items
    if dtype is None:
        dtype = _own_dtype(array)
    if not is_float(dtype):
        _refuse_missing(items, dtype)
    if dtype == STRING:
        return array if array.dtype == STRING else _no_text(array)
    result = _cast_objects(array, dtype) if array.dtype.hasobject else _cast_numbers(array, dtype, integers_round)
    if missing is not None:
        result[missing] = np.nan  # an array with missing items is never the caller's own
    return result


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fc" or dtype.type.__name__ == "bfloat16"


def check_text(array: Array) -> None:
    """Refuses an array of objects that are not all text."""
    for kind in set(map(type, array.flat)):
        if not issubclass(kind, str | bytes):
            raise TypeError(f"items of the type {kind.__name__} are not text")


def _no_text(array: Array) -> Array:
    if array.size:
        raise TypeError(f"items of the type {array.dtype.name} are not text")
    return array.astype(STRING)


def _own_dtype(array: Array) -> DType:
    if not array.dtype.hasobject or array.size == 0:
        return array.dtype
    types = set(map(type, array.flat))
    if types <= {int, bool}:
        return np.dtype(np.int64 if array.max() < 2**63 else np.uint64)
    if types <= {int, bool, float}:
        return np.dtype(np.float64)
    return array.dtype


def _refuse_missing(items: Items, dtype: DType) -> None:
    """NaN counts as missing, since that is how pandas and NumPy write a gap among numbers."""
    array, missing = items
    if array.dtype.kind == "f":
        missing = np.isnan(array) if missing is None else missing | np.isnan(array)
    if missing is not None and missing.any():
        raise BadItemError("a value is missing", _first_row(missing), f", and {dtype_name(dtype)} has no NaN")


def _first_row(marked: Array) -> int | None:
    return int(np.unravel_index(marked.argmax(), marked.shape)[0]) if marked.ndim else None


def _refuse_changed(array: Array, kept: Any, dtype: DType) -> NoReturn:
    changed = ~np.asarray(kept)
    raise BadItemError(f"{dtype_name(dtype)} cannot hold {array[changed].flat[0]}", _first_row(changed))


def _cast_objects(array: Array, dtype: DType) -> Array:
    """For Python's numbers, such as large integers and decimals, which Python compares exactly."""
    for kind in set(map(type, array.flat)):
        if issubclass(kind, str | bytes):
            raise TypeError("strings are not numbers")
        if not issubclass(kind, Number):
            raise TypeError(f"items of the type {kind.__name__} are not numbers")
    if is_float(dtype):
        wide = array.astype(np.complex128 if dtype.kind == "c" else np.float64)
        kept = ~np.isinf(wide) | (wide.astype(object) == array)
        if not kept.all():
            _refuse_changed(array, kept, dtype)
        return _cast_numbers(wide, dtype, integers_round=True)
    _refuse_missing(Items(array, np.asarray(array != array)), dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    in_range = (array >= low) & (array <= high)
    result = np.where(in_range, array, 0).astype(dtype)
    kept = result.astype(object) == array
    if not np.all(kept):
        _refuse_changed(array, kept, dtype)
    return result


def _cast_numbers(array: Array, dtype: DType, integers_round: bool) -> Array:
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise TypeError("its items are not numbers of a fixed size")
    # NumPy also calls it safe to turn int64 into float64, or into the two halves of a complex128.
    if np.can_cast(array.dtype, dtype) and array.dtype.itemsize < dtype.itemsize and dtype.kind != "c":
        return array.astype(dtype)
    may_round = is_float(dtype) and (integers_round or is_float(array.dtype))
    with np.errstate(all="ignore"):
        source = array if dtype.kind == "c" else array.real
        result = source.astype(dtype)
        if may_round:
            kept = np.isfinite(result) == np.isfinite(array)
            if array.dtype.kind == "c" and dtype.kind != "c":
                kept &= array.imag == 0
        else:
            kept = (result == array) & (result.real.astype(source.dtype) == source)
    if not kept.all():
        _refuse_changed(array, kept, dtype)
    return result
