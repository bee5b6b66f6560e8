"""Regular expressions, in RE2's dialect. The library serves the patterns and the text that the kernels decline."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np

from tailrace._core.kernels.text import patterns as kernels
from tailrace._core.kernels.text.strings import ReplaceCharacters
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.formats.definitions import attr_bytes
from tailrace.ops.definition import op
from tailrace.ops.facts import like_first
from tailrace.ops.text.automata import automaton_of
from tailrace.ops.text.items import each_string, items_of, join_bytes, one_string, string_array
from tailrace.ops.text.programs import compiled, program_of

# A pattern that matches one character of a set, or a run of them.
_ONE_SET = re.compile(rb"(\[\^?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])+\]|\\[dswDSW]|\\[^\w\x80-\xff]|[\w ,;:!/'\"-])(\+?)")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]|\\[pPx0-7]")


def _character_length(text: bytes, position: int) -> int:
    """1 for a byte that starts no character."""
    first = text[position : position + 4].decode(errors="surrogateescape")[:1]
    return len(first.encode(errors="surrogateescape")) or 1


def _rewrite_parts(pattern: bytes, rewrite: bytes, everywhere: bool) -> list[bytes | int] | None:
    """Text and groups' numbers; or None for a rewrite with which RE2 replaces nothing."""
    groups, pieces = compiled(pattern).groups, re.findall(rb"(?s)\\.?|[^\\]+", rewrite)
    parts = [int(piece[1:]) if re.fullmatch(rb"\\\d", piece) else piece for piece in pieces]
    broken = [i for i, part in enumerate(parts) if isinstance(part, bytes) and part[:1] == b"\\" and part != b"\\\\"]
    if any(isinstance(part, int) and part > groups for part in parts) or (broken and not everywhere):
        return None
    if broken:  # RE2 writes what comes before a bad escape
        parts = parts[: broken[0]]
    return [b"\\" if part == b"\\\\" else part for part in parts]


def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    """As RE2's own Replace and GlobalReplace, from which the Python package's `sub` differs."""
    regex, parts = compiled(pattern), _rewrite_parts(pattern, rewrite, everywhere)
    if parts is None:
        return lambda text: text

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


def _replace_ascii_set(pattern: bytes, rewrite: bytes) -> Kernel | None:
    regex, simple = compiled(pattern), len(pattern) < 256 and _ONE_SET.fullmatch(pattern)
    if not simple or b"\\" in rewrite or _BEYOND_ASCII.search(pattern) or regex.fullmatch("é".encode()):
        return None
    members = bytes(code for code in range(128) if regex.fullmatch(bytes([code])))
    return ReplaceCharacters(members, rewrite, runs=bool(simple[2]))


@lru_cache(maxsize=64)
def _replace_kernel(pattern: bytes, rewrite: bytes, everywhere: bool) -> Kernel | None:
    if everywhere and (kernel := _replace_ascii_set(pattern, rewrite)):
        return kernel
    parts = _rewrite_parts(pattern, rewrite, everywhere)
    if parts is None:
        return None
    program = program_of(pattern, groups=max((part for part in parts if isinstance(part, int)), default=0))
    if program is None:
        return None
    rows, literals = [], bytearray()
    for part in parts:
        if isinstance(part, int):
            rows.append((part, 0, 0))
        else:
            rows.append((-1, len(literals), len(literals) + len(part)))
            literals += part
    return kernels.Replace(program, np.array(rows, np.int64).reshape(-1, 3), bytes(literals), everywhere)


def _static_replace_kernel(pattern: str, rewrite: str, replace_global: bool) -> Kernel | None:
    return _replace_kernel(attr_bytes(pattern), attr_bytes(rewrite), replace_global)


def _fed_replace_kernel(replace_global: bool) -> Kernel:
    return kernels.ByPatterns(partial(_replace_kernel, everywhere=replace_global))


@op("StaticRegexReplace", outputs="string", kernel=_static_replace_kernel, facts=like_first)
def static_replace(text: Array, *, pattern: str, rewrite: str, replace_global: bool = True) -> Array:
    return each_string(_replacer(attr_bytes(pattern), attr_bytes(rewrite), replace_global), text)


@op("RegexReplace", outputs="string", kernel=_fed_replace_kernel, facts=like_first)
def replace(text: Array, pattern: Array, rewrite: Array, *, replace_global: bool = True) -> Array:
    replacer = _replacer(one_string(pattern, "the pattern"), one_string(rewrite, "the rewrite"), replace_global)
    return each_string(replacer, text)


def _full_match(text: Array, pattern: bytes) -> Array:
    regex = compiled(pattern)
    return each_string(lambda item: regex.fullmatch(item) is not None, text, bool)


@lru_cache(maxsize=64)
def _match_kernel(pattern: bytes) -> Kernel | None:
    program = program_of(pattern, whole=True)
    return None if program is None else kernels.FullMatch(program, automaton_of(program))


@op("StaticRegexFullMatch", outputs="bool", kernel=lambda pattern: _match_kernel(attr_bytes(pattern)), facts=like_first)
def static_full_match(text: Array, *, pattern: str) -> Array:
    return _full_match(text, attr_bytes(pattern))


@op("RegexFullMatch", outputs="bool", kernel=lambda: kernels.ByPatterns(_match_kernel), facts=like_first)
def full_match(text: Array, pattern: Array) -> Array:
    return _full_match(text, one_string(pattern, "the pattern"))


def _split_kernel(delimiter: bytes, keep: bytes) -> Kernel | None:
    at, kept = program_of(delimiter, groups=1), program_of(keep, whole=True)
    if at is None or kept is None or not compiled(delimiter).groups:
        return None
    return kernels.Split(at, kept if keep else None)


def _token_ranges(text: bytes, delimiter: bytes, keep: bytes) -> Iterator[tuple[int, int]]:
    """Each search sees only the rest of the text, so that `^` matches after a delimiter."""
    text = text.partition(b"\0")[0]  # as in TensorFlow
    at, kept, position = compiled(delimiter), compiled(keep), 0
    while at.groups and (match := at.search(memoryview(text)[position:])):
        if match.end() == 0 or match.start(1) < 0:  # TensorFlow never returns
            raise InvalidArgumentError("the delimiter matches the empty string")
        begin, end = position + match.start(1), position + match.end(1)
        if begin > position:
            yield position, begin
        if keep and kept.fullmatch(text[begin:end]):
            yield begin, end
        position += match.end()
    if position < len(text):
        yield position, len(text)


@op(
    "RegexSplitWithOffsets",
    outputs="tokens:string begin_offsets:int64 end_offsets:int64 row_splits:int64",
    kernel=lambda: kernels.ByPatterns(_split_kernel),
)
def split(text: Array, delimiter: Array, keep: Array) -> list[Array]:
    items, patterns = items_of(text), (one_string(delimiter, "the delimiter"), one_string(keep, "the kept delimiter"))
    rows = [list(_token_ranges(item, *patterns)) for item in items]
    tokens = string_array(item[begin:end] for item, row in zip(items, rows) for begin, end in row)
    begins, ends = np.array([pair for row in rows for pair in row], np.int64).reshape(-1, 2).T
    return [tokens, begins, ends, np.cumsum([0, *map(len, rows)], dtype=np.int64)]
