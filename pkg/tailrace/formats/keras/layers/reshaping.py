"""Layers that move, repeat, cut or pad their input's items."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, index, reshape, size_of, transpose
from tailrace.formats.builder.images import resize
from tailrace.formats.keras.layers.windows import (
    Ints,
    from_channels_last,
    is_channels_first,
    per_axis,
    spatial_rank,
    to_channels_last,
)
from tailrace.formats.keras.table import Call, layer


def _reshape_items(x: Tensor, dims: Sequence[int]) -> Tensor:
    """A size of -1 is worked out here if it can be, so that the next layer knows it."""
    item = (None,) if x.shape is None else x.shape[1:]
    if None not in item:
        count, stated = prod(size or 0 for size in item), prod(size for size in dims if size != -1)
        full = [count // max(stated, 1) if size == -1 else size for size in dims]
        if prod(full) != count or list(dims).count(-1) > 1:
            raise ValueError(f"it cannot give items of shape {list(item)} the shape {list(dims)}")
        dims = full
    return reshape(x, [size_of(x, 0), *dims])


@layer("Reshape")
def reshape_layer(call: Call, x: Tensor, *, target_shape: Sequence[int | None]) -> Tensor:
    return _reshape_items(x, [-1 if size is None else size for size in target_shape])


@layer("Flatten")
def flatten(call: Call, x: Tensor, *, data_format: str | None = None) -> Tensor:
    if is_channels_first(data_format) and x.rank > 2:
        x = to_channels_last(x, data_format)
    return _reshape_items(x, [-1])


@layer("Permute")
def permute(call: Call, x: Tensor, *, dims: Sequence[int]) -> Tensor:
    if sorted(dims) != list(range(1, x.rank)):
        raise ValueError(f"its dims {list(dims)} are no order of the axes from 1 to {x.rank - 1}")
    return transpose(x, [0, *dims])


@layer("RepeatVector")
def repeat_vector(call: Call, x: Tensor, *, n: int) -> Tensor:
    return call.op("Tile", expand(x, 1), [1, n, 1])


def _margins(call: Call, x: Tensor, stated: Any, data_format: str | None) -> list[list[int]]:
    """Before and after each axis of `x`. One number stands for both ends, or for all spatial axes."""
    rank = spatial_rank(call.spec.kind, x)
    if isinstance(stated, int) or (rank == 1 and len(stated) == 2):
        stated = [stated] * rank
    pairs = [[each, each] if isinstance(each, int) else list(each) for each in stated]
    if np.shape(pairs) != (rank, 2) or np.min(pairs) < 0:
        raise ValueError(f"its margins must be {rank} pairs of sizes, but are {stated}")
    return [[0, 0], [0, 0], *pairs] if is_channels_first(data_format) else [[0, 0], *pairs, [0, 0]]


@layer("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D")
def zero_padding(call: Call, x: Tensor, *, padding: Any = 1, data_format: str | None = None) -> Tensor:
    return call.op("Pad", x, _margins(call, x, padding, data_format))


@layer("Cropping1D", "Cropping2D", "Cropping3D")
def crop(call: Call, x: Tensor, *, cropping: Any, data_format: str | None = None) -> Tensor:
    margins = _margins(call, x, cropping, data_format)
    return index(x, *(slice(before or None, -after or None) for before, after in margins))


def _repeat(x: Tensor, axis: int, count: int) -> Tensor:
    dims = [size_of(x, each) for each in range(x.rank)]
    dims[axis] *= count
    multiples = [count if each == axis + 1 else 1 for each in range(x.rank + 1)]
    return reshape(x.graph.op("Tile", expand(x, axis + 1), multiples), dims)


@layer("UpSampling1D", "UpSampling2D", "UpSampling3D")
def up_sampling(
    call: Call,
    x: Tensor,
    *,
    size: Ints = 2,
    data_format: str | None = None,
    interpolation: str = "nearest",
    half_pixel_centers: bool = True,
) -> Tensor:
    """`half_pixel_centers` is no key of Keras: `dialects` adds it for the writers that resized without them."""
    factors = per_axis(size, spatial_rank(call.spec.kind, x), "size")
    x = to_channels_last(x, data_format)
    if len(factors) == 2:
        lengths = [size_of(x, axis) * factor for axis, factor in enumerate(factors, 1)]
        y = resize(x, lengths, interpolation.lower(), half_pixel_centers=half_pixel_centers)
        return from_channels_last(y if interpolation == "nearest" else cast(y, call.dtype), data_format)
    for axis, factor in enumerate(factors, 1):
        x = _repeat(x, axis, factor)
    return from_channels_last(x, data_format)
