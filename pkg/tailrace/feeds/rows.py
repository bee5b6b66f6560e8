"""Counts and cuts the rows of feeds, and joins those of results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.composites import Ragged, Sparse
from tailrace.feeds.features import Examples


def _count(value: Any) -> int | None:
    """None for a scalar, which every batch gets."""
    if isinstance(value, Examples):
        return value.rows
    if isinstance(value, Ragged):
        return len(value.row_splits) - 1
    if isinstance(value, Sparse):
        return int(value.dense_shape[0]) if len(value.dense_shape) else None
    return len(value) if value.ndim else None


def count_rows(feeds: Mapping[Any, Any]) -> int:
    counts = {key: count for key, value in feeds.items() if (count := _count(value)) is not None}
    if not counts:
        raise InvalidArgumentError("no input has rows to run in batches")
    if len(set(counts.values())) > 1:
        raise InvalidArgumentError(f"to run in batches, the inputs must have as many rows each, but have {counts}")
    return next(iter(counts.values()))


def in_row_order(value: Sparse) -> Sparse:
    """As `cut` needs it. Raises ValueError."""
    if not len(value.dense_shape):
        return value
    rows = value.indices[:, 0]
    if ((rows < 0) | (rows >= value.dense_shape[0])).any():
        raise ValueError("an index is outside its dense_shape")
    order = np.argsort(rows, kind="stable")
    return Sparse(value.indices[order], value.values[order], value.dense_shape)


def cut(value: Any, start: int, stop: int) -> Any:
    if _count(value) is None:
        return value
    if isinstance(value, Examples):
        return Examples(stop - start, [cut(each, start, stop) for each in value.values])
    if isinstance(value, Ragged):
        splits = value.row_splits[start : stop + 1]
        return Ragged(cut(value.values, splits[0], splits[-1]), splits - splits[0])
    if isinstance(value, Sparse):
        first, end = np.searchsorted(value.indices[:, 0], [start, stop])
        indices, shape = value.indices[first:end].copy(), value.dense_shape.copy()
        indices[:, 0] -= start
        shape[0] = stop - start
        return Sparse(indices, value.values[first:end], shape)
    return value[start:stop]


def check_rows(key: str, result: Array, count: int) -> None:
    if result.shape[:1] != (count,):
        raise InvalidArgumentError(
            f"the output {key!r} needs one row for each of {count} rows of input, but is {list(result.shape)}"
        )


class Joined:
    """The results of all rows, filled in a batch at a time. `targets` are the caller's own arrays."""

    def __init__(self, count: int, targets: Mapping[str, Array]) -> None:
        self.count, self._targets = count, targets
        self.results: dict[str, Array] = {}

    def add(self, start: int, stop: int, results: Mapping[str, Array]) -> None:
        for key, result in results.items():
            check_rows(key, result, stop - start)
            if key not in self.results:
                self.results[key] = self._whole(key, result)
            if result.shape[1:] != self.results[key].shape[1:]:
                shapes = f"{list(self.results[key].shape[1:])} and {list(result.shape[1:])}"
                raise InvalidArgumentError(f"the rows of the output {key!r} differ between batches: {shapes}")
        for key, result in results.items():
            self.results[key][start:stop] = result

    def _whole(self, key: str, first: Array) -> Array:
        shape, target = (self.count, *first.shape[1:]), self._targets.get(key)
        if target is None:
            return np.empty(shape, first.dtype)
        if not isinstance(target, np.ndarray) or (target.dtype, target.shape) != (first.dtype, shape):
            raise InvalidArgumentError(f"out[{key!r}] must be an array of {first.dtype} and the shape {list(shape)}")
        if not target.flags.writeable:
            raise InvalidArgumentError(f"out[{key!r}] is read-only")
        return target
