"""Pooling: by a window, over everything, and to a stated size."""

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, reshape, size_of, squeeze, where
from tailrace.formats.keras.layers.windows import (
    Ints,
    from_channels_last,
    is_channels_first,
    op_padding,
    op_steps,
    per_axis,
    spatial_rank,
    to_channels_last,
)
from tailrace.formats.keras.table import Call, layer


def _kinds(*stems: str) -> list[str]:
    return [f"{stem}Pooling{rank}D" for stem in stems for rank in (1, 2, 3)]


def pool(
    x: Tensor,
    pool_size: Ints,
    strides: Ints | None = None,
    padding: str = "valid",
    data_format: str | None = None,
    average: bool = False,
) -> Tensor:
    """As `keras.ops.max_pool` or `average_pool`."""
    rank = x.rank - 2
    x = to_channels_last(x, data_format)
    y = x.graph.op(
        ("AvgPool" if average else "MaxPool") + ("3D" if rank == 3 else ""),
        expand(x, 1) if rank == 1 else x,
        ksize=op_steps(per_axis(pool_size, rank, "pool_size")),
        strides=op_steps(per_axis(strides or pool_size, rank, "strides")),
        padding=op_padding(padding),
    )
    return from_channels_last(squeeze(y, 1) if rank == 1 else y, data_format)


def _pool_axis_to(x: Tensor, axis: int, count: int, average: bool) -> Tensor:
    """Window i reaches from floor(i * length / count) to ceil((i + 1) * length / count)."""
    op = x.graph.op
    length = size_of(x, axis)
    edges = expand(op("Range", 0, count, 1), 1) * length
    starts = op("FloorDiv", edges, count)
    ends = op("FloorDiv", edges + length + (count - 1), count)
    positions = starts + op("Range", 0, op("Max", ends - starts, [0, 1]), 1)
    windows = op("GatherV2", x, op("Minimum", positions, ends - 1), axis)  # a short one repeats its last item
    if average:
        ones = [1] * (x.rank - 1 - axis)
        inside = reshape(op("Less", positions, ends), [count, -1, *ones])
        y = op("Sum", where(inside, windows, 0), axis + 1) / reshape(cast(ends - starts, str(x.dtype)), [count, *ones])
    else:
        y = op("Max", windows, axis + 1)
    return y.known_as([count if each == axis else size for each, size in enumerate(x.facts.dims)])


def adaptive_pool(x: Tensor, output_size: Ints, data_format: str | None = None, average: bool = False) -> Tensor:
    """As `keras.ops.adaptive_max_pool` or `adaptive_average_pool`."""
    counts = per_axis(output_size, x.rank - 2, "output_size")
    x = to_channels_last(x, data_format)
    lengths = [x.length(axis) or 0 for axis in range(1, x.rank - 1)]
    if all(length and length % count == 0 for length, count in zip(lengths, counts)):
        x = pool(x, [length // count for length, count in zip(lengths, counts)], average=average)
    else:
        for axis, count in enumerate(counts, 1):
            x = _pool_axis_to(x, axis, count, average)
    return from_channels_last(x, data_format)


@layer(*_kinds("Max", "Average"))
def pooling(
    call: Call,
    x: Tensor,
    *,
    pool_size: Ints = 2,
    strides: Ints | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    spatial_rank(call.spec.kind, x)
    return pool(x, pool_size, strides, padding, data_format, average="Average" in call.spec.kind)


@layer(*_kinds("AdaptiveMax", "AdaptiveAverage"))
def adaptive_pooling(call: Call, x: Tensor, *, output_size: Ints, data_format: str | None = None) -> Tensor:
    spatial_rank(call.spec.kind, x)
    return adaptive_pool(x, output_size, data_format, average="Average" in call.spec.kind)


@layer(*_kinds("GlobalMax", "GlobalAverage"))
def global_pooling(
    call: Call, x: Tensor, mask: Tensor | None = None, *, data_format: str | None = None, keepdims: bool = False
) -> Tensor:
    kind = call.spec.kind
    first = is_channels_first(data_format)
    axes = [1 + first + axis for axis in range(spatial_rank(kind, x))]
    if mask is None or kind != "GlobalAveragePooling1D":
        return call.op("Mean" if "Average" in kind else "Max", x, axes, keep_dims=keepdims)
    counted = expand(cast(mask, "bool"), 1 if first else 2)
    total = call.op("Sum", where(counted, x, 0), axes, keep_dims=keepdims)
    return total / call.op("Sum", cast(counted, call.dtype), axes, keep_dims=keepdims)
