"""Gradients of convolutions and pooling. Each adds up what the taps of the window contribute, a tap at a time."""

from collections.abc import Callable, Iterable
from math import prod

import numpy as np

from tailrace._core.kernels.nn.pooling import Winners
from tailrace._core.kernels.nn.window import fit
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, like_first, shaped
from tailrace.ops.gradients.arrays import require_indices
from tailrace.ops.gradients.elementwise import require_shape
from tailrace.ops.nn.pooling import Ints, max_pool_with_argmax
from tailrace.ops.nn.window import Window, is_channels_first, output_sizes, tap_slices, taps, window
from tailrace.ops.numeric import REAL, require_rank, widened

Tap = tuple[int, ...]


def _stated(sizes: Facts, *others: Facts) -> Facts:
    return shaped(*sizes.elements)


def _last(x: Array, rank: int, channels_first: bool) -> Array:
    """With the channels last, and at least single precision."""
    x = widened(require_rank(x, rank + 2, "each tensor"), REAL)
    return np.moveaxis(x, 1, -1) if channels_first else x


def _restored(x: Array, channels_first: bool, like: Array) -> Array:
    return (np.moveaxis(x, -1, 1) if channels_first else x).astype(like.dtype, copy=False)


def _shape(sizes: Array, rank: int, channels_first: bool = False) -> list[int]:
    shape: list[int] = require_shape(sizes, (rank + 2,), "the sizes").tolist()
    if min(shape) < 0:
        raise InvalidArgumentError(f"the sizes may not be negative, but are {shape}")
    return [shape[0], *shape[2:], shape[1]] if channels_first else shape


def _require_output(gradient: Array, geometry: Window, shape: Ints, channels: int) -> None:
    require_shape(gradient, (shape[0], *output_sizes(geometry, shape[1:-1]), channels))


def _spread(shape: Ints, geometry: Window, like: Array, parts: Iterable[Array]) -> Array:
    """The opposite of `taps`: adds each tap's part to the inputs that the tap sees."""
    dims = shape[1:-1]
    fitted = fit(geometry, dims)
    padded = [size + before + after for size, (before, after, _) in zip(dims, fitted)]
    total = np.zeros((shape[0], *padded, shape[-1]), like.dtype)
    for (_, slices), part in zip(tap_slices(geometry, dims), parts):
        total[(slice(None), *slices)] += part
    return total[(slice(None), *(slice(before, before + size) for size, (before, _, _) in zip(dims, fitted)))]


def _filter_window(
    sizes: Ints, strides: Ints, padding: str, dilations: Ints, explicit_paddings: Ints, first: bool
) -> Window:
    geometry = window(
        len(sizes), strides, padding, dilations=dilations, explicit_paddings=explicit_paddings, channels_first=first
    )
    return geometry._replace(sizes=tuple(sizes))


