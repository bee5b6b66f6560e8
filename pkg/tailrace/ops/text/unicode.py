"""Between encoded strings and code points. Python's codecs serve the legacy encodings of several bytes."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tailrace._core.kernels.text import unicode as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.text import tables
from tailrace.ops.text.items import each_string, items_of, require_choice

_ERRORS = ("strict", "replace", "ignore")
_OUTPUT_UNITS = {"UTF-8": 1, "UTF-16-BE": 2, "UTF-32-BE": 4}
_INPUT_UNITS = {
    "utf-8": (1, "big"),
    "utf-16": (2, "marked"),
    "utf-16-be": (2, "big"),
    "utf-16-le": (2, "little"),
    "utf-32": (4, "marked"),
    "utf-32-be": (4, "big"),
    "utf-32-le": (4, "little"),
}


class _Policy(NamedTuple):
    """What becomes of what is not a character."""

    errors: str
    replacement: int
    replaces_controls: bool = False
    refuses_controls: bool = False  # if strict, instead of replacing them

    def for_kernel(self) -> tuple[int, int]:
        require_choice(self.errors, "errors", *_ERRORS)
        if not 0 <= self.replacement < tables.POINTS:
            raise InvalidArgumentError(f"the replacement {self.replacement} is not a code point")
        return _ERRORS.index(self.errors), self.replacement


def _codec(encoding: str) -> str:
    try:
        b" ".decode(encoding, "ignore")
    except LookupError:
        raise InvalidArgumentError(f"the encoding {encoding!r} is not known") from None
    return codecs.lookup(encoding).name


def _output_unit(encoding: str) -> int:
    return _OUTPUT_UNITS[require_choice(encoding, "the output encoding", *_OUTPUT_UNITS)]


@cache
def _byte_table(codec: str) -> Array | None:
    """The code point of each byte, or -1. None unless each byte stands alone."""
    table = np.full(256, -1, np.int32)
    for byte in range(256):
        try:
            decoded = codecs.getincrementaldecoder(codec)().decode(bytes([byte]))
        except UnicodeError:
            continue
        if len(decoded) != 1:
            return None
        table[byte] = ord(decoded)
    return table


def _decoding(encoding: str, policy: _Policy) -> tuple[Any, ...] | None:
    """The arguments of a Decoder, if one reads this encoding."""
    codec, rules = _codec(encoding), (*policy.for_kernel(), policy.replaces_controls)
    if codec in _INPUT_UNITS:
        return *_INPUT_UNITS[codec], None, *rules
    table = _byte_table(codec)
    return None if table is None else (1, "big", table, *rules)


def _characters(text: bytes, codec: str) -> Iterator[tuple[int | None, int]]:
    """Each code point, or None for a bad sequence, with where it starts."""
    start = position = 0
    decoder = codecs.getincrementaldecoder(codec)()
    while position < len(text):
        position += 1
        try:
            decoded = decoder.decode(text[position - 1 : position], position == len(text))
        except UnicodeDecodeError as error:
            yield None, start
            decoder.reset()
            start = position = position - len(error.object) + error.end
        else:
            yield from ((ord(character), start) for character in decoded)
            start = position if decoded else start


def _decode(text: bytes, codec: str, policy: _Policy) -> Iterator[tuple[int, int]]:
    poll_call()
    for point, start in _characters(text, codec):
        if point is not None and not (policy.replaces_controls and point < 32):
            yield point, start
        elif policy.errors == "strict" and (point is None or policy.refuses_controls):
            raise InvalidArgumentError(f"a string is not valid {codec} at byte {start}")
        elif policy.errors != "ignore":
            yield policy.replacement, start


def _as_str(text: bytes, codec: str, policy: _Policy) -> str:
    """Valid text is decoded in one piece."""
    if not policy.replaces_controls:
        with suppress(UnicodeDecodeError):
            return text.decode(codec)
    return "".join("\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point) for point, _ in _decode(text, codec, policy))


def _decode_kernel(
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    Tsplits: str = "int64",
) -> Kernel | None:
    decoding = _decoding(input_encoding, _Policy(errors, replacement_char, replace_control_characters))
    return None if decoding is None else kernels.Decode(Tsplits == "int64", *decoding)


def _define_decode(name: str, outputs: str) -> None:
    @op(name, outputs=outputs, kernel=_decode_kernel)
    def decode(
        text: Array,
        *,
        input_encoding: str,
        errors: str,
        replacement_char: int,
        replace_control_characters: bool,
        Tsplits: str,
    ) -> list[Array]:
        codec, policy = _codec(input_encoding), _Policy(errors, replacement_char, replace_control_characters)
        rows = [list(_decode(item, codec, policy)) for item in items_of(text)]
        points, starts = np.array([pair for row in rows for pair in row], np.int64).reshape(-1, 2).T
        splits = np.cumsum([0, *map(len, rows)], dtype=Tsplits)
        return [splits, points.astype(np.int32), starts][: len(outputs.split())]


_define_decode("UnicodeDecode", "row_splits:Tsplits char_values:int32")
_define_decode("UnicodeDecodeWithOffsets", "row_splits:Tsplits char_values:int32 char_to_byte_starts:int64")


@native_op("UnicodeEncode", inputs=2, outputs="string")
def encode(*, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD) -> Kernel:
    return kernels.Encode(_output_unit(output_encoding), *_Policy(errors, replacement_char).for_kernel())


def _transcode_kernel(
    input_encoding: str, output_encoding: str, errors: str, replacement_char: int, replace_control_characters: bool
) -> Kernel | None:
    unit = _output_unit(output_encoding)
    decoding = _decoding(input_encoding, _Policy(errors, replacement_char, replace_control_characters))
    return None if decoding is None else kernels.Transcode(unit, *decoding)


@op("UnicodeTranscode", outputs="string", kernel=_transcode_kernel, facts=like_first)
def transcode(
    text: Array,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Array:
    codec = _codec(input_encoding)
    policy = _Policy(errors, replacement_char, replace_control_characters, refuses_controls=True)
    return each_string(lambda item: _as_str(item, codec, policy).encode(output_encoding), text)


@native_op("UnicodeScript", inputs=1, outputs="int32", facts=like_first)
def script() -> Kernel:
    return kernels.Script(tables.values("script"))
