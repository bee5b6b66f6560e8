"""Resizing with filters wider than bilinear, and projective warps. Coordinates are float32, as in TensorFlow."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.image.resize import check_alignment
from tailrace.ops.numeric import require_float, require_rank, require_real

_F32 = np.float32
_LEAST_WEIGHT = 1000 * 2.0**-126
_BICUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of this many fractions


class _Filter(NamedTuple):
    """Output i of an axis is the sum over k < counts[i] of weights[i, k] times input starts[i] + k, or the nearest."""

    starts: Array
    counts: Array
    weights: Array


def _pair(x: Array, what: str) -> Array:
    if x.shape != (2,):
        raise InvalidArgumentError(f"{what} must be a pair for the height and the width, but has shape {list(x.shape)}")
    return x


def _output_size(images: Array, size: Array) -> list[int]:
    require_rank(require_real(images, "the images"), 4, "the images")
    if size.dtype.kind != "i" or _pair(size, "the size").min() < 1:
        raise InvalidArgumentError(f"the size must be positive integers, but is {size.tolist()}")
    return [int(length) for length in size]


def _resample(images: Array, size: Array, make_filter: Callable[[int, int, int], _Filter]) -> Array:
    """`make_filter` takes 0 for the height or 1 for the width, and that axis's lengths before and after."""
    counts = _output_size(images, size)
    if 0 in images.shape[1:]:
        raise InvalidArgumentError("the images must have a height, a width and channels")
    result = np.empty((len(images), *counts, images.shape[3]), _F32)  # a size too large fails before any work
    if not result.size:
        return result
    x = images.astype(_F32, copy=False)
    for which, count in enumerate(counts):
        length = x.shape[1 + which]
        taps = make_filter(which, length, count)
        x = np.ascontiguousarray(x.swapaxes(0, 1 + which))  # whole rows are quick to gather
        total = np.zeros((count, *x.shape[1:]), _F32)
        for k, weights in enumerate(taps.weights.T):
            term = x.take(taps.starts + k, axis=0, mode="clip")
            term *= weights.reshape(-1, 1, 1, 1)
            term[taps.counts <= k] = 0
            total += term
        x = total.swapaxes(0, 1 + which)
    result[...] = x
    return result


def _step(length: int, count: int, align_corners: bool) -> np.float32:
    return (
        _F32(length - 1) / _F32(count - 1) if align_corners and count > 1 and length > 1 else _F32(length) / _F32(count)
    )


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


