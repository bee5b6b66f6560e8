"""Regular expressions, in RE2's dialect."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

from tailrace._core.kernels.text.strings import ReplaceCharacters
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.text.items import each_string, join_bytes, one_string

# A pattern that matches one character of a set, or a run of them.
_ONE_SET = re.compile(rb"(\[\^?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])+\]|\\[dswDSW]|\\[^\w\x80-\xff]|[\w ,;:!/'\"-])(\+?)")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]|\\[pPx0-7]")


@lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"the pattern {pattern[:200]!r} is not valid: {error!s:.200}") from None


def _character_length(text: bytes, position: int) -> int:
    """1 for a byte that starts no character."""
    first = text[position : position + 4].decode(errors="surrogateescape")[:1]
    return len(first.encode(errors="surrogateescape")) or 1


def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    """As RE2's own Replace and GlobalReplace, from which the Python package's `sub` differs."""
    regex, pieces = _compiled(pattern), re.findall(rb"(?s)\\.?|[^\\]+", rewrite)
    parts = [int(piece[1:]) if re.fullmatch(rb"\\\d", piece) else piece for piece in pieces]
    broken = [i for i, part in enumerate(parts) if isinstance(part, bytes) and part[:1] == b"\\" and part != b"\\\\"]
    if any(isinstance(part, int) and part > regex.groups for part in parts) or (broken and not everywhere):
        return lambda text: text
    if broken:  # RE2 writes what comes before a bad escape
        parts = parts[: broken[0]]
    parts = [b"\\" if part == b"\\\\" else part for part in parts]

    def replace(text: bytes) -> bytes:
        result, position, last_end = [], 0, -1
        while position <= len(text) and (match := regex.search(text, position)):
            start, end = match.span()
            result.append(text[position:start])
            if start == end == last_end:  # an empty match may not follow another match directly
                position = start + _character_length(text, start)
                result.append(text[start:position])
                continue
            result += [match.group(part) or b"" if isinstance(part, int) else part for part in parts]
            position = last_end = end
            if not everywhere:
                break
        return join_bytes([*result, text[position:]])

    return replace


def _replace_kernel(pattern: str, rewrite: str, replace_global: bool) -> Kernel | None:
    source = attr_bytes(pattern)
    regex, simple = _compiled(source), len(source) < 256 and _ONE_SET.fullmatch(source)
    if not simple or not replace_global or "\\" in rewrite:
        return None
    members = bytes(code for code in range(128) if regex.fullmatch(bytes([code])))
    ascii_only = not _BEYOND_ASCII.search(source) and not regex.fullmatch("é".encode())
    return ReplaceCharacters(members, attr_bytes(rewrite), runs=bool(simple[2]), ascii_only=ascii_only)


@op("StaticRegexReplace", outputs="string", kernel=_replace_kernel, facts=like_first)
def static_replace(text: Array, *, pattern: str, rewrite: str, replace_global: bool = True) -> Array:
    return each_string(_replacer(attr_bytes(pattern), attr_bytes(rewrite), replace_global), text)


@op("RegexReplace", outputs="string")
def replace(text: Array, pattern: Array, rewrite: Array, *, replace_global: bool = True) -> Array:
    replacer = _replacer(one_string(pattern, "the pattern"), one_string(rewrite, "the rewrite"), replace_global)
    return each_string(replacer, text)


def _full_match(text: Array, pattern: bytes) -> Array:
    regex = _compiled(pattern)
    return each_string(lambda item: regex.fullmatch(item) is not None, text, bool)


@op("StaticRegexFullMatch", outputs="bool", facts=like_first)
def static_full_match(text: Array, *, pattern: str) -> Array:
    return _full_match(text, attr_bytes(pattern))


@op("RegexFullMatch", outputs="bool")
def full_match(text: Array, pattern: Array) -> Array:
    return _full_match(text, one_string(pattern, "the pattern"))
