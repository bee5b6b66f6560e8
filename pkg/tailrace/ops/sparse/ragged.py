"""Ragged tensors: values, and for each ragged level the splits that cut the next one into rows."""

from collections.abc import Sequence

import numpy as np

from tailrace._core.kernels.array.scatter import Bincount
from tailrace._core.kernels.sparse import ragged as kernels
from tailrace._core.kernels.sparse import ragged_variants
from tailrace._core.parts.ragged import checked_splits
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.scatter import count_by_row
from tailrace.ops.definition import native_op, op


@native_op(
    "RaggedGather",
    inputs=(3, None),
    outputs="output_nested_splits:Tsplits*OUTPUT_RAGGED_RANK output_dense_values:Tvalues",
)
def ragged_gather(*, Tsplits: str = "int64") -> Kernel:
    return kernels.Gather()


@native_op("RaggedRange", inputs=3, outputs="rt_nested_splits:Tsplits rt_dense_values:T")
def ragged_range(*, T: str = "int32", Tsplits: str = "int64") -> Kernel:
    return kernels.Range(wide=Tsplits == "int64")


@native_op("RaggedTensorToTensor", inputs=(4, None))
def to_tensor(*, row_partition_types: Sequence[str]) -> Kernel:
    counted = list(row_partition_types[:2]) == ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    levels = row_partition_types[counted:]
    if not {*levels} <= {"ROW_SPLITS", "VALUE_ROWIDS"} or (not counted and levels[0] != "ROW_SPLITS"):
        raise InvalidArgumentError(f"it cannot read the row partitions {list(row_partition_types)}")
    return kernels.ToTensor(sum(1 << level for level, kind in enumerate(levels) if kind == "VALUE_ROWIDS"))


@native_op("RaggedTensorToVariant", inputs=(1, None), outputs="variant")
def to_variant(*, batched_input: bool, Tsplits: str = "int64") -> Kernel:
    return ragged_variants.Encode(batched_input)


@native_op(
    "RaggedTensorFromVariant",
    inputs=1,
    outputs="output_nested_splits:Tsplits*output_ragged_rank output_dense_values:Tvalues",
)
def from_variant(*, input_ragged_rank: int, Tvalues: str, Tsplits: str = "int64") -> Kernel:
    return ragged_variants.Decode(input_ragged_rank, dtype_code(Tvalues), wide=Tsplits == "int64")


def row_ids(splits: Array) -> Array:
    return np.repeat(np.arange(len(splits) - 1), np.diff(splits))


@op("RaggedTensorToSparse", outputs="sparse_indices:int64 sparse_values:T sparse_dense_shape:int64")
def to_sparse(outermost: Array, *others: Array, Tsplits: str = "int64") -> tuple[Array, Array, Array]:
    *nested, values = outermost, *others
    checked_splits(nested, len(values))
    item, *columns = np.indices(values.shape).reshape(values.ndim, -1)
    for splits in reversed(nested):
        row = row_ids(splits)[item]
        item, columns = row, [item - splits[row], *columns]
    shape = [len(outermost) - 1, *(np.diff(splits).max(initial=0) for splits in nested), *values.shape[1:]]
    return np.stack([item, *columns], 1).astype(np.int64), values.ravel(), np.array(shape, np.int64)


@op("RaggedBincount", kernel=lambda binary_output=False: Bincount(by_row=False, binary=binary_output))
def ragged_bincount(splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    checked_splits([splits], values.size)
    return count_by_row(row_ids(splits), len(splits) - 1, values.ravel(), size, weights, binary_output)


@op(
    "RaggedFillEmptyRows",
    outputs="output_value_rowids:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64",
)
def fill_empty_rows(rows: Array, values: Array, count: Array, default: Array) -> tuple[Array, ...]:
    if rows.ndim != 1 or rows.shape != values.shape or ((rows < 0) | (rows >= count)).any():
        raise InvalidArgumentError(f"there must be a row id in [0, {count}) for each value")
    empty = np.bincount(rows, minlength=count.item()) == 0
    rows = np.concatenate([rows, np.flatnonzero(empty)])
    order = np.argsort(rows, kind="stable")
    filled = np.concatenate([values, np.repeat(default, empty.sum())])
    return rows[order], filled[order], empty, np.argsort(order)[: len(values)].astype(np.int64)
