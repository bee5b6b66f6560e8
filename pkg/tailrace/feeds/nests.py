"""Nests: lists, tuples, named tuples and dicts, around specs and Python values.

A nest says what a traced function takes or gives. Its tensors are in TensorFlow's order, which sorts a dict's keys.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tailrace.dtypes import STRING, Array, DType, TensorSpec
from tailrace.feeds.casting import check_text, is_float
from tailrace.feeds.composites import Ragged, RaggedSpec, Sparse, SparseSpec, fits_shape
from tailrace.feeds.conversion import REFUSALS, as_array

_LONGEST_SHOWN = 8  # items of a caller's list
_DEEPEST_SHOWN = 12


class Unsupported(NamedTuple):
    """Stands for what has no form here, such as a dataset or a float8 tensor."""

    what: str

    def __str__(self) -> str:
        return f"<{self.what}>"


SPECS = (TensorSpec, RaggedSpec, SparseSpec, Unsupported)
Path = tuple[str | int, ...]


class Fit(IntEnum):
    """How far a value may be converted to become a tensor."""

    EXACT = 0
    PYTHON = 1  # numbers, strings and lists of them
    CAST = 2  # also arrays of another dtype


def leaves(nest: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(nest, dict):
        for key in sorted(nest):
            yield from leaves(nest[key], (*path, key))
    elif isinstance(nest, list | tuple) and not isinstance(nest, SPECS):
        for key, item in zip(getattr(nest, "_fields", range(len(nest))), nest):
            yield from leaves(item, (*path, key))
    else:
        yield path, nest


def rebuild(nest: Any, arrays: Iterator[Array]) -> Any:
    """The nest, with arrays in place of its specs."""
    kind = type(nest)
    if kind is TensorSpec:
        return next(arrays)
    if kind is dict:
        return {key: rebuild(nest[key], arrays) for key in sorted(nest)}
    if kind is RaggedSpec or kind is SparseSpec:
        return nest.join(arrays)
    if isinstance(nest, list | tuple):
        items = [rebuild(item, arrays) for item in nest]
        return kind(*items) if hasattr(nest, "_fields") else kind(items)
    return nest


def gather(nest: Any, value: Any, fit: Fit, arrays: list[Array]) -> bool:
    """Whether the value fits the nest. Its tensors are added to `arrays`."""
    kind = type(nest)
    if kind is TensorSpec:
        is_ready = type(value) is np.ndarray and value.dtype == nest.dtype
        array = value if is_ready else _as_tensor(value, nest.dtype, fit)
        if array is None:
            return False
        arrays.append(array)
        return fits_shape(array.shape, nest.shape)
    if kind is RaggedSpec or kind is SparseSpec:
        return _gather_composite(nest, value, fit, arrays)
    if kind is Unsupported:
        return False
    if kind is dict:
        if not isinstance(value, Mapping) or value.keys() != nest.keys():
            return False
        return not nest or all(gather(nest[key], value[key], fit, arrays) for key in sorted(nest))
    if isinstance(nest, list | tuple):
        is_alike = isinstance(value, kind) or getattr(value, "_fields", 0) == getattr(nest, "_fields", 1)
        if not is_alike or len(value) != len(nest):
            return False
        return all(gather(inner, item, fit, arrays) for inner, item in zip(nest, value))
    if kind is np.ndarray:
        return bool(np.array_equal(nest, value))
    return (value is None or isinstance(value, int | float | str)) and bool(value == nest)


def _gather_composite(spec: RaggedSpec | SparseSpec, value: Any, fit: Fit, arrays: list[Array]) -> bool:
    if isinstance(value, Ragged | Sparse):
        values = value.values
        while isinstance(values, Ragged):
            values = values.values
        if _as_tensor(values, spec.dtype, fit) is None:
            return False
    elif fit is Fit.EXACT or not isinstance(value, list | tuple) or isinstance(spec, SparseSpec):
        return False
    try:
        arrays += spec.split(value)
    except REFUSALS:
        return False
    return True


def _as_tensor(value: Any, dtype: DType, fit: Fit) -> Array | None:
    if value is None or isinstance(value, Ragged | Sparse | Mapping):
        return None
    is_array = hasattr(value, "__array__")
    if fit is Fit.EXACT and not is_array:
        return None
    try:
        array = as_array(value)
        if array.dtype != dtype:
            if is_array and fit is not Fit.CAST:
                return None
            if array.size and not _converts(array.dtype, dtype):
                return None
            array = as_array(value, dtype)
        if dtype == STRING:
            check_text(array)
    except REFUSALS:
        return None
    return array


def _converts(source: DType, target: DType) -> bool:
    """As in TensorFlow, 1 may be a float, but 1.0 is no integer."""
    if is_float(source):
        return is_float(target)
    return (source.kind == "b") == (target.kind == "b")


def describe(nest: Any, depth: int = 0) -> str:
    """Also of a caller's values, whose arrays are shown as their specs."""
    if isinstance(nest, SPECS):
        return str(nest)
    if isinstance(nest, np.ndarray | np.generic):
        return str(TensorSpec(nest.dtype, nest.shape))
    if depth > _DEEPEST_SHOWN:
        return "..."
    if isinstance(nest, dict):
        return "{" + ", ".join(f"{key!r}: {describe(item, depth + 1)}" for key, item in nest.items()) + "}"
    if isinstance(nest, tuple) and hasattr(nest, "_fields"):
        fields = ", ".join(f"{key}={describe(item, depth + 1)}" for key, item in zip(nest._fields, nest))
        return f"{type(nest).__name__}({fields})"
    if isinstance(nest, list | tuple):
        shown = nest if nest and isinstance(nest[0], SPECS) else nest[:_LONGEST_SHOWN]
        items = ", ".join(describe(item, depth + 1) for item in shown) + ", ..." * (len(shown) < len(nest))
        return f"[{items}]" if isinstance(nest, list) else f"({items})"
    return f"{nest!r:.80}"
