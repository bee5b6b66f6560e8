"""Ops on an image, or a batch of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, cast, index, is_float, size_of
from tailrace.formats.keras.layers.operations.elementwise import clip, compare, saturate
from tailrace.formats.keras.layers.operations.layout import flip, known_length, rotate, swap_axes, tile
from tailrace.formats.keras.layers.operations.linear_algebra import matmul
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, floating, listed, operand
from tailrace.formats.keras.layers.operations.reductions import deviation, reduce
from tailrace.formats.keras.layers.preprocessing.images import as_batch, resize_to_fit
from tailrace.formats.keras.layers.windows import op_padding, op_steps, per_axis
from tailrace.formats.keras.table import Call

# tf.image.ResizeMethod of TensorFlow 1, by number.
_METHODS = {0: "bilinear", 1: "nearest", 2: "bicubic", 3: "area"}
_RESIZE_OPS = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
    "area": "ResizeArea",
}
_GREY = [[0.2989], [0.587], [0.114]]


def _size(images: Tensor, size: Any, preserve_aspect_ratio: bool) -> Any:
    height, width = [index(size, 0), index(size, 1)] if isinstance(size, Tensor) else listed(size)
    if not preserve_aspect_ratio:
        return height, width
    graph = images.graph
    extent = cast(graph.tensor([size_of(images, 1), size_of(images, 2)]), "float32")
    factor = reduce("Min", cast(graph.tensor([height, width]), "float32") / extent)
    return _size(images, cast(graph.op("Round", extent * factor), "int32"), False)


@operation("Resize", tf="image.resize", renames="method=interpolation", ignores="fill_mode")
def resize_images(
    call: Call,
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    data_format: str | None = None,
    preserve_aspect_ratio: bool = False,
) -> Tensor:
    def change(batch: Tensor) -> Tensor:
        wanted = _size(batch, size, preserve_aspect_ratio)
        return resize_to_fit(batch, wanted, interpolation, antialias, crop_to_aspect_ratio, pad_to_aspect_ratio, fill_value)

    return as_batch(operand(call, images), data_format, change)


def _resize_of_version_1(default: str) -> Callable[..., Tensor]:
    def resize_by_corners(
        call: Call, images: Tensor, size: Any, method: Any = default, preserve_aspect_ratio: bool = False, **grid: bool
    ) -> Tensor:
        op = _RESIZE_OPS[_METHODS.get(method, method)]
        return as_batch(images, None, lambda x: call.op(op, x, _size(x, size, preserve_aspect_ratio), **grid))

    return resize_by_corners


operation(tf="compat.v1.image.resize image.resize_images image.resize_bilinear")(_resize_of_version_1("bilinear"))
operation(tf="image.resize_nearest_neighbor")(_resize_of_version_1("nearest"))
operation(tf="image.resize_bicubic")(_resize_of_version_1("bicubic"))
operation(tf="image.resize_area")(_resize_of_version_1("area"))


@operation(tf="image.crop_and_resize", renames="box_ind=box_indices")
def crop_and_resize(call: Call, image: Tensor, boxes: Any, box_indices: Any, crop_size: Any, **attrs: Any) -> Tensor:
    return call.op("CropAndResize", image, operand(call, boxes, "float32"), box_indices, crop_size, **attrs)


@operation(tf="image.convert_image_dtype", renames="saturate=is_saturated")
def convert_dtype(call: Call, image: Tensor, dtype: Any, is_saturated: bool = False) -> Tensor:
    """Floats span 0 to 1, and integers their whole range."""
    source, target = image.dtype or "float32", dtype_named(dtype)
    if source == target or (is_float(image) and "float" in target):
        return cast(image, target)
    if "float" in target:
        return cast(image, target) * (1 / np.iinfo(source).max)
    if is_float(image):
        scaled = image * (np.iinfo(target).max + 0.5)
        return saturate(call, scaled, target) if is_saturated else cast(scaled, target)
    before, after = np.iinfo(source).max + 1, np.iinfo(target).max + 1
    if before > after:
        return cast(compare("FloorDiv", image, before // after), target)
    return cast(image, target) * (after // before)


def _as_floats(call: Call, image: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    changed = change(image if is_float(image) else convert_dtype(call, image, "float32"))
    return convert_dtype(call, changed, image.dtype, True)


@operation("RGBToGrayscale", tf="image.rgb_to_grayscale")
def to_grey(call: Call, images: Tensor, data_format: str | None = None) -> Tensor:
    def change(x: Tensor) -> Tensor:
        return x if x.length(-1) == 1 else matmul(call, x, operand(call, _GREY, x.dtype))

    if call.is_keras_2:
        return _as_floats(call, images, change)
    return operand(call, as_batch(floating(call, images), data_format, change), images.dtype)


def _colour_change(op: str) -> Callable[..., Tensor]:
    return lambda call, images, data_format=None: as_batch(images, data_format, lambda x: call.op(op, x))


def _adjustment(op: str) -> Callable[..., Tensor]:
    return lambda call, image, amount: _as_floats(
        call, image, lambda x: call.op(op, x, operand(call, amount, "float32"))
    )


operation("RGBToHSV", tf="image.rgb_to_hsv")(_colour_change("RGBToHSV"))
operation("HSVToRGB", tf="image.hsv_to_rgb")(_colour_change("HSVToRGB"))
operation(tf="image.adjust_contrast", renames="contrast_factor=amount")(_adjustment("AdjustContrastv2"))
operation(tf="image.adjust_saturation", renames="saturation_factor=amount")(_adjustment("AdjustSaturation"))
operation(tf="image.adjust_hue", renames="delta=amount")(_adjustment("AdjustHue"))
operation(tf="image.adjust_brightness")(lambda call, image, delta: _as_floats(call, image, lambda x: x + delta))
operation(tf="image.grayscale_to_rgb")(lambda call, images: tile(call, images, [1] * (images.rank - 1) + [3]))
operation(tf="image.flip_left_right")(lambda call, image: flip(call, image, -2))
operation(tf="image.flip_up_down")(lambda call, image: flip(call, image, -3))
operation(tf="image.transpose")(lambda call, image: swap_axes(call, image, -3, -2))
operation(tf="image.rot90")(lambda call, image, k=1: rotate(call, image, k, (-3, -2)))


@operation(tf="image.per_image_standardization")
def standardize(call: Call, image: Tensor) -> Tensor:
    x, axes = cast(image, "float32"), [-3, -2, -1]
    least = call.op("Rsqrt", operand(call, size_of(x, -3) * size_of(x, -2) * size_of(x, -1), "float32"))
    return (x - reduce("Mean", x, axes, True)) / clip(call, deviation(call, x, axes, True), least, None)


def _margins(before: Any, after: Any, difference: Callable[[], Length]) -> list[Length]:
    """One of the two may be left for the `difference` between the whole and the part to tell."""
    if before is None:
        return [difference() - after, after]
    return [before, difference() - before if after is None else after]


@operation(
    "PadImages",
    tf="image.pad_to_bounding_box",
    renames="offset_height=top offset_width=left top_padding=top left_padding=left bottom_padding=bottom "
    "right_padding=right",
)
def pad_images(
    call: Call,
    images: Tensor,
    top: Any = None,
    left: Any = None,
    bottom: Any = None,
    right: Any = None,
    target_height: Any = None,
    target_width: Any = None,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        rows = _margins(top, bottom, lambda: target_height - size_of(x, 1))
        columns = _margins(left, right, lambda: target_width - size_of(x, 2))
        return call.op("Pad", x, operand(call, [[0, 0], rows, columns, [0, 0]]))

    return as_batch(images, data_format, change)


@operation(
    "CropImages",
    tf="image.crop_to_bounding_box",
    renames="offset_height=top offset_width=left top_cropping=top left_cropping=left bottom_cropping=bottom "
    "right_cropping=right",
)
def crop_images(
    call: Call,
    images: Tensor,
    top: Any = None,
    left: Any = None,
    bottom: Any = None,
    right: Any = None,
    target_height: Any = None,
    target_width: Any = None,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        above, below = _margins(top, bottom, lambda: size_of(x, 1) - target_height)
        before, after = _margins(left, right, lambda: size_of(x, 2) - target_width)
        height = target_height or size_of(x, 1) - above - below
        width = target_width or size_of(x, 2) - before - after
        return call.op("Slice", x, [0, above, before, 0], [-1, height, width, -1])

    return as_batch(images, data_format, change)


@operation(tf="image.resize_with_crop_or_pad")
def crop_or_pad(call: Call, image: Tensor, target_height: int, target_width: int) -> Tensor:
    def half_excess(whole: Length, part: Length) -> Tensor:
        return compare("Maximum", call.op("FloorDiv", whole - part, 2), 0)

    height, width = size_of(image, -3), size_of(image, -2)
    kept = [call.op("Minimum", height, target_height), call.op("Minimum", width, target_width)]
    top, left = half_excess(height, target_height), half_excess(width, target_width)
    cropped = crop_images(call, image, top, left, None, None, kept[0], kept[1])
    top, left = half_excess(target_height, height), half_excess(target_width, width)
    padded = pad_images(call, cropped, top, left, None, None, target_height, target_width)
    return padded.known_as([*image.facts.dims[:-3], target_height, target_width, image.length(-1)])


@operation(tf="image.central_crop")
def central_crop(call: Call, image: Tensor, central_fraction: float) -> Tensor:
    lengths = (known_length(image, -3), known_length(image, -2))
    top, left = (int((length - length * central_fraction) / 2) for length in lengths)
    return crop_images(call, image, top, left, top, left)


@operation("ExtractPatches", tf="image.extract_patches", renames="sizes=size rates=dilation_rate")
def patches(
    call: Call,
    images: Tensor,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    stated = {"ksizes": size, "strides": strides or size, "rates": dilation_rate}
    attrs = {key: each if call.is_keras_2 else op_steps(per_axis(each, 2, key)) for key, each in stated.items()}

    def change(x: Tensor) -> Tensor:
        dims: list[int | None] = [x.length(0)]
        for axis in (1, 2):
            span = (attrs["ksizes"][axis] - 1) * attrs["rates"][axis] if op_padding(padding) == "VALID" else 0
            length = x.length(axis)
            dims.append(length and -((span - length) // attrs["strides"][axis]))
        dims.append(known_length(x, 3) * attrs["ksizes"][1] * attrs["ksizes"][2])
        return call.op("ExtractImagePatches", x, padding=op_padding(padding), **attrs).known_as(dims)

    return as_batch(images, data_format, change)


@operation("AffineTransform")
def affine(
    call: Call,
    images: Tensor,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    def change(x: Tensor) -> Tensor:
        rows = call.op("Reshape", operand(call, transform, "float32"), [-1, 8])
        size = [size_of(x, 1), size_of(x, 2)]
        attrs = {"interpolation": interpolation.upper(), "fill_mode": fill_mode.upper(), "dtype": x.dtype}
        return call.op("ImageProjectiveTransformV3", x, rows, size, float(fill_value), **attrs).known_as(x.facts.shape)

    return as_batch(images, data_format, change)
