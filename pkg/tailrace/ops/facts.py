"""What is known of a tensor while a plan is made, and the rules that most ops pass it on by.

A rule gets the Facts of a node's inputs, then attrs as keywords, and gives Facts for the first output, or a list.
What it gives must be true whenever the op succeeds. It need not check what the op would refuse, unless it gives
`items`: those can replace the node.
"""

from functools import reduce
from typing import NamedTuple

from tailrace.dtypes import PartialShape
from tailrace.ops import sizes
from tailrace.ops.sizes import Size

MOST_ITEMS = 64


class NotKnownError(Exception):
    """A rule asked for more than is known, so nothing is known of its outputs."""


class Facts(NamedTuple):
    shape: tuple[Size, ...] | None = None  # None when the rank is not known
    items: tuple[Size, ...] | None = None  # the elements of a small integer tensor, in row-major order

    @property
    def known_shape(self) -> PartialShape:
        """With None for each symbol."""
        return None if self.shape is None else tuple(size if isinstance(size, int) else None for size in self.shape)

    @property
    def dims(self) -> list[Size]:
        if self.shape is None:
            raise NotKnownError
        return list(self.shape)

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def elements(self) -> list[Size]:
        """Of a small integer tensor. Where only its shape is known, each is None."""
        if self.items is not None:
            return list(self.items)
        count = sizes.product(self.dims)
        if not isinstance(count, int) or count > MOST_ITEMS:
            raise NotKnownError
        return [None] * count

    @property
    def numbers(self) -> list[int]:
        numbers = [item for item in self.elements if isinstance(item, int)]
        if len(numbers) < len(self.elements):
            raise NotKnownError
        return numbers

    @property
    def number(self) -> int:
        (number,) = self.numbers
        return number


UNKNOWN = Facts()


def shaped(*dims: Size) -> Facts:
    return Facts(dims)


def vector(*items: Size) -> Facts:
    return Facts((len(items),), items)


def scalar(item: Size) -> Facts:
    return Facts((), (item,))


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise NotKnownError
    return axis % rank


def like_first(x: Facts, *others: Facts) -> Facts:
    return Facts(x.shape)


def broadcast_dims(first: list[Size], second: list[Size]) -> list[Size]:
    rank = max(len(first), len(second))
    left: list[Size] = [1] * (rank - len(first))
    right: list[Size] = [1] * (rank - len(second))
    return list(map(sizes.broadcast, left + first, right + second))


def broadcasts(*operands: Facts) -> Facts:
    return shaped(*reduce(broadcast_dims, (operand.dims for operand in operands)))
