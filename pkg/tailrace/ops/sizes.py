"""Sizes that may be known only by a symbol, such as `batch` or `12 * batch * length`."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, TypeAlias

_MOST_SYMBOLS = 16  # in one product, or repeated squaring would double it at each node
_numbers = count()


class Symbolic(NamedTuple):
    """A positive factor times some symbols. Each symbol stands for the length of an axis, so none is negative."""

    factor: int
    symbols: tuple[int, ...]  # sorted


# None is a size of which nothing is known: it is not even equal to another None.
Size: TypeAlias = int | Symbolic | None


def new_symbol() -> Symbolic:
    return Symbolic(1, (next(_numbers),))


def product(sizes: Iterable[Size]) -> Size:
    factor = 1
    symbols: list[int] = []
    for size in sizes:
        if size is None:
            return None
        if isinstance(size, int):
            factor *= size
        else:
            factor *= size.factor
            symbols += size.symbols
    if abs(factor) >= 1 << 63:
        return None
    if factor == 0 or not symbols:
        return factor
    if factor < 0 or len(symbols) > _MOST_SYMBOLS:
        return None
    return Symbolic(factor, tuple(sorted(symbols)))


def total(sizes: Iterable[Size]) -> Size:
    terms = [size for size in sizes if size != 0]
    if len(terms) == 1:
        return terms[0]
    numbers = [term for term in terms if isinstance(term, int)]
    return sum(numbers) if len(numbers) == len(terms) else None


def quotient(size: Size, divisor: Size) -> Size:
    """Only where a positive number divides the size exactly."""
    if size is None or not isinstance(divisor, int) or divisor <= 0:
        return None
    if isinstance(size, int):
        return None if size % divisor else size // divisor
    return None if size.factor % divisor else size._replace(factor=size.factor // divisor)


def equal(first: Size, second: Size) -> bool:
    """Whether they are certain to be."""
    return first is not None and first == second


def agreed(*sizes: Size) -> Size:
    """The best that is known of sizes that an op requires to be equal."""
    for size in sizes:
        if isinstance(size, int):
            return size
    return sizes[0]


def broadcast(first: Size, second: Size) -> Size:
    if first == 1 or equal(first, second):
        return second
    if second == 1 or isinstance(first, int):
        return first
    return second if isinstance(second, int) else None