@op("ResizeBicubic", outputs="float32")
def resize_bicubic(
    images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    check_alignment(align_corners, half_pixel_centers)

    def make_filter(_: int, length: int, count: int) -> _Filter:
        shift = 0.5 if half_pixel_centers else 0
        centers = (np.arange(count, dtype=_F32) + shift) * _step(length, count, align_corners) - shift
        below = np.floor(centers)
        fractions = np.rint((centers - below) * _BICUBIC_STEPS).astype(np.float64) / _BICUBIC_STEPS
        distances = abs(fractions[:, None] - np.arange(-1, 3))
        weights = _keys_cubic(distances, -0.5 if half_pixel_centers else -0.75).astype(_F32)
        starts = below.astype(np.int64) - 1
        if half_pixel_centers:
            indices = starts[:, None] + np.arange(4)
            weights = _normalized(weights * ((indices >= 0) & (indices < length)))
        return _Filter(starts, np.full(count, 4), weights)

    return _resample(images, size, make_filter)


@op("ResizeArea", outputs="float32")
def resize_area(images: Array, size: Array, *, align_corners: bool = False) -> Array:
    def make_filter(_: int, length: int, count: int) -> _Filter:
        step = _step(length, count, align_corners)
        edges = np.arange(count + 1, dtype=_F32)[:, None] * step
        left, right = edges[:-1], edges[1:]
        counts = np.maximum(np.ceil(right) - np.floor(left), 1).astype(np.int64)
        cells = np.floor(left) + np.arange(counts.max(), dtype=_F32)
        covered = np.minimum(cells + 1, right) - np.maximum(cells, left)
        covered = np.where((cells < left) & (cells + 1 > right), step, covered)
        return _Filter(cells[:, 0].astype(np.int64), counts[:, 0], covered / step)

    return _resample(images, size, make_filter)


@op("ScaleAndTranslate", outputs="float32")
def scale_and_translate(
    images: Array,
    size: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    if kernel_type.lower() not in _KERNELS:
        raise InvalidArgumentError(f"kernel_type must be one of {', '.join(_KERNELS)}, but is {kernel_type!r}")
    radius, kernel = _KERNELS[kernel_type.lower()]
    steps, shifts = 1 / _pair(scale, "the scale").astype(_F32), _pair(translation, "the translation").astype(_F32)
    if not ((scale > 0).all() and np.isfinite(steps * shifts).all()):
        raise InvalidArgumentError("the scale must be positive and the translation finite")

    def make_filter(which: int, length: int, count: int) -> _Filter:
        stretch = max(steps[which], _F32(1)) if antialias else _F32(1)
        centers = (np.arange(count, dtype=_F32)[:, None] + 0.5) * steps[which] - steps[which] * shifts[which]
        first = np.clip(np.ceil(centers - _F32(radius) * stretch - 0.5), 0, length - 1)
        last = np.clip(np.floor(centers + _F32(radius) * stretch - 0.5), 0, length - 1)
        counts = np.where((centers >= 0) & (centers <= length), last - first + 1, 0).astype(np.int64)
        offsets = np.arange(counts.max(), dtype=_F32)
        weights = kernel(abs((first + offsets + 0.5 - centers) * (_F32(1) / stretch)))
        return _Filter(first[:, 0].astype(np.int64), counts[:, 0], _normalized(np.where(offsets < counts, weights, 0)))

    return _resample(images, size, make_filter)


def _fold_inside(at: Array, length: int, fill_mode: str) -> Array:
    """Bring coordinates that miss an axis back onto it."""
    if fill_mode == "CONSTANT":
        return at
    before = after = at
    if fill_mode == "REFLECT":
        rest = at - 2 * length * np.trunc(at / (2 * length))
        before = np.where(rest < -length, rest + 2 * length, -rest - 1)
        after = np.where(rest >= length, 2 * length - rest - 1, rest)
    elif fill_mode == "WRAP" and length > 1:
        turns = np.trunc(at / (length - 1))
        before, after = at + length * (1 - turns), at - length * turns
    return np.clip(np.where(at < 0, before, np.where(at > length - 1, after, at)), 0, length - 1)


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


@op("ImageProjectiveTransformV3", outputs="dtype")
def projective_transform(
    images: Array, transforms: Array, size: Array, fill_value: Array, *, interpolation: str, fill_mode: str = "CONSTANT"
) -> Array:
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise InvalidArgumentError(f"interpolation must be NEAREST or BILINEAR, but is {interpolation!r}")
    if fill_mode not in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
        raise InvalidArgumentError(f"fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, but is {fill_mode!r}")
    rows, columns = _output_size(images, size)
    batch, height, width, channels = images.shape
    if require_float(transforms, "the transforms").shape not in ((batch, 8), (1, 8)):
        raise InvalidArgumentError(f"the transforms must have shape [{batch}, 8] or [1, 8]")
    fill = require_rank(fill_value, 0, "fill_value").astype(images.dtype)
    result = np.full((batch, rows, columns, channels), fill)
    if not images.size:
        return result

    # The pixel after the last is the one that every coordinate outside its image reads.
    pixels = np.concatenate([images.reshape(-1, channels), np.full((1, channels), fill)])
    first_rows = np.arange(batch).reshape(-1, 1, 1, 1) * height

    def read(y: Array, x: Array) -> Array:
        index = (first_rows + y.astype(np.int64)) * width + x.astype(np.int64)
        return pixels.take(np.where((y >= 0) & (y < height) & (x >= 0) & (x < width), index, -1)[..., 0], axis=0)

    t = transforms.astype(_F32).T.reshape(8, -1, 1, 1, 1)
    down, across = np.arange(rows, dtype=_F32).reshape(-1, 1, 1), np.arange(columns, dtype=_F32).reshape(-1, 1)
    depth = t[6] * across + t[7] * down + 1
    x = _fold_inside((t[0] * across + t[1] * down + t[2]) / depth, width, fill_mode)
    y = _fold_inside((t[3] * across + t[4] * down + t[5]) / depth, height, fill_mode)
    if interpolation == "NEAREST":
        warped = read(_round_half_away(y), _round_half_away(x))
    else:
        top, left = np.floor(y), np.floor(x)
        upper, lower = (
            (left + 1 - x) * read(row, left).astype(_F32) + (x - left) * read(row, left + 1).astype(_F32)
            for row in (top, top + 1)
        )
        warped = (top + 1 - y) * upper + (y - top) * lower
    np.copyto(result, warped, casting="unsafe", where=depth != 0)
    return result


@op("ImageProjectiveTransformV2", outputs="dtype")
def projective_transform_v2(
    images: Array, transforms: Array, size: Array, *, interpolation: str, fill_mode: str = "CONSTANT"
) -> Array:
    return projective_transform(
        images, transforms, size, np.zeros(()), interpolation=interpolation, fill_mode=fill_mode
    )
