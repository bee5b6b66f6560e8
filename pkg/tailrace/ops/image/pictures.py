"""What the readers of image formats share."""

import io
from typing import Any

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.extras import require
from tailrace.runtime.environment import Environment

_BYTES_PER_PIXEL = 16  # while it is being decoded


def allow(pixels: int, environment: Environment) -> None:
    if _BYTES_PER_PIXEL * pixels > environment.limits.max_bytes:
        raise LimitError(f"an image of {pixels:,} pixels needs more memory than the limit allows")


def opened(data: bytes, kind: str, environment: Environment) -> Any:
    """Pillow's image, of which only the header has been read."""
    library = require("PIL.Image", "images", f"decoding a {kind} image")
    try:
        image = library.open(io.BytesIO(data), formats=(kind.upper(),))
    except library.UnidentifiedImageError:
        raise InvalidArgumentError(f"the {kind} image is damaged or cut short") from None
    allow(image.width * image.height, environment)
    return image


def with_alpha(pixels: Array, alpha: Array | int) -> Array:
    joined = np.empty((*pixels.shape[:-1], pixels.shape[-1] + 1), pixels.dtype)
    joined[..., :-1] = pixels
    joined[..., -1] = alpha
    return joined
