"""Feeds from the columns of a table: one of pandas, Arrow or Polars."""

from collections.abc import Mapping
from typing import Any

from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError, LimitError, unknown_name
from tailrace.feeds.composites import RaggedSpec, SparseSpec
from tailrace.feeds.conversion import REFUSALS, as_column, as_matrix, column_names, refuse_repeats

__all__ = ["column_names", "feeds_of"]

Spec = TensorSpec | RaggedSpec | SparseSpec


def feeds_of(table: Any, names: list[Any], inputs: Mapping[str, Spec], may_take_all: bool = True) -> dict[str, Any]:
    """Each input takes the column of its name. A sole input without one takes them all, as a matrix."""
    feeds = {}
    for key, spec in inputs.items():
        taken = [name for name in names if isinstance(name, str) and name == key]
        if not taken and len(inputs) == 1 and may_take_all and (isinstance(spec, TensorSpec) or len(names) == 1):
            taken = names
        if not taken:
            raise unknown_name("the table", "column", key, map(str, names))
        try:
            feeds[key] = _feed(table, taken, spec)
        except MemoryError:
            raise LimitError(f"there is not enough memory to convert the input {key!r}") from None
        except REFUSALS as error:
            raise InvalidArgumentError(f"the table cannot feed the input {key!r}, which is {spec}: {error}") from None
    return feeds


def _feed(table: Any, names: list[Any], spec: Spec) -> Any:
    refuse_repeats(names)
    if not isinstance(spec, TensorSpec):
        return spec.join(iter(spec.split(table[names[0]])))
    if len(names) > 1:
        return as_matrix(table, names, spec.dtype)
    column = as_column(table, names[0], spec.dtype)
    if column.ndim > 1 or not spec.shape:
        return column
    if len(column) == 0:  # no row shows how long the lists are
        return column.reshape(0, *(1 if size is None else size for size in spec.shape[1:]))
    return column[:, None] if len(spec.shape) == 2 else column
