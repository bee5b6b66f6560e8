"""Ops that pick elements by index, and those that find indices."""

import numpy as np

from tailrace._core.kernels.array import indexing as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array import facts
from tailrace.ops.definition import native_op, op

native_op("DynamicPartition", inputs=2, outputs="T*num_partitions")(kernels.DynamicPartition)


def ignores_bad_indices(policy: str) -> bool:
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise InvalidArgumentError(f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, but is {policy!r}")
    return policy == "IGNORE"


def is_wide(index_type: str) -> bool:
    if index_type not in ("int32", "int64"):
        raise InvalidArgumentError(f"indices must be int32 or int64, not {index_type}")
    return index_type == "int64"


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


@op("UnravelIndex", outputs="Tidx")
def unravel_index(indices: Array, dims: Array, *, Tidx: str = "int32") -> Array:
    if indices.ndim > 1 or indices.size == 0 or dims.ndim != 1:
        raise InvalidArgumentError("the indices must be a scalar or a vector that is not empty, and dims a vector")
    if (dims <= 0).any():
        raise InvalidArgumentError(f"dims must be positive, but are {dims.tolist()}")
    return np.array(np.unravel_index(indices, dims.tolist()), indices.dtype)
