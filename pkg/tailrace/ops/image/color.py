"""Colour spaces, and adjustments of hue, saturation and contrast. A hue is a fraction of a turn."""

import numpy as np

from tailrace._core.kernels.math.special import COLOR_CHANGES, Contrast, Recolor
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import require_float, require_rank


def _require_images(images: Array, least_rank: int) -> Array:
    if images.ndim < least_rank:
        raise InvalidArgumentError(f"the images must have at least rank {least_rank}, not {images.ndim}")
    return require_float(images, "the images")


def _planes(images: Array, least_rank: int) -> Array:
    """The three channels as the first axis, in at least single precision."""
    if _require_images(images, least_rank).shape[-1] != 3:
        raise InvalidArgumentError(f"the images must have 3 channels, not {images.shape[-1]}")
    return np.ascontiguousarray(images.reshape(-1, 3).T, np.float64 if images.dtype == np.float64 else np.float32)


def _like(images: Array, planes: list[Array]) -> Array:
    return np.stack(planes, axis=-1).reshape(images.shape).astype(images.dtype, copy=False)


def _hue_chroma_value(planes: Array) -> tuple[Array, Array, Array]:
    red, green, blue = planes
    value = planes.max(axis=0)
    chroma = value - planes.min(axis=0)
    unit = 1 / chroma * (1 / 6)
    not_red = np.where(green == value, unit * (blue - red) + 2 / 6, unit * (red - green) + 4 / 6)
    hue = np.where(red == value, unit * (green - blue), not_red)
    hue = np.where(chroma == 0, 0, hue)  # grey has no hue, and NaN stays NaN
    return np.where(hue < 0, hue + 1, hue), chroma, value


def _saturation(chroma: Array, value: Array) -> Array:
    return np.where(value <= 0, 0, chroma / value)


def _pure_color(hue: Array) -> list[Array]:
    """The red, green and blue of a hue at full saturation and value."""
    sixths = hue * 6
    return [np.clip(ramp, 0, 1) for ramp in (abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4))]


def _rgb(hue: Array, saturation: Array, value: Array) -> list[Array]:
    return [(1 - saturation + saturation * part) * value for part in _pure_color(hue)]


@op("RGBToHSV", kernel=lambda: Recolor(COLOR_CHANGES["RGBToHSV"]), facts=like_first)
def rgb_to_hsv(images: Array, *, T: str = "float32") -> Array:
    hue, chroma, value = _hue_chroma_value(_planes(images, 1))
    return _like(images, [hue, _saturation(chroma, value), value])


@op("HSVToRGB", kernel=lambda: Recolor(COLOR_CHANGES["HSVToRGB"]), facts=like_first)
def hsv_to_rgb(images: Array, *, T: str = "float32") -> Array:
    return _like(images, _rgb(*_planes(images, 1)))


@op("AdjustHue", kernel=lambda: Recolor(COLOR_CHANGES["AdjustHue"]), facts=like_first)
def adjust_hue(images: Array, delta: Array, *, T: str = "float32") -> Array:
    hue, chroma, value = _hue_chroma_value(_planes(images, 3))
    turned = (hue + float(require_rank(delta, 0, "delta"))) % 1
    return _like(images, [value - chroma * (1 - part) for part in _pure_color(turned)])


@op("AdjustSaturation", kernel=lambda: Recolor(COLOR_CHANGES["AdjustSaturation"]), facts=like_first)
def adjust_saturation(images: Array, scale: Array, *, T: str = "float32") -> Array:
    hue, chroma, value = _hue_chroma_value(_planes(images, 3))
    scaled = _saturation(chroma, value) * float(require_rank(scale, 0, "the scale"))
    return _like(images, _rgb(hue, np.clip(scaled, 0, 1), value))


@op("AdjustContrastv2", kernel=lambda: Contrast(), facts=like_first)
def adjust_contrast(images: Array, factor: Array, *, T: str = "float32") -> Array:
    height, width = _require_images(images, 3).shape[-3:-1]
    mean = (images.sum(axis=(-3, -2), dtype=np.float64, keepdims=True) / (height * width)).astype(np.float32)
    return ((images - mean) * float(require_rank(factor, 0, "the factor")) + mean).astype(images.dtype, copy=False)


@op("AdjustContrast", outputs="float32")
def adjust_contrast_within(images: Array, factor: Array, low: Array, high: Array) -> Array:
    adjusted = adjust_contrast(images.astype(np.float32), factor)
    return np.asarray(np.clip(adjusted, require_rank(low, 0, "min_value"), require_rank(high, 0, "max_value")))
