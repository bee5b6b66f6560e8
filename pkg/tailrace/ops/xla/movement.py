"""XLA's padding, gathers and scatters, and its hints to the compiler."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.rows import combine_rows
from tailrace.ops.builder import Builder, FlowBuilder, Value, integers
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, NotKnownError, shaped
from tailrace.ops.xla.numbers import only, other_axes, read_axes

_COMBINERS = {
    "Add": np.add, "AddV2": np.add, "Mul": np.multiply, "Maximum": np.maximum, "Minimum": np.minimum,
    "LogicalOr": np.logical_or, "LogicalAnd": np.logical_and,
}  # fmt: skip


@composite_op("XlaSharding", inputs=1)
@composite_op("XlaOptimizationBarrier", inputs=(0, None))
def hint(build: Builder, *inputs: Value) -> Sequence[Value]:
    return inputs


@op("XlaBroadcastHelper", outputs="lhs_output:T rhs_output:T")
def align_ranks(a: Array, b: Array, axes: Array) -> list[Array]:
    rank, least = max(a.ndim, b.ndim), min(a.ndim, b.ndim)
    if not axes.size and least in (0, rank):
        return [a, b]
    if axes.shape != (least,):
        raise InvalidArgumentError(f"it needs {least} broadcast_dims")
    other_axes(rank, axes.tolist())
    shape = np.ones(rank, np.int64)
    shape[axes] = (a if a.ndim < b.ndim else b).shape
    return [a.reshape(shape), b] if a.ndim < b.ndim else [a, b.reshape(shape)]


def _padded_size(size: int, low: int, high: int, gap: int) -> int:
    return low + size + max(size - 1, 0) * gap + high


def _pad_facts(x: Facts, filler: Facts, low: Facts, high: Facts, gaps: Facts) -> Facts:
    sizes = [
        size if not any(pads) else _padded_size(size, *pads) if isinstance(size, int) else None
        for size, *pads in zip(x.dims, low.numbers, high.numbers, gaps.numbers)
    ]
    if len(sizes) != x.rank or any(isinstance(size, int) and size < 0 for size in sizes):
        raise NotKnownError
    return shaped(*sizes)


@op("_XlaPad", facts=_pad_facts)
def spread_and_crop(x: Array, filler: Array, low: Array, high: Array, gaps: Array) -> Array:
    if filler.ndim or any(each.shape != (x.ndim,) for each in (low, high, gaps)) or (gaps < 0).any():
        raise InvalidArgumentError("it needs a scalar to pad with, sizes for each axis, and no negative interior")
    shape, sources, targets = [], [], []
    for size, before, after, gap in zip(x.shape, low.tolist(), high.tolist(), gaps.tolist()):
        length, step = _padded_size(size, before, after, gap), gap + 1
        if length < 0:
            raise InvalidArgumentError(f"the padding takes more than all of an axis of size {size}")
        first = max(-(before // step), 0)
        count = max(min(size, -((before - length) // step)) - first, 0)
        start = before + first * step
        shape.append(length)
        sources.append(slice(first, first + count))
        targets.append(slice(start, start + count * step, step))
    result = np.full(shape, filler, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


@composite_op("XlaPad", inputs=5)
def pad(build: Builder, x: Value, filler: Value, low: Value, high: Value, gaps: Value) -> Value:
    is_known = all(each.is_constant and each.size and each.array.min() >= 0 for each in (low, high, gaps))
    if not is_known or gaps.array.any() or not low.shape == high.shape == gaps.shape:
        return build("_XlaPad", x, filler, low, high, gaps)
    pads = integers(build, np.stack([low.array, high.array], 1), "int64")
    if filler.is_constant and filler.shape == () and not any(filler.array.tobytes()):
        return build("Pad", x, pads)
    return build("PadV2", x, pads, filler)


def _along(size: int, axis: int, rank: int) -> Array:
    return np.arange(size).reshape([size if other == axis else 1 for other in range(rank)])


def _starts(indices: Array, fields: list[list[int]], rank: int) -> tuple[tuple[int, ...], list[Array]]:
    """The shape of the batch of windows, and each window's start along each axis of the operand."""
    _, _, indexed, vector_field, batched, batch_axes = fields
    vector = only(vector_field)
    indices = np.moveaxis(indices[..., None] if vector == indices.ndim else indices, vector, 0)
    if len(indices) != len(indexed):
        raise InvalidArgumentError(f"it indexes {len(indexed)} axes, but the indices have {len(indices)} components")
    other_axes(rank, indexed, batched)
    batch, starts = indices.shape[1:], [np.zeros((), np.int64)] * rank
    for axis, component in zip(indexed, indices.astype(np.int64)):
        starts[axis] = component
    for axis, source in zip(batched, batch_axes):
        position = source - (source > vector)
        starts[axis] = _along(batch[position], position, len(batch))
    return batch, [np.broadcast_to(start, batch) for start in starts]


