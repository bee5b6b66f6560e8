"""The values that a column of text stands for, by the input that it feeds."""

import json
from math import prod
from typing import Any

from tailrace.cli.tables.blocks import arrow
from tailrace.dtypes import DType, TensorSpec
from tailrace.feeds.columns import Spec
from tailrace.feeds.features import Feature

_OTHER_MARK = {".": ",", ",": "."}


class BadCellError(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def _bad_cell(texts: Any, row: int, column: str, problem: str) -> BadCellError:
    return BadCellError(row, f"in the column {column!r}, {texts[row].as_py()[:80]!r} {problem}")


def _has_one_value(spec: Spec | Feature) -> bool:
    if isinstance(spec, Feature):
        return spec.is_fixed and prod(size or 0 for size in spec.shape) == 1
    return isinstance(spec, TensorSpec) and (spec.shape or ())[1:] in ((), (1,))


def _as_numbers(texts: Any, dtype: DType) -> Any:
    """As wide as can be: what the input's dtype cannot hold is refused later, as for any table."""
    pa = arrow()
    if dtype.kind not in "biu":
        return texts.cast(pa.float64())
    try:
        return texts.cast({"b": pa.bool_(), "i": pa.int64(), "u": pa.uint64()}[dtype.kind])
    except pa.ArrowInvalid:  # such as 3.0 or 1e3
        numbers = texts.cast(pa.float64())
    if (arrow("compute").max(arrow("compute").abs(numbers)).as_py() or 0) >= 2**53:
        raise pa.ArrowInvalid("it may have been rounded")
    return numbers


def _first_refused(texts: Any, dtype: DType) -> int:
    """By halving, since Arrow does not say where it failed."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _as_numbers(texts[:middle], dtype)
            low = middle
        except arrow().ArrowInvalid:
            high = middle
    return low


class CellReader:
    def __init__(self, has_decimal_commas: bool) -> None:
        self._has_decimal_commas = has_decimal_commas
        self._marks: set[str] = set()

    def read(self, texts: Any, column: str, spec: Spec | Feature) -> Any:
        """An empty cell is missing, except for an input of text. Several values are a list in JSON."""
        compute = arrow("compute")
        if not _has_one_value(spec):
            may_be_flat = isinstance(spec, Feature | TensorSpec)
            if not may_be_flat or compute.any(compute.starts_with(texts, "[")).as_py():
                return self._lists(texts, column, spec)
        if not spec.dtype.hasobject:
            return self._numbers(texts, column, spec.dtype)
        return compute.if_else(compute.equal(texts, ""), None, texts) if isinstance(spec, Feature) else texts

    def _numbers(self, texts: Any, column: str, dtype: DType) -> Any:
        if self._has_decimal_commas:
            self._check_marks(texts, column)
        try:
            return _as_numbers(texts, dtype)
        except arrow().ArrowInvalid:
            compute = arrow("compute")
        plain = compute.utf8_trim_whitespace(texts)
        if self._has_decimal_commas:
            plain = compute.replace_substring(plain, ",", ".")
        plain = compute.if_else(compute.equal(plain, ""), None, plain)
        try:
            return _as_numbers(plain, dtype)
        except arrow().ArrowInvalid:
            problem = "is neither true nor false" if dtype.kind == "b" else f"is not a number for {dtype.name}"
            raise _bad_cell(texts, _first_refused(plain, dtype), column, problem) from None

    def _check_marks(self, texts: Any, column: str) -> None:
        """In a file that has both, one of them parts thousands."""
        compute = arrow("compute")
        firsts = {mark: compute.index(compute.match_substring(texts, mark), True).as_py() for mark in _OTHER_MARK}
        for mark in sorted((mark for mark in firsts if firsts[mark] >= 0), key=firsts.__getitem__):
            if _OTHER_MARK[mark] in self._marks:
                problem = "is ambiguous, since the file's numbers have both points and commas"
                raise _bad_cell(texts, firsts[mark], column, problem)
            self._marks.add(mark)

    def _lists(self, texts: Any, column: str, spec: Spec | Feature) -> Any:
        lists: list[Any] = []
        for row, text in enumerate(texts.to_pylist()):
            try:
                if text.startswith("[") or not text:
                    lists.append(json.loads(text or "[]"))
                elif isinstance(spec, Feature):
                    lists.append([text if spec.dtype.hasobject else json.loads(text)])
                else:
                    raise ValueError
            except (ValueError, RecursionError):
                raise _bad_cell(texts, row, column, 'is not a list in JSON, such as [1, 2] or ["a"]') from None
        try:
            return arrow().array(lists)
        except (arrow().ArrowException, OverflowError, UnicodeError) as error:
            raise BadCellError(0, f"in the column {column!r}, the lists from here on differ in kind: {error}") from None
