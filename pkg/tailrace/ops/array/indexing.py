"""Ops that pick elements by index, and those that find indices."""

from typing import Any

import numpy as np

from tailrace._core.kernels.array import indexing as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, DType, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array import facts
from tailrace.ops.definition import native_op, op

native_op("DynamicPartition", inputs=2, outputs="T*num_partitions")(kernels.DynamicPartition)


def ignores_bad_indices(policy: str) -> bool:
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise InvalidArgumentError(f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, but is {policy!r}")
    return policy == "IGNORE"


def _index_dtype(name: str) -> DType:
    if name not in ("int32", "int64"):
        raise InvalidArgumentError(f"indices must be int32 or int64, not {name}")
    return numpy_dtype(name)


@native_op("Gather", inputs=2, outputs="Tparams", facts=facts.gather)
def gather(*, validate_indices: bool = True) -> Kernel:
    return kernels.Gather()


@native_op("GatherV2", inputs=3, outputs="Tparams", facts=facts.gather_v2)
def gather_v2(*, batch_dims: int = 0) -> Kernel:
    return kernels.Gather(batch_dims)


@native_op("GatherNd", inputs=2, outputs="Tparams", facts=facts.gather_nd)
def gather_nd(*, bad_indices_policy: str = "") -> Kernel:
    return kernels.GatherNd(ignores_bad_indices(bad_indices_policy))


@op("Where", outputs="int64", kernel=kernels.Where, facts=facts.where)
def where(condition: Array, *, T: str = "bool") -> Array:
    if condition.dtype.hasobject:
        raise InvalidArgumentError("the condition must hold numbers or bools")
    return np.argwhere(condition).astype(np.int64)


def _unique_kernel(*, out_idx: str = "int32") -> Kernel:
    return kernels.Unique(wide=_index_dtype(out_idx) == np.int64)


@op("UniqueWithCountsV2", outputs="y:T idx:out_idx count:out_idx", kernel=_unique_kernel)
def unique_with_counts_v2(x: Array, axis: Array, *, Taxis: str = "int64", out_idx: str = "int32") -> list[Array]:
    along = axis.item() if axis.size else 0
    # Python's numbers compare as TensorFlow's do: each NaN is new, and the two zeros are one.
    numbers: dict[tuple[Any, ...], int] = {}
    keys = (tuple(np.ravel(item).tolist()) for item in np.moveaxis(x, along, 0)[:, None])
    index = np.array([numbers.setdefault(key, len(numbers)) for key in keys], out_idx)
    _, firsts, counts = np.unique(index, return_index=True, return_counts=True)
    return [x.take(firsts, along), index, counts.astype(out_idx)]


@op("UniqueV2", outputs="y:T idx:out_idx", kernel=_unique_kernel)
def unique_v2(x: Array, axis: Array, *, Taxis: str = "int64", out_idx: str = "int32") -> list[Array]:
    return unique_with_counts_v2(x, axis, out_idx=out_idx)[:2]


@op("UniqueWithCounts", outputs="y:T idx:out_idx count:out_idx", kernel=_unique_kernel)
def unique_with_counts(x: Array, *, out_idx: str = "int32") -> list[Array]:
    return unique_with_counts_v2(x, np.array([0]), out_idx=out_idx)


@op("Unique", outputs="y:T idx:out_idx", kernel=_unique_kernel)
def unique(x: Array, *, out_idx: str = "int32") -> list[Array]:
    return unique_with_counts(x, out_idx=out_idx)[:2]


@op("ListDiff", outputs="out:T idx:out_idx")
def list_diff(x: Array, y: Array, *, out_idx: str = "int32") -> tuple[Array, Array]:
    if x.ndim != 1 or y.ndim != 1:
        raise InvalidArgumentError("x and y must be vectors")
    unwanted = set(y.tolist())
    kept = np.array([i for i, item in enumerate(x.tolist()) if item not in unwanted], _index_dtype(out_idx))
    return x[kept], kept


def _search_rows(rows: Array, values: Array, out_type: str, after_equals: bool) -> Array:
    """Bisects all rows at once. np.searchsorted orders NaN otherwise than TensorFlow's comparisons do."""
    if rows.ndim != 2 or values.ndim != 2 or len(rows) != len(values):
        raise InvalidArgumentError("the sorted inputs and the values must be matrices with as many rows")
    low, high = np.zeros(values.shape, np.int64), np.full(values.shape, rows.shape[1])
    for _ in range(rows.shape[1].bit_length()):
        middle = (low + high) // 2
        probe = np.take_along_axis(rows, np.minimum(middle, rows.shape[1] - 1), 1)
        right = (low < high) & (~(values < probe) if after_equals else probe < values)
        low, high = np.where(right, middle + 1, low), np.where(right, high, middle)
    return low.astype(_index_dtype(out_type))


@op("LowerBound", outputs="out_type")
def lower_bound(sorted_inputs: Array, values: Array, *, out_type: str = "int32") -> Array:
    return _search_rows(sorted_inputs, values, out_type, after_equals=False)


@op("UpperBound", outputs="out_type")
def upper_bound(sorted_inputs: Array, values: Array, *, out_type: str = "int32") -> Array:
    return _search_rows(sorted_inputs, values, out_type, after_equals=True)


@op("UnravelIndex", outputs="Tidx")
def unravel_index(indices: Array, dims: Array, *, Tidx: str = "int32") -> Array:
    if indices.ndim > 1 or indices.size == 0 or dims.ndim != 1:
        raise InvalidArgumentError("the indices must be a scalar or a vector that is not empty, and dims a vector")
    if (dims <= 0).any():
        raise InvalidArgumentError(f"dims must be positive, but are {dims.tolist()}")
    return np.array(np.unravel_index(indices, dims.tolist()), indices.dtype)
