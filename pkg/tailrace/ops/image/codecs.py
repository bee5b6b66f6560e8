"""Decoding of JPEG, PNG, GIF, BMP and WebP. Each op takes any of these formats."""

import struct

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.image import gif, jpeg, png
from tailrace.ops.image.pictures import allow, opened, with_alpha
from tailrace.ops.text.items import one_string, require_choice
from tailrace.runtime.environment import Environment

_BMP_HEADER = struct.Struct("<10xI4xii2xHI")
_BMP_PLAIN = (0, 3)  # kinds of compression that leave rows of pixels


def _bmp(data: bytes, environment: Environment) -> Array:
    """As in TensorFlow, 8 bits are grey whatever the palette says, and the last of 32 are alpha."""
    if len(data) < _BMP_HEADER.size:
        raise InvalidArgumentError("the BMP is cut short")
    start, width, height, bits, compression = _BMP_HEADER.unpack_from(data)
    if bits not in (8, 24, 32) or compression not in _BMP_PLAIN:
        return np.asarray(opened(data, "BMP", environment).convert("RGB"))
    count, channels = abs(height), bits // 8
    row_size = (channels * width + 3) // 4 * 4
    if width <= 0 or not count or start + count * row_size > len(data):
        raise InvalidArgumentError("the BMP is damaged or cut short")
    allow(count * width, environment)
    rows = np.frombuffer(data, np.uint8, count * row_size, start).reshape(count, row_size)
    pixels = rows[:: -1 if height > 0 else 1, : width * channels].reshape(count, width, channels)
    return pixels if channels == 1 else pixels[..., [2, 1, 0, 3][:channels]]


def _webp(data: bytes, every_frame: bool, environment: Environment) -> Array:
    image = opened(data, "WebP", environment)
    is_animation = data[12:16] == b"VP8X" and data[20] & 2
    mode = "RGBA" if is_animation else image.mode
    count = getattr(image, "n_frames", 1) if every_frame else 1
    allow(count * image.height * image.width, environment)
    frames = np.empty((count, image.height, image.width, len(mode)), np.uint8)
    for index in range(count):
        image.seek(index)
        frames[index] = image.convert(mode)
    return frames


def _with_channels(pixels: Array, channels: int) -> Array:
    """From grey, RGB or RGBA."""
    if channels in (0, pixels.shape[-1]):
        return pixels
    if channels < 3:
        raise InvalidArgumentError(f"channels must be 0, 3 or 4 for a GIF, BMP or WebP image, not {channels}")
    colour = pixels.repeat(3, -1) if pixels.shape[-1] == 1 else pixels[..., :3]
    return colour if channels == 3 else with_alpha(colour, 255)


def _as_dtype(pixels: Array, dtype: str) -> Array:
    if dtype == "float32":
        return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
    if pixels.dtype == dtype:
        return pixels
    return pixels.astype(np.uint16) << 8 if dtype == "uint16" else (pixels >> 8).astype(np.uint8)


def _decode(contents: Array, channels: int, dtype: str, every_frame: bool, environment: Environment) -> Array:
    """[height, width, channels], with an axis of frames before them for a GIF or a WebP."""
    data = one_string(contents, "the image")
    require_choice(dtype, "the dtype", "uint8", "uint16", "float32")
    if not 0 <= channels <= 4:
        raise InvalidArgumentError(f"an image cannot have {channels} channels")
    if data.startswith(jpeg.SIGNATURE):
        pixels = jpeg.read(data, channels, environment)
    elif data.startswith(png.SIGNATURE):
        pixels = png.read(data, channels, environment)
        if pixels.itemsize == 1 and dtype != "uint8":  # only a PNG's white stays the largest value
            pixels = pixels.astype(np.uint16) * 257
    elif data.startswith(gif.SIGNATURE):
        pixels = gif.read(data, every_frame, environment)
    elif data.startswith(b"BM"):
        pixels = _bmp(data, environment)
    elif data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        pixels = _webp(data, every_frame, environment)
    else:
        raise InvalidArgumentError("the string is not a JPEG, PNG, GIF, BMP or WebP image")
    return _as_dtype(_with_channels(pixels, channels), dtype)


@op("DecodeImage", outputs="dtype")
def decode_image(
    contents: Array,
    *,
    channels: int = 0,
    dtype: str = "uint8",
    expand_animations: bool = True,
    environment: Environment,
) -> Array:
    pixels = _decode(contents, channels, dtype, expand_animations, environment)
    return pixels if expand_animations or pixels.ndim == 3 else pixels[0]


@op("DecodePng", "DecodeBmp", outputs="dtype")
def decode_still(contents: Array, *, channels: int = 0, dtype: str = "uint8", environment: Environment) -> Array:
    pixels = _decode(contents, channels, dtype, True, environment)
    if pixels.ndim == 4 and len(pixels) > 1:
        raise InvalidArgumentError(f"the image has {len(pixels)} frames, which only DecodeGif and DecodeImage take")
    return pixels.reshape(pixels.shape[-3:])


@op("DecodeWebP", outputs="dtype")
def decode_frames(contents: Array, *, channels: int = 0, dtype: str = "uint8", environment: Environment) -> Array:
    pixels = _decode(contents, channels, dtype, True, environment)
    return pixels if pixels.ndim == 4 else pixels[None]


@op("DecodeGif", outputs="uint8")
def decode_gif(contents: Array, *, environment: Environment) -> Array:
    return decode_frames(contents, channels=3, environment=environment)


@op("DecodeJpeg", "DecodeAndCropJpeg", outputs="uint8")
def decode_jpeg(
    contents: Array,
    window: Array | None = None,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
    environment: Environment,
) -> Array:
    data = one_string(contents, "the image")
    if not data.startswith(jpeg.SIGNATURE) and window is None:
        return decode_still(contents, channels=channels, environment=environment)
    pixels = jpeg.read(
        data, channels, environment, ratio=ratio, fancy=fancy_upscaling, dct=dct_method, recover=try_recover_truncated
    )
    if window is None:
        return pixels
    if window.shape != (4,):
        raise InvalidArgumentError("the window must be a vector of four numbers")
    top, left, height, width = window.tolist()
    if min(top, left, height - 1, width - 1) < 0 or top + height > len(pixels) or left + width > pixels.shape[1]:
        raise InvalidArgumentError(f"the window does not fit an image of {list(pixels.shape[:2])}")
    return pixels[top : top + height, left : left + width]


@op("ExtractJpegShape", outputs="output_type")
def jpeg_shape(contents: Array, *, output_type: str = "int32") -> Array:
    header = jpeg.Header(one_string(contents, "the image"))
    return np.array([header.height, header.width, header.components], output_type)
