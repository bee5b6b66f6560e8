"""Feeds from the columns of a pandas DataFrame or an Arrow table. Neither library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace.dtypes import Array, TensorSpec
from tailrace.errors import InvalidArgumentError, unknown_name


def column_names(table: Any) -> list[Any] | None:
    """None for what is no table."""
    names = getattr(table, "column_names", None)
    names = getattr(table, "columns", None) if names is None else names
    return None if names is None else list(names)


def _column(table: Any, name: Any, spec: TensorSpec) -> Array:
    column = table[name]
    if getattr(column, "null_count", 0) and spec.dtype.kind != "f":
        raise InvalidArgumentError(f"the column {name!r} has missing values")
    values = np.asarray(column)
    if values.dtype.hasobject and len(values) and isinstance(values[0], list | tuple | np.ndarray):
        if len({np.shape(row) for row in values}) > 1:
            raise InvalidArgumentError(f"the lists in the column {name!r} differ in length")
        values = np.stack([np.asarray(row, object if spec.dtype.hasobject else None) for row in values])
    # A table has no reason to keep NumPy's widths, so its integers may round as Python's do.
    values = values.astype(np.float64) if values.dtype.kind in "iu" and spec.dtype.kind == "f" else values
    return values[:, None] if values.ndim == 1 and len(spec.shape or ()) == 2 else values


def feeds_of(table: Any, names: list[Any], inputs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    """Each input takes the column of its name. A sole input without one takes them all, as a matrix."""
    if len(inputs) == 1 and not any(key in names for key in inputs) and names:
        ((key, spec),) = inputs.items()
        columns = [_column(table, name, spec) for name in names]
        return {key: columns[0] if len(columns) == 1 else np.column_stack(columns)}
    for key in inputs:
        if key not in names:
            raise unknown_name("the table", "column", key, map(str, names))
    return {key: _column(table, key, spec) for key, spec in inputs.items()}
