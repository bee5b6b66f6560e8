"""Between encoded strings and code points."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.text.tokens import DecodeUtf8
from tailrace._core.parts.ragged import checked_splits
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank
from tailrace.ops.text.items import each_string, items_of, require_choice, string_array

_MARKS = {"utf-16": codecs.BOM_UTF16_LE, "utf-32": codecs.BOM_UTF32_LE}


class _Policy(NamedTuple):
    """What becomes of what is not a character."""

    errors: str
    replacement: int
    replaces_controls: bool = False

    def checked(self) -> "_Policy":
        require_choice(self.errors, "errors", "strict", "replace", "ignore")
        if not 0 <= self.replacement <= 0x10FFFF:
            raise InvalidArgumentError(f"the replacement {self.replacement} is not a code point")
        return self


def _codec(encoding: str) -> str:
    try:
        b" ".decode(encoding, "ignore")
    except LookupError:
        raise InvalidArgumentError(f"the encoding {encoding!r} is not known") from None
    return codecs.lookup(encoding).name


def _characters(text: bytes, codec: str) -> Iterator[tuple[int | None, int]]:
    """Each code point, or None for a bad sequence, with where it starts."""
    start = position = 0
    if codec in _MARKS:  # big-endian, unless a mark says otherwise
        mark = _MARKS[codec]
        position = len(mark) * text.startswith((mark, mark[::-1]))
        codec += "-le" if text.startswith(mark) else "-be"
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
    for point, start in _characters(text, codec):
        if point is None and policy.errors == "strict":
            raise InvalidArgumentError(f"a string is not valid {codec} at byte {start}")
        if point is not None and not (policy.replaces_controls and point < 32):
            yield point, start
        elif policy.errors != "ignore":
            yield policy.replacement, start


def _encode(points: list[int], encoding: str) -> bytes:
    require_choice(encoding, "the output encoding", "UTF-8", "UTF-16-BE", "UTF-32-BE")
    text = "".join("\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point) for point in points)
    return text.encode(encoding)


def _decode_kernel(
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    Tsplits: str = "int64",
) -> Kernel | None:
    _Policy(errors, replacement_char).checked()
    is_plain = _codec(input_encoding) == "utf-8" and not replace_control_characters
    return DecodeUtf8(wide=Tsplits == "int64") if is_plain else None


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


@op("UnicodeEncode", outputs="string")
def encode(
    points: Array, splits: Array, *, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD
) -> Array:
    policy = _Policy(errors, replacement_char).checked()
    checked_splits([splits], len(require_rank(points, 1, "the code points")))
    valid = (points >= 0) & (points <= 0x10FFFF) & ((points < 0xD800) | (points > 0xDFFF))
    if errors == "strict" and not valid.all():
        raise InvalidArgumentError(f"{points[~valid][0]} is not a Unicode character")
    points, kept = np.where(valid, points, policy.replacement), valid | (errors != "ignore")
    rows = map(slice, splits[:-1], splits[1:])
    return string_array(_encode(points[row][kept[row]].tolist(), output_encoding) for row in rows)


@op("UnicodeTranscode", outputs="string")
def transcode(
    text: Array,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Array:
    codec, policy = _codec(input_encoding), _Policy(errors, replacement_char, replace_control_characters).checked()
    return each_string(
        lambda item: _encode([point for point, _ in _decode(item, codec, policy)], output_encoding), text
    )
