"""Reductions over the rows that share a segment id."""

from typing import Any

import numpy as np

from tailrace._core.kernels.math.segments import Segments
from tailrace.dtypes import Array
from tailrace.ops.definition import op
from tailrace.ops.numeric import NUMBER, REAL, widened

_COMBINERS = {"Prod": np.multiply, "Min": np.minimum, "Max": np.maximum}


def _reduce(mode: str, data: Array, ids: Array, count: Array | None) -> Array:
    """For the rare dtypes. The kernel has checked the inputs."""
    is_extreme, ids, dtype = mode in ("Min", "Max"), ids.astype(np.int64), data.dtype
    data = widened(data, REAL if is_extreme else NUMBER)[ids >= 0]
    ids, start = ids[ids >= 0], mode == "Prod"
    sizes = np.bincount(ids, minlength=0 if count is None else count.item())
    if is_extreme:
        limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype if dtype.kind == "f" else data.dtype)
        start = limits.max if mode == "Min" else limits.min
    result = np.full((len(sizes), *data.shape[1:]), start, data.dtype)
    if is_extreme and count is None:
        result[sizes == 0], result[ids] = 0, data
    _COMBINERS.get(mode, np.add).at(result, ids, data)
    if mode in ("Mean", "SqrtN"):
        result = (result.T / np.maximum(sizes, 1) ** (1 if mode == "Mean" else 0.5)).T
    return result.astype(dtype)


def _define(mode: str) -> None:
    if mode != "SqrtN":

        @op(f"Segment{mode}", kernel=lambda: Segments(mode, ordered=True, gathers=False))
        def ordered(data: Array, ids: Array) -> Array:
            return _reduce(mode, data, ids, None)

    if mode not in ("Mean", "SqrtN"):

        @op(f"Segment{mode}V2", kernel=lambda: Segments(mode, ordered=True, gathers=False))
        @op(f"UnsortedSegment{mode}", kernel=lambda: Segments(mode, ordered=False, gathers=False))
        def counted(data: Array, ids: Array, count: Array) -> Array:
            return _reduce(mode, data, ids, count)

    if mode not in _COMBINERS:
        names = f"SparseSegment{mode}", f"SparseSegment{mode}WithNumSegments"

        @op(*names, kernel=lambda: Segments(mode, ordered=True, gathers=True))
        def gathered(data: Array, indices: Array, ids: Array, count: Array | None = None) -> Array:
            return _reduce(mode, data[indices], ids, count)


for _mode in ("Sum", "Mean", "SqrtN", *_COMBINERS):
    _define(_mode)
