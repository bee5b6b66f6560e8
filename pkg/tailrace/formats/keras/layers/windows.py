"""What the layers share that slide over one to three spatial axes. They compute with the channels last."""

from collections.abc import Sequence

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import transpose

Ints = int | Sequence[int]  # one for all spatial axes, or one for each


def per_axis(values: Ints, rank: int, name: str) -> tuple[int, ...]:
    sizes = (values,) if isinstance(values, int) else tuple(values)
    if len(sizes) not in (1, rank) or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ValueError(f"its {name} must be {rank} positive integers, but is {values}")
    return sizes * (rank // len(sizes))


def is_channels_first(data_format: str | None) -> bool:
    if data_format not in (None, "channels_last", "channels_first"):
        raise ValueError(f"its data_format must be 'channels_last' or 'channels_first', but is {data_format!r}")
    return data_format == "channels_first"


def to_channels_last(x: Tensor, data_format: str | None) -> Tensor:
    return transpose(x, [0, *range(2, x.rank), 1]) if is_channels_first(data_format) else x


def from_channels_last(x: Tensor, data_format: str | None) -> Tensor:
    return transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)]) if is_channels_first(data_format) else x


def op_padding(padding: str) -> str:
    if padding.upper() not in ("VALID", "SAME"):
        raise ValueError(f"its padding must be 'valid' or 'same', but is {padding!r}")
    return padding.upper()


def op_steps(sizes: Sequence[int]) -> list[int]:
    """As an op's attr has them, with the batch and the channels. One axis is the width of an image of one row."""
    return [1, 1, *sizes, 1] if len(sizes) == 1 else [1, *sizes, 1]


def spatial_rank(kind: str, x: Tensor) -> int:
    """The digit in a layer's class name, which the input must fit."""
    rank = int(next(filter(str.isdigit, kind)))
    if x.rank != rank + 2:
        raise ValueError(f"its input must have rank {rank + 2}, but has rank {x.rank}")
    return rank
