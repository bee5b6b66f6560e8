"""Between numbers and their text."""

import math
import re
from typing import Any

import numpy as np

from tailrace._core.kernels.text.strings import FormatIntegers
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError, LimitError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import kind_of
from tailrace.ops.text.items import each_string, require_choice, string_array

_WIDEST = 1 << 16
_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}
_INTEGER = re.compile(rb"\s*[-+]?\d+\s*")
_DECIMAL = re.compile(rb"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)\s*", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"\s*[-+]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)(p[-+]?\d{1,3})?\s*", re.IGNORECASE)


def _plain_integers(precision: int, scientific: bool, shortest: bool, width: int, fill: str) -> Kernel | None:
    return FormatIntegers() if precision < 0 and width < 0 and not (scientific or shortest or fill) else None


@op("AsString", outputs="string", kernel=_plain_integers, facts=like_first)
def as_string(
    x: Array, *, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str = ""
) -> Array:
    kind = kind_of(x)
    if kind not in "fc" and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError(f"precision, scientific and shortest do not apply to {dtype_name(x.dtype)}")
    if scientific and shortest:
        raise InvalidArgumentError("scientific and shortest exclude each other")
    if max(width, precision) > _WIDEST:
        raise LimitError(f"a width or a precision may be {_WIDEST} at most")
    flags = require_choice(fill, "the fill", "", " ", "+", "-", "0", "#") + (str(width) if width > 0 else "")
    if kind in "iu":
        letter = "d"
    elif scientific:
        letter = "e"
    else:
        letter = "g" if shortest else "f"
    pattern = f"%{flags}{f'.{precision}' if precision >= 0 else ''}{letter}".encode()

    def word(item: Any) -> bytes:
        if kind == "O":
            return bytes(item.rjust(width))
        if kind == "b":
            return b"true" if item else b"false"
        if isinstance(item, complex):
            return b"(%s,%s)" % (word(item.real), word(item.imag))
        if fill == "0" and not math.isfinite(item):  # C pads these with spaces
            return (b"%f" % item).rjust(width)
        return bytes(pattern % item)

    return string_array(map(word, (x.astype(np.float64) if kind == "f" else x).ravel().tolist()), x.shape)


def parse_number(text: bytes, dtype: str) -> int | float:
    if dtype.startswith("float"):
        if _DECIMAL.fullmatch(text):
            return float(text)
        if _HEXADECIMAL.fullmatch(text):
            return float.fromhex(text.decode())
    elif _INTEGER.fullmatch(text) and np.iinfo(dtype).min <= int(text) <= np.iinfo(dtype).max:
        return int(text)
    raise InvalidArgumentError(f"{text[:80]!r} is not a valid {dtype}")


@op("StringToNumber", outputs="out_type", facts=like_first)
def to_number(text: Array, *, out_type: str = "float32") -> Array:
    return each_string(lambda item: parse_number(item, out_type), text, numpy_dtype(out_type))


def _escape(match: "re.Match[bytes]") -> bytes:
    return _ESCAPES.get(match[0], b"\\%03o" % ord(match[0]))


def _summary(x: Array, edge: int, depth: int = 0) -> bytes:
    """Shows `edge` entries at each end of each axis."""
    if x.ndim == 0:
        item = x.item()
        if isinstance(item, bytes):
            return b'"%s"' % re.sub(rb"""[\0-\x1f\x7f"'\\]""", _escape, item)
        if kind_of(x) != "f":
            return str(item + 0).encode()
        digits, dtype = ((15, 17), np.float64) if x.itemsize == 8 else ((6, 9), np.float32)
        short, exact = (b"%.*g" % (count, item) for count in digits)
        return short if float(dtype(short)) == item else exact
    rows = [x[i, ...] for i in range(len(x)) if not edge <= i < len(x) - edge]
    words = [_summary(row, edge, depth + 1) for row in rows]
    if len(words) < len(x):
        words[edge:edge] = [b"..."] if edge else [b"", b"..."]
    separator = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * (depth + 1)
    return b"[%s]" % separator.join(words)


@op("StringFormat", outputs="string")
def string_format(*inputs: Array, template: str = "%s", placeholder: str = "%s", summarize: int = 3) -> Array:
    first, *pieces = attr_bytes(template).split(attr_bytes(placeholder))
    if len(pieces) != len(inputs):
        raise InvalidArgumentError(f"the template has {len(pieces)} placeholders for {len(inputs)} inputs")
    summaries = [_summary(x, x.size if summarize < 0 else min(summarize, x.size)) for x in inputs]
    return np.array(first + b"".join(summary + piece for summary, piece in zip(summaries, pieces)), object)
