"""Read a JPEG with libjpeg-turbo, set up as TensorFlow sets it up."""

import re
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.ops.image import cut_jpeg
from tailrace.ops.image.pictures import allow
from tailrace.ops.text.items import require_choice
from tailrace.runtime.environment import Environment

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # a marker that a length follows
_HUFFMAN, _SCAN, _RESTARTS, _ADOBE = 0xC4, 0xDA, 0xDD, 0xEE
_MOST_HUFFMAN_BYTES = 8 * (17 + 256)  # eight full tables
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Header:
    """The segments before the first scan. Each is skipped whole, as it may hold a thumbnail with markers of its own."""

    def __init__(self, data: bytes) -> None:
        self.height = self.width = self.components = 0
        self.is_adobe = False
        self.end = 2
        self.segments: dict[int, list[slice]] = {}
        while data.startswith(SIGNATURE) and (found := _SEGMENT.search(data, self.end)):
            at = found.end()
            marker, start = data[at - 1], data[at + 2 : at + 8]
            self.end = at + int.from_bytes(data[at : at + 2], "big")
            self.segments.setdefault(marker, []).append(slice(at + 2, self.end))
            if marker in _FRAMES and len(start) == 6:
                self.height, self.width = int.from_bytes(start[1:3], "big"), int.from_bytes(start[3:5], "big")
                self.components = start[5]
            elif marker == _ADOBE and start.startswith(b"Adobe"):
                self.is_adobe = True
            elif marker == _SCAN and self.height and self.width:
                return
        raise InvalidArgumentError("the string is not a JPEG, or its header is damaged or cut short")


def _continuation(data: bytes, header: Header) -> bytes:
    """Nothing, unless the file has one sequential scan and no restart markers."""
    parts = {marker: [data[each] for each in spans] for marker, spans in header.segments.items()}
    frames, scan = parts.get(0xC0) or parts.get(0xC1), parts[_SCAN][0]
    definitions = b"".join(parts.get(_HUFFMAN, []))
    if not frames or any(parts.get(_RESTARTS, [b""])[-1]) or len(definitions) > _MOST_HUFFMAN_BYTES:
        return b""
    if len(scan) != 4 + 2 * header.components or header.end >= len(data):
        return b""
    tables = cut_jpeg.huffman_tables(definitions)
    samplings = [(1, 1)] if header.components == 1 else [divmod(each, 16) for each in frames[0][7::3]]
    chosen = [(each >> 4, 16 + each % 16) for each in scan[2:-3:2]]
    if not samplings or not all(0 < across * down <= 10 for across, down in samplings):
        return b""
    if not all(key in tables for pair in chosen for key in pair):
        return b""
    blocks = [
        (tables[dc], tables[ac]) for (dc, ac), (across, down) in zip(chosen, samplings) for _ in range(across * down)
    ]
    across, down = map(max, zip(*samplings))
    units = -(-header.width // (8 * across)) * -(-header.height // (8 * down))
    return cut_jpeg.repeated_bytes(data, header.end, blocks, units)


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
        data += _continuation(data, header) + _END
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
