"""Ops that fill or change whole rows of a tensor."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.array.folding import fold_at
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import like_first


def flat_positions(indices: Array, shape: Sequence[int]) -> Array:
    """The row-major position of each row of a matrix of indices."""
    positions = np.zeros(len(indices), np.int64)
    for column, size in zip(indices.T, shape):
        positions *= size
        positions += column
    return positions


def combine_rows(combine: np.ufunc, target: Array, ids: Array, rows: Array) -> None:
    """As `combine.at`, which takes many times longer, for ids that are in range."""
    rows = np.broadcast_to(rows, ids.shape + target.shape[1:])
    if not fold_at(combine.__name__, target, ids.astype(np.int64, copy=False), rows):
        combine.at(target, ids, rows)


@composite_op("ParallelConcat", inputs=(1, None))
def parallel_concat(build: Builder, *rows: Value) -> Value:
    return build("ConcatV2", *rows, build.constant(np.array(0, np.int32)))


def _define(name: str, combine: np.ufunc | None) -> None:
    @op(name, facts=like_first)
    def change_rows(x: Array, indices: Array, rows: Array) -> Array:
        """Indices wrap around. The input stays as it is, whereas TensorFlow overwrites it."""
        if x.ndim == 0 or indices.ndim != 1 or rows.shape != (len(indices), *x.shape[1:]) or rows.dtype != x.dtype:
            raise InvalidArgumentError("the indices must be a vector, and the values a row of the input for each")
        if x.size == 0:
            return x
        changed = x.copy()
        if combine is None:
            changed[indices % len(x)] = rows
        else:
            combine_rows(combine, changed, indices % len(x), rows)
        return changed


_define("InplaceUpdate", None)
_define("InplaceAdd", np.add)
_define("InplaceSub", np.subtract)
