"""Pooling, and the other ops that slide a window over an image without a sum of products."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from tailrace._core.kernels.nn.pooling import Dilation, Patches, Pool, Winners
from tailrace._core.kernels.nn.window import fit
from tailrace.dtypes import Array, DType, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import Facts
from tailrace.ops.nn.window import Window, is_channels_first, output_facts, output_sizes, taps, window
from tailrace.ops.numeric import require_float, require_rank, require_real

Ints = Sequence[int]
_LOWEST_FLOAT32 = -3.4028234663852886e38


def _lowest(dtype: DType) -> Any:
    """The least finite value. TensorFlow's maxima start from it, so they give neither NaN nor -inf."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min)
    return np.nextafter(dtype.type(-np.inf), dtype.type(0))


def _pool_window(
    rank: int, ksize: Ints, strides: Ints, padding: str, data_format: str, explicit_paddings: Ints = ()
) -> tuple[Window, bool]:
    """The window, and whether the channels come first."""
    first = is_channels_first(data_format)
    pool = window(rank, strides, padding, sizes=ksize, explicit_paddings=explicit_paddings, channels_first=first)
    if any(max(pads) >= size for pads, size in zip(pool.pads, pool.sizes)):
        raise InvalidArgumentError(f"explicit_paddings {list(explicit_paddings)} must be less than ksize {list(ksize)}")
    return pool, first


def _positions(pool: Window, dims: Ints) -> Iterator[list[tuple[Array, Array]]]:
    """For each axis, and each step through the windows: every output's input index, and whether it is in its window.

    Windows are cut to the input, which bounds the work. One that has ended repeats its last index.
    """
    for length, size, stride, (before, _, count) in zip(dims, pool.sizes, pool.strides, fit(pool, dims)):
        left = np.arange(count) * stride - before
        first, end = np.maximum(left, 0), np.minimum(left + size, length)
        yield [(np.minimum(first + step, end - 1), first + step < end) for step in range(min(size, length))]


def _pool(x: Array, pool: Window, channels_first: bool, start: Any = None) -> Array:
    """The maximum of `start` and each window, or without a `start` the average, one axis at a time."""
    rank = len(pool.sizes)
    require_rank(x, rank + 2, "the input")
    axes = range(1 + channels_first, 1 + channels_first + rank)
    dims, dtype = [x.shape[axis] for axis in axes], x.dtype
    if start is None:
        x = require_float(x, "the input").astype(np.float64)
    for axis, count, steps in zip(axes, output_sizes(pool, dims), _positions(pool, dims)):
        total = np.full((*x.shape[:axis], count, *x.shape[axis + 1 :]), 0 if start is None else start, x.dtype)
        along = (count, *[1] * (x.ndim - axis - 1))
        for index, inside in steps:
            if start is None:
                np.add(total, x.take(index, axis), out=total, where=inside.reshape(along))
            else:
                np.fmax(total, x.take(index, axis), out=total)
        x = total / np.reshape(sum(inside for _, inside in steps), along) if start is None and steps else total
    return x.astype(dtype)


def _pools_channels(ksize: Ints, strides: Ints, data_format: str) -> bool:
    return data_format == "NHWC" and len(ksize) == len(strides) == 4 and ksize[3] > 1


