"""Gradients of resizing and cropping. Coordinates are float32, as in TensorFlow."""

from collections.abc import Iterator

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.gradients.arrays import require_indices
from tailrace.ops.gradients.elementwise import require_shape
from tailrace.ops.image.resampling import resample_back
from tailrace.ops.image.resize import check_alignment
from tailrace.ops.numeric import FLOAT, REAL, require_rank, widened

_F32 = np.float32
_MOST_PASSES = 16


def _define_resize(name: str, method: str) -> None:
    @composite_op(name, inputs=2)
    def expand(build: Builder, *inputs: Value, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
        return resample_back(build, *inputs, method=method, settings=(align_corners, half_pixel_centers))


_define_resize("ResizeBilinearGrad", "bilinear")
_define_resize("ResizeBicubicGrad", "bicubic")


@composite_op("ScaleAndTranslateGrad", inputs=4)
def scaled(build: Builder, *inputs: Value, kernel_type: str = "lanczos3", antialias: bool = True) -> Value:
    return resample_back(build, *inputs, method="scaled", settings=(kernel_type, antialias))


def _sum_rows(rows: Array, targets: Array, length: int) -> Array:
    """Add each row to its target. The targets ascend, so a pass can add one more row to each of them."""
    splits = np.searchsorted(np.minimum(targets, length - 1), np.arange(length + 1))
    counts = np.diff(splits)
    total = np.zeros((length, *rows.shape[1:]), rows.dtype)
    if counts.max() > _MOST_PASSES:
        total[counts > 0] = np.add.reduceat(rows, splits[:-1][counts > 0])
        return total
    for step in range(counts.max()):
        which = slice(None) if counts.min() > step else counts > step
        total[which] += rows[splits[:-1][which] + step]
    return total


@op("ResizeNearestNeighborGrad")
def nearest(gradient: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    check_alignment(align_corners, half_pixel_centers)
    x, lengths = widened(require_rank(gradient, 4, "the gradient"), REAL), require_rank(size, 1, "the size").tolist()
    if len(lengths) != 2 or min(*lengths, *x.shape[1:3]) < 1:
        raise InvalidArgumentError("the images must have a height and a width")
    for axis, length in enumerate(lengths, 1):
        count = x.shape[axis]
        step = _F32(length - 1) / _F32(count - 1) if align_corners and count > 1 else _F32(length) / _F32(count)
        centers = (np.arange(count, dtype=_F32) + _F32(0.5 * half_pixel_centers)) * step
        targets = np.floor(centers.astype(np.float64) + 0.5 * align_corners)
        x = _sum_rows(x.swapaxes(0, axis), targets, length).swapaxes(0, axis)
    return x.astype(gradient.dtype, copy=False)


def _crop_axis(boxes: Array, which: int, count: int, length: int) -> Array:
    """Where each box samples one axis of the image, as [boxes, count]."""
    start, end = boxes[:, which, None], boxes[:, which + 2, None]
    if count == 1:
        return 0.5 * (start + end) * (length - 1)
    return start * (length - 1) + np.arange(count, dtype=_F32) * ((end - start) * (length - 1) / (count - 1))


def _samples(gradient: Array, boxes: Array, owners: Array, shape: list[int]) -> tuple[Array, Array, Array]:
    """The gradient without what lies outside the image, and the rows and columns, which broadcast against it."""
    count, height, width, channels = require_rank(gradient, 4, "the gradient").shape
    if len(shape) != 4 or min(*shape[1:3], height, width) < 1 or shape[3] != channels:
        raise InvalidArgumentError(f"the images' shape {shape} does not fit the gradient")
    require_indices(require_shape(owners, (count,), "the box indices"), shape[0], "the box indices")
    rows = _crop_axis(require_shape(boxes, (count, 4), "the boxes"), 0, height, shape[1])[:, :, None]
    columns = _crop_axis(boxes, 1, width, shape[2])[:, None]
    inside = (rows >= 0) & (rows <= shape[1] - 1) & (columns >= 0) & (columns <= shape[2] - 1)
    return np.where(inside[..., None], gradient, 0), np.where(inside, rows, 0), np.where(inside, columns, 0)


def _neighbours(places: Array) -> Iterator[tuple[Array, Array, int]]:
    """The pixel on either side, with its weight and the slope of that weight."""
    fractions = places - np.floor(places)
    yield np.floor(places).astype(np.int64), 1 - fractions, -1
    yield np.ceil(places).astype(np.int64), fractions, 1


@op("CropAndResizeGradImage")
def crop_image(gradient: Array, boxes: Array, owners: Array, size: Array, *, T: str, method: str = "bilinear") -> Array:
    if method not in ("bilinear", "nearest"):
        raise InvalidArgumentError(f"method must be bilinear or nearest, but is {method!r}")
    shape = require_rank(size, 1, "the size").tolist()
    slopes, rows, columns = _samples(widened(gradient, FLOAT), boxes, owners, shape)
    if method == "nearest":
        rows, columns = np.floor(rows + 0.5), np.floor(columns + 0.5)
    total = np.zeros(shape, slopes.dtype)
    for row, row_weight, _ in _neighbours(rows):
        for column, column_weight, _ in _neighbours(columns):
            pixels = (owners[:, None, None].astype(np.int64) * shape[1] + row) * shape[2] + column
            places = pixels[..., None] * shape[3] + np.arange(shape[3])
            shares = slopes * (row_weight * column_weight)[..., None].astype(slopes.dtype)
            np.add.at(total.ravel(), places.ravel(), shares.ravel())  # NumPy has a quick loop for one axis
    return total.astype(numpy_dtype(T), copy=False)


@op("CropAndResizeGradBoxes", outputs="float32")
def crop_boxes(gradient: Array, images: Array, boxes: Array, owners: Array) -> Array:
    slopes, rows, columns = _samples(gradient, boxes, owners, list(images.shape))
    down, across = np.zeros((2, *slopes.shape[:3]))
    for row, row_weight, row_slope in _neighbours(rows):
        for column, column_weight, column_slope in _neighbours(columns):
            pixels = (widened(images[owners[:, None, None], row, column], REAL) * slopes).sum(-1)
            down += pixels * column_weight * row_slope
            across += pixels * row_weight * column_slope
    result = np.empty(boxes.shape, _F32)
    for which, moves in enumerate((down.sum(2), across.sum(1))):
        of_end = np.linspace(0, 1, moves.shape[1]) if moves.shape[1] > 1 else np.array([0.5])
        result[:, which::2] = moves @ np.stack([1 - of_end, of_end], 1) * (images.shape[1 + which] - 1)
    return result
