"""Turns what a caller passes into an array of the dtype and shape that the graph states."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from tailrace._core.runtime.lists import plain_array
from tailrace.dtypes import STRING, Array, DType, TensorSpec
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.feeds.casting import cast, check_text, is_float
from tailrace.feeds.reading import read
from tailrace.feeds.texts import Texts

# What this package, NumPy and the libraries of tables raise for a value that they cannot convert.
REFUSALS = (ValueError, TypeError, ArithmeticError, LookupError, BufferError, RuntimeError)


class Converter:
    """`what` names the tensor in messages. Without a `spec`, any array will do."""

    def __init__(self, what: str, spec: TensorSpec | None) -> None:
        self.what, self.spec = what, spec

    def __call__(self, value: Any) -> Array:
        dtype, shape = self.spec or (None, None)
        if value is None and shape != ():
            self._refuse(value, "there is no value")  # more likely a forgotten result than a missing number
        try:
            array: Array = as_feed(value, dtype)
        except MemoryError:
            raise LimitError(f"there is not enough memory to convert {self.what}") from None
        except RecursionError:
            raise LimitError(f"{self.what}, or the calls that lead to it, are nested too deeply") from None
        except REFUSALS as error:
            self._refuse(value, str(error))
        if shape is not None and not (
            len(shape) == array.ndim and all(want in (None, got) for want, got in zip(shape, array.shape))
        ):
            self._refuse(value if isinstance(value, np.ndarray) else array, "the shapes differ")
        return array

    def refuse(self, value: Any, cause: str) -> NoReturn:
        """For an array that the runtime would not take. Only now is an array of objects searched for the reason."""
        if isinstance(value, np.ndarray) and value.dtype == STRING:
            try:
                cast(read(value), STRING, integers_round=False)
            except REFUSALS as error:
                cause = str(error)
        self._refuse(value, cause)

    def _refuse(self, value: Any, cause: str) -> NoReturn:
        given = type(value).__name__
        if isinstance(value, np.ndarray):
            given = str(TensorSpec(value.dtype, value.shape))
            if value.dtype == STRING:
                given = "object" + given.removeprefix("string")
        raise InvalidArgumentError(f"{self.what} must be {self.spec or 'a tensor'}, but is {given}: {cause}") from None


def as_feed(value: Any, dtype: DType | None) -> Any:
    """As `as_array`, but strings that are in Arrow's memory stay there, as Texts."""
    texts = _as_texts(value, dtype)
    return as_array(value, dtype) if texts is None else texts


def _as_texts(value: Any, dtype: DType | None) -> Any:
    if dtype is None or dtype != STRING or isinstance(value, np.ndarray | list | tuple | str | bytes):
        return None
    if type(value) is Texts:
        return value
    from tailrace.feeds.cells import arrow_cells, cast_cells

    cells = arrow_cells(value)
    return None if cells is None else cast_cells(cells, dtype)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """Raises one of `REFUSALS` for a value that the dtype cannot hold."""
    if type(value) is np.ndarray and _fits(value, dtype):
        return value
    if type(value) is list and dtype is not None and (array := plain_array(value, dtype)) is not None:
        return array
    if hasattr(type(value), "columns") and (names := column_names(value)):
        return as_matrix(value, names, dtype)
    if dtype is not None and dtype.names:
        return _as_handle(value, dtype)
    # Whoever made an array of integers chose their width. In a list or a table, they round as Python's do.
    return cast(read(value), dtype, integers_round=not isinstance(value, np.ndarray))


def _fits(array: Array, dtype: DType | None) -> bool:
    return array.dtype.kind not in "SUT" if dtype is None else array.dtype == dtype


def _as_handle(value: Any, dtype: DType) -> Array:
    array = np.asarray(value)
    if array.dtype != dtype and array.dtype.kind != "O":  # lists and tensor arrays are objects
        raise TypeError("it is no handle")
    return array


def column_names(table: Any) -> list[Any] | None:
    """None for what is no table."""
    if getattr(table, "ndim", 2) != 2:
        return None
    names = getattr(table, "column_names", None)
    if not isinstance(names, list | tuple):  # pandas would give a column of that name
        names = getattr(table, "columns", None)
    return None if names is None else list(names)


def refuse_repeats(names: Iterable[Any]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns have the name {name!r}")


def as_column(table: Any, name: Any, dtype: DType | None) -> Any:
    """An array, or Texts."""
    try:
        column = table[name]
        if (texts := _as_texts(column, dtype)) is not None:
            return texts
        array = cast(read(column), dtype, integers_round=True)
        if array.dtype == STRING:
            check_text(array)
    except REFUSALS as error:
        raise ValueError(f"in the column {name!r}, {error}") from None
    return array


def as_matrix(table: Any, names: list[Any], dtype: DType | None) -> Array:
    """All columns, side by side. Each is cast alone, so that none passes through the dtype of another."""
    refuse_repeats(names)
    if dtype is not None and is_float(dtype) and _has_only_floats(table):
        return as_array(np.asarray(table), dtype)
    columns = [np.asarray(as_column(table, name, dtype)) for name in names]
    if len({column.dtype for column in columns}) > 1:
        return cast(read(np.column_stack([column.astype(object) for column in columns])), None, integers_round=True)
    return np.column_stack(columns)


def _has_only_floats(table: Any) -> bool:
    """pandas has such a table as a matrix already, and takes long to hand out each column of a wide one."""
    dtypes = list(getattr(table, "dtypes", [None]))
    return all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes)
