"""Convolutions: plain, depthwise, separable and transposed."""

from collections.abc import Sequence
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import Length, expand, reshape, size_of, squeeze
from tailrace.formats.keras.layers.activations import activate
from tailrace.formats.keras.layers.windows import (
    Ints,
    from_channels_last,
    op_padding,
    op_steps,
    per_axis,
    spatial_rank,
    to_channels_last,
)
from tailrace.formats.keras.table import Call, layer


def _kernel_spans(kernel: Tensor, dilations: Sequence[int]) -> list[Length]:
    return [(size_of(kernel, axis) - 1) * dilation + 1 for axis, dilation in enumerate(dilations)]


def convolve(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Ints = 1,
    depthwise: bool = False,
) -> Tensor:
    """As `keras.ops.conv` or `depthwise_conv`. The kernel's shape tells the rank and the groups."""
    rank = kernel.rank - 2
    dilations = per_axis(dilation_rate, rank, "dilation_rate")
    x = to_channels_last(x, data_format)
    if rank == 1:
        x = expand(x, 1)
    if padding == "causal" and rank == 1:
        (span,) = _kernel_spans(kernel, dilations)
        x = x.graph.op("Pad", x, [[0, 0], [0, 0], [span - 1, 0], [0, 0]])
        padding = "valid"
    y = x.graph.op(
        "DepthwiseConv2dNative" if depthwise else "Conv3D" if rank == 3 else "Conv2D",
        x,
        expand(kernel, 0) if rank == 1 else kernel,
        strides=op_steps(per_axis(strides, rank, "strides")),
        dilations=op_steps(dilations),
        padding=op_padding(padding),
    )
    return from_channels_last(squeeze(y, 1) if rank == 1 else y, data_format)


def _transposed_length(length: Length, span: Length, stride: int, padding: str, extra: int | None) -> Length:
    assert isinstance(span, int)
    if extra is None:
        return length * stride + (max(span - stride, 0) if padding == "VALID" else 0)
    return (length - 1) * stride + ((span if padding == "VALID" else span % 2) + extra)


def convolve_transposed(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = 1,
    padding: str = "valid",
    output_padding: Ints | None = None,
    data_format: str | None = None,
    dilation_rate: Ints = 1,
) -> Tensor:
    """As `keras.ops.conv_transpose`."""
    rank = kernel.rank - 2
    steps = per_axis(strides, rank, "strides")
    dilations = per_axis(dilation_rate, rank, "dilation_rate")
    padding = op_padding(padding)
    extras = output_padding if isinstance(output_padding, Sequence) else [output_padding] * rank
    x = to_channels_last(x, data_format)
    lengths = [
        _transposed_length(size_of(x, 1 + axis), span, steps[axis], padding, extras[axis])
        for axis, span in enumerate(_kernel_spans(kernel, dilations))
    ]
    if rank == 1:
        x, kernel, lengths = expand(x, 1), expand(kernel, 0), [1, *lengths]
    y = x.graph.op(
        "Conv3DBackpropInputV2" if rank == 3 else "Conv2DBackpropInput",
        [size_of(x, 0), *lengths, size_of(kernel, -2)],
        kernel,
        x,
        strides=op_steps(steps),
        dilations=op_steps(dilations),
        padding=padding,
        T=x.dtype,
    )
    return from_channels_last(squeeze(y, 1) if rank == 1 else y, data_format)


def _finish(call: Call, y: Tensor, use_bias: bool, data_format: str | None, activation: Any) -> Tensor:
    """`y` has its channels last."""
    if use_bias:
        y = call.op("BiasAdd", y, call.weight("bias", (y.length(-1),)))
    return activate(call, from_channels_last(y, data_format), activation)


@layer("Conv1D", "Conv2D", "Conv3D", ignores="lora_rank lora_alpha")
def convolution(
    call: Call,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Ints,
    strides: Ints = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Ints = 1,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    rank = int(call.spec.kind[-2])
    batch = [size_of(x, axis) for axis in range(x.rank - rank - 1)] if x.rank > rank + 2 else []
    if batch:
        x = reshape(x, [-1, *(size_of(x, axis) for axis in range(len(batch), x.rank))])
    sizes = per_axis(kernel_size, spatial_rank(call.spec.kind, x), "kernel_size")
    x = to_channels_last(x, data_format)
    channels = x.length(-1)  # unknown after a custom layer
    if groups < 1 or (channels or 0) % groups or filters % groups:
        raise ValueError(f"its {groups} groups do not divide its {channels} channels and {filters} filters")
    kernel = call.weight("kernel", (*sizes, channels and channels // groups, filters))
    y = _finish(call, convolve(x, kernel, strides, padding, None, dilation_rate), use_bias, data_format, activation)
    return reshape(y, [*batch, *(size_of(y, axis) for axis in range(1, y.rank))]) if batch else y


# Keras 2 writes `groups` for the next three, which do not use it.
@layer("DepthwiseConv1D", "DepthwiseConv2D", ignores="groups filters")
def depthwise_convolution(
    call: Call,
    x: Tensor,
    *,
    kernel_size: Ints,
    strides: Ints = 1,
    padding: str = "valid",
    depth_multiplier: int = 1,
    data_format: str | None = None,
    dilation_rate: Ints = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    sizes = per_axis(kernel_size, spatial_rank(call.spec.kind, x), "kernel_size")
    x = to_channels_last(x, data_format)
    kernel = call.weight("depthwise_kernel", (*sizes, x.length(-1), depth_multiplier))
    y = convolve(x, kernel, strides, padding, None, dilation_rate, depthwise=True)
    return _finish(call, y, use_bias, data_format, activation)


@layer("SeparableConv1D", "SeparableConv2D", ignores="groups")
def separable_convolution(
    call: Call,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Ints,
    strides: Ints = 1,
    padding: str = "valid",
    depth_multiplier: int = 1,
    data_format: str | None = None,
    dilation_rate: Ints = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    sizes = per_axis(kernel_size, spatial_rank(call.spec.kind, x), "kernel_size")
    x = to_channels_last(x, data_format)
    depthwise = call.weight("depthwise_kernel", (*sizes, x.length(-1), depth_multiplier))
    y = convolve(x, depthwise, strides, padding, None, dilation_rate, depthwise=True)
    pointwise = call.weight("pointwise_kernel", (*(1 for _ in sizes), y.length(-1), filters))
    return _finish(call, convolve(y, pointwise), use_bias, data_format, activation)


@layer("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", ignores="groups")
def transposed_convolution(
    call: Call,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Ints,
    strides: Ints = 1,
    padding: str = "valid",
    output_padding: Ints | None = None,
    data_format: str | None = None,
    dilation_rate: Ints = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    sizes = per_axis(kernel_size, spatial_rank(call.spec.kind, x), "kernel_size")
    x = to_channels_last(x, data_format)
    kernel = call.weight("kernel", (*sizes, filters, x.length(-1)))
    y = convolve_transposed(x, kernel, strides, padding, output_padding, None, dilation_rate)
    return _finish(call, y, use_bias, data_format, activation)
