"""Gradients of the ops that broadcast, slice, pad and gather."""

from itertools import zip_longest

import numpy as np

from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.rows import combine_rows
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, vector
from tailrace.ops.gradients.elementwise import require_shape
from tailrace.ops.nn.window import is_channels_first
from tailrace.ops.numeric import FLOAT, NUMBER, axis_index, compute, require_rank, scalar_integer, widened
from tailrace.ops.sparse.groups import grouped


def _broadcast_axes(first: list[int], second: list[int]) -> list[list[int]]:
    """For each shape, the axes of the broadcast result that its gradient is summed over."""
    if first == second:
        return [[], []]
    pairs = list(zip_longest(first[::-1], second[::-1], fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise InvalidArgumentError(f"the shapes {first} and {second} do not broadcast")
    return [[axis for axis, pair in enumerate(pairs) if pair[side] == 1] for side in (0, 1)]


def _broadcast_facts(first: Facts, second: Facts) -> list[Facts]:
    try:
        return [vector(*axes) for axes in _broadcast_axes(first.numbers, second.numbers)]
    except InvalidArgumentError:  # left for the call to raise
        return [Facts(), Facts()]


@op("BroadcastGradientArgs", outputs="r0:T r1:T", facts=_broadcast_facts)
def broadcast_gradient_args(first: Array, second: Array, *, T: str = "int32") -> list[Array]:
    shapes = (require_rank(shape, 1, "a shape").tolist() for shape in (first, second))
    return [np.array(axes, first.dtype) for axes in _broadcast_axes(*shapes)]


@op("ConcatOffset", outputs="offset:shape_type*N")
def concat_offset(axis: Array, first: Array, *others: Array, shape_type: str = "int32") -> list[Array]:
    along = axis_index(scalar_integer(axis, "the axis"), len(require_rank(first, 1, "a shape")))
    shapes = np.stack([require_shape(shape, first.shape, "each shape") for shape in (first, *others)])
    if np.delete(shapes != first, along, 1).any():
        raise InvalidArgumentError(f"the shapes {shapes.tolist()} may differ only in axis {along}")
    offsets = np.zeros_like(shapes)
    offsets[1:, along] = shapes[:-1, along].cumsum()
    return list(offsets)


@op("BiasAddGrad")
def bias_add(gradient: Array, *, data_format: str = "NHWC") -> Array:
    if gradient.ndim < 2:
        raise InvalidArgumentError("the gradient must have at least 2 dimensions")
    channels = 1 if is_channels_first(data_format) else gradient.ndim - 1
    others = tuple(axis for axis in range(gradient.ndim) if axis != channels)
    return compute(lambda x: x.sum(others), NUMBER, gradient)


@composite_op("StridedSliceGrad", inputs=5)
def strided_slice(
    build: Builder,
    shape: Value,
    begin: Value,
    end: Value,
    strides: Value,
    gradient: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    zeros = build("Fill", shape, build.constant(np.zeros((), numpy_dtype(gradient.dtype or "float32"))))
    ends = {"begin_mask": begin_mask, "end_mask": end_mask}
    axes = {"ellipsis_mask": ellipsis_mask, "new_axis_mask": new_axis_mask, "shrink_axis_mask": shrink_axis_mask}
    return build("TensorStridedSliceUpdate", zeros, begin, end, strides, gradient, **ends, **axes)


@op("MirrorPadGrad")
def mirror_pad(gradient: Array, paddings: Array, *, mode: str) -> Array:
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise InvalidArgumentError(f"the mode must be REFLECT or SYMMETRIC, not {mode!r}")
    edge, gradient = int(mode == "REFLECT"), gradient.copy()
    for axis, (before, after) in enumerate(require_shape(paddings, (gradient.ndim, 2), "the paddings").tolist()):
        padded = gradient.swapaxes(0, axis)
        length = len(padded) - before - after
        if min(before, after) < 0 or max(before, after) > max(length - edge, 0) or length < 0:
            raise InvalidArgumentError(f"the paddings {before} and {after} do not fit an axis of {len(padded)}")
        inner = padded[before : before + length]
        inner[edge : edge + before] += padded[:before][::-1]
        inner[::-1][edge : edge + after] += padded[before + length :]
        gradient = inner.swapaxes(0, axis)
    return gradient


def require_indices(indices: Array, count: int, what: str) -> Array:
    if indices.dtype.kind != "i" or ((indices < 0) | (indices >= count)).any():
        raise InvalidArgumentError(f"{what} must be integers in [0, {count})")
    return indices


def _define_segments(mode: str, power: float) -> None:
    @op(f"SparseSegment{mode}Grad")
    def dense(gradient: Array, indices: Array, ids: Array, rows: Array) -> Array:
        count = scalar_integer(rows, "the number of rows")
        require_indices(require_rank(indices, 1, "the indices"), count, "the indices")
        require_indices(require_shape(ids, indices.shape, "the segment ids"), len(gradient), "the segment ids")
        shares = widened(gradient, FLOAT)
        if power:
            sizes = np.bincount(ids, minlength=len(gradient))
            shares = (shares.T / (sizes**power).astype(shares.dtype)).T
        result = np.zeros((count, *gradient.shape[1:]), shares.dtype)
        combine_rows(np.add, result, indices, shares.take(ids, 0))
        return result.astype(gradient.dtype, copy=False)

    @op(f"SparseSegment{mode}GradV2", outputs="output:T sorted_unique_indices:Tidx")
    def sparse(gradient: Array, indices: Array, ids: Array, rows: Array, *, Tidx: str = "int32") -> list[Array]:
        require_indices(indices, scalar_integer(rows, "the number of rows"), "the indices")
        used, places = np.unique(indices, return_inverse=True)
        return [dense(gradient, places, ids, np.array(len(used))), used]


_define_segments("Sum", 0)
_define_segments("Mean", 1)
_define_segments("SqrtN", 0.5)


@op("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", outputs="d_values:T d_default_value:T")
def fill_empty_rows(places: Array, gradient: Array) -> list[Array]:
    require_indices(require_rank(places, 1, "the index map"), len(require_rank(gradient, 1, "the gradient")), "the map")
    filled = gradient.copy()
    filled[places] = 0
    return [gradient.take(places), np.array(filled.sum(), gradient.dtype)]


def _values_at(wanted: Array, indices: Array, values: Array) -> Array:
    """What a sparse tensor holds at each wanted index, or zero."""
    require_shape(values, (len(require_rank(indices, 2, "the indices")),))
    labels = grouped(np.concatenate([indices, wanted])).labels()
    table = np.zeros(len(labels), values.dtype)
    table[labels[: len(indices)]] = values
    return table.take(labels[len(indices) :])


@op("SparseAddGrad", outputs="a_val_grad:T b_val_grad:T")
def sparse_add(gradient: Array, first: Array, second: Array, summed: Array) -> list[Array]:
    values = _values_at(np.concatenate([first, second]), summed, gradient)
    return [values[: len(first)], values[len(first) :]]


@op("SparseSliceGrad")
def sparse_slice(gradient: Array, indices: Array, start: Array, sliced: Array) -> Array:
    return _values_at(indices, sliced + start, gradient)
