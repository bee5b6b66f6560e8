"""Reads a caller's value into NumPy with no item changed, and marks the items that are missing.

`np.asarray` alone would not do: it drops masks, reads a null of an Arrow dictionary as some entry, and rounds integers
that stand beside a float or a null. So missing items are taken out first, and the rest are read as they are.
pandas, Arrow and Polars are known by their methods, and never imported.
"""

import math
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from tailrace.dtypes import Array

_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_INTEGERS = (int, np.integer)
_LARGEST_EXACT = 2**53  # float64 holds every integer below it


class Items(NamedTuple):
    """`array` holds objects for text, and for numbers that no dtype holds exactly. It has 0 where one is missing."""

    array: Any  # or Texts
    missing: Array | None = None

    def count_rows(self) -> int:
        return len(self.array)

    def with_rows_as(self, shape: Sequence[int]) -> "Items":
        """With the first axis split into `shape`."""
        whole = (*shape, *self.array.shape[1:])
        return Items(self.array.reshape(whole), None if self.missing is None else self.missing.reshape(whole))


class Lists(NamedTuple):
    """List i is `items[splits[i]:splits[i + 1]]`. A missing one is empty."""

    items: "Items | Lists"
    splits: Array
    missing: Array | None = None

    def count_rows(self) -> int:
        return len(self.splits) - 1


def splits_of(lengths: Array) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=splits[1:])
    return splits


def as_rectangle(cells: Items | Lists) -> Items:
    if isinstance(cells, Items):
        return cells
    lengths = np.diff(cells.splits) if cells.missing is None else np.diff(cells.splits)[~cells.missing]
    if (lengths != lengths[:1]).any():
        raise ValueError("its lists differ in length")
    items = as_rectangle(cells.items).with_rows_as((len(lengths), int(lengths.max(initial=0))))
    if cells.missing is None or not cells.missing.any():
        return items
    return _spread(items._replace(array=np.asarray(items.array)), cells.missing)


def read(value: Any) -> Items:
    """Raises ValueError or TypeError for what is no tensor."""
    kind = type(value)
    if kind is np.ndarray:
        return _read_array(value)
    if isinstance(value, list | tuple):
        return _read_lists(value)
    if isinstance(value, str | bytes):
        return Items(_objects([value]).reshape(()))
    if isinstance(value, np.generic | int | float):
        return _read_array(np.asarray(value))
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        absent = np.ma.getmaskarray(value).ravel()
        present = np.asarray(value).ravel()[~absent]
        return _spread(_read_array(present), absent).with_rows_as(value.shape)
    if hasattr(kind, "to_pylist") and hasattr(kind, "null_count"):
        return _read_arrow(value)
    if hasattr(kind, "isna") and hasattr(kind, "dtype") and not isinstance(value.dtype, np.dtype):
        return _read_pandas(value)
    if hasattr(kind, "drop_nulls") and hasattr(kind, "is_null"):
        return _read_polars(value)
    if hasattr(kind, "read_cells"):
        items = as_rectangle(value.read_cells())
        return items._replace(array=np.asarray(items.array))
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return _read_array(np.from_dlpack(value))
    return _read_array(np.asarray(value))


def is_missing(item: Any) -> bool:
    if isinstance(item, float | np.floating):
        return math.isnan(item)
    return type(item).__name__ in _MISSING_TYPES


def _read_array(array: Array) -> Items:
    if array.dtype.kind in "mM":
        raise TypeError("dates and durations are neither numbers nor text")
    if array.dtype.kind in "SU":
        return Items(array.astype(object))
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        return _read_items(items, set(map(type, items))).with_rows_as(array.shape) if items else Items(array)
    return Items(array)


def _read_lists(items: Sequence[Any]) -> Items:
    """Flattens one level at a time, which costs far less than a call for each list."""
    shape = [len(items)]
    types = set(map(type, items))
    outer = set()
    while items and types <= {list, tuple}:
        if id(items[0]) in outer:
            raise ValueError("a list holds itself")
        outer.add(id(items[0]))
        if len(set(map(len, items))) > 1:
            raise ValueError("its lists differ in length")
        shape.append(len(items[0]))
        items = list(chain.from_iterable(items))
        types = set(map(type, items))
    return _read_items(items, types).with_rows_as(shape)


