"""Gradients of resizing and cropping. Coordinates are float32, as in TensorFlow."""

from collections.abc import Callable, Iterator

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import Facts
from tailrace.ops.gradients.arrays import require_indices
from tailrace.ops.gradients.elementwise import require_shape
from tailrace.ops.image.resampling import resize_bicubic, scale_and_translate
from tailrace.ops.image.resize import check_alignment
from tailrace.ops.numeric import FLOAT, REAL, require_rank, widened

_F32 = np.float32


def _like_images(gradient: Facts, images: Facts, *others: Facts) -> Facts:
    return Facts(images.shape)


def _each_axis(gradient: Array, lengths: list[int], spread: Callable[[Array, int, int], Array]) -> Array:
    """`spread` takes a gradient with the resized axis first, that axis's earlier length, and 0 or 1 for which it is."""
    x = widened(require_rank(gradient, 4, "the gradient"), REAL)
    if len(lengths) != 2 or min(*lengths, *x.shape[1:3]) < 1:
        raise InvalidArgumentError("the images must have a height and a width")
    for which, length in enumerate(lengths):
        x = spread(x.swapaxes(0, 1 + which), length, which).swapaxes(0, 1 + which)
    return x


def _sum_rows(rows: Array, targets: Array, length: int) -> Array:
    """Add each row to its target. The targets ascend."""
    used, starts = np.unique(np.clip(targets, 0, length - 1).astype(np.int64), return_index=True)
    total = np.zeros((length, *rows.shape[1:]), rows.dtype)
    total[used] = np.add.reduceat(rows, starts)
    return total


def _centers(count: int, length: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    check_alignment(align_corners, half_pixel_centers)
    step = _F32(length - 1) / _F32(count - 1) if align_corners and count > 1 else _F32(length) / _F32(count)
    return (np.arange(count, dtype=_F32) + _F32(0.5 * half_pixel_centers)) * step


@op("ResizeBilinearGrad", facts=_like_images)
def bilinear(gradient: Array, images: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    def spread(rows: Array, length: int, _: int) -> Array:
        centers = _centers(len(rows), length, align_corners, half_pixel_centers) - _F32(0.5 * half_pixel_centers)
        below = np.floor(centers)
        fractions = (centers - below).reshape(-1, 1, 1, 1)
        lower = _sum_rows(rows * (1 - fractions), below, length)
        return lower + _sum_rows(rows * fractions, np.ceil(centers), length)

    return _each_axis(gradient, list(images.shape[1:-1]), spread).astype(images.dtype, copy=False)


@op("ResizeNearestNeighborGrad")
def nearest(gradient: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    def spread(rows: Array, length: int, _: int) -> Array:
        centers = _centers(len(rows), length, align_corners, half_pixel_centers)
        return _sum_rows(rows, np.floor(centers.astype(np.float64) + 0.5 * align_corners), length)

    return _each_axis(gradient, require_rank(size, 1, "the size").tolist(), spread).astype(gradient.dtype, copy=False)


def _transposed(gradient: Array, images: Array, resize: Callable[[Array, Array, int], Array]) -> Array:
    """Resizing the columns of an identity matrix gives an axis's weights."""

    def spread(rows: Array, length: int, which: int) -> Array:
        weights = resize(np.eye(length, dtype=_F32)[None, :, None], np.array([len(rows), 1]), which)[0, :, 0]
        return np.tensordot(weights, rows, (0, 0))

    return _each_axis(gradient, list(images.shape[1:-1]), spread).astype(images.dtype, copy=False)


@op("ResizeBicubicGrad", facts=_like_images)
def bicubic(gradient: Array, images: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    def resize(x: Array, size: Array, _: int) -> Array:
        return resize_bicubic(x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)

    return _transposed(gradient, images, resize)


@op("ScaleAndTranslateGrad", facts=_like_images)
def scaled(
    gradient: Array, images: Array, scale: Array, shift: Array, *, kernel_type: str = "lanczos3", antialias: bool = True
) -> Array:
    def resize(x: Array, size: Array, which: int) -> Array:
        scales = np.array([require_shape(scale, (2,), "the scale")[which], 1], _F32)
        shifts = np.array([require_shape(shift, (2,), "the translation")[which], 0], _F32)
        return scale_and_translate(x, size, scales, shifts, kernel_type=kernel_type, antialias=antialias)

    return _transposed(gradient, images, resize)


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
            np.add.at(total, (owners[:, None, None], row, column), slopes * (row_weight * column_weight)[..., None])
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