def _define_filter_gradient(name: str, rank: int, by_channel: bool = False) -> None:
    @op(name, facts=lambda x, sizes, gradient: _stated(sizes))
    def run(
        x: Array,
        sizes: Array,
        gradient: Array,
        *,
        strides: Ints,
        padding: str,
        dilations: Ints = (1,) * (rank + 2),
        explicit_paddings: Ints = (),
        data_format: str = "NHWC" if rank == 2 else "NDHWC",
    ) -> Array:
        first, shape = is_channels_first(data_format), _shape(sizes, rank)
        images, slopes = _last(x, rank, first), _last(gradient, rank, first)
        geometry = _filter_window(shape[:-2], strides, padding, dilations, explicit_paddings, first)
        inputs, outputs = (1, prod(shape[-2:])) if by_channel else shape[-2:]
        _require_output(slopes, geometry, images.shape, outputs)
        result = np.zeros(shape, x.dtype)
        if not result.size or not images.size:
            return result
        groups, left_over = divmod(images.shape[-1], inputs)
        if left_over or outputs % groups or (by_channel and groups != shape[-2]):
            raise InvalidArgumentError(f"the input's {images.shape[-1]} channels do not fit the filter")
        slopes = slopes.reshape(-1, groups, outputs // groups).swapaxes(0, 1)
        for tap, seen in taps(images, geometry):
            products = seen.reshape(-1, groups, inputs).transpose(1, 2, 0) @ slopes
            result[tap] = products.swapaxes(0, 1).reshape(shape[-2:])
        return result


_define_filter_gradient("Conv2DBackpropFilter", 2)
_define_filter_gradient("Conv3DBackpropFilterV2", 3)
_define_filter_gradient("DepthwiseConv2dNativeBackpropFilter", 2, by_channel=True)


def _define_by_example(name: str, sized: str, rank: int, position: int) -> None:
    """An op that takes a tensor, where the op `sized` takes its shape."""

    @composite_op(name, inputs=3)
    def expand(
        build: Builder,
        *inputs: Value,
        strides: Ints,
        padding: str,
        dilations: Ints = (1,) * (rank + 2),
        explicit_paddings: Ints = (),
        data_format: str = "NHWC" if rank == 2 else "NDHWC",
    ) -> Value:
        operands = [build("Shape", each) if at == position else each for at, each in enumerate(inputs)]
        attrs = {"dilations": dilations, "explicit_paddings": explicit_paddings, "data_format": data_format}
        return build(sized, *operands, strides=strides, padding=padding, T=inputs[2].dtype, **attrs)


_define_by_example("Conv2DBackpropInputV2", "Conv2DBackpropInput", 2, 0)
_define_by_example("Conv2DBackpropFilterV2", "Conv2DBackpropFilter", 2, 1)
_define_by_example("Conv3DBackpropInput", "Conv3DBackpropInputV2", 3, 0)
_define_by_example("Conv3DBackpropFilter", "Conv3DBackpropFilterV2", 3, 1)


@op("DepthwiseConv2dNativeBackpropInput", facts=_stated)
def depthwise_input(
    sizes: Array,
    weights: Array,
    gradient: Array,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints = (1, 1, 1, 1),
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Array:
    first = is_channels_first(data_format)
    shape, slopes, weights = _shape(sizes, 2, first), _last(gradient, 2, first), _last(weights, 2, False)
    height, width, channels, multiplier = weights.shape
    if channels != shape[-1]:
        raise InvalidArgumentError(f"the input's {shape[-1]} channels do not fit the filter")
    geometry = _filter_window((height, width), strides, padding, dilations, explicit_paddings, first)
    _require_output(slopes, geometry, shape, channels * multiplier)
    parts = (slopes * weights[tap].ravel() for tap in np.ndindex(height, width))
    total = _spread([*shape[:-1], channels * multiplier], geometry, slopes, parts)
    return _restored(total if multiplier == 1 else total.reshape(*shape, multiplier).sum(-1), first, gradient)


def _define_average_pool(name: str, rank: int, default_format: str) -> None:
    @op(name, facts=_stated)
    def run(
        sizes: Array, gradient: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str = default_format
    ) -> Array:
        first = is_channels_first(data_format)
        pool = window(rank, strides, padding, sizes=ksize, channels_first=first)
        shape, slopes = _shape(sizes, rank, first), _last(gradient, rank, first)
        _require_output(slopes, pool, shape, shape[-1])
        counts = sum(inside for _, inside in taps(np.ones((1, *shape[1:-1], 1), slopes.dtype), pool))
        shares = slopes / counts
        return _restored(_spread(shape, pool, slopes, (shares for _ in np.ndindex(pool.sizes))), first, gradient)


_define_average_pool("AvgPoolGrad", 2, "NHWC")
_define_average_pool("AvgPool3DGrad", 3, "NDHWC")


def _winners(x: Array, geometry: Window, score: Callable[[Tap, Array], Array] = lambda _, seen: seen) -> Array:
    """For each output, the number of the first tap with the highest score. Padding never wins."""
    shape = (len(x), *output_sizes(geometry, x.shape[1:-1]), x.shape[-1])
    best, winners = np.zeros(shape, x.dtype), np.full(shape, -1, np.int32)
    insides = taps(np.ones((1, *x.shape[1:-1], 1), bool), geometry)
    for number, ((tap, seen), (_, inside)) in enumerate(zip(taps(x, geometry), insides)):
        scores = score(tap, seen)
        wins = inside & ((winners < 0) | (scores > best))
        best, winners = np.where(wins, scores, best), np.where(wins, number, winners)
    return winners


def _to_winners(x: Array, geometry: Window, winners: Array, gradient: Array) -> Array:
    require_shape(gradient, winners.shape)
    parts = (np.where(winners == number, gradient, 0) for number in range(prod(geometry.sizes)))
    return _spread(x.shape, geometry, gradient, parts)


def _max_pool_kernel(ksize: Ints, strides: Ints, padding: str, data_format: str) -> Winners | None:
    is_plain = data_format == "NHWC" and padding != "EXPLICIT"
    return Winners(window(2, strides, padding, sizes=ksize), False) if is_plain else None


@op("MaxPoolGrad", kernel=_max_pool_kernel, facts=like_first)
def max_pool(
    x: Array,
    y: Array,
    gradient: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    T: str = "float32",
) -> Array:
    first = is_channels_first(data_format)
    pool = window(2, strides, padding, sizes=ksize, explicit_paddings=explicit_paddings, channels_first=first)
    images, slopes = _last(x, 2, first), _last(require_shape(gradient, y.shape), 2, first)
    return _restored(_to_winners(images, pool, _winners(images, pool), slopes), first, x)


@op("MaxPoolGradV2", facts=like_first)
def max_pool_v2(
    x: Array, y: Array, gradient: Array, ksize: Array, strides: Array, *, padding: str, data_format: str = "NHWC"
) -> Array:
    sizes, steps = _shape(ksize, 2), _shape(strides, 2)
    return max_pool(x, y, gradient, ksize=sizes, strides=steps, padding=padding, data_format=data_format)


@op("MaxPool3DGrad", facts=like_first)
def max_pool_3d(
    x: Array, y: Array, gradient: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC"
) -> Array:
    """Unlike in two dimensions, TensorFlow gives the gradient to every input that is close to the maximum."""
    first = is_channels_first(data_format)
    pool = window(3, strides, padding, sizes=ksize, channels_first=first)
    images, maxima, slopes = (_last(each, 3, first) for each in (x, y, require_shape(gradient, y.shape)))
    _require_output(slopes, pool, images.shape, images.shape[-1])
    parts = (np.where(abs(seen - maxima) < 1e-5, slopes, 0) for _, seen in taps(images, pool))
    return _restored(_spread(images.shape, pool, slopes, parts), first, gradient)


@op("MaxPoolGradGrad")
def max_pool_twice(x: Array, y: Array, gradient: Array, *, ksize: Ints, strides: Ints, padding: str) -> Array:
    _, places = max_pool_with_argmax(x, ksize=ksize, strides=strides, padding=padding, include_batch_in_index=True)
    return require_shape(gradient, x.shape).ravel()[require_shape(places, y.shape, "the pooled input")]


@op("MaxPoolGradWithArgmax", facts=like_first)
def max_pool_by_index(x: Array, gradient: Array, places: Array, *, include_batch_in_index: bool = False) -> Array:
    require_shape(gradient, require_rank(places, 4, "the indices").shape)
    if not include_batch_in_index:
        places = places + np.arange(len(places)).reshape(-1, 1, 1, 1) * prod(x.shape[1:])
    sums = np.bincount(require_indices(places, x.size, "the indices").ravel(), widened(gradient, REAL).ravel(), x.size)
    return sums.reshape(x.shape).astype(x.dtype)


def _dilation_winners(x: Array, weights: Array, strides: Ints, rates: Ints, padding: str) -> tuple[Window, Array]:
    images = _last(x, 2, False)
    if require_rank(weights, 3, "the filter").shape[2] != x.shape[3]:
        raise InvalidArgumentError("the input and the filter must have the same channels")
    reach = window(2, strides, padding, sizes=(1, *weights.shape[:2], 1), dilations=rates)
    return reach, _winners(images, reach, lambda tap, seen: seen + weights[tap])


@op("Dilation2DBackpropInput", facts=like_first)
def dilation_input(x: Array, weights: Array, gradient: Array, *, strides: Ints, rates: Ints, padding: str) -> Array:
    reach, winners = _dilation_winners(x, weights, strides, rates, padding)
    return _to_winners(x, reach, winners, widened(gradient, REAL)).astype(x.dtype)


@op("Dilation2DBackpropFilter")
def dilation_filter(x: Array, weights: Array, gradient: Array, *, strides: Ints, rates: Ints, padding: str) -> Array:
    reach, winners = _dilation_winners(x, weights, strides, rates, padding)
    slopes = widened(require_shape(gradient, winners.shape), REAL)
    sums = [slopes.sum((0, 1, 2), where=winners == number) for number in range(prod(reach.sizes))]
    return np.reshape(sums, weights.shape).astype(x.dtype)
