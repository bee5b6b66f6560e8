"""Read a PNG with Pillow, and convert its channels as libpng does for TensorFlow."""

import struct
import zlib

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.image.pictures import opened, with_alpha
from tailrace.runtime.environment import Environment

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 3, _GREY_ALPHA: 2, _RGBA: 4}
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_USEFUL = (*_CRITICAL, b"tRNS", b"gAMA", b"sRGB")
_LUMA = np.array([9797, 19234, 3737], np.uint32)  # in 32768ths
_SRGB_GAMMA = 0.45455


def _split(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """The file with its critical chunks alone, and the bodies of the useful ones that come before the pixels.

    Pillow refuses a file for a large or damaged chunk of text, which libpng passes over.
    """
    view, at = memoryview(data), len(SIGNATURE)
    kept = [view[:at]]
    bodies: dict[bytes, bytes] = {}
    while at + 12 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        chunk = view[at : at + size + 12]
        at += size + 12
        if at > len(data) or name not in _USEFUL:
            continue
        is_whole = zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:], "big")
        if name in _CRITICAL:
            if not is_whole:
                raise InvalidArgumentError(f"the PNG's {name.decode()} chunk is damaged")
            kept.append(chunk)
        if name == b"IEND":
            return b"".join(kept), bodies
        if is_whole and b"IDAT" not in bodies:
            bodies.setdefault(name, b"" if name == b"IDAT" else bytes(chunk[8:-4]))
    raise InvalidArgumentError("the PNG is cut short")


def _deep_samples(data: bytes, kind: int, environment: Environment) -> Array:
    """Pillow keeps only the high bytes of 16-bit colour, so the low ones are read in a second pass."""
    image, low = opened(data, "PNG", environment), opened(data, "PNG", environment)
    if kind == _GREY:
        return np.asarray(image)[..., None].astype(np.uint16)
    mode = "RGBA" if kind == _GREY_ALPHA else low.tile[0][3].replace(";16B", ";16L")
    low.tile = [type(tile)(*tile[:3], mode) if hasattr(tile, "_fields") else (*tile[:3], mode) for tile in low.tile]
    if kind == _GREY_ALPHA:
        return np.ascontiguousarray(low).view(">u2").astype(np.uint16)
    return np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)


def _from_palette(indices: Array, bodies: dict[bytes, bytes]) -> Array:
    colours = np.frombuffer(bodies.get(b"PLTE", b"")[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if 0 < len(bodies.get(b"tRNS", b"")) <= len(bodies.get(b"PLTE", b"")) // 3:
        colours = with_alpha(colours, np.frombuffer(bodies[b"tRNS"][:256].ljust(256, b"\xff"), np.uint8))
    return colours.take(indices, axis=0)


def _samples(data: bytes, bodies: dict[bytes, bytes], environment: Environment) -> Array:
    """[height, width, channels], with alpha if the file has any form of it."""
    image = opened(data, "PNG", environment)
    depth, kind = bodies[b"IHDR"][8:10]
    if kind == _PALETTE:
        return _from_palette(np.asarray(image), bodies)
    if depth == 16:
        pixels = _deep_samples(data, kind, environment)
    else:
        pixels = np.atleast_3d(np.asarray(image.convert("L") if depth == 1 else image))
    if kind in (_GREY, _RGB) and len(bodies.get(b"tRNS", b"")) == 2 * _CHANNELS[kind]:
        most, opaque = 2**depth - 1, np.iinfo(pixels.dtype).max
        clear = (np.frombuffer(bodies[b"tRNS"], ">u2") & most) * (opaque // most)
        return with_alpha(pixels, (pixels != clear).any(-1) * opaque)
    return pixels


def _gamma(bodies: dict[bytes, bytes]) -> float:
    if b"sRGB" in bodies:
        return _SRGB_GAMMA
    return int.from_bytes(bodies.get(b"gAMA", b"")[:4], "big") / 100_000 or 1.0


def _curve(exponent: float, dtype: np.dtype[np.integer]) -> Array:
    most = np.iinfo(dtype).max
    return np.floor(most * (np.arange(most + 1) / most) ** exponent + 0.5).astype(dtype)


def _grey(colour: Array, gamma: float) -> Array:
    """Where the file states a gamma that is not near 1, the colours are weighed in linear light."""
    if abs(gamma - 1) <= 0.05:
        rounding = 16384 if colour.itemsize == 2 else 0
        return ((colour @ _LUMA + rounding) >> 15).astype(colour.dtype)[..., None]
    linear = _curve(1 / gamma, colour.dtype)[colour]
    grey = _curve(gamma, colour.dtype)[(linear @ _LUMA + 16384) >> 15]
    red, green, blue = np.moveaxis(colour, -1, 0)
    return np.where((red == green) & (red == blue), red, grey)[..., None]


def read(data: bytes, channels: int, environment: Environment) -> Array:
    """Of uint8 or uint16, as the file is."""
    data, bodies = _split(data)
    pixels = _samples(data, bodies, environment)
    depth, kind = bodies[b"IHDR"][8:10]
    own = pixels.shape[-1]
    channels = channels or (own if kind == _PALETTE else _CHANNELS[kind])
    if channels == own:
        return pixels
    colour = pixels[..., : 1 if own <= 2 else 3]
    if channels <= 2 < own:
        colour = _grey(colour, _gamma(bodies))
    elif own <= 2 < channels:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return colour
    # TensorFlow fills with the largest value of the file's depth, even if that is under eight bits.
    return with_alpha(colour, 2**depth - 1 if own % 2 else pixels[..., -1])
