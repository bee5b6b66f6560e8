"""Resizing with filters wider than bilinear, and projective warps. Coordinates are float32, as in TensorFlow.

A filter's taps are a node of their own, which depends on shapes alone and is folded where those are known.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.image.resize import Filtering, Warping
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.ops.builder import Builder, Value, integers
from tailrace.ops.definition import composite_op, native_op, op
from tailrace.ops.image.resize import check_alignment, resized
from tailrace.ops.numeric import require_real
from tailrace.runtime.environment import Environment

_F32 = np.float32
_LEAST_WEIGHT = 1000 * 2.0**-126
_BICUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of this many fractions
_LONGEST_REMEMBERED = 4096
_FILL_MODES = ("CONSTANT", "NEAREST", "REFLECT", "WRAP")  # in the order of simd/filters.h


class _Filter(NamedTuple):
    """Output i of an axis is the sum over k < counts[i] of weights[i, k] times input starts[i] + k, or the nearest."""

    starts: Array
    counts: Array
    weights: Array


def _pair(x: Array, what: str) -> Array:
    if x.shape != (2,):
        raise InvalidArgumentError(f"{what} must be a pair for the height and the width, but has shape {list(x.shape)}")
    return x


def _step(length: int, count: int, align_corners: bool) -> np.float32:
    return (
        _F32(length - 1) / _F32(count - 1) if align_corners and count > 1 and length > 1 else _F32(length) / _F32(count)
    )


def _centers(length: int, count: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    check_alignment(align_corners, half_pixel_centers)
    shift = 0.5 if half_pixel_centers else 0
    return (np.arange(count, dtype=_F32) + shift) * _step(length, count, align_corners) - shift


def _normalized(weights: Array) -> Array:
    total = weights.sum(axis=1, keepdims=True)
    return np.where(abs(total) >= _LEAST_WEIGHT, weights * (1 / total), 0)


def _keys_cubic(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _mitchell_cubic(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _lanczos(radius: int, x: Array) -> Array:
    lobes = radius * np.sin(np.pi * x) * np.sin(np.pi * x / radius) / (np.pi**2 * x * x)
    return np.where(x > radius, 0, np.where(x <= 1e-3, 1, lobes))


# Each kernel's radius, and its weight at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - x, _F32(0.5))),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


def _bilinear(length: int, count: int, align_corners: bool, half_pixel_centers: bool) -> _Filter:
    centers = _centers(length, count, align_corners, half_pixel_centers)
    below = np.floor(centers)
    fractions = centers - below
    return _Filter(below.astype(np.int64), 1 + (fractions > 0), np.stack([1 - fractions, fractions], 1))


def _bicubic(length: int, count: int, align_corners: bool, half_pixel_centers: bool) -> _Filter:
    centers = _centers(length, count, align_corners, half_pixel_centers)
    below = np.floor(centers)
    fractions = np.rint((centers - below) * _BICUBIC_STEPS).astype(np.float64) / _BICUBIC_STEPS
    distances = abs(fractions[:, None] - np.arange(-1, 3))
    weights = _keys_cubic(distances, -0.5 if half_pixel_centers else -0.75).astype(_F32)
    starts = below.astype(np.int64) - 1
    if half_pixel_centers:
        indices = starts[:, None] + np.arange(4)
        weights = _normalized(weights * ((indices >= 0) & (indices < length)))
    return _Filter(starts, np.full(count, 4), weights)


def _area(length: int, count: int, align_corners: bool) -> _Filter:
    step = _step(length, count, align_corners)
    edges = np.arange(count + 1, dtype=_F32)[:, None] * step
    left, right = edges[:-1], edges[1:]
    counts = np.maximum(np.ceil(right) - np.floor(left), 1).astype(np.int64)
    cells = np.floor(left) + np.arange(counts.max(), dtype=_F32)
    covered = np.minimum(cells + 1, right) - np.maximum(cells, left)
    covered = np.where((cells < left) & (cells + 1 > right), step, covered)
    return _Filter(cells[:, 0].astype(np.int64), counts[:, 0], covered / step)


def _scaled(length: int, count: int, kernel_type: str, antialias: bool, scale: float, translation: float) -> _Filter:
    if kernel_type.lower() not in _KERNELS:
        raise InvalidArgumentError(f"kernel_type must be one of {', '.join(_KERNELS)}, but is {kernel_type!r}")
    radius, kernel = _KERNELS[kernel_type.lower()]
    step = _F32(1) / _F32(scale)
    shift = step * _F32(translation)
    if not (scale > 0 and np.isfinite(shift)):
        raise InvalidArgumentError("the scale must be positive and the translation finite")
    stretch = max(step, _F32(1)) if antialias else _F32(1)
    centers = (np.arange(count, dtype=_F32)[:, None] + 0.5) * step - shift
    first = np.clip(np.ceil(centers - _F32(radius) * stretch - 0.5), 0, length - 1)
    last = np.clip(np.floor(centers + _F32(radius) * stretch - 0.5), 0, length - 1)
    counts = np.where((centers >= 0) & (centers <= length), last - first + 1, 0).astype(np.int64)
    offsets = np.arange(counts.max(), dtype=_F32)
    weights = kernel(abs((first + offsets + 0.5 - centers) * (_F32(1) / stretch)))
    return _Filter(first[:, 0].astype(np.int64), counts[:, 0], _normalized(np.where(offsets < counts, weights, 0)))


_METHODS: dict[str, Callable[..., _Filter]] = {
    "bilinear": _bilinear,
    "bicubic": _bicubic,
    "area": _area,
    "scaled": _scaled,
}


def _axis_taps(method: str, transposed: bool, length: int, count: int, *settings: Any) -> tuple[Array, Array, Array]:
    """As a sparse matrix: where each row starts, and the rows' indices and weights."""
    starts, counts, weights = _METHODS[method](length, count, *settings)
    outputs, offsets = np.nonzero(np.arange(weights.shape[1]) < counts[:, None])
    inputs, weights = np.clip(starts[outputs] + offsets, 0, length - 1), weights[outputs, offsets].astype(_F32)
    if transposed:
        order = np.argsort(inputs, kind="stable")
        outputs, inputs, weights, count = inputs[order], outputs[order], weights[order], length
    return np.searchsorted(outputs, np.arange(count + 1)).astype(np.int64), inputs.astype(np.int64), weights


