"""Ops that join tensors, split them and slice them."""

from collections.abc import Callable

from tailrace._core.kernels.array import slicing as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.ops.array import facts
from tailrace.ops.definition import native_op
from tailrace.ops.facts import like_first

native_op("Split", inputs=2, outputs="T*num_split", facts=facts.split)(kernels.Split)
native_op("Slice", inputs=3, facts=facts.slice_)(kernels.Slice)


@native_op("Concat", inputs=(2, None), facts=facts.concat)
def concat() -> Kernel:
    return kernels.Concat(axis_first=True)


@native_op("ConcatV2", inputs=(2, None), facts=facts.concat_v2)
def concat_v2(*, Tidx: str = "int32") -> Kernel:
    return kernels.Concat(axis_first=False)


@native_op("Pack", inputs=(1, None), facts=facts.pack)
def pack(*, axis: int = 0) -> Kernel:
    return kernels.Pack(axis)


@native_op("Unpack", inputs=1, outputs="T*num", facts=facts.unpack)
def unpack(*, axis: int = 0) -> Kernel:
    return kernels.Unpack(axis)


@native_op("SplitV", inputs=3, outputs="T*num_split", facts=facts.split_v)
def split_v(*, Tlen: str = "int64") -> Kernel:
    return kernels.SplitV()


def _with_masks(kernel: type[kernels.StridedSlice]) -> Callable[..., Kernel]:
    def make(
        *,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Kernel:
        return kernel(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    return make


native_op("StridedSlice", inputs=4, facts=facts.strided_slice)(_with_masks(kernels.StridedSlice))
native_op("TensorStridedSliceUpdate", inputs=5, facts=like_first)(_with_masks(kernels.StridedSliceUpdate))