def _gather_facts(x: Facts, indices: Facts, sizes: Facts, *, dimension_numbers: str) -> Facts:
    offsets, collapsed, _, vector, batched, _ = read_axes(dimension_numbers, 6)
    dims = [size for axis, size in enumerate(indices.dims) if axis != only(vector)]
    kept = [size for axis, size in enumerate(sizes.elements) if axis not in collapsed + batched]
    for axis, size in zip(offsets, kept):
        dims.insert(axis, size)
    return shaped(*dims)


@op("XlaGather", facts=_gather_facts)
def gather(x: Array, indices: Array, sizes: Array, *, dimension_numbers: str) -> Array:
    """Starts are moved until their windows fit."""
    fields = read_axes(dimension_numbers, 6)
    offsets, dropped = fields[0], fields[1] + fields[4]
    kept = other_axes(x.ndim, dropped)
    if sizes.shape != (x.ndim,) or (sizes < 0).any() or (sizes > x.shape).any() or (sizes[dropped] != 1).any():
        raise InvalidArgumentError(f"slices of {sizes.tolist()} do not suit the operand")
    batch, starts = _starts(indices, fields, x.ndim)
    windows = np.lib.stride_tricks.sliding_window_view(x, sizes.tolist())
    taken = windows[tuple(np.clip(start, 0, count - 1) for start, count in zip(starts, windows.shape))]
    taken = np.reshape(taken, (*batch, *sizes[kept]))
    return np.moveaxis(taken, range(len(batch), taken.ndim), offsets)


@op("_XlaScatter")
def scatter_with(x: Array, indices: Array, updates: Array, *, dimension_numbers: str, combiner: str) -> Array:
    """A window that does not fit is left out."""
    fields = read_axes(dimension_numbers, 6)
    kept = other_axes(x.ndim, fields[1], fields[4])
    batch, starts = _starts(indices, fields, x.ndim)
    updates = updates.transpose(other_axes(updates.ndim, fields[0]) + fields[0])
    if updates.shape[: len(batch)] != batch or len(fields[0]) != len(kept) or updates.ndim != len(batch) + len(kept):
        raise InvalidArgumentError("the updates do not suit the indices")
    sizes, fits = dict(zip(kept, updates.shape[len(batch) :])), np.ones(batch, bool)
    for axis, start in enumerate(starts):
        fits &= (start >= 0) & (start <= x.shape[axis] - sizes.get(axis, 1))
    # The last axes that a window spans whole make a row.
    leading = x.ndim
    while leading - 1 in sizes and sizes[leading - 1] == x.shape[leading - 1]:
        leading -= 1
    partial = [axis for axis in kept if axis < leading]
    ids = np.zeros((np.count_nonzero(fits), *(sizes[axis] for axis in partial)), np.int64)
    for axis in range(leading):
        ids = ids * x.shape[axis] + starts[axis][fits].reshape(-1, *[1] * len(partial))
        if axis in sizes:
            ids += _along(sizes[axis], partial.index(axis), len(partial))
    result = x.copy()
    rows = result.reshape(prod(x.shape[:leading]), *x.shape[leading:])
    if combiner == "second":
        rows[ids] = updates[fits]
    else:
        combine_rows(_COMBINERS[combiner], rows, ids, updates[fits])
    return result


@composite_op("XlaScatter", inputs=3)
def scatter(build: FlowBuilder, x: Value, *others: Value, update_computation: str, dimension_numbers: str) -> Value:
    combiner = build.binary_op(update_computation, x.dtype)
    if combiner != "second" and combiner not in _COMBINERS:
        raise InvalidArgumentError("only updates that replace, add, multiply or take an extreme are supported")
    return build("_XlaScatter", x, *others, dimension_numbers=dimension_numbers, combiner=combiner)
