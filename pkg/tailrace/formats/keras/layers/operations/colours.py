"""Ops on the values of an image's pixels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, is_float, reshape, size_of, transpose
from tailrace.formats.keras.layers.convolution import convolve
from tailrace.formats.keras.layers.operations.elementwise import clip, compare, saturate
from tailrace.formats.keras.layers.operations.layout import known_length, tile
from tailrace.formats.keras.layers.operations.linear_algebra import matmul
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import dtype_named, floating, operand, promoted, sizes_of
from tailrace.formats.keras.layers.operations.reductions import deviation, reduce
from tailrace.formats.keras.layers.preprocessing.images import as_batch
from tailrace.formats.keras.layers.windows import is_channels_first, to_channels_last
from tailrace.formats.keras.table import Call

_GREY = [[0.2989], [0.587], [0.114]]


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


@operation(tf="image.per_image_standardization")
def standardize(call: Call, image: Tensor) -> Tensor:
    x, axes = cast(image, "float32"), [-3, -2, -1]
    least = call.op("Rsqrt", operand(call, size_of(x, -3) * size_of(x, -2) * size_of(x, -1), "float32"))
    return (x - reduce("Mean", x, axes, True)) / clip(call, deviation(call, x, axes, True), least, None)


@operation(tf="image.adjust_gamma")
def adjust_gamma(call: Call, image: Tensor, gamma: Any = 1, gain: Any = 1) -> Tensor:
    return _as_floats(call, image, lambda x: compare("Pow", x, gamma) * gain)


@operation("PSNR", renames="x1=a x2=b")
def peak_signal_to_noise(call: Call, a: Any, b: Any, max_val: float, axes: Any = None) -> Tensor:
    error = reduce("Mean", call.op("SquaredDifference", *promoted(call, a, b)), axes)
    return (2 * math.log(max_val) - call.op("Log", error)) * (10 / math.log(10))


@operation("SobelEdges", tf="image.sobel_edges")
def sobel_edges(call: Call, images: Tensor, data_format: str | None = None) -> Tensor:
    """A new last axis has the slopes downward and to the right."""
    x = to_channels_last(images, data_format)
    downward = np.outer([-1, 0, 1], [1, 2, 1])
    kernel = np.stack([downward, downward.T], -1)[:, :, None].repeat(known_length(x, 3), 2)
    padded = call.op("MirrorPad", x, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
    edges = reshape(convolve(padded, operand(call, kernel, x.dtype), depthwise=True), [*sizes_of(x), 2])
    return transpose(edges, [0, 3, 1, 2, 4]) if is_channels_first(data_format) else edges
