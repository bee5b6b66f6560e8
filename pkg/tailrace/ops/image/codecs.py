"""Decoding of JPEG, PNG, GIF, BMP and WebP. As in TensorFlow, each op takes any of these formats."""

import io
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.extras import require
from tailrace.ops.definition import op
from tailrace.ops.text.items import one_string, require_choice
from tailrace.runtime.environment import Environment

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type
_LUMA = np.array([9797, 19234, 3737])  # libpng's, in 32768ths


def _allow(pixels: int, environment: Environment) -> None:
    if 16 * pixels > environment.limits.max_bytes:
        raise LimitError(f"an image of {pixels:,} pixels needs more memory than the limit allows")


def _jpeg(
    data: bytes, channels: int, environment: Environment, ratio: int = 1, fancy: bool = True, dct: str = ""
) -> Array:
    library = require("simplejpeg", "images", "decoding a JPEG")
    height, width, space, _ = library.decode_jpeg_header(data)
    _allow(height * width, environment)
    if channels not in (0, 1, 3) or ratio not in (1, 2, 4, 8):
        raise InvalidArgumentError("a JPEG's channels must be 0, 1 or 3, and its ratio 1, 2, 4 or 8")
    is_fast = require_choice(dct, "dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE") != "INTEGER_ACCURATE"
    options = {"fastdct": is_fast, "fastupsample": not fancy, "strict": False}
    if ratio > 1:
        options |= {"min_height": -(-height // ratio), "min_width": -(-width // ratio), "min_factor": ratio}  # type: ignore[dict-item]
    if b"\xff\xd9" not in data[data.rfind(b"\xff\xda") :]:
        raise InvalidArgumentError("the JPEG is cut short")
    pixels: Array = library.decode_jpeg(
        data, "GRAY" if channels == 1 or (not channels and space == "Gray") else "RGB", **options
    )
    return pixels


def _opened(data: bytes, environment: Environment) -> Any:
    library = require("PIL.Image", "images", "decoding this image")
    try:
        image = library.open(io.BytesIO(data), formats=("PNG", "GIF", "BMP", "WEBP"))
    except library.UnidentifiedImageError:
        raise InvalidArgumentError("the string is not a JPEG, PNG, GIF, BMP or WebP image") from None
    _allow(image.width * image.height * getattr(image, "n_frames", 1), environment)
    return image


def _deep_png(data: bytes, environment: Environment) -> Array:
    """Pillow keeps only the high bytes of 16-bit colour, so the low ones are read in a second pass."""
    image, low = _opened(data, environment), _opened(data, environment)
    if data[25] == 0:
        return np.asarray(image)[..., None].astype(np.uint16)
    mode = "RGBA" if data[25] == 4 else low.tile[0][3].replace(";16B", ";16L")
    low.tile = [type(tile)(*tile[:3], mode) if hasattr(tile, "_fields") else (*tile[:3], mode) for tile in low.tile]
    if data[25] == 4:
        return np.ascontiguousarray(low).view(">u2").astype(np.uint16)
    return np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)


def _with_channels(pixels: Array, channels: int) -> Array:
    """From grey or RGB, with or without alpha, to any of those."""
    has_alpha, opaque = pixels.shape[-1] % 2 == 0, np.iinfo(pixels.dtype).max
    colour = pixels[..., :-1] if has_alpha else pixels
    if channels <= 2 and colour.shape[-1] == 3:
        colour = ((colour @ _LUMA + (pixels.itemsize - 1) * 16384) >> 15).astype(pixels.dtype)[..., None]
    colour = np.broadcast_to(colour, (*pixels.shape[:-1], 3 if channels > 2 else 1))
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], opaque)
    return colour if channels % 2 else np.concatenate([colour, alpha], -1)


def _frames(data: bytes, channels: int, environment: Environment) -> Array:
    """[frames, height, width, channels], of uint8 or uint16."""
    if not 0 <= channels <= 4:
        raise InvalidArgumentError(f"an image cannot have {channels} channels")
    if data.startswith(_JPEG):
        return _jpeg(data, channels, environment)[None]
    image = _opened(data, environment)
    if data.startswith(_PNG):
        own = _PNG_CHANNELS[data[25]] + ("transparency" in image.info and data[25] == 3)
        mode = "LA" if own <= 2 else "RGBA"
        pixels = _deep_png(data, environment) if data[24] == 16 else np.asarray(image.convert(mode))
        return _with_channels(pixels, channels or own)[None]
    own = 3 if image.format == "GIF" else {"L": 1, "RGBA": 4}.get(image.mode, 3)
    frames = []
    for frame in range(getattr(image, "n_frames", 1)):
        image.seek(frame)
        frames.append(np.asarray(image.convert("RGBA")))
    return _with_channels(np.stack(frames), channels or own)


def _as_dtype(pixels: Array, dtype: str) -> Array:
    if require_choice(dtype, "the dtype", "uint8", "uint16", "float32") == "float32":
        return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
    if pixels.dtype == dtype:
        return pixels
    return pixels.astype(np.uint16) * 257 if dtype == "uint16" else (pixels >> 8).astype(np.uint8)


@op("DecodeImage", outputs="dtype")
def decode_image(
    contents: Array,
    *,
    channels: int = 0,
    dtype: str = "uint8",
    expand_animations: bool = True,
    environment: Environment,
) -> Array:
    data = one_string(contents, "the image")
    frames = _as_dtype(_frames(data, channels, environment), dtype)
    return frames if expand_animations and (data.startswith(b"GIF") or len(frames) > 1) else frames[0]


@op("DecodePng", "DecodeBmp", outputs="dtype")
def decode_still(contents: Array, *, channels: int = 0, dtype: str = "uint8", environment: Environment) -> Array:
    frames = _frames(one_string(contents, "the image"), channels, environment)
    if len(frames) > 1:
        raise InvalidArgumentError(f"the image has {len(frames)} frames, which only DecodeGif and DecodeImage take")
    return _as_dtype(frames[0], dtype)


@op("DecodeGif", outputs="uint8")
def decode_gif(contents: Array, *, environment: Environment) -> Array:
    return _as_dtype(_frames(one_string(contents, "the image"), 3, environment), "uint8")


@op("DecodeJpeg", "DecodeAndCropJpeg", outputs="uint8")
def decode_jpeg(
    contents: Array,
    window: Array | None = None,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    dct_method: str = "",
    environment: Environment,
) -> Array:
    data = one_string(contents, "the image")
    if not data.startswith(_JPEG) and window is None:
        return decode_still(contents, channels=channels, environment=environment)
    pixels = _jpeg(data, channels, environment, ratio, fancy_upscaling, dct_method)
    top, left, height, width = (0, 0, *pixels.shape[:2]) if window is None else window.tolist()
    if min(top, left, height - 1, width - 1) < 0 or top + height > len(pixels) or left + width > pixels.shape[1]:
        raise InvalidArgumentError(f"the window does not fit an image of {list(pixels.shape[:2])}")
    return pixels[top : top + height, left : left + width]


@op("ExtractJpegShape", outputs="output_type")
def jpeg_shape(contents: Array, *, output_type: str = "int32") -> Array:
    header = require("simplejpeg", "images", "reading a JPEG").decode_jpeg_header(one_string(contents, "the image"))
    return np.array([*header[:2], {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(header[2], 3)], output_type)
