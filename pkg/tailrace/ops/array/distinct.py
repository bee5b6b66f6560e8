"""Ops that tell equal elements apart."""

from tailrace._core.kernels.array import distinct as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.ops.array.indexing import is_wide
from tailrace.ops.definition import native_op


@native_op("Unique", inputs=1, outputs="y:T idx:out_idx")
@native_op("UniqueWithCounts", inputs=1, outputs="y:T idx:out_idx count:out_idx")
def unique(*, out_idx: str = "int32") -> Kernel:
    return kernels.Unique(is_wide(out_idx))


@native_op("UniqueV2", inputs=2, outputs="y:T idx:out_idx")
@native_op("UniqueWithCountsV2", inputs=2, outputs="y:T idx:out_idx count:out_idx")
def unique_v2(*, Taxis: str = "int64", out_idx: str = "int32") -> Kernel:
    return kernels.Unique(is_wide(out_idx))


@native_op("ListDiff", inputs=2, outputs="out:T idx:out_idx")
def list_diff(*, out_idx: str = "int32") -> Kernel:
    return kernels.ListDiff(is_wide(out_idx))