_remembered_taps = lru_cache(maxsize=32)(_axis_taps)


@op("_Taps", outputs="int64 int64 float32 int64 int64 float32")
def taps(
    shape: Array, size: Array, *moves: Array, method: str, settings: Any, transposed: bool, environment: Environment
) -> list[Array]:
    """For the height and then the width of images of this shape. `moves` are a scale and a translation."""
    if shape.shape != (4,) or shape[1:].min() < 1:
        raise InvalidArgumentError("the images must have a batch, a height, a width and channels")
    if size.dtype.kind != "i" or _pair(size, "the size").min() < 1:
        raise InvalidArgumentError(f"the size must be positive integers, but is {size.tolist()}")
    (_, *lengths, channels), counts = shape.tolist(), size.tolist()
    if 4 * prod(counts) * channels > environment.limits.max_bytes:
        raise LimitError(f"an image of {counts[0]:,} by {counts[1]:,} needs more memory than the limit allows")
    pairs = [_pair(move, "each of the scale and the translation").tolist() for move in moves]
    make = _remembered_taps if max(*lengths, *counts) <= _LONGEST_REMEMBERED else _axis_taps
    return [
        part
        for length, count, *own in zip(lengths, counts, *pairs)
        for part in make(method, transposed, length, count, *settings, *own)
    ]


@native_op("_Filter", inputs=8, outputs="float32", facts=lambda images, size, *taps: resized(images, size))
def filtering() -> Filtering:
    return Filtering()


def _cast(build: Builder, x: Value, dtype: str | None) -> Value:
    return x if dtype in (x.dtype, None) else build("Cast", x, SrcT=x.dtype, DstT=dtype)


def _require_numbers(images: Value) -> None:
    if images.dtype is not None:
        require_real(np.empty(0, numpy_dtype(images.dtype)), "the images")


def _apply(build: Builder, images: Value, size: Value, filters: Sequence[Value]) -> Value:
    _require_numbers(images)
    return build("_Filter", images if images.dtype == "uint8" else _cast(build, images, "float32"), size, *filters)


def _resample(build: Builder, images: Value, size: Value, *moves: Value, **attrs: Any) -> Value:
    filters = build.add("_Taps", build("Shape", images), size, *moves, transposed=False, **attrs)
    return _apply(build, images, size, filters)


def resample_back(build: Builder, gradient: Value, images: Value, *moves: Value, **attrs: Any) -> Value:
    """The gradient with respect to the images, by the transposed filters."""

    def sides(x: Value) -> Value:
        return build("StridedSlice", build("Shape", x), *(integers(build, [bound]) for bound in (1, 3, 1)))

    filters = build.add("_Taps", build("Shape", images), sides(gradient), *moves, transposed=True, **attrs)
    return _cast(build, _apply(build, gradient, sides(images), filters), images.dtype)


@composite_op("ResizeBicubic", inputs=2, outputs="float32")
def resize_bicubic(
    build: Builder, images: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return _resample(build, images, size, method="bicubic", settings=(align_corners, half_pixel_centers))


@composite_op("ResizeArea", inputs=2, outputs="float32")
def resize_area(build: Builder, images: Value, size: Value, *, align_corners: bool = False) -> Value:
    return _resample(build, images, size, method="area", settings=(align_corners,))


@composite_op("ScaleAndTranslate", inputs=4, outputs="float32")
def scale_and_translate(build: Builder, *inputs: Value, kernel_type: str = "lanczos3", antialias: bool = True) -> Value:
    return _resample(build, *inputs, method="scaled", settings=(kernel_type, antialias))


@native_op("_Warp", inputs=4, facts=lambda images, transforms, size, fill: resized(images, size))
def warping(*, interpolation: str, fill_mode: str) -> Warping:
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise InvalidArgumentError(f"interpolation must be NEAREST or BILINEAR, but is {interpolation!r}")
    if fill_mode not in _FILL_MODES:
        raise InvalidArgumentError(f"fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, but is {fill_mode!r}")
    return Warping(interpolation == "NEAREST", _FILL_MODES.index(fill_mode))


@composite_op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", inputs=(3, 4), outputs="dtype")
def projective_transform(
    build: Builder,
    images: Value,
    transforms: Value,
    size: Value,
    fill_value: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Value:
    _require_numbers(images)
    fill = _cast(build, build.constant(np.zeros((), _F32)) if fill_value is None else fill_value, images.dtype)
    pixels, fill = (x if interpolation == "NEAREST" else _cast(build, x, "float32") for x in (images, fill))
    warped = build("_Warp", pixels, transforms, size, fill, interpolation=interpolation, fill_mode=fill_mode)
    return _cast(build, warped, images.dtype)
