"""Ragged tensors: values, and for each ragged level the splits that cut the next one into rows."""

from collections.abc import Sequence

from tailrace._core.kernels.array.scatter import Bincount
from tailrace._core.kernels.sparse import ragged as kernels
from tailrace._core.kernels.sparse import ragged_variants
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import dtype_code
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value, integers
from tailrace.ops.definition import composite_op, native_op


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


@native_op(
    "RaggedTensorToSparse", inputs=(2, None), outputs="sparse_indices:int64 sparse_values:T sparse_dense_shape:int64"
)
def to_sparse(*, Tsplits: str = "int64") -> Kernel:
    return kernels.ToSparse()


@native_op("RaggedBincount", inputs=4)
def ragged_bincount(*, binary_output: bool = False) -> Kernel:
    return Bincount(by_row=False, binary=binary_output)


@composite_op(
    "RaggedFillEmptyRows",
    inputs=4,
    outputs="output_value_rowids:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64",
)
def fill_empty_rows(build: Builder, rows: Value, values: Value, count: Value, default: Value) -> list[Value]:
    column, shape = build("ExpandDims", rows, integers(build, 1)), build("Reshape", count, integers(build, [1]))
    column, *others = build.add("SparseFillEmptyRows", column, values, shape, default, T=values.dtype)
    return [build("Squeeze", column, squeeze_dims=[1]), *others]
