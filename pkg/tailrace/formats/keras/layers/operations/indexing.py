"""Ops that pick elements, or replace them."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import (
    axis_of,
    cast,
    concat,
    expand,
    index,
    listed,
    reshape,
    shape_of,
    size_of,
    where,
)
from tailrace.formats.keras.architecture import map_leaves
from tailrace.formats.keras.layers.operations.elementwise import compare
from tailrace.formats.keras.layers.operations.layout import known_length
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import along, dtype_named, operand, promoted, sizes_of, vector
from tailrace.formats.keras.layers.operations.reductions import reduce
from tailrace.formats.keras.table import Call

_MASKS = "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"


@operation("GetItem", tf="__operators__.getitem", renames="slice_spec=key", ignores="var")
def get_item(call: Call, x: Any, key: Any) -> Tensor:
    x = operand(call, x)
    if isinstance(key, Tensor) and key.dtype == "bool":
        return boolean_mask(call, x, key)
    items = map_leaves(lambda item: cast(item, "int32") if isinstance(item, Tensor) else item, listed(key))
    return index(x, *items) if items else x


@operation(tf="strided_slice", ignores="var")
def strided_slice(call: Call, x: Tensor, begin: Any, end: Any, strides: Any = None, **masks: int) -> Tensor:
    begin = vector(call, begin)
    strides = [1] * known_length(begin, 0) if strides is None else strides
    attrs = dict.fromkeys(_MASKS.split(), 0) | masks
    return call.op("StridedSlice", x, begin, vector(call, end), vector(call, strides), **attrs)


@operation("Slice", tf="slice", renames="begin=start_indices size=shape")
def cut(call: Call, inputs: Tensor, start_indices: Any, shape: Any) -> Tensor:
    return call.op("Slice", inputs, vector(call, start_indices), vector(call, shape))


@operation("SliceUpdate")
def update_slice(call: Call, inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    inputs, updates = promoted(call, inputs, updates)
    start = cast(vector(call, start_indices), "int32")
    ends = (start, start + shape_of(updates), [1] * inputs.rank)
    return call.op("TensorStridedSliceUpdate", inputs, *ends, updates, **dict.fromkeys(_MASKS.split(), 0))


@operation(tf="boolean_mask")
def boolean_mask(call: Call, x: Any, mask: Any, axis: int | None = None) -> Tensor:
    x, mask, axis = operand(call, x), operand(call, mask, "bool"), axis or 0
    sizes = sizes_of(x)
    sizes[axis : axis + mask.rank] = [-1]
    return call.op("GatherV2", reshape(x, sizes), reshape(call.op("Where", reshape(mask, [-1])), [-1]), axis)


@operation(tf="gather", ignores="validate_indices")
def gather(call: Call, x: Any, indices: Any, axis: int | None = None, batch_dims: int = 0) -> Tensor:
    axis = batch_dims if axis is None else axis
    return call.op("GatherV2", operand(call, x), operand(call, indices), axis, batch_dims=batch_dims)


@operation(tf="nn.embedding_lookup", ignores="partition_strategy validate_indices")
def look_up(call: Call, params: Any, ids: Any) -> Tensor:
    return gather(call, params, ids)


def _from_front(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    indices = cast(indices, "int32")
    return where(compare("Less", indices, 0), indices + size_of(x, axis), indices)


@operation("Take")
def take(call: Call, x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, axis = along(operand(call, x), axis)
    return gather(call, x, _from_front(x, operand(call, indices), axis), axis)


def _positions(x: Tensor, axis: int, rank: int) -> Tensor:
    """0, 1, ... along one axis of `x`, in a tensor of that rank which broadcasts."""
    length = size_of(x, axis)
    return reshape(x.graph.op("Range", 0, length, 1), [length if each == axis else 1 for each in range(rank)])


@operation("TakeAlongAxis")
def take_along_axis(call: Call, x: Any, indices: Any, axis: int | None = None) -> Tensor:
    """Picks from the flattened tensor, so that the other axes broadcast as their positions are summed."""
    x, axis = along(operand(call, x), axis)
    axis = axis_of(axis, x.rank)
    places = [_positions(x, each, x.rank) for each in range(x.rank)]
    places[axis] = _from_front(x, operand(call, indices), axis)
    flat = places[0]
    for each in range(1, x.rank):
        flat = flat * size_of(x, each) + places[each]
    return gather(call, reshape(x, [-1]), flat)


@operation(tf="gather_nd")
def gather_nd(call: Call, x: Any, indices: Any, batch_dims: int = 0, bad_indices_policy: str = "") -> Tensor:
    x, indices = operand(call, x), operand(call, indices, "int32")
    if batch_dims:
        shape = [*sizes_of(indices)[:-1], 1]
        batch = [call.op("BroadcastTo", _positions(indices, axis, indices.rank), shape) for axis in range(batch_dims)]
        indices = concat([*batch, indices], -1)
    return call.op("GatherNd", x, indices, bad_indices_policy=bad_indices_policy)


@operation("Scatter", tf="scatter_nd", renames="updates=values")
def scatter(call: Call, indices: Any, values: Any, shape: Any, bad_indices_policy: str = "") -> Tensor:
    values, dims = operand(call, values), vector(call, shape)
    indices = operand(call, indices, "int32")
    result = call.op("ScatterNd", indices, values, dims, T=values.dtype, bad_indices_policy=bad_indices_policy)
    return result.known_as(dims.facts.items)


@operation("ScatterUpdate", tf="tensor_scatter_nd_update")
def scatter_into(
    call: Call, inputs: Any, indices: Any, updates: Any, reduction: str | None = None, bad_indices_policy: str = ""
) -> Tensor:
    inputs, updates = promoted(call, inputs, updates)
    name = f"TensorScatter{(reduction or 'update').title()}"
    return call.op(name, inputs, operand(call, indices), updates, bad_indices_policy=bad_indices_policy)


for _reduction in ("add", "sub", "max", "min"):
    operation(tf=f"tensor_scatter_nd_{_reduction}")(
        lambda call, x, indices, updates, bad_indices_policy="", reduction=_reduction: scatter_into(
            call, x, indices, updates, reduction, bad_indices_policy
        )
    )


@operation("IsIn")
def is_in(call: Call, x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, known = promoted(call, x1, x2)
    found = reduce("Any", call.op("Equal", expand(x, -1), reshape(known, [-1])), -1)
    return call.op("LogicalNot", found) if invert else found


@operation("Diff")
def differences(call: Call, a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    before = [slice(None)] * axis_of(axis, a.rank)
    for _ in range(n):
        later, earlier = index(a, *before, slice(1, None)), index(a, *before, slice(-1))
        a = call.op("NotEqual" if a.dtype == "bool" else "Sub", later, earlier)
    return a


@operation(tf="unique_with_counts")
def unique_with_counts(call: Call, x: Tensor, out_idx: Any = "int32") -> list[Tensor]:
    return [each.known_as([None]) for each in call.graph.outputs("UniqueWithCounts", x, out_idx=dtype_named(out_idx))]


operation(tf="unique")(lambda call, x, **options: unique_with_counts(call, x, **options)[:2])


@operation(tf="dynamic_partition")
def partition(call: Call, data: Tensor, partitions: Any, num_partitions: int) -> list[Tensor]:
    partitions = operand(call, partitions)
    parts = call.graph.outputs("DynamicPartition", data, partitions, num_partitions=num_partitions)
    return [part.known_as([None, *data.facts.dims[partitions.rank :]]) for part in parts]
