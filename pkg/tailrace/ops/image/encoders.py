"""Encoding of JPEG and PNG. The files hold TensorFlow's pixels, though not always in the same bytes."""

import io
import struct
import zlib

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.extras import require
from tailrace.ops.definition import op
from tailrace.ops.image import png
from tailrace.ops.numeric import require_rank, scalar_integer
from tailrace.ops.text.items import require_choice, string_array

_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_DENSITY_AT, _JFIF_END = 13, 20
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_PNG_KINDS = {1: 0, 2: 4, 3: 2, 4: 6}  # by channels
_UP_FILTER = 2


@op("EncodeJpeg", outputs="string")
def encode_jpeg(
    image: Array,
    *,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> Array:
    channels = require_rank(image, 3, "the image").shape[2]
    if channels not in _JPEG_CHANNELS[require_choice(format, "the format", *_JPEG_CHANNELS)]:
        raise InvalidArgumentError(f"a JPEG of format {format!r} cannot have {channels} channels")
    if image.dtype != np.uint8 or not image.size:
        raise InvalidArgumentError("the image must be of uint8, and not empty")
    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"the quality must be between 0 and 100, not {quality}")
    unit = 1 if require_choice(density_unit, "density_unit", "in", "cm") == "in" else 2
    picture = require("PIL.Image", "images", "encoding a JPEG").fromarray(image if channels == 3 else image[..., 0])
    file = io.BytesIO()
    subsampling = "4:2:0" if chroma_downsampling and channels == 3 else "4:4:4"
    picture.save(
        file, "JPEG", quality=max(quality, 1), progressive=progressive, optimize=optimize_size, subsampling=subsampling
    )
    data = bytearray(file.getvalue())
    struct.pack_into(">BHH", data, _DENSITY_AT, unit, x_density & 0xFFFF, y_density & 0xFFFF)
    if xmp_metadata:
        body = _XMP + xmp_metadata.encode(errors="surrogateescape")
        if len(body) + 2 > 0xFFFF:
            raise InvalidArgumentError("xmp_metadata is too long for a JPEG")
        data[_JFIF_END:_JFIF_END] = b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body
    return string_array([bytes(data)], ())


@op("EncodeJpegVariableQuality", outputs="string")
def encode_jpeg_with_quality(image: Array, quality: Array) -> Array:
    return encode_jpeg(image, quality=scalar_integer(quality, "the quality"))


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def _png_file(image: Array, compression: int) -> bytes:
    """Pillow cannot write 16-bit colour. Each row is stored as its difference from the one above."""
    height, width, channels = image.shape
    rows = np.ascontiguousarray(image, f">u{image.itemsize}").reshape(height, -1).view(np.uint8)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, _UP_FILTER, axis=1)
    header = struct.pack(">IIBB3x", width, height, 8 * image.itemsize, _PNG_KINDS[channels])
    pixels = zlib.compress(filtered.tobytes(), compression)
    return png.SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", pixels) + _chunk(b"IEND", b"")


@op("EncodePng", outputs="string")
def encode_png(images: Array, *, compression: int = -1) -> Array:
    if images.ndim < 3 or images.shape[-1] not in _PNG_KINDS or not images.size:
        raise InvalidArgumentError(f"an image needs rows, columns and 1 to 4 channels, not {list(images.shape)}")
    if images.dtype not in (np.uint8, np.uint16) or not -1 <= compression <= 9:
        raise InvalidArgumentError("the image must be of uint8 or uint16, and the compression between -1 and 9")
    files = (_png_file(image, compression) for image in images.reshape(-1, *images.shape[-3:]))
    return string_array(files, images.shape[:-3])