def _max_of_channels(x: Array, ksize: Ints, strides: Ints) -> Array:
    group = ksize[3]
    if tuple(ksize[:3]) != (1, 1, 1) or strides[0] != 1:
        raise InvalidArgumentError(f"ksize may cover the channels or the image but not both, and is {list(ksize)}")
    if strides[3] != group or require_rank(x, 4, "the input").shape[3] % group:
        raise InvalidArgumentError(f"a window of {group} channels must equal its stride and divide the channels")
    return np.fmax.reduce(x.reshape(*x.shape[:3], x.shape[3] // group, group), axis=-1)


def _max_pool_kernel(
    ksize: Ints, strides: Ints, padding: str, explicit_paddings: Ints = (), data_format: str = "NHWC"
) -> Pool | None:
    if _pools_channels(ksize, strides, data_format):
        return None
    return Pool(*_pool_window(2, ksize, strides, padding, data_format, explicit_paddings), False, _LOWEST_FLOAT32)


def _max_pool_facts(
    x: Facts, *, ksize: Ints, strides: Ints, padding: str, explicit_paddings: Ints, data_format: str
) -> Facts:
    pool, channels_first = _pool_window(2, ksize, strides, padding, data_format, explicit_paddings)
    return output_facts(pool, x, channels_first)


@op("MaxPool", kernel=_max_pool_kernel, facts=_max_pool_facts)
def max_pool(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    T: str = "float32",
) -> Array:
    require_real(x, "the input")
    if _pools_channels(ksize, strides, data_format):
        return _max_of_channels(x, ksize, strides)
    return _pool(x, *_pool_window(2, ksize, strides, padding, data_format, explicit_paddings), _lowest(x.dtype))


def _max_pool_v2_kernel(padding: str, data_format: str = "NHWC") -> Pool | None:
    return _max_pool_kernel((1, 1, 1, 1), (1, 1, 1, 1), padding, (), data_format)


@op("MaxPoolV2", kernel=_max_pool_v2_kernel)
def max_pool_v2(
    x: Array, ksize: Array, strides: Array, *, padding: str, data_format: str = "NHWC", T: str = "float32"
) -> Array:
    sizes, steps = require_rank(ksize, 1, "ksize").tolist(), require_rank(strides, 1, "strides").tolist()
    return max_pool(x, ksize=sizes, strides=steps, padding=padding, data_format=data_format)


def _define_pool(name: str, rank: int, default_format: str, start: float | None) -> None:
    def kernel(ksize: Ints, strides: Ints, padding: str, data_format: str = default_format) -> Pool:
        return Pool(*_pool_window(rank, ksize, strides, padding, data_format), start is None, start or 0.0)

    def facts(x: Facts, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Facts:
        pool, channels_first = _pool_window(rank, ksize, strides, padding, data_format)
        return output_facts(pool, x, channels_first)

    @op(name, kernel=kernel, facts=facts)
    def pool(x: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str = default_format) -> Array:
        return _pool(require_float(x, "the input"), *_pool_window(rank, ksize, strides, padding, data_format), start)


_define_pool("AvgPool", 2, "NHWC", None)
_define_pool("AvgPool3D", 3, "NDHWC", None)
_define_pool("MaxPool3D", 3, "NDHWC", -np.inf)


def _argmax_kernel(
    ksize: Ints, strides: Ints, padding: str, Targmax: str, include_batch_in_index: bool
) -> Winners | None:
    return Winners(window(2, strides, padding, sizes=ksize), include_batch_in_index) if Targmax == "int64" else None


@op("MaxPoolWithArgmax", outputs="output:T argmax:Targmax", kernel=_argmax_kernel)
def max_pool_with_argmax(
    x: Array, *, ksize: Ints, strides: Ints, padding: str, Targmax: str = "int64", include_batch_in_index: bool = False
) -> tuple[Array, Array]:
    pool = window(2, strides, padding, sizes=ksize)
    batch, height, width, channels = require_rank(require_real(x, "the input"), 4, "the input").shape
    if Targmax not in ("int32", "int64"):
        raise InvalidArgumentError(f"Targmax must be int32 or int64, but is {Targmax}")
    shape = (batch, *output_sizes(pool, (height, width)), channels)
    best, where = np.zeros(shape, x.dtype), np.full(shape, -1)
    for (rows, _), (columns, _) in product(*_positions(pool, (height, width))):
        seen = x[:, rows[:, None], columns]
        wins = (where < 0) | (seen > best)
        best, where = np.where(wins, seen, best), np.where(wins, (rows[:, None] * width + columns)[..., None], where)
    if include_batch_in_index:
        where = where + np.arange(batch).reshape(-1, 1, 1, 1) * height * width
    return best, (where * channels + np.arange(channels)).astype(numpy_dtype(Targmax))


def _dilation_kernel(strides: Ints, rates: Ints, padding: str) -> Dilation:
    return Dilation(window(2, strides, padding, dilations=rates))


@op("Dilation2D", kernel=_dilation_kernel)
def dilation_2d(x: Array, weights: Array, *, strides: Ints, rates: Ints, padding: str) -> Array:
    batch, height, width, channels = require_rank(require_real(x, "the input"), 4, "the input").shape
    if require_rank(weights, 3, "the filter").shape[2] != channels or weights.dtype != x.dtype:
        raise InvalidArgumentError("the input and the filter must have the same dtype and channels")
    reach = window(2, strides, padding, sizes=(1, *weights.shape[:2], 1), dilations=rates)
    best = np.full((batch, *output_sizes(reach, (height, width)), channels), _lowest(x.dtype))
    for (tap, seen), (_, inside) in zip(taps(x, reach), taps(np.ones((1, height, width, 1), bool), reach)):
        raised = seen + weights[tap]
        np.copyto(best, raised, where=inside & (raised > best))
    return best


@native_op("ExtractImagePatches", inputs=1)
def extract_image_patches(*, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Patches:
    return Patches(window(2, strides, padding, sizes=ksizes, dilations=rates))


@native_op("ExtractVolumePatches", inputs=1)
def extract_volume_patches(*, ksizes: Ints, strides: Ints, padding: str) -> Patches:
    return Patches(window(3, strides, padding, sizes=ksizes))
