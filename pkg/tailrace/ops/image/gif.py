"""Read a GIF. Pillow decompresses each frame, and they are laid over each other in TensorFlow's way.

That way ignores the stated screen, its background and the frames' disposal: the canvas starts black, is as large as
the largest frame, and is never cleared.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.image.pictures import allow, opened
from tailrace.runtime.environment import Environment

SIGNATURE = b"GIF8"
_EXTENSION, _FRAME, _END = b"!,;"
_CONTROL, _HAS_PALETTE, _INTERLACED = 0xF9, 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    flags: int
    palette: bytes
    transparent: int | None
    compressed: bytes


def _palette(data: bytes, at: int, flags: int) -> bytes:
    return data[at : at + (6 << (flags & 7))] if flags & _HAS_PALETTE else b""


def _after_blocks(data: bytes, at: int) -> int:
    while data[at]:
        at += data[at] + 1
    return at + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    shared = _palette(data, 13, data[10])
    at, transparent = 13 + len(shared), None
    while data[at] != _END:
        if data[at] == _EXTENSION:
            if data[at + 1] == _CONTROL and data[at + 3] & 1:
                transparent = data[at + 6]
            at = _after_blocks(data, at + 2)
        elif data[at] == _FRAME:
            left, top, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
            own = _palette(data, at + 10, flags)
            start = at + 10 + len(own)
            at = _after_blocks(data, start + 1)
            yield _Frame(left, top, width, height, flags, own or shared, transparent, data[start:at])
            transparent = None
        else:
            raise InvalidArgumentError("the GIF is damaged")


def _paint(canvas: Array, frame: _Frame, environment: Environment) -> None:
    size = (frame.width, frame.height)
    # Without a palette, Pillow gives the indices as they are.
    header = struct.pack("<6s2H3xB4x2HB", b"GIF89a", *size, _FRAME, *size, frame.flags & _INTERLACED)
    indices = np.asarray(opened(header + frame.compressed + b";", "GIF", environment))
    area = canvas[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
    indices = indices[: area.shape[0], : area.shape[1]]
    shown = np.full(indices.shape, True) if frame.transparent is None else indices != frame.transparent
    colours = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3)
    if not len(colours) or indices.max(initial=0, where=shown) >= len(colours):
        raise InvalidArgumentError("the GIF uses a colour that its palette lacks")
    np.copyto(area, colours.take(indices, axis=0, mode="clip"), where=shown[..., None])


def read(data: bytes, every_frame: bool, environment: Environment) -> Array:
    """[frames, height, width, 3]."""
    try:
        frames = list(_frames(data))
    except (IndexError, struct.error):
        raise InvalidArgumentError("the GIF is cut short") from None
    if not frames:
        raise InvalidArgumentError("the GIF has no frames")
    frames = frames if every_frame else frames[:1]
    height, width = max(frame.height for frame in frames), max(frame.width for frame in frames)
    allow(len(frames) * height * width, environment)
    pixels = np.zeros((len(frames), height, width, 3), np.uint8)
    for index, frame in enumerate(frames):
        if index:
            pixels[index] = pixels[index - 1]
        _paint(pixels[index], frame, environment)
    return pixels
