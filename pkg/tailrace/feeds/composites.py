"""Ragged and sparse values, each of which a graph takes and gives as several arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace.dtypes import Array, DType, PartialShape, TensorSpec
from tailrace.feeds.conversion import as_array, as_feed

_INT64 = np.dtype(np.int64)


class Ragged(NamedTuple):
    """Rows of different lengths. Row i is `values[row_splits[i]:row_splits[i + 1]]`, and `values` may be a Ragged."""

    values: Any
    row_splits: Any


class Sparse(NamedTuple):
    """A tensor of the shape `dense_shape`, which has `values[i]` at `indices[i]` and is empty elsewhere."""

    indices: Any
    values: Any
    dense_shape: Any


def fits_shape(shape: Sequence[int | None], wanted: PartialShape) -> bool:
    if wanted is None:
        return True
    if len(shape) != len(wanted):
        return False
    for got, want in zip(shape, wanted):  # noqa: SIM110, since a generator would double the time
        if want is not None and got != want:
            return False
    return True


def ragged_from_rows(rows: Any, ragged_rank: int, dtype: DType | None = None) -> Ragged:
    """From lists of lists or a column of them, with `ragged_rank` levels below the first. Raises one of `REFUSALS`."""
    from tailrace.feeds.cells import ragged_parts, read_cells

    values, levels = ragged_parts(read_cells(rows), ragged_rank, dtype)
    for splits in reversed(levels[1:]):
        values = Ragged(values, splits)
    return Ragged(values, levels[0])


def sparse_from_ragged(lists: Ragged) -> Sparse:
    """Each list starts at index 0, and the longest gives the size."""
    if isinstance(lists.values, Ragged):
        inner = sparse_from_ragged(lists.values)
        outer = sparse_from_ragged(Ragged(np.zeros(inner.dense_shape[0]), lists.row_splits))
        indices = np.column_stack([outer.indices[inner.indices[:, 0]], inner.indices[:, 1:]])
        return Sparse(indices, inner.values, np.concatenate([outer.dense_shape, inner.dense_shape[1:]]))
    lengths = np.diff(lists.row_splits)
    rows = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
    indices = np.column_stack([rows, np.arange(len(rows)) - lists.row_splits[rows]])
    return Sparse(indices, lists.values, np.array([len(lengths), lengths.max(initial=0)], np.int64))


class RaggedSpec(NamedTuple):
    dtype: DType
    shape: PartialShape
    ragged_rank: int
    splits_dtype: DType = _INT64

    def components(self) -> list[TensorSpec]:
        """The flat values, and then the row splits from the outermost in."""
        values = TensorSpec(self.dtype, None if self.shape is None else (None, *self.shape[self.ragged_rank + 1 :]))
        return [values, *[TensorSpec(self.splits_dtype, (None,))] * self.ragged_rank]

    def split(self, value: Any) -> list[Array]:
        """The components of a Ragged, or of lists of lists. Raises one of `conversion.REFUSALS`."""
        is_rows = not isinstance(value, Ragged)
        if is_rows:
            value = ragged_from_rows(value, self.ragged_rank, self.dtype)
        splits = []
        while isinstance(value, Ragged):
            splits.append(as_array(value.row_splits, self.splits_dtype))
            value = value.values
        if len(splits) != self.ragged_rank:
            raise ValueError(f"it has {len(splits)} ragged dimensions, not {self.ragged_rank}")
        values = as_feed(value, self.dtype)
        if is_rows and not len(values) and self.shape is not None:  # an empty list does not tell its items' shape
            values = values.reshape(0, *(size or 0 for size in self.shape[self.ragged_rank + 1 :]))
        if values.ndim == 0:
            raise ValueError("its values are a scalar")
        count = len(values)
        sizes: list[int | None] = list(values.shape[1:])
        for level in reversed(splits):
            sizes.insert(0, _row_length(level, count))
            count = len(level) - 1
        if self.shape is not None and not values.size:  # rows that do not exist have any length
            lengths = zip(splits, self.shape[1:], sizes)
            sizes[: len(splits)] = [want if len(level) == 1 else got for level, want, got in lengths]
        if not fits_shape([count, *sizes], self.shape):
            raise ValueError("the shapes differ")
        return [values, *splits]

    def join(self, arrays: Iterator[Array]) -> Any:
        value: Any = next(arrays)
        for splits in reversed([next(arrays) for _ in range(self.ragged_rank)]):
            value = Ragged(value, splits)
        return value

    def __str__(self) -> str:
        return f"ragged {TensorSpec(self.dtype, self.shape)}"


def _row_length(splits: Array, count: int) -> int | None:
    """None if the rows differ. Refuses splits that do not divide `count` items."""
    if splits.ndim != 1 or not len(splits) or splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise ValueError(f"its row_splits must be a vector that rises from 0 to {count}")
    lengths = np.diff(splits)
    return int(lengths[0]) if len(lengths) and (lengths == lengths[0]).all() else None


class SparseSpec(NamedTuple):
    dtype: DType
    shape: PartialShape

    def components(self) -> list[TensorSpec]:
        rank = None if self.shape is None else len(self.shape)
        return [TensorSpec(_INT64, (None, rank)), TensorSpec(self.dtype, (None,)), TensorSpec(_INT64, (rank,))]

    def split(self, value: Any) -> list[Array]:
        """The components of a Sparse, or of lists of lists. Raises one of `conversion.REFUSALS`."""
        if not isinstance(value, Sparse):
            rank = 2 if self.shape is None else len(self.shape)
            if rank < 2 or isinstance(value, Ragged):
                raise TypeError("it is not a tailrace.Sparse")
            value = sparse_from_ragged(ragged_from_rows(value, rank - 1, self.dtype))
        indices, values, shape = (as_feed(part, spec.dtype) for part, spec in zip(value, self.components()))
        if not indices.size and not values.size:
            indices = indices.reshape(0, shape.size)
        if values.ndim != 1 or shape.ndim != 1 or indices.shape != (len(values), len(shape)):
            raise ValueError("its indices must have a row for each value, and a column for each dimension")
        if not fits_shape(shape.tolist(), self.shape):
            raise ValueError("the shapes differ")
        return [indices, values, shape]

    def join(self, arrays: Iterator[Array]) -> Sparse:
        return Sparse(next(arrays), next(arrays), next(arrays))

    def __str__(self) -> str:
        return f"sparse {TensorSpec(self.dtype, self.shape)}"
