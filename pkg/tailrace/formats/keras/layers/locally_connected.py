"""Keras 2's convolutions with a kernel for each position. Each `implementation` stores the kernels its own way."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import cast, expand, reshape, transpose
from tailrace.formats.keras.layers.activations import activate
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


class _Axis(NamedTuple):
    length: int
    size: int  # of a window
    stride: int
    is_padded: bool

    @property
    def pads(self) -> list[int]:
        return [self.size // 2, (self.size - 1) // 2] if self.is_padded else [0, 0]

    @property
    def windows(self) -> int:
        return (self.length + sum(self.pads) - self.size) // self.stride + 1


def _patches(x: Tensor, axes: Sequence[_Axis], channels: int) -> Tensor:
    """Of shape (batch, position, tap, channel)."""
    x = x.graph.op("Pad", x, [[0, 0], *(axis.pads for axis in axes), [0, 0]])
    patches = x.graph.op(
        "ExtractImagePatches",
        expand(x, 1) if len(axes) == 1 else x,
        ksizes=op_steps([axis.size for axis in axes]),
        strides=op_steps([axis.stride for axis in axes]),
        rates=[1, 1, 1, 1],
        padding="VALID",
    )
    return reshape(patches, [-1, prod(axis.windows for axis in axes), prod(axis.size for axis in axes), channels])


def _by_position(call: Call, axes: Sequence[_Axis], channels: int, filters: int, first: bool) -> Tensor:
    """Implementation 1. Like the next two, it gives kernels of shape (position, tap, channel, filter)."""
    positions, taps = prod(axis.windows for axis in axes), prod(axis.size for axis in axes)
    kernel = call.weight("kernel", (positions, taps * channels, filters))
    if first:
        return transpose(reshape(kernel, [positions, channels, taps, filters]), [0, 2, 1, 3])
    return reshape(kernel, [positions, taps, channels, filters])


def _from_dense(call: Call, axes: Sequence[_Axis], channels: int, filters: int, first: bool) -> Tensor:
    """Implementation 2 has a weight for every pair of an input and an output, and uses those within a window."""
    lengths, counts = [axis.length for axis in axes], [axis.windows for axis in axes]
    pixels, positions = prod(lengths), prod(counts)
    if first:
        kernel = call.weight("kernel", (channels, *lengths, filters, *counts))
        kernel = transpose(reshape(kernel, [channels, pixels, filters, positions]), [3, 1, 0, 2])
    else:
        kernel = call.weight("kernel", (*lengths, channels, *counts, filters))
        kernel = transpose(reshape(kernel, [pixels, channels, positions, filters]), [2, 0, 1, 3])
    seen = _patches(reshape(call.op("Range", 0, pixels, 1), [1, *lengths, 1]), axes, 1)
    return call.op("GatherV2", kernel, reshape(seen, [positions, -1]), 1, batch_dims=1)


def _from_sparse(call: Call, axes: Sequence[_Axis], channels: int, filters: int, first: bool) -> Tensor:
    """Implementation 3 lists the weights by output and then by input, without those that fall on the padding."""
    positions, taps = prod(axis.windows for axis in axes), prod(axis.size for axis in axes)
    inside = _patches(call.op("Fill", [1, *(axis.length for axis in axes), 1], 1, T="int32"), axes, 1)
    dims = [filters, positions, channels, taps] if first else [positions, filters, taps, channels]
    inside = reshape(inside, [1, positions, 1, taps] if first else [positions, 1, taps, 1])
    places = cast(call.op("Where", call.op("BroadcastTo", inside, dims)), "int32")
    kernel = call.op("ScatterNd", places, call.weight("kernel", (None,)), dims, T=call.dtype)
    return transpose(kernel, [1, 3, 2, 0] if first else [0, 2, 3, 1])


_KERNEL_READERS = {1: _by_position, 2: _from_dense, 3: _from_sparse}


@layer("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(
    call: Call,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Ints,
    strides: Ints = 1,
    padding: str = "valid",
    data_format: str | None = None,
    activation: Any = None,
    use_bias: bool = True,
    implementation: int = 1,
) -> Tensor:
    rank = spatial_rank(call.spec.kind, x)
    x = to_channels_last(x, data_format)
    *lengths, channels = (x.length(axis) or 0 for axis in range(1, x.rank))
    if not all((*lengths, channels)):
        raise ValueError("the sizes of its input are not known")
    geometry = zip(lengths, per_axis(kernel_size, rank, "kernel_size"), per_axis(strides, rank, "strides"))
    axes = [_Axis(length, size, stride, op_padding(padding) == "SAME") for length, size, stride in geometry]
    counts = [axis.windows for axis in axes]
    first = is_channels_first(data_format)
    kernels = _KERNEL_READERS[implementation](call, axes, channels, filters, first)
    y = call.op("Einsum", _patches(x, axes, channels), kernels, equation="bptc,ptcf->bpf", N=2)
    y = from_channels_last(
        reshape(y, [-1, *counts, filters]).known_as([x.facts.dims[0], *counts, filters]), data_format
    )
    if use_bias:
        bias = call.weight("bias", (*counts, filters))
        y = y + (reshape(bias, [filters, *counts]) if first else bias)  # Keras reshapes it, and does not transpose
    return activate(call, y, activation)
