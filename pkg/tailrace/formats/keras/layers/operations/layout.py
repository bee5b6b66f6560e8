"""Ops that give a tensor another shape or order: reshaping, joining, splitting, repeating and padding."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from tailrace.dtypes import numpy_dtype
from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import (
    Length,
    axes_of,
    axis_of,
    concat,
    expand,
    index,
    listed,
    reshape,
    split,
    squeeze,
    transpose,
)
from tailrace.formats.keras.architecture import leaves
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import (
    along,
    dtype_named,
    operand,
    product,
    promoted,
    sizes_of,
    vector,
)
from tailrace.formats.keras.table import Call


def _measure(op: str) -> Callable[..., Tensor]:
    return lambda call, x, out_type=None: call.op(op, x, out_type=dtype_named(out_type or "int32"))


operation(tf="shape", ignores="optimize")(_measure("Shape"))
operation(tf="size", ignores="optimize")(_measure("Size"))
operation(tf="rank")(lambda call, x: call.op("Rank", x))
operation("Ravel", tf="keras.backend.flatten")(lambda call, x: reshape(x, [-1]))
operation(tf="keras.backend.batch_flatten")(lambda call, x: reshape(x, [-1, product(sizes_of(x)[1:])]))


@operation(tf="ensure_shape")
def ensure_shape(call: Call, x: Tensor, shape: Any) -> Tensor:
    return call.op("EnsureShape", x, shape=None if shape is None else tuple(shape))


@operation("View", tf="bitcast", renames="type=dtype")
def view(call: Call, x: Tensor, dtype: Any = None) -> Tensor:
    if dtype is None:
        return x
    dtype = dtype_named(dtype)
    if call.is_keras_2:
        return call.op("Bitcast", x, type=dtype)
    before, after = numpy_dtype(x.dtype or dtype).itemsize, numpy_dtype(dtype).itemsize
    grouped = reshape(x, [-1, after // before]) if after > before else x
    return reshape(call.op("Bitcast", grouped, type=dtype), [*sizes_of(x)[:-1], known_length(x, -1) * before // after])


@operation("Reshape", tf="reshape", renames="newshape=shape new_shape=shape")
def reshape_to(call: Call, x: Any, shape: Any) -> Tensor:
    return reshape(operand(call, x), vector(call, shape))


@operation("BroadcastTo", tf="broadcast_to")
def broadcast_to(call: Call, x: Any, shape: Any) -> Tensor:
    return call.op("BroadcastTo", operand(call, x), vector(call, shape))


@operation("ExpandDims", tf="expand_dims")
def expand_dims(call: Call, x: Any, axis: Any) -> Tensor:
    x, axes = operand(call, x), listed(axis)
    if len(axes) > 1:
        axes = sorted(axis_of(each, x.rank + len(axes)) for each in axes)
    for each in axes:
        x = expand(x, each)
    return x


@operation("Squeeze", tf="squeeze")
def squeeze_axes(call: Call, x: Tensor, axis: Any = None) -> Tensor:
    return squeeze(x, *([] if axis is None else listed(axis)))


@operation("Transpose", tf="transpose", renames="perm=axes")
def permute(call: Call, x: Any, axes: Any = None, conjugate: bool = False) -> Tensor:
    x = operand(call, x)
    order = axes_of(x, axes)[:: -1 if axes is None else 1]
    return call.op("ConjugateTranspose" if conjugate else "Transpose", x, order)


@operation("Swapaxes", tf="linalg.matrix_transpose")
def swap_axes(call: Call, x: Tensor, axis1: int = -2, axis2: int = -1, conjugate: bool = False) -> Tensor:
    order = list(range(x.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return permute(call, x, order, conjugate)


@operation("Moveaxis")
def move_axes(call: Call, x: Tensor, source: Any, destination: Any) -> Tensor:
    moved = axes_of(x, source)
    order = [axis for axis in range(x.rank) if axis not in moved]
    for place, axis in sorted(zip(axes_of(x, destination), moved, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


def _axis_groups(side: str) -> list[list[str]]:
    return [group.strip("()").split() for group in re.findall(r"\([^()]*\)|[^\s()]+", side)]


@operation("Rearrange")
def rearrange(call: Call, tensor: Tensor, pattern: str, **axes_lengths: Length) -> Tensor:
    before, after = (_axis_groups(side) for side in pattern.split("->"))
    for group, size in zip(before, sizes_of(tensor), strict=True):
        rest = product([axes_lengths[name] for name in group if name in axes_lengths])
        for name in set(group).difference(axes_lengths):
            is_known = isinstance(size, int) and isinstance(rest, int)
            axes_lengths[name] = size // rest if is_known else call.op("FloorDiv", size, rest)  # type: ignore[operator]
    names = [name for group in before for name in group]
    apart = reshape(tensor, [axes_lengths[name] for name in names])
    ordered = transpose(apart, [names.index(name) for group in after for name in group])
    return reshape(ordered, [product([axes_lengths[name] for name in group]) for group in after])


@operation("Concatenate", tf="concat")
def concatenate(call: Call, xs: Any, axis: int | None = 0) -> Tensor:
    parts = [along(x, axis)[0] for x in promoted(call, *listed(xs))]
    return parts[0] if len(parts) == 1 else concat(parts, axis or 0)


@operation("Stack", tf="stack parallel_stack")
def stack(call: Call, x: Any, axis: int = 0) -> Tensor:
    return call.op("Pack", *promoted(call, *listed(x)), axis=axis)


def _joined(call: Call, xs: list[Any], axis: int, new_axes: dict[int, list[int]]) -> Tensor:
    """`new_axes` has those that a part gets first, by its rank."""
    return concat([expand_dims(call, x, new_axes.get(x.rank, [])) for x in promoted(call, *xs)], axis)


operation("Append")(lambda call, x1, x2, axis=None: concatenate(call, [x1, x2], axis))
operation("Hstack")(lambda call, xs: _joined(call, xs, int(operand(call, xs[0]).rank > 1), {0: [0]}))
operation("Vstack")(lambda call, xs: _joined(call, xs, 0, {0: [0, 1], 1: [0]}))
operation("Dstack")(lambda call, xs: _joined(call, xs, 2, {0: [0, 1, 2], 1: [0, 2], 2: [2]}))
operation("ColumnStack")(lambda call, xs: _joined(call, xs, 1, {0: [0, 1], 1: [1]}))


def known_length(x: Tensor, axis: int) -> int:
    length = x.length(axis)
    if length is None:
        raise ValueError(f"the length of its input's axis {axis} is not known")
    return length


@operation("Unstack", tf="unstack")
def unstack(call: Call, x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    return call.graph.outputs("Unpack", x, num=known_length(x, axis) if num is None else num, axis=axis)


@operation(tf="split")
def split_by_sizes(call: Call, x: Tensor, num_or_size_splits: Any, axis: int = 0, num: Any = None) -> list[Tensor]:
    if isinstance(num_or_size_splits, int):
        return split(x, num_or_size_splits, axis)
    sizes = vector(call, num_or_size_splits)
    return call.graph.outputs("SplitV", x, sizes, axis, num_split=num or known_length(sizes, 0))


@operation("Split")
def split_at(call: Call, x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int):
        return split(x, indices_or_sections, axis)
    before = [slice(None)] * axis_of(axis, x.rank)
    return [index(x, *before, slice(*ends)) for ends in pairwise([None, *listed(indices_or_sections), None])]


@operation("ArraySplit")
def split_unevenly(call: Call, x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if not isinstance(indices_or_sections, int):
        return split_at(call, x, indices_or_sections, axis)
    size, longer = divmod(known_length(x, axis), indices_or_sections)
    return split_at(call, x, [part * size + min(part, longer) for part in range(1, indices_or_sections)], axis)


operation("Vsplit")(lambda call, x, indices_or_sections: split_at(call, x, indices_or_sections, 0))
operation("Hsplit")(lambda call, x, indices_or_sections: split_at(call, x, indices_or_sections, int(x.rank > 1)))
operation("Dsplit")(lambda call, x, indices_or_sections: split_at(call, x, indices_or_sections, 2))


@operation("Flip", tf="reverse")
def flip(call: Call, x: Tensor, axis: Any = None) -> Tensor:
    return call.op("ReverseV2", x, axes_of(x, axis))


operation("Fliplr")(lambda call, x: flip(call, x, 1))
operation("Flipud")(lambda call, x: flip(call, x, 0))


@operation(tf="reverse_sequence", renames="seq_dim=seq_axis batch_dim=batch_axis")
def reverse_sequence(call: Call, x: Tensor, seq_lengths: Any, seq_axis: int, batch_axis: Any = None) -> Tensor:
    return call.op("ReverseSequence", x, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0)


@operation("Rot90")
def rotate(call: Call, array: Tensor, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    flipped = [[], [axes[1]], list(axes), [axes[0]]][k % 4]
    array = flip(call, array, flipped) if flipped else array
    return swap_axes(call, array, *axes) if k % 2 else array


@operation("Roll", tf="roll")
def roll(call: Call, x: Tensor, shift: Any, axis: Any = None) -> Tensor:
    if axis is None:
        return reshape(roll(call, reshape(x, [-1]), shift, 0), sizes_of(x))
    shifts, axes = listed(shift), listed(axis)
    count = max(len(shifts), len(axes))
    return call.op("Roll", x, vector(call, shifts * (count // len(shifts))), axes * (count // len(axes)))


@operation("Tile", tf="tile", renames="multiples=repeats")
def tile(call: Call, x: Any, repeats: Any) -> Tensor:
    x = operand(call, x)
    if not call.is_keras_2:
        repeats = listed(repeats)
        x = expand_dims(call, x, list(range(len(repeats) - x.rank)))
        repeats = [1] * (x.rank - len(repeats)) + repeats
    return call.op("Tile", x, vector(call, repeats))


@operation("Repeat", tf="repeat")
def repeat(call: Call, x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    x, axis = along(operand(call, x), axis)
    axis, counts = axis_of(axis, x.rank), operand(call, repeats, "int32")
    if counts.rank and counts.length(0) != 1:
        # A row for each element, with as many true places as it has copies.
        places = call.op("Range", 0, call.op("Max", counts, 0), 1)
        sources = index(call.op("Where", call.op("Less", places, expand(counts, 1))), ..., 0)
        is_known = not isinstance(repeats, Tensor)
        sources = sources.known_as([int(np.sum(repeats))]) if is_known else sources
        return call.op("GatherV2", x, sources, axis)
    count = reshape(counts, []) if isinstance(repeats, Tensor) else int(np.sum(repeats))
    sizes = sizes_of(x)
    copies = call.op("Tile", expand(x, axis + 1), [count if each == axis + 1 else 1 for each in range(x.rank + 1)])
    sizes[axis] *= count
    return reshape(copies, sizes)


@operation("Pad", tf="pad", renames="paddings=pad_width")
def pad(call: Call, x: Tensor, constant_values: Any = None, *, pad_width: Any, mode: str = "constant") -> Tensor:
    if isinstance(pad_width, list) and len(pad_width) == 1:
        pad_width = pad_width * x.rank
    if isinstance(pad_width, list):
        pad_width = reshape(vector(call, list(leaves(pad_width))), [-1, 2])  # the numbers among them stay known
    widths = operand(call, pad_width, "int32")
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        return call.op("MirrorPad", x, widths, mode=mode.upper())
    if mode.upper() != "CONSTANT":
        raise ValueError(f"its mode {mode!r} is not supported")
    if constant_values in (None, 0):
        return call.op("Pad", x, widths)
    return call.op("PadV2", x, widths, operand(call, constant_values, x.dtype))