def _read_items(items: Sequence[Any], types: set[type]) -> Items:
    """One row for each item. `types` are those of the items."""
    if all(map(_is_plain_number, types)):
        return Items(_numbers(items, types))
    if all(issubclass(kind, str | bytes) for kind in types):
        return Items(_objects(items))
    if types == {np.ndarray} and len({(item.dtype, item.shape) for item in items}) == 1:
        return _read_array(np.array(items))
    absent = np.fromiter(map(is_missing, items), bool, len(items))
    if absent.any():
        present = list(compress(items, ~absent))
        return _spread(_read_items(present, set(map(type, present))), absent)
    if any(map(_is_array_like, types)):
        return _stack([read(item) for item in items])
    return Items(_objects(items))


def _is_plain_number(kind: type) -> bool:
    if issubclass(kind, np.generic):
        return np.dtype(kind).kind in "biufc" or kind.__name__ == "bfloat16"
    return issubclass(kind, int | float | complex)


def _is_array_like(kind: type) -> bool:
    if issubclass(kind, str | bytes | np.void):
        return False
    return issubclass(kind, Sequence) or hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def _numbers(items: Sequence[Any], types: set[type]) -> Array:
    if types == {float}:
        return np.fromiter(items, np.float64, len(items))
    array = np.array(items)
    may_have_rounded = array.dtype.kind in "fc" and any(issubclass(kind, _INTEGERS) for kind in types)
    if array.dtype.kind == "O" or (may_have_rounded and (abs(array) >= np.array([_LARGEST_EXACT], float)).any()):
        return _objects([item.item() if isinstance(item, np.generic) else item for item in items])
    return array


def _stack(rows: list[Items]) -> Items:
    arrays = [row.array for row in rows]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError("its lists differ in length")
    if len({array.dtype.kind for array in arrays}) > 1:
        arrays = [array.astype(object) for array in arrays]
    stacked = np.stack(arrays)
    if all(row.missing is None for row in rows):
        return Items(stacked)
    complete = np.zeros(arrays[0].shape, bool)
    return Items(stacked, np.stack([complete if row.missing is None else row.missing for row in rows]))


def _spread(present: Items, absent: Array) -> Items:
    """Puts a row of missing items back in each place that is `absent`."""
    if not absent.any():
        return present
    shape = (len(absent), *present.array.shape[1:])
    array = np.zeros(shape, present.array.dtype)
    array[~absent] = present.array
    missing = np.ones(shape, bool)
    missing[~absent] = False if present.missing is None else present.missing
    return Items(array, missing)


def _read_arrow(column: Any) -> Items:
    kind = column.type
    if hasattr(kind, "index_type"):  # a dictionary, whose entries may be null too
        return _read_arrow(column.cast(kind.value_type))
    if hasattr(kind, "run_end_type") or "view" in str(kind):  # few of Arrow's functions take these
        return _read_lists(column.to_pylist())
    if column.null_count:
        return _spread(_read_arrow(column.drop_null()), np.asarray(column.is_null()))
    if not hasattr(kind, "value_field") or len(column) == 0:
        return _read_array(np.asarray(column))
    lists = column.combine_chunks() if hasattr(column, "chunks") else column
    lengths = np.asarray(lists.value_lengths())
    if (lengths != lengths[0]).any():
        raise ValueError("its lists differ in length")
    return _read_arrow(lists.flatten()).with_rows_as((len(lists), lengths[0]))


def _read_pandas(column: Any) -> Items:
    """A Series, an Index or an array whose dtype is not NumPy's."""
    array = getattr(column, "array", column)
    if hasattr(array.dtype, "pyarrow_dtype"):
        return _read_arrow(array.__arrow_array__())
    absent = np.asarray(array.isna())
    return _spread(_read_array(np.asarray(array[~absent])), absent)


def _read_polars(column: Any) -> Items:
    present = column.drop_nulls()
    kind = column.dtype
    while hasattr(kind, "inner"):
        kind = kind.inner
    # to_numpy turns nested integers into floats if one is null, and fails on those of 128 bits.
    is_exact = kind.is_float() or (kind == column.dtype and not kind.is_nested() and "128" not in str(kind))
    items = _read_array(present.to_numpy()) if is_exact else _read_lists(present.to_list())
    return _spread(items, column.is_null().to_numpy())
