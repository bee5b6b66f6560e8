"""Reads a column whose cells may be lists of any length. Each function raises one of `conversion.REFUSALS`."""

from itertools import chain
from typing import Any

import numpy as np

from tailrace.dtypes import STRING, Array, DType
from tailrace.feeds.casting import BadItemError, cast, check_text
from tailrace.feeds.reading import Items, Lists, as_rectangle, is_missing, read, splits_of
from tailrace.feeds.texts import Texts

_DEEPEST = 32


def has_arrow_interface(value: Any) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")


def arrow_cells(column: Any) -> Items | Lists | None:
    """None for a column that is not in Arrow's memory, or whose type its own library must convert."""
    if hasattr(type(column), "read_cells"):
        cells: Items | Lists = column.read_cells()
        return cells
    if hasattr(type(column), "isna"):  # pandas would convert any column
        if getattr(getattr(column, "dtype", None), "storage", None) != "pyarrow":
            return None
        column = getattr(column, "array", column).__arrow_array__()
    if not has_arrow_interface(column) or hasattr(type(column), "columns"):
        return None
    from tailrace.feeds.arrow import ArrowColumn, import_arrow

    imported = import_arrow(column)
    return imported.read_cells() if isinstance(imported, ArrowColumn) and imported.kind.is_readable else None


def read_cells(column: Any, depth: int = 0) -> Items | Lists:
    """Items have one axis."""
    if (cells := arrow_cells(column)) is not None:
        return cells
    if depth > _DEEPEST:
        raise ValueError("its lists are nested too deeply")
    rows = column if isinstance(column, list | tuple) else _object_rows(column)
    if rows is None or not any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, rows))):
        return _as_lists(read(column))
    missing = np.fromiter(map(is_missing, rows), bool, len(rows))
    lists = [() if absent else row for row, absent in zip(rows, missing.tolist())]
    for number, row in enumerate(lists):
        if not isinstance(row, list | tuple) and not (isinstance(row, np.ndarray) and row.ndim):
            raise BadItemError(f"{type(row).__name__} is not a list", number)
    splits = splits_of(np.fromiter(map(len, lists), np.int64, len(lists)))
    try:
        return Lists(read_cells(_flattened(lists), depth + 1), splits, missing if missing.any() else None)
    except BadItemError as error:
        raise error.in_lists(splits) from None


def _object_rows(column: Any) -> list[Any] | None:
    """Of a column that may hold lists."""
    if hasattr(type(column), "to_pylist"):
        return list(column.to_pylist())
    if hasattr(type(column), "drop_nulls"):
        return list(column.to_list())
    return column.tolist() if getattr(column, "dtype", None) == STRING and column.ndim else None


def _flattened(lists: list[Any]) -> Any:
    full = [row for row in lists if len(row)]
    if set(map(type, full)) == {np.ndarray} and len({(row.dtype, row.shape[1:]) for row in full}) == 1:
        return np.concatenate(full)
    return list(chain.from_iterable(full))


def _as_lists(items: Items) -> Items | Lists:
    array, missing = items
    if array.ndim == 0:
        raise TypeError("one value is not a column")
    if array.ndim == 1:
        return items
    shape = (array.shape[0] * array.shape[1], *array.shape[2:])
    inner = Items(array.reshape(shape), None if missing is None else missing.reshape(shape))
    return Lists(_as_lists(inner), np.arange(len(array) + 1) * array.shape[1])


def cast_cells(cells: Items | Lists, dtype: DType | None) -> Any:
    """An array, or Texts."""
    items = as_rectangle(cells)
    if isinstance(items.array, Texts) and dtype is not None and dtype != STRING:
        items = items._replace(array=np.asarray(items.array))
    array = cast(items, STRING if isinstance(items.array, Texts) else dtype, integers_round=True)
    if isinstance(array, np.ndarray) and array.dtype == STRING:
        check_text(array)
    return array


def ragged_parts(cells: Items | Lists, ragged_rank: int, dtype: DType | None) -> tuple[Any, list[Array]]:
    """The flat values, and the row splits from the outermost in."""
    if ragged_rank == 0:
        return cast_cells(cells, dtype), []
    if cells.missing is not None and cells.missing.any():
        raise BadItemError("a list is missing", int(cells.missing.argmax()))
    if isinstance(cells, Items):
        if cells.count_rows():
            raise BadItemError("a single value is not a list", 0)
        cells = Lists(cells, np.zeros(1, np.int64))
    try:
        values, splits = ragged_parts(cells.items, ragged_rank - 1, dtype)
    except BadItemError as error:
        raise error.in_lists(cells.splits) from None
    return values, [cells.splits, *splits]
