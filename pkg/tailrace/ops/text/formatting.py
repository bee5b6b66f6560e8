"""Between numbers and their text."""

import numpy as np

from tailrace._core.kernels.text.formatting import AsString, Format
from tailrace._core.kernels.text.numbers import ToNumber
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import dtype_code
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import native_op
from tailrace.ops.facts import like_first
from tailrace.ops.text.items import require_choice

_WIDEST = 1 << 16


@native_op("AsString", inputs=1, outputs="string", facts=like_first)
def as_string(
    *, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str = ""
) -> Kernel:
    if scientific and shortest:
        raise InvalidArgumentError("scientific and shortest exclude each other")
    if max(width, precision) > _WIDEST:
        raise LimitError(f"a width or a precision may be {_WIDEST} at most")
    flag = require_choice(fill, "the fill", "", " ", "+", "-", "0", "#") or "\0"
    letter = "e" if scientific else "f"
    if shortest:
        letter = "g"
    return AsString(ord(flag), width, precision, ord(letter), scientific or shortest or precision >= 0)


@native_op("StringToNumber", inputs=1, outputs="out_type", facts=like_first)
def to_number(*, out_type: str = "float32") -> Kernel:
    return ToNumber(dtype_code(out_type))


@native_op("StringFormat", inputs=(0, None), outputs="string")
def string_format(*, template: str = "%s", placeholder: str = "%s", summarize: int = 3) -> Kernel:
    """An empty placeholder stands between any two bytes."""
    text = attr_bytes(template)
    pieces = text.split(attr_bytes(placeholder)) if placeholder else [bytes([byte]) for byte in text] or [b""]
    return Format(b"".join(pieces), np.cumsum([0, *map(len, pieces)], dtype=np.int64), summarize)
