"""Compiles a pattern in RE2's dialect into a program for the native matcher.

The library validates the pattern, and says which characters are in each set. So only the structure is parsed here.
"""

import re
from enum import IntEnum
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import re2

from tailrace._core.kernels.text.patterns import Program
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError

_MOST_STEPS = 4096
_MOST_SETS = 63
_MOST_DEPTH = 50
_NUMBER = r"(?:0|[1-9][0-9]*)"
_TOKEN = re.compile(
    rf"""(?P<repeat>(?:[*+?]|\{{{_NUMBER}(?:,{_NUMBER}?)?\}})\??)
    | (?P<flags>\(\?[imsU-]*[:)])
    | (?P<group>\((?:\?P?<[^>]*>)?)
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]
    | \\[pPx]\{{[^}}]*\}} | \\[pP]. | \\x.. | \\[0-7]{{1,3}} | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
# Quoting; what can match inside a character; and a range that ends where a named class would start.
_DECLINED = re.compile(r"\\[QBC]|-\[:")


class Code(IntEnum):
    CHARACTER, SET, CHOICE, JUMP, SAVE, TEXT_START, TEXT_END, LINE_START, LINE_END, WORD_EDGE, MATCH = range(11)


class _Step(NamedTuple):
    code: Code
    first: int = 0  # a code point, a slot, or how far to go
    second: int = 0
    source: str = ""  # of a step that takes a character


class _Part(NamedTuple):
    steps: list[_Step]
    may_be_empty: bool

    @property
    def is_character(self) -> bool:
        return len(self.steps) == 1 and bool(self.steps[0].source)


class _Declined(Exception):
    """The pattern is left to the library."""


@lru_cache(maxsize=256)
def compiled(pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"the pattern {pattern[:200]!r} is not valid: {error!s:.200}") from None


def _sequence(parts: list[_Part]) -> _Part:
    if sum(len(part.steps) for part in parts) > _MOST_STEPS:
        raise _Declined
    return _Part([step for part in parts for step in part.steps], all(part.may_be_empty for part in parts))


def _either(first: _Part, second: _Part) -> _Part:
    if first.is_character and second.is_character:
        return _Part([_Step(Code.SET, source=f"{first.steps[0].source}|{second.steps[0].source}")], False)
    choice, jump = _Step(Code.CHOICE, 1, len(first.steps) + 2), _Step(Code.JUMP, len(second.steps) + 1)
    return _Part([choice, *first.steps, jump, *second.steps], first.may_be_empty or second.may_be_empty)


def _repeat(part: _Part, token: str, flags: set[str]) -> _Part:
    is_lazy = (len(token) > 1 and token.endswith("?")) != ("U" in flags)
    bounds = {"*": "0,", "+": "1,", "?": "0,1"}.get(token[0], token.strip("{}?")).split(",")
    least, size = int(bounds[0]), len(part.steps)

    def choice(more: int, onward: int) -> _Part:
        return _Part([_Step(Code.CHOICE, onward, more) if is_lazy else _Step(Code.CHOICE, more, onward)], True)

    if bounds[-1]:
        optional: list[_Part] = []
        for left in range(int(bounds[-1]) - least, 0, -1):
            optional += [choice(1, left * (size + 1)), part]
        return _sequence([part] * least + optional)._replace(may_be_empty=part.may_be_empty or not least)
    if part.may_be_empty:  # which empty turn RE2 prefers depends on how it lays out its own program
        raise _Declined
    loop = _sequence([part] * max(least, 1) + [choice(-size, 1)])
    return loop if least else _Part([*choice(1, size + 2).steps, *loop.steps], True)


def _atom(token: str, flags: set[str]) -> _Part:
    anchors = {r"\A": Code.TEXT_START, r"\z": Code.TEXT_END, r"\b": Code.WORD_EDGE}
    anchors["^"], anchors["$"] = (Code.LINE_START, Code.LINE_END) if "m" in flags else (Code.TEXT_START, Code.TEXT_END)
    if token in anchors:
        return _Part([_Step(anchors[token])], True)
    is_literal = token != "." and (len(token) == 1 or (token[0] == "\\" and not token[1].isalnum()))
    source = rf"\x{{{ord(token[-1]):x}}}" if is_literal else token
    if is_literal and "i" not in flags:
        return _Part([_Step(Code.CHARACTER, ord(token[-1]), source=source)], False)
    return _Part([_Step(Code.SET, source=f"(?{''.join(sorted(flags & {'i', 's'}))}:{source})")], False)


class _Parser:
    def __init__(self, pattern: str, saved_groups: int) -> None:
        self.tokens, self.saved_groups, self.groups = _TOKEN.finditer(pattern), saved_groups, 0

    def group(self, flags: set[str], depth: int) -> _Part:
        """Up to its closing bracket, or the pattern's end."""
        if depth > _MOST_DEPTH:
            raise _Declined
        branches: list[list[_Part]] = [[]]
        for match in self.tokens:
            token, parts = match[0], branches[-1]
            if token == ")":
                break
            if token == "|":
                branches.append([])
            elif match["repeat"]:
                parts[-1] = _repeat(parts[-1], token, flags)
            elif match["flags"]:
                on, _, off = token[2:-1].partition("-")
                changed = (flags | set(on)) - set(off)
                if token.endswith(":"):
                    parts.append(self.group(changed, depth + 1))
                else:
                    flags = changed
            elif match["group"]:
                parts.append(self.capture(flags, depth + 1))
            else:
                parts.append(_atom(token, flags))
        result = _sequence(branches.pop())
        while branches:
            result = _sequence([_either(_sequence(branches.pop()), result)])
        return result

    def capture(self, flags: set[str], depth: int) -> _Part:
        self.groups += 1
        number = self.groups
        part = self.group(flags, depth)
        if number > self.saved_groups:
            return part
        return part._replace(steps=[_Step(Code.SAVE, 2 * number), *part.steps, _Step(Code.SAVE, 2 * number + 1)])


def _classify(sets: list[Any], first: int, count: int) -> Array:
    """The characters of a block are all equally long."""
    text = "".join(map(chr, range(first, first + count))).encode()
    width, bits = len(text) // count, np.zeros(count, np.uint64)
    for number, members in enumerate(sets):
        for match in members.finditer(text):
            bits[match.start() // width : match.end() // width] |= np.uint64(1 << number)
    return bits


def _starters(steps: list[_Step], sets: list[str], ascii_bits: Array) -> bytes:
    """The bytes that a match may start with."""
    leads, found = range(0xC2, 0xF5), set[int]()
    pending, seen = [0], set()
    while pending:
        index = pending.pop()
        if index in seen:
            continue
        seen.add(index)
        step = steps[index]
        if step.code == Code.MATCH:
            return bytes([*range(128), *leads])
        if step.code == Code.CHARACTER:
            found.add(chr(step.first).encode()[0])
        elif step.code == Code.SET:
            found.update(np.flatnonzero(ascii_bits & np.uint64(1 << sets.index(step.source))).tolist(), leads)
        elif step.code in (Code.CHOICE, Code.JUMP):
            pending += [index + step.first, index + step.second]
        else:
            pending.append(index + 1)
    return bytes(found)


@lru_cache(maxsize=64)
def program_of(pattern: bytes, groups: int = 0, whole: bool = False) -> Program | None:
    """It notes where the first `groups` groups match. None for a pattern that is left to the library."""
    compiled(pattern)
    source = pattern.decode(errors="replace")
    if len(source) > 4 * _MOST_STEPS or source.encode() != pattern or _DECLINED.search(source):
        return None
    try:
        steps = _Parser(source, groups).group(set(), 0).steps
    except _Declined:
        return None
    steps += [_Step(Code.TEXT_END), _Step(Code.MATCH)] if whole else [_Step(Code.MATCH)]
    sets = list(dict.fromkeys(step.source for step in steps if step.code == Code.SET))
    if len(sets) > _MOST_SETS:
        return None
    rows: list[tuple[int, int, int, int]] = []
    choices = 0
    for index, step in enumerate(steps):
        if step.code in (Code.CHOICE, Code.JUMP):
            rows.append((step.code, index + step.first, index + step.second, choices))
            choices += step.code == Code.CHOICE
        else:
            rows.append((step.code, sets.index(step.source) if step.code == Code.SET else step.first, 0, 0))
    classify = partial(_classify, [compiled(f"(?:{members})+".encode()) for members in sets])
    return Program(np.array(rows, np.int32), _starters(steps, sets, classify(0, 128)), choices, groups, classify)
