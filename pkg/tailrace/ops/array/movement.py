"""Ops that reorder, repeat and pad the elements of one tensor."""

import numpy as np

from tailrace._core.kernels.array import movement as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array import facts
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first

native_op("Roll", inputs=3, facts=like_first)(kernels.Roll)


@native_op("Transpose", inputs=2, facts=facts.transpose)
def transpose(*, Tperm: str = "int32") -> Kernel:
    return kernels.Transpose(conjugate=False)


@op("ConjugateTranspose", kernel=lambda: kernels.Transpose(conjugate=True), facts=facts.transpose)
def conjugate_transpose(x: Array, perm: Array, *, Tperm: str = "int32") -> Array:
    return np.conjugate(x.transpose(perm.tolist()))


@native_op("InvertPermutation", inputs=1)
def invert_permutation(*, T: str = "int32") -> Kernel:
    return kernels.InvertPermutation()


@native_op("Tile", inputs=2, facts=facts.tile)
def tile(*, Tmultiples: str = "int32") -> Kernel:
    return kernels.Tile()


@native_op("BroadcastTo", inputs=2, facts=facts.broadcast_to)
def broadcast_to(*, Tidx: str = "int32") -> Kernel:
    return kernels.BroadcastTo()


@native_op("Reverse", inputs=2, facts=like_first)
def reverse() -> Kernel:
    return kernels.Reverse(by_flags=True)


@native_op("ReverseV2", inputs=2, facts=like_first)
def reverse_v2(*, Tidx: str = "int32") -> Kernel:
    return kernels.Reverse(by_flags=False)


@native_op("ReverseSequence", inputs=2, facts=like_first)
def reverse_sequence(*, seq_dim: int, batch_dim: int = 0, Tlen: str = "int64") -> Kernel:
    return kernels.ReverseSequence(seq_dim, batch_dim)


@native_op("Pad", inputs=2, facts=facts.pad)
@native_op("PadV2", inputs=3, facts=facts.pad)
def pad(*, Tpaddings: str = "int32") -> Kernel:
    return kernels.Pad()


@native_op("MirrorPad", inputs=2, facts=facts.pad)
def mirror_pad(*, mode: str, Tpaddings: str = "int32") -> Kernel:
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise InvalidArgumentError(f"the mode must be REFLECT or SYMMETRIC, but is {mode!r}")
    return kernels.Pad(mirror=True, skip_edge=mode == "REFLECT")


def _checked_block(block_size: int) -> int:
    if block_size < 2:
        raise InvalidArgumentError(f"the block size must be at least 2, but is {block_size}")
    return block_size


@native_op("SpaceToBatch", inputs=2)
def space_to_batch(*, block_size: int, Tpaddings: str = "int32") -> Kernel:
    return kernels.SpaceAndBatch(to_batch=True, block_size=_checked_block(block_size))


@native_op("BatchToSpace", inputs=2)
def batch_to_space(*, block_size: int, Tidx: str = "int32") -> Kernel:
    return kernels.SpaceAndBatch(to_batch=False, block_size=_checked_block(block_size))


@native_op("SpaceToBatchND", inputs=3, facts=facts.space_and_batch)
def space_to_batch_nd(*, Tblock_shape: str = "int32", Tpaddings: str = "int32") -> Kernel:
    return kernels.SpaceAndBatch(to_batch=True)


@native_op("BatchToSpaceND", inputs=3, facts=facts.space_and_batch)
def batch_to_space_nd(*, Tblock_shape: str = "int32", Tcrops: str = "int32") -> Kernel:
    return kernels.SpaceAndBatch(to_batch=False)


def _space_and_depth(to_depth: bool, block_size: int, data_format: str) -> Kernel:
    if data_format not in ("NHWC", "NCHW"):
        raise InvalidArgumentError(f"the data format must be NHWC or NCHW, but is {data_format!r}")
    return kernels.SpaceAndDepth(to_depth, _checked_block(block_size), channels_first=data_format == "NCHW")


@native_op("SpaceToDepth", inputs=1, facts=facts.space_to_depth)
def space_to_depth(*, block_size: int, data_format: str = "NHWC") -> Kernel:
    return _space_and_depth(True, block_size, data_format)


@native_op("DepthToSpace", inputs=1, facts=facts.depth_to_space)
def depth_to_space(*, block_size: int, data_format: str = "NHWC") -> Kernel:
    return _space_and_depth(False, block_size, data_format)
