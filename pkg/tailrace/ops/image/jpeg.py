"""Read a JPEG with libjpeg-turbo, set up as TensorFlow sets it up."""

import re
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.ops.image.pictures import allow
from tailrace.ops.text.items import require_choice
from tailrace.runtime.environment import Environment

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # a marker that a length follows
_SCAN, _ADOBE = 0xDA, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Header:
    """The segments before the first scan. Each is skipped whole, as it may hold a thumbnail with markers of its own."""

    def __init__(self, data: bytes) -> None:
        self.height = self.width = self.components = 0
        self.is_adobe = False
        self.end = 2
        while data.startswith(SIGNATURE) and (found := _SEGMENT.search(data, self.end)):
            at = found.end()
            marker, start = data[at - 1], data[at + 2 : at + 8]
            self.end = at + int.from_bytes(data[at : at + 2], "big")
            if marker in _FRAMES and len(start) == 6:
                self.height, self.width = int.from_bytes(start[1:3], "big"), int.from_bytes(start[3:5], "big")
                self.components = start[5]
            elif marker == _ADOBE and start.startswith(b"Adobe"):
                self.is_adobe = True
            elif marker == _SCAN and self.height and self.width:
                return
        raise InvalidArgumentError("the string is not a JPEG, or its header is damaged or cut short")


def read(
    data: bytes,
    channels: int,
    environment: Environment,
    *,
    ratio: int = 1,
    fancy: bool = True,
    dct: str = "",
    recover: bool = False,
) -> Array:
    library = require("simplejpeg", "images", "decoding a JPEG")
    if channels not in (0, 1, 3) or ratio not in (1, 2, 4, 8):
        raise InvalidArgumentError("a JPEG's channels must be 0, 1 or 3, and its ratio 1, 2, 4 or 8")
    header = Header(data)
    allow(header.height * header.width, environment)
    if data.rfind(_END, header.end) < 0:
        if not recover:
            raise InvalidArgumentError("the JPEG is cut short")
        data += _END
    is_fast = require_choice(dct, "dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE") != "INTEGER_ACCURATE"
    options: dict[str, Any] = {"fastdct": is_fast, "fastupsample": not fancy, "strict": False}
    if ratio > 1:
        height, width = -(-header.height // ratio), -(-header.width // ratio)
        options |= {"min_height": height, "min_width": width, "min_factor": ratio}
    if header.components == 4 and channels != 1:
        return _from_inks(library.decode_jpeg(data, "CMYK", **options), header.is_adobe)
    pixels: Array = library.decode_jpeg(data, "GRAY" if (channels or header.components) == 1 else "RGB", **options)
    return pixels


def _from_inks(inks: Array, is_inverted: bool) -> Array:
    light = (inks if is_inverted else 255 - inks).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
